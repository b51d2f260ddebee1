//! Findings as text for a person.

use std::io::{self, Write};

use anteroom_base::Escaped;
use anteroom_base::text::counted;
use anteroom_residue::{Finding, Layer, Skipped};
use indicatif::{HumanBytes, HumanDuration};
use jiff::Timestamp;

use super::search::Found;
use crate::output::{BAD, FAINT, GOOD, STRONG, WARN};

pub fn scan(out: &mut impl Write, found: &Found) -> io::Result<()> {
    findings(out, found)?;
    if !found.report.findings.is_empty() {
        writeln!(
            out,
            "After rotating, `anteroom scrub` with the same arguments shows how to remove the copies."
        )?;
    }
    Ok(())
}

pub fn findings(out: &mut impl Write, Found { report, accepted }: &Found) -> io::Result<()> {
    let groups = report.by_secret();
    if !groups.is_empty() {
        writeln!(
            out,
            "{BAD}Rotate first:{BAD:#} removing a copy does not undo a leak. The most exposed comes first."
        )?;
    }
    for (number, group) in (1..).zip(&groups) {
        let secret = &group[0].secret;
        let title = secret.title();
        writeln!(
            out,
            "\n{STRONG}{number}. {}{STRONG:#} {FAINT}{}{FAINT:#}",
            Escaped::new(&title),
            secret.fingerprint
        )?;
        writeln!(out, "   {WARN}{}{WARN:#}", Escaped::new(&secret.rotation()))?;
        for finding in group {
            writeln!(out, "   {}", location(finding))?;
            writeln!(out, "     {FAINT}{}{FAINT:#}", circumstances(finding))?;
        }
    }
    skipped(out, "Not read", &report.skipped)?;
    if !report.shipped.is_empty() {
        let matches = counted(report.shipped.len() as u64, "match", "matches");
        writeln!(
            out,
            "{FAINT}Set apart: {matches} in installed packages. --json lists them as `shipped`.{FAINT:#}"
        )?;
    }

    let read = format!(
        "{} ({})",
        counted(report.files, "file", "files"),
        HumanBytes(report.bytes)
    );
    let accepted = if *accepted > 0 {
        format!(" The baseline accepts {accepted} more.")
    } else {
        String::new()
    };
    let copies = counted(
        report
            .findings
            .iter()
            .map(|finding| finding.copies)
            .sum::<u64>(),
        "copy",
        "copies",
    );
    match (groups.len() as u64, report.skipped.is_empty()) {
        (0, true) => writeln!(
            out,
            "{GOOD}Clean:{GOOD:#} nothing found in {read}.{accepted}"
        ),
        (0, false) => {
            writeln!(
                out,
                "\n{WARN}Incomplete:{WARN:#} nothing found in what was read of {read}.{accepted}"
            )
        }
        (secrets, _) => {
            writeln!(
                out,
                "\n{copies} of {} in {read}.{accepted}",
                counted(secrets, "secret", "secrets")
            )
        }
    }
}

pub fn skipped(out: &mut impl Write, heading: &str, skipped: &[Skipped]) -> io::Result<()> {
    if !skipped.is_empty() {
        writeln!(out, "\n{STRONG}{heading}{STRONG:#}")?;
    }
    for Skipped {
        path,
        members,
        reason,
        ..
    } in skipped
    {
        writeln!(
            out,
            "  {}{}: {}",
            Escaped::path(path),
            inside(members),
            Escaped::new(reason)
        )?;
    }
    Ok(())
}

/// `gzip > base64`, or `plain`.
pub fn form(layers: &[Layer]) -> String {
    if layers.is_empty() {
        "plain".into()
    } else {
        layers
            .iter()
            .map(Layer::to_string)
            .collect::<Vec<_>>()
            .join(" > ")
    }
}

fn location(finding: &Finding) -> String {
    let position = finding.line.map_or_else(
        || format!(" at byte {}", finding.offset),
        |line| format!(":{line}"),
    );
    let copies = if finding.copies > 1 {
        format!(", {} copies", finding.copies)
    } else {
        String::new()
    };
    let path = Escaped::path(&finding.path);
    let form = form(&finding.layers);
    format!(
        "{path}{position}{} ({form}{copies})",
        inside(&finding.members)
    )
}

fn inside(members: &[String]) -> String {
    members
        .iter()
        .map(|member| format!(" > {}", Escaped::new(member)))
        .collect()
}

fn circumstances(
    Finding {
        kind,
        writer,
        exposure,
        ..
    }: &Finding,
) -> String {
    let age = Timestamp::now()
        .duration_since(exposure.modified)
        .try_into()
        .unwrap_or_default();
    let facts = [
        kind.map(|kind| kind.to_string()),
        writer
            .as_ref()
            .map(|writer| format!("likely written by {writer}")),
        Some(format!("readable by {}", exposure.readable_by)),
        Some(format!("{} old", HumanDuration(age))),
        exposure.in_repository.then(|| "in a repository".to_owned()),
        exposure
            .synced_by
            .as_ref()
            .map(|service| format!("synced by {service}")),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
