//! `doctor`: prints each check with its fix.

use std::io::Write;

use anteroom_run::place::Place;
use anteroom_setup::doctor::{self, Check, Status};
use anyhow::Result;
use serde_json::json;

use crate::output::{self, BAD, GOOD, JsonFlag, Outcome, WARN};

pub fn run(format: JsonFlag) -> Result<Outcome> {
    let checks = doctor::check_all(&Place::here()?);
    if format.json {
        output::print_json(&json!({ "checks": checks }))?
    } else {
        print(&checks)?
    }
    Ok(Outcome::findings_if(
        checks.iter().any(|check| check.status == Status::Problem),
    ))
}

fn print(checks: &[Check]) -> std::io::Result<()> {
    let mut out = output::stdout();
    for Check {
        name,
        status,
        detail,
        fix,
    } in checks
    {
        let (style, word) = match status {
            Status::Ok => (GOOD, "ok"),
            Status::Note => (WARN, "note"),
            Status::Problem => (BAD, "problem"),
        };
        writeln!(out, "{style}{word:<8}{style:#}{name:<10} {detail}")?;
        fix.as_ref()
            .map(|fix| writeln!(out, "{:<19}fix: {fix}", ""))
            .transpose()?;
    }
    Ok(())
}
