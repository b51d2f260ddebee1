//! The hooks' part of `init`, and what other commands ask about them.

use std::env;
use std::io::{self, Write};

use anteroom_base::Escaped;
use anteroom_hook::Agent;
use anteroom_hook::install::{Installation, Launcher, State};
use anteroom_run::place::Place;
use anteroom_setup::doctor::installed_hooks;
use anyhow::{Context, Result};
use serde::Serialize;

use crate::output::{self, BAD, JsonFlag, Outcome, WARN};
use crate::prompt;

#[derive(clap::Args)]
pub struct HookFlags {
    /// Install the pre-tool hook for these agents, or for every one that is found
    #[arg(long, value_name = "AGENT", num_args = 0.., value_delimiter = ',')]
    hooks: Option<Vec<Agent>>,
    /// Remove the hook from these agents' settings, or from all, and do nothing else
    #[arg(long, value_name = "AGENT", num_args = 0.., value_delimiter = ',', conflicts_with = "hooks")]
    remove_hooks: Option<Vec<Agent>>,
}

#[derive(Serialize)]
pub struct HookReport {
    hooks: Vec<Changed>,
}

#[derive(Serialize)]
struct Changed {
    agent: Agent,
    file: String,
    change: Change,
    /// Why it failed, or why the agent would not run the hook.
    problem: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Change {
    Installed,
    Unchanged,
    Removed,
    Absent,
    Failed,
}

impl HookFlags {
    pub fn removes(&self) -> bool {
        self.remove_hooks.is_some()
    }

    /// Does what the flags say. Without any, it asks, where there is a terminal and something to install.
    /// `on_path` names the agents whose programs were found.
    pub fn apply(&self, place: &Place, on_path: &[String]) -> Result<HookReport> {
        let of = |agent: &Agent| Installation::of(*agent, &place.dirs);
        let is_found =
            |agent: &Agent| on_path.contains(&agent.to_string()) || of(agent).is_in_use();
        let found = || Agent::all().filter(is_found).collect::<Vec<_>>();
        let agents = match self.remove_hooks.as_ref().or(self.hooks.as_ref()) {
            Some(named) if !named.is_empty() => named.clone(),
            Some(_) if self.removes() => installed_hooks(place)
                .iter()
                .map(|hook| hook.agent)
                .collect(),
            Some(_) => found(),
            None => offer(found(), place)?,
        };
        let program = env::current_exe().context("cannot find anteroom's own binary")?;
        let launcher = Launcher {
            program: &program,
            inside_a_run: anteroom_run::OWN_PROGRAMS.as_ref(),
        };
        let change = |installation: Installation| {
            let done = if self.removes() {
                installation.remove().map(|removed| {
                    if removed {
                        Change::Removed
                    } else {
                        Change::Absent
                    }
                })
            } else {
                installation.install(&launcher).map(|new| {
                    if new {
                        Change::Installed
                    } else {
                        Change::Unchanged
                    }
                })
            };
            let (change, problem) = match (done, installation.state(&place.workspace)) {
                (Err(error), _) => (Change::Failed, Some(error.to_string())),
                (Ok(change), Ok(State::Inactive(why))) => (change, Some(why)),
                (Ok(change), _) => (change, None),
            };
            Changed {
                agent: installation.agent,
                file: installation.file.to_string_lossy().into_owned(),
                change,
                problem,
            }
        };
        Ok(HookReport {
            hooks: agents.iter().map(of).map(change).collect(),
        })
    }
}

fn offer(mut agents: Vec<Agent>, place: &Place) -> Result<Vec<Agent>> {
    let present = installed_hooks(place);
    agents.retain(|agent| present.iter().all(|hook| hook.agent != *agent));
    let names: Vec<_> = agents.iter().map(Agent::to_string).collect();
    let question = format!(
        "Add a hook to {}, which guards files that the host runs even without `anteroom run`?",
        names.join(", ")
    );
    Ok(if !agents.is_empty() && prompt::confirm(&question)? {
        agents
    } else {
        Vec::new()
    })
}

impl HookReport {
    /// Prints it as a command's whole output.
    pub fn report(&self, format: JsonFlag) -> Result<Outcome> {
        if format.json {
            output::print_json(self)
        } else {
            self.print(output::stdout())
        }?;
        Ok(self.outcome())
    }

    pub fn outcome(&self) -> Outcome {
        if self.hooks.iter().any(|hook| hook.change == Change::Failed) {
            Outcome::Incomplete
        } else {
            Outcome::Clean
        }
    }

    pub fn print(&self, mut out: impl Write) -> io::Result<()> {
        if self.hooks.is_empty() {
            writeln!(
                out,
                "no hook was changed; `anteroom init --hooks AGENT` installs one"
            )?;
        }
        for Changed {
            agent,
            file,
            change,
            problem,
        } in &self.hooks
        {
            let (file, problem) = (Escaped::new(file), problem.as_deref());
            match change {
                Change::Installed => writeln!(out, "{agent}: added the hook to {file}")?,
                Change::Unchanged => writeln!(out, "{agent}: {file} has the hook already")?,
                Change::Removed => writeln!(out, "{agent}: removed the hook from {file}")?,
                Change::Absent => writeln!(out, "{agent}: {file} has no hook to remove")?,
                Change::Failed => {
                    writeln!(out, "{BAD}{agent}:{BAD:#} {}", problem.unwrap_or_default())?
                }
            }
            if let Some(why) = problem.filter(|_| *change != Change::Failed) {
                writeln!(
                    out,
                    "{WARN}{agent}:{WARN:#} the hook does not run here, because {why}"
                )?;
            }
        }
        Ok(())
    }
}
