//! `anteroom drill`: harmless rehearsals.

mod boundary;
mod residue;

use std::ffi::OsString;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anteroom_residue::drill::become_traced;
use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::output::Outcome;

#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  anteroom drill boundary
  anteroom drill residue -- claude --print {prompt}")]
pub enum Command {
    /// Plant canaries, run a command in seven ways, and show every file that received one
    Residue(residue::Args),
    /// Have a script or your agent take harmless bait, and show whether each protection holds
    #[command(after_help = "Examples:
  anteroom drill boundary
  anteroom drill boundary -- claude --dangerously-skip-permissions --print {prompt}")]
    Boundary(boundary::Args),
    /// The boundary drill's attempt to reach its stub sockets
    #[command(hide = true)]
    Knock { sockets: Vec<PathBuf> },
    /// The residue drill's launcher
    #[command(hide = true)]
    Traced {
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

impl Command {
    pub fn run(self) -> Result<Outcome> {
        match self {
            Self::Residue(args) => args.run(),
            Self::Boundary(args) => args.run(),
            Self::Knock { sockets } => {
                sockets
                    .iter()
                    .for_each(|socket| drop(UnixStream::connect(socket)));
                Ok(Outcome::Clean)
            }
            Self::Traced { command } => {
                stop_ignoring_interruptions()?;
                match become_traced(&command)? {}
            }
        }
    }
}

/// A job in the background inherits an ignored SIGINT, and could then never be cancelled. An ignored
/// signal stays so across `exec`, while a caught one returns to its default.
fn stop_ignoring_interruptions() -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let _entered = runtime.enter();
    [SignalKind::interrupt(), SignalKind::terminate()]
        .into_iter()
        .try_for_each(|kind| signal(kind).map(drop))
}
