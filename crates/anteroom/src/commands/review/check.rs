//! `check`: what policy says of a path.

use std::io::Write;
use std::path::PathBuf;

use anteroom_base::{Escaped, OnPath};
use anteroom_hold::Explanation;
use anteroom_surfaces::Decision;
use anyhow::Result;

use crate::output::{self, BAD, GOOD, JsonFlag, Outcome, WARN};

#[derive(clap::Args)]
pub struct Args {
    /// A path, which need not exist
    #[arg(
        long,
        value_name = "P",
        required_unless_present = "command",
        conflicts_with = "command"
    )]
    path: Option<PathBuf>,
    /// A shell command, which is judged and not run
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    command: Option<String>,
    #[command(flatten)]
    format: JsonFlag,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let Some(path) = &args.path else {
        return crate::commands::hook::check_command(
            args.command.as_deref().unwrap_or_default(),
            args.format,
        );
    };
    let path = std::path::absolute(path).on_path("check", path)?;
    let explanation = anteroom_run::check::explain(&path)?;
    if args.format.json {
        output::print_json(&explanation)?;
    } else {
        let Explanation {
            decision,
            path,
            reason,
            ..
        } = &explanation;
        let style = match decision {
            Decision::Allow => GOOD,
            Decision::Ask => WARN,
            Decision::Deny => BAD,
        };
        writeln!(
            output::stdout(),
            "{style}{decision}{style:#} {}: {}",
            Escaped::path(path),
            Escaped::new(reason)
        )?;
    }
    Ok(Outcome::findings_if(
        explanation.decision != Decision::Allow,
    ))
}
