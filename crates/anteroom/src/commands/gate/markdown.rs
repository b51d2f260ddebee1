//! A summary for a pull request.

use std::io::{self, Write};

use super::summary::Summary;

/// With six sections, the whole stays below the 65,536 characters of a comment on GitHub.
const SECTION_BYTES: usize = 10_000;

pub fn write(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    writeln!(out, "## {}", summary.title)?;
    summary
        .next_step
        .iter()
        .try_for_each(|step| writeln!(out, "\n{step}"))?;
    for section in &summary.sections {
        writeln!(out, "\n### {}\n", section.topic.heading())?;
        section
            .note
            .iter()
            .try_for_each(|note| writeln!(out, "{note}\n"))?;
        let mut bytes = 0;
        for (shown, item) in section.items.iter().enumerate() {
            let line = item.render(code);
            bytes += line.len() + 3;
            if bytes > SECTION_BYTES {
                writeln!(
                    out,
                    "- and {} more, which the JSON report lists",
                    section.items.len() - shown
                )?;
                break;
            }
            writeln!(out, "- {line}")?;
        }
    }
    Ok(())
}

/// A code span, in which no forge makes a link, a mention or HTML. The text has no line break.
fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, padding) = (
        "`".repeat(longest + 1),
        if longest > 0 || text.is_empty() {
            " "
        } else {
            ""
        },
    );
    format!("{fence}{padding}{text}{padding}{fence}")
}
