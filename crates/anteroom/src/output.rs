//! How commands report: exit codes, the JSON envelope and colours.

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use anteroom_base::stored::Versioned;
use serde::Serialize;

/// The `version` key of every `--json` report.
pub const JSON_VERSION: u32 = 1;

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// How a command other than `run` ended. An `Err` exits as `Incomplete` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Clean = 0,
    Findings = 1,
    Incomplete = 2,
}

impl Outcome {
    pub fn findings_if(found: bool) -> Self {
        if found { Self::Findings } else { Self::Clean }
    }
}

impl From<Outcome> for ExitCode {
    fn from(outcome: Outcome) -> Self {
        Self::from(outcome as u8)
    }
}

/// The `--json` flag, to flatten into a reporting command's arguments.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct JsonFlag {
    /// Print one JSON object instead of text
    #[arg(long, global = true)]
    pub json: bool,
}

/// Standard output, which drops colours where it is no terminal or `NO_COLOR` is set.
pub fn stdout() -> impl Write {
    anstream::stdout().lock()
}

/// Prints a report as one object, with the `version` key beside the report's own.
pub fn print_json(report: &impl Serialize) -> io::Result<()> {
    write_json(io::stdout().lock(), report)
}

pub fn write_json(mut out: impl Write, report: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(
        &mut out,
        &Versioned {
            version: JSON_VERSION,
            body: report,
        },
    )?;
    writeln!(out)
}

/// Prints an error on stderr. A reader that closed its pipe is no error worth a word.
pub fn report_error(error: &anyhow::Error) {
    if error
        .downcast_ref::<io::Error>()
        .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe)
    {
        let _ = writeln!(anstream::stderr(), "{BAD}anteroom:{BAD:#} {error:#}");
    }
}
