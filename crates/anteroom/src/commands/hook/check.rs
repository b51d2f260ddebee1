//! `check --command`: what a hook would say of a shell command, and why.

use std::io::Write;

use anteroom_hook::{Concern, command};
use anteroom_run::place::Place;
use anteroom_surfaces::Decision;
use anyhow::Result;
use serde::Serialize;

use crate::output::{self, BAD, GOOD, JsonFlag, Outcome, WARN};

const NO_CONCERN: &str = "Nothing in it is known to write a surface, reach a daemon or expose a credential. The agent's own permissions still apply.";

#[derive(Serialize)]
struct Report<'a> {
    decision: Decision,
    reason: &'a str,
    concerns: &'a [Concern],
}

pub fn check_command(text: &str, format: JsonFlag) -> Result<Outcome> {
    let place = Place::here()?;
    let ruling = command::judge(&super::site(&place)?, &place.cwd, text);
    let reason = ruling.reason();
    let report = Report {
        decision: ruling.decision(),
        reason: reason.as_deref().unwrap_or(NO_CONCERN),
        concerns: ruling.concerns(),
    };
    if format.json {
        output::print_json(&report)?;
    } else if report.concerns.is_empty() {
        print(report.decision, report.reason)?;
    } else {
        report
            .concerns
            .iter()
            .try_for_each(|concern| print(concern.decision, &concern.reason))?;
    }
    Ok(Outcome::findings_if(report.decision != Decision::Allow))
}

/// A concern's reason is escaped already.
fn print(decision: Decision, reason: &str) -> std::io::Result<()> {
    let style = match decision {
        Decision::Allow => GOOD,
        Decision::Ask => WARN,
        Decision::Deny => BAD,
    };
    writeln!(output::stdout(), "{style}{decision}{style:#}: {reason}")
}
