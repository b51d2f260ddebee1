//! Answering one tool call. Agents run a call whose hook fails, so every failure here is a denial.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, panic, process, thread};

use anteroom_hook::{Agent, Call};
use anteroom_hook::{ConcernKind, Ruling, Setting};
use anteroom_journal::{Event, Journal, Program};
use anteroom_run::place::Place;
use anteroom_surfaces::Decision;
use anyhow::{Context, Result, anyhow};

use crate::output::{self, Outcome};

/// Below the time for which the installed hook lets the agent wait.
const PATIENCE: Duration = Duration::from_secs(20);

pub fn answer(agent: Agent) -> Result<Outcome> {
    let watchdog = anteroom_base::threads::spawn("watchdog", move || {
        thread::sleep(PATIENCE);
        let _ = refuse(agent, &anyhow!("it took more than {} seconds", PATIENCE.as_secs()));
        process::exit(0);
    });
    if let Err(error) = watchdog {
        refuse(agent, &error.into())?;
        return Ok(Outcome::Clean);
    }
    match panic::catch_unwind(|| judge(agent)).unwrap_or_else(|_| Err(anyhow!("anteroom has a bug"))) {
        Ok((agent, ruling)) => say(agent, ruling.decision(), ruling.reason().as_deref())?,
        Err(error) => refuse(agent, &error)?,
    }
    Ok(Outcome::Clean)
}

/// Gives the agent that is really asking, with the ruling.
fn judge(agent: Agent) -> Result<(Agent, Ruling)> {
    let mut input = Vec::new();
    io::stdin()
        .take(Call::MAX_BYTES as u64 + 1)
        .read_to_end(&mut input)
        .context("cannot read the hook's input")?;
    let call = Call::parse(agent, &input)?;
    if !call.needs_judging() || call.is_over && env::var_os("ANTEROOM_RUN").is_none() {
        return Ok((call.agent, Ruling::default()));
    }
    let cwd = std::path::absolute(call.cwd.as_deref().unwrap_or(".".as_ref()))
        .context("the current folder is gone")?;
    // Policy is that of the project in which the agent started, wherever its shell has gone since.
    let project = agent.project_variable().and_then(env::var_os).map(PathBuf::from);
    let start = project.as_deref().unwrap_or(&cwd).ancestors().find(|folder| folder.is_dir());
    env::set_current_dir(start.unwrap_or(&cwd)).context("cannot enter the agent's folder")?;
    let place = Place::here()?;
    let ruling = call.judge(&super::site(&place)?, &cwd);
    // A confined run cannot reach the journal, and has a receipt of its own.
    if super::setting(&place) != Setting::ConfinedRun && ruling.decision() != Decision::Allow {
        // The call is stopped all the same.
        record(&place, call.agent, &ruling).unwrap_or_else(|error| output::report_error(&error));
    }
    Ok((call.agent, ruling))
}

fn record(place: &Place, agent: Agent, ruling: &Ruling) -> Result<()> {
    let stopped = ruling.concerns().iter().filter(|concern| concern.kind != ConcernKind::Held);
    Ok(Journal::open(&place.dirs)?.append_all(stopped.map(|concern| Event::Stopped {
        agent: agent.to_string(),
        workspace: place.workspace.clone(),
        decision: agent.obeyed(concern.decision).to_string(),
        concern: concern.kind.to_string(),
        path: concern.path.clone(),
        program: concern.program.as_ref().map(Program::named),
    }))?)
}

fn refuse(agent: Agent, error: &anyhow::Error) -> io::Result<()> {
    let reason = format!(
        "This call could not be judged, so it is denied: {error:#}. If that goes on, tell the person."
    );
    say(agent, Decision::Deny, Some(&reason))
}

fn say(agent: Agent, decision: Decision, reason: Option<&str>) -> io::Result<()> {
    anteroom_hook::reply(agent, decision, reason)
        .map_or(Ok(()), |reply| writeln!(io::stdout().lock(), "{reply}"))
}
