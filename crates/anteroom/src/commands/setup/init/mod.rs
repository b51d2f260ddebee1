//! `init`: looks at this machine and project, and offers each setting that would keep an agent working.
//!
//! It only adds to a config file, and offers nothing that is set already, so it is run again in each
//! project and after any change.

mod dotenv;
mod edit;
mod forges;
mod interview;
mod packages;
mod registries;
mod route;
mod schedule;
mod servers;

use std::io::{self, Write};

use anteroom_base::Escaped;
use anteroom_policy::agents::{self, Agent};
use anteroom_run::config;
use anteroom_run::place::{self, Place};
use anyhow::Result;
use serde::Serialize;

use self::interview::{Interview, Offer};
use self::registries::Registry;
use self::schedule::Scheduler;
use crate::commands::hook::{HookFlags, HookReport};
use crate::output::{self, FAINT, GOOD, JsonFlag, Outcome, WARN};
use crate::prompt;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  anteroom init                                  # asks about each thing that it finds
  anteroom init --yes --reveal DATABASE_URL      # the same, with no terminal
  anteroom init --yes --proxy-owner 'Acme IT'    # behind a proxy")]
pub struct Arguments {
    /// Accept the offers of registries, logins and ports without asking
    #[arg(long, short)]
    yes: bool,
    /// Take the proxy and certificates that this machine uses, and let credentials pass; says who runs it
    #[arg(long, value_name = "NAME")]
    proxy_owner: Option<String>,
    /// Let agents read this variable's real value in the project's .env files
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    reveal: Vec<String>,
    /// Let this MCP server of yours run on the host
    #[arg(long, value_name = "SERVER", value_delimiter = ',')]
    outside: Vec<String>,
    /// Schedule a daily `runs sweep` without asking
    #[arg(long)]
    schedule: bool,
    #[command(flatten)]
    hooks: HookFlags,
    #[command(flatten)]
    format: JsonFlag,
}

#[derive(Serialize)]
struct Report {
    config: String,
    /// The files that were made or added to.
    written: Vec<String>,
    agents: Vec<String>,
    registries: Vec<Registry>,
    offers: Vec<Offer>,
    notes: Vec<String>,
    scheduled: Option<Scheduler>,
    #[serde(flatten)]
    hooks: HookReport,
}

pub fn run(arguments: &Arguments) -> Result<Outcome> {
    place::refuse_inside_a_run("init")?;
    let place = Place::here()?;
    if arguments.hooks.removes() {
        return arguments.hooks.apply(&place, &[])?.report(arguments.format);
    }
    let mut interview = Interview::begin(&place, arguments.yes)?;
    let agents = installed_agents(&interview);
    let managers = packages::read(&mut interview);
    let registries = registries::discover(&place, &managers);

    route::offer(&mut interview, &managers, arguments.proxy_owner.as_deref())?;
    packages::offer(&mut interview, &managers, &registries)?;
    forges::offer(&mut interview)?;
    dotenv::offer(&mut interview, &arguments.reveal)?;
    servers::offer(&mut interview, &agents, &arguments.outside)?;
    let written = edit::save(&place, &interview.settings)?;

    let daily = "Run `anteroom runs sweep` daily, to expire idle homes and logs?";
    let wanted = arguments.schedule || interview.is_first && prompt::confirm(daily)?;
    let agents: Vec<_> = agents.into_iter().map(|agent| agent.name).collect();
    let report = Report {
        config: config::user_file(&place.dirs).to_string_lossy().into_owned(),
        written: written.iter().map(|path| path.to_string_lossy().into_owned()).collect(),
        scheduled: wanted.then(|| schedule::install(&place.dirs, &place.programs())).transpose()?,
        hooks: arguments.hooks.apply(&place, &agents)?,
        offers: interview.offers,
        notes: interview.notes,
        agents,
        registries,
    };
    if arguments.format.json { output::print_json(&report) } else { print(&report) }?;
    Ok(report.hooks.outcome())
}

fn installed_agents(Interview { place, config, .. }: &Interview<'_>) -> Vec<Agent> {
    let programs = place.programs();
    let is_installed = |program: &String| programs.find(program).is_some();
    agents::all(&config.agents)
        .into_iter()
        .filter(|agent| agent.profile.programs.iter().any(is_installed))
        .collect()
}

fn print(report: &Report) -> io::Result<()> {
    let mut out = output::stdout();
    for Offer { what, accepted, flag } in &report.offers {
        if *accepted {
            writeln!(out, "{GOOD}set{GOOD:#}      {what}")?;
        } else {
            writeln!(out, "{WARN}not set{WARN:#}  {what} {FAINT}({flag}){FAINT:#}")?;
        }
    }
    report.notes.iter().try_for_each(|note| writeln!(out, "{WARN}note{WARN:#}     {note}"))?;
    report.written.iter().try_for_each(|path| writeln!(out, "wrote {}", Escaped::new(path)))?;
    if report.written.is_empty() {
        writeln!(out, "{} is unchanged", Escaped::new(&report.config))?;
    }
    let sweep = match report.scheduled {
        Some(Scheduler::Systemd) => "a systemd user timer, anteroom-sweep.timer, sweeps daily",
        Some(Scheduler::Cron) => "a line in your crontab sweeps daily",
        None => "`anteroom init --schedule` schedules a daily `anteroom runs sweep`",
    };
    writeln!(out, "{sweep}")?;
    report.hooks.print(&mut out)?;
    match report.agents.first() {
        Some(first) => {
            let (all, first) = (report.agents.join(", "), Escaped::new(first));
            writeln!(out, "agents found: {}; in a project, try `anteroom run {first}`", Escaped::new(&all))
        }
        None => {
            writeln!(out, "no known agent is on PATH; in a project, `anteroom run CMD` takes any command")
        }
    }
}
