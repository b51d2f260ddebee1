//! `doctor`: prints each check with its fix.

use std::io::Write;

use anteroom_run::place::Place;
use anteroom_setup::doctor::{self, Check, InstalledHook, Status};
use anyhow::Result;
use serde_json::json;

use crate::commands::hook;
use crate::output::{self, BAD, GOOD, JsonFlag, Outcome, WARN};

pub fn run(format: JsonFlag) -> Result<Outcome> {
    let place = Place::here()?;
    let hooks = hook::installed(&place).into_iter();
    let hooks = hooks.map(|hook| InstalledHook { agent: hook.agent.to_string(), fault: hook.fault });
    let checks = doctor::check_all(&place, &Vec::from_iter(hooks));
    if format.json {
        output::print_json(&json!({ "checks": checks }))?
    } else {
        print(&checks)?
    }
    Ok(Outcome::findings_if(checks.iter().any(|check| check.status == Status::Problem)))
}

fn print(checks: &[Check]) -> std::io::Result<()> {
    let mut out = output::stdout();
    for Check { name, status, detail, fix } in checks {
        let (style, word) = match status {
            Status::Ok => (GOOD, "ok"),
            Status::Note => (WARN, "note"),
            Status::Problem => (BAD, "problem"),
        };
        writeln!(out, "{style}{word:<8}{style:#}{name:<10} {detail}")?;
        fix.as_ref().map(|fix| writeln!(out, "{:<19}fix: {fix}", "")).transpose()?;
    }
    Ok(())
}
