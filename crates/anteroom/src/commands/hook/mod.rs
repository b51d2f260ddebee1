//! An agent's pre-tool hook: `hook`, and the parts of `check` and `init` that belong with it.

mod answer;
mod check;
mod install;

use std::env;
use std::path::Path;

use anteroom_hook::Agent;
use anteroom_hook::{Setting, Site};
use anteroom_run::OWN_PROGRAMS;
use anteroom_run::config;
use anteroom_run::place::Place;
use anteroom_sandbox::runs::{Runs, State};
use anyhow::Result;

pub use self::check::check_command;
pub use self::install::{HookFlags, HookReport, installed};
use crate::output::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Judge the tool call on stdin, as an agent's pre-tool hook; `init --hooks` installs it
    #[command(after_help = "Examples:
  anteroom init --hooks claude
  anteroom check --command 'git show --output=.git/config'")]
    Hook {
        /// claude, codex, gemini, cursor or opencode
        agent: Agent,
    },
}

impl Command {
    pub fn run(self) -> Result<Outcome> {
        let Self::Hook { agent } = self;
        answer::answer(agent)
    }
}

fn site(place: &Place) -> Result<Site> {
    let site = Site::new(place.dirs.clone(), place.workspace.clone(), config::load(place)?.hold);
    Ok(site.within(setting(place)))
}

/// A project's settings can give the agent any variable, so that alone does not make a run.
fn setting(place: &Place) -> Setting {
    match env::var("ANTEROOM_RUN").ok().and_then(|id| id.parse().ok()) {
        Some(_) if Path::new(OWN_PROGRAMS).is_dir() => Setting::ConfinedRun,
        Some(id) if Runs::new(&place.dirs).get(&id).is_ok_and(|run| run.state == State::Running) => {
            Setting::UnconfinedRun
        }
        _ => Setting::Host,
    }
}
