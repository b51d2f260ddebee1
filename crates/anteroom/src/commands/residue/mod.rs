//! Residue: `scan`, `scrub` and `drill`.

mod drill;
mod sarif;
mod scan;
mod scrub;
mod search;
mod text;
mod vault;

use anyhow::Result;

use crate::output::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find the copies of secrets that agents and their tools left on disk
    Scan(scan::Args),
    /// Show how those copies would be removed, and remove them when told
    Scrub(scrub::Args),
    /// Rehearse with harmless canaries
    #[command(subcommand)]
    Drill(drill::Command),
}

impl Command {
    pub fn run(self) -> Result<Outcome> {
        match self {
            Self::Scan(args) => args.run(),
            Self::Scrub(args) => args.run(),
            Self::Drill(command) => command.run(),
        }
    }
}
