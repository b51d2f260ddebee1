//! A summary for a terminal or a CI log.

use std::io::{self, Write};

use super::summary::{Summary, Topic};
use crate::output::{BAD, GOOD, STRONG};

const MAX_ROUTINE_ITEMS: usize = 20;

pub fn write(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    let colour = if summary.passed { GOOD } else { BAD };
    writeln!(out, "{colour}{}{colour:#}", summary.title)?;
    for section in &summary.sections {
        writeln!(out, "\n{STRONG}{}{STRONG:#}", section.topic.heading())?;
        section
            .note
            .iter()
            .try_for_each(|note| writeln!(out, "  {note}"))?;
        let is_routine = matches!(section.topic, Topic::Provenance | Topic::Flagged);
        let shown = section.items.len().min(if is_routine {
            MAX_ROUTINE_ITEMS
        } else {
            usize::MAX
        });
        for item in &section.items[..shown] {
            // CI runners obey a line that starts with `::`, and `##[` anywhere in one.
            writeln!(
                out,
                "  - {}",
                item.render(|text| text.replace("##[", r"##\["))
            )?;
        }
        if shown < section.items.len() {
            writeln!(
                out,
                "  and {} more, which --json lists",
                section.items.len() - shown
            )?;
        }
    }
    summary
        .next_step
        .iter()
        .try_for_each(|step| writeln!(out, "\n{step}"))
}
