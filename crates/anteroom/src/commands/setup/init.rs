//! `init`: puts the library's questions on the terminal, and prints what was set.

use std::io::{self, Write};

use anteroom_base::Escaped;
use anteroom_run::place::{self, Place};
use anteroom_setup::init::{self, Answers, Offer, Person, Scheduler};
use anyhow::Result;
use serde::Serialize;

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
    #[serde(flatten)]
    settings: init::Report,
    #[serde(flatten)]
    hooks: HookReport,
}

struct AtTerminal;

impl Person for AtTerminal {
    fn confirm(&self, question: &str) -> io::Result<bool> {
        prompt::confirm(question)
    }

    fn ask(&self, question: &str) -> io::Result<Option<String>> {
        prompt::ask(question)
    }
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let Arguments {
        yes,
        proxy_owner,
        reveal,
        outside,
        schedule,
        hooks,
        format,
    } = arguments;
    place::refuse_inside_a_run("init")?;
    let place = Place::here()?;
    if hooks.removes() {
        return hooks.apply(&place, &[])?.report(format);
    }
    let settings = init::run(
        &place,
        &Answers {
            yes,
            proxy_owner,
            reveal,
            outside,
            schedule,
        },
        &AtTerminal,
    )?;
    let report = Report {
        hooks: hooks.apply(&place, &settings.agents)?,
        settings,
    };
    if format.json {
        output::print_json(&report)
    } else {
        print(&report)
    }?;
    Ok(report.hooks.outcome())
}

fn print(
    Report {
        settings: report,
        hooks,
    }: &Report,
) -> io::Result<()> {
    let mut out = output::stdout();
    for Offer {
        what,
        accepted,
        flag,
    } in &report.offers
    {
        if *accepted {
            writeln!(out, "{GOOD}set{GOOD:#}      {what}")?;
        } else {
            writeln!(
                out,
                "{WARN}not set{WARN:#}  {what} {FAINT}({flag}){FAINT:#}"
            )?;
        }
    }
    report
        .notes
        .iter()
        .try_for_each(|note| writeln!(out, "{WARN}note{WARN:#}     {note}"))?;
    report
        .written
        .iter()
        .try_for_each(|path| writeln!(out, "wrote {}", Escaped::new(path)))?;
    if report.written.is_empty() {
        writeln!(out, "{} is unchanged", Escaped::new(&report.config))?;
    }
    let sweep = match report.scheduled {
        Some(Scheduler::Systemd) => "a systemd user timer, anteroom-sweep.timer, sweeps daily",
        Some(Scheduler::Cron) => "a line in your crontab sweeps daily",
        None => "`anteroom init --schedule` schedules a daily `anteroom runs sweep`",
    };
    writeln!(out, "{sweep}")?;
    hooks.print(&mut out)?;
    match report.agents.first() {
        Some(first) => {
            let all = report.agents.join(", ");
            let first = Escaped::new(first);
            writeln!(
                out,
                "agents found: {}; in a project, try `anteroom run {first}`",
                Escaped::new(&all)
            )
        }
        None => {
            writeln!(
                out,
                "no known agent is on PATH; in a project, `anteroom run CMD` takes any command"
            )
        }
    }
}
