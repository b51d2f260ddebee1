//! `anteroom scan`.

use anteroom_residue::{Finding, Identity, Report, Skipped};
use anyhow::Result;
use serde::Serialize;

use super::search::{self, Found, NewBaseline, Search};
use super::{sarif, text};
use crate::output::{self, JsonFlag, Outcome};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  anteroom scan
  anteroom scan --secret-file leaked.txt --no-rules
  anteroom scan image.tar --format sarif")]
pub struct Args {
    #[command(flatten)]
    search: search::Options,
    /// Accept every current finding, by adding it to the --baseline file
    #[arg(long, requires = "baseline")]
    update_baseline: bool,
    #[arg(long, value_enum, default_value = "text", conflicts_with = "json")]
    format: Format,
    #[command(flatten)]
    json: JsonFlag,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

impl Args {
    pub fn run(self) -> Result<Outcome> {
        let new_baseline = if self.update_baseline {
            NewBaseline::Allowed
        } else {
            NewBaseline::Refused
        };
        let mut search = Search::prepare(&self.search, new_baseline)?;
        let mut found = search.scan()?;
        if self.update_baseline {
            search.accept(&mut found)?;
        }
        search.shorten_all(&mut found.report);
        match if self.json.json {
            Format::Json
        } else {
            self.format
        } {
            Format::Text => text::scan(&mut output::stdout(), &found)?,
            Format::Json => output::print_json(&Json::of(&found))?,
            Format::Sarif => sarif::print(&found.report)?,
        }
        Ok(outcome(&found.report))
    }
}

pub fn outcome(report: &Report) -> Outcome {
    match (report.findings.is_empty(), report.skipped.is_empty()) {
        (false, _) => Outcome::Findings,
        (true, false) => Outcome::Incomplete,
        (true, true) => Outcome::Clean,
    }
}

#[derive(Serialize)]
pub struct Json<'a> {
    /// In the order in which to rotate them.
    secrets: Vec<Rotation<'a>>,
    findings: &'a [Finding],
    /// Matches of a format in installed packages, which do not count as findings.
    shipped: &'a [Finding],
    skipped: &'a [Skipped],
    complete: bool,
    accepted: usize,
    files: u64,
    bytes: u64,
}

#[derive(Serialize)]
struct Rotation<'a> {
    #[serde(flatten)]
    secret: &'a Identity,
    title: String,
    rotate: String,
    copies: u64,
}

impl<'a> Json<'a> {
    pub fn of(Found { report, accepted }: &'a Found) -> Self {
        let rotation = |group: Vec<&'a Finding>| {
            let secret = &group[0].secret;
            let copies = group.iter().map(|finding| finding.copies).sum();
            Rotation {
                secret,
                title: secret.title(),
                rotate: secret.rotation(),
                copies,
            }
        };
        Self {
            secrets: report.by_secret().into_iter().map(rotation).collect(),
            findings: &report.findings,
            shipped: &report.shipped,
            skipped: &report.skipped,
            complete: report.skipped.is_empty(),
            accepted: *accepted,
            files: report.files,
            bytes: report.bytes,
        }
    }
}
