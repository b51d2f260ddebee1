//! Provenance: `attest` and `gate`.

pub mod attest;
mod markdown;
mod sarif;
mod summary;
mod text;

use std::env;
use std::io::Write;

use anteroom_gate::{Approval, Branch, Forge};
use anteroom_run::place::repository_root;
use anyhow::{Context, Result};

use self::summary::Summary;
use crate::output::{self, JsonFlag, Outcome};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Sign a statement of who produced this branch's files, and who released its surfaces
    #[command(after_help = "Examples:
  anteroom attest
  anteroom attest --release .vscode/tasks.json --reason 'it only runs the linter'")]
    Attest(attest::Args),
    /// Fail if the branch changes a surface that nobody released; made for CI
    #[command(after_help = "Examples:
  anteroom gate --base origin/main
  anteroom gate --base origin/main --format markdown")]
    Gate(GateArgs),
}

#[derive(clap::Args)]
pub struct GateArgs {
    /// The commit that the branch is to be merged into; policy and signers come from it
    #[arg(long, value_name = "REV")]
    base: String,
    /// The commit to judge
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    head: String,
    /// The forge's name for whoever opened the request
    #[arg(long, value_name = "NAME")]
    author: Option<String>,
    /// An approval on the forge; one of the exact commit releases all of it
    #[arg(long, value_name = "NAME@COMMIT")]
    approval: Vec<Approval>,
    #[command(flatten)]
    format: FormatFlags,
}

#[derive(clap::Args)]
struct FormatFlags {
    /// How to report
    #[arg(long, value_enum, default_value_t = Format::Text, conflicts_with = "json")]
    format: Format,
    #[command(flatten)]
    json: JsonFlag,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
    Sarif,
}

impl Command {
    pub fn run(self) -> Result<Outcome> {
        match self {
            Self::Attest(args) => args.run(),
            Self::Gate(args) => args.run(),
        }
    }
}

impl GateArgs {
    /// It needs no home folder, config file or state.
    fn run(self) -> Result<Outcome> {
        let cwd =
            env::current_dir().context("the current folder is gone; change to one that exists")?;
        let branch = Branch::in_clone(
            repository_root(&cwd).unwrap_or(&cwd),
            &self.base,
            &self.head,
        )?;
        let report = anteroom_gate::gate(
            &branch,
            &Forge {
                author: self.author,
                approvals: self.approval,
            },
        )?;
        self.format.print(&report, &Summary::of_gate(&report))?;
        Ok(Outcome::findings_if(!report.passed))
    }
}

impl FormatFlags {
    fn print(&self, report: &impl serde::Serialize, summary: &Summary) -> Result<()> {
        let mut out = std::io::BufWriter::new(output::stdout());
        match if self.json.json {
            Format::Json
        } else {
            self.format
        } {
            Format::Text => text::write(&mut out, summary)?,
            Format::Markdown => markdown::write(&mut out, summary)?,
            Format::Json => output::write_json(&mut out, report)?,
            Format::Sarif => sarif::write(&mut out, summary)?,
        }
        Ok(out.flush()?)
    }
}
