//! `proxy audit`.

use std::io::Write;

use anteroom_routes::{Audit, Doubt, Shape, Source, Value, running_agents};
use anyhow::{Context, Result};
use serde::Serialize;

use super::{Approved, outcome, wording};
use crate::output::{self, BAD, FAINT, GOOD, JsonFlag, Outcome, STRONG, WARN};

#[derive(clap::Args)]
pub struct Args {
    /// Audit this process instead of the current shell
    #[arg(long, value_name = "N")]
    pid: Option<u32>,
    /// Audit every running agent
    #[arg(long, conflicts_with = "pid")]
    agents: bool,
    #[command(flatten)]
    approved: Approved,
    #[command(flatten)]
    format: JsonFlag,
}

#[derive(Serialize)]
struct Agents {
    agents: Vec<Audit>,
}

impl Args {
    pub fn run(self) -> Result<Outcome> {
        let audits = self.approved.with_auditor(|auditor| {
            if !self.agents {
                // This process has the shell's variables as they are now; the system has the shell's
                // own as they were when it started.
                return Ok(vec![auditor.audit(self.pid.unwrap_or(std::process::id()))?]);
            }
            let pids = running_agents(auditor.agents).context("cannot list the processes")?;
            // One that has ended since it was listed is no longer a running agent.
            Ok(pids
                .into_iter()
                .filter_map(|pid| auditor.audit(pid).ok())
                .collect())
        })?;
        let outcome = outcome(&audits);
        match (self.format.json, self.agents) {
            (true, true) => output::print_json(&Agents { agents: audits })?,
            (true, false) => output::print_json(&audits[0])?,
            (false, _) if audits.is_empty() => {
                writeln!(output::stdout(), "No known agent is running.")?
            }
            (false, _) => {
                let pages: Vec<_> = audits.iter().map(page).collect();
                output::stdout().write_all(pages.join("\n").as_bytes())?;
            }
        }
        Ok(outcome)
    }
}

fn page(audit: &Audit) -> String {
    let is_this_shell = audit.process.pid == std::process::id();
    let subject = if is_this_shell {
        "This shell".to_owned()
    } else {
        wording::process(&audit.process)
    };
    let mut page = format!(
        "{STRONG}{subject}{STRONG:#}\nApproved route: {}\n",
        wording::approved_route(audit)
    );
    if let Some(run) = &audit.run {
        page += &format!("Part of anteroom run {run}.\n");
    }
    let mut section = |title: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            page += &format!("\n{STRONG}{title}{STRONG:#}\n");
            page.extend(lines.iter().map(|line| format!("  {line}\n")));
        }
    };
    section("Variables", variables(audit));
    section(
        "Parents",
        audit.parents.iter().map(wording::process).collect(),
    );
    section("Differences from this shell", differences(audit));
    let listeners = audit
        .listeners
        .iter()
        .map(|it| format!("{}: {}", it.endpoint, wording::owner(&it.owner)));
    section("Proxies on this machine", listeners.collect());
    section("Set in files", audit.sources.iter().map(source).collect());
    section(
        "Exceptions that clients disagree on",
        audit.exceptions.iter().flat_map(doubt).collect(),
    );
    let verdict = match audit.tls.interceptable {
        true => format!("{WARN}A proxy could intercept TLS.{WARN:#}"),
        false => "No added certificate authority was found.".to_owned(),
    };
    section("TLS", [vec![verdict], wording::trust(&audit.tls)].concat());
    section("Not checked", audit.gaps.iter().map(wording::gap).collect());
    section(
        "Findings",
        audit
            .findings
            .iter()
            .map(|it| format!("{BAD}*{BAD:#} {}", wording::finding(it)))
            .collect(),
    );
    page + &match (audit.findings.is_empty(), audit.gaps.is_empty()) {
        (true, true) => format!("\n{GOOD}Nothing differs from the approved route.{GOOD:#}\n"),
        (_, false) => format!("\n{WARN}This report is partial.{WARN:#}\n"),
        (false, true) => String::new(),
    }
}

fn variables(audit: &Audit) -> Vec<String> {
    let mut lines = Vec::new();
    for traced in &audit.variables {
        lines.push(format!(
            "{}  {}",
            traced.variable.name,
            value(&traced.variable.value)
        ));
        lines.push(format!(
            "  {FAINT}{}{FAINT:#}",
            wording::origin(audit, traced)
        ));
        lines.extend(
            traced
                .sources
                .iter()
                .map(|at| format!("  {FAINT}set at {at}{FAINT:#}")),
        );
    }
    if audit
        .variables
        .iter()
        .any(|traced| traced.variable.value.routes() && traced.sources.is_empty())
    {
        lines.push("A proxy with no file was typed, or set by a program.".to_owned());
        lines.extend(
            audit
                .unfollowed
                .iter()
                .map(|at| format!("  {FAINT}not followed: {at}{FAINT:#}")),
        );
    }
    lines
}

fn differences(audit: &Audit) -> Vec<String> {
    let side = |side: &Option<Value>| side.as_ref().map_or("unset".to_owned(), value);
    let lines = audit
        .differences
        .iter()
        .map(|it| match it.process == it.shell {
            true => format!("{}  differs in a part that is not shown", it.name),
            false => format!(
                "{}  {} there, {} here",
                it.name,
                side(&it.process),
                side(&it.shell)
            ),
        });
    lines.collect()
}

fn source(source: &Source) -> String {
    format!(
        "{}  {}  {}  {FAINT}({}){FAINT:#}",
        source.at,
        source.name,
        value(&source.value),
        source.consumer
    )
}

fn value(value: &Value) -> String {
    format!(
        "{value}{}",
        if value.has_credentials() {
            ", with credentials"
        } else {
            ""
        }
    )
}

fn doubt(doubt: &Doubt) -> Vec<String> {
    let trouble = match doubt.shape {
        Shape::Suffix => {
            "is a suffix: it covers every name below, and for some clients the domain itself"
        }
        Shape::Wildcard => "is a wildcard",
        Shape::Everything => "exempts every host",
        Shape::Cidr => "is a CIDR range",
        Shape::Port => "has a port",
        Shape::Spaces => "has spaces in place of commas",
        Shape::Invalid => "is neither a name nor an address",
        Shape::UpperCaseOnly => "is set without no_proxy",
        Shape::ConflictingCases => "conflicts with no_proxy",
    };
    let entry = doubt
        .entry
        .as_ref()
        .map(|entry| format!(": {entry}"))
        .unwrap_or_default();
    let mut lines = vec![format!("{}{entry} {trouble}", doubt.variable)];
    for (verb, clients) in [
        ("go direct", &doubt.clients.direct),
        ("use the proxy", &doubt.clients.proxy),
    ] {
        lines.extend(
            (!clients.is_empty())
                .then(|| format!("  {FAINT}{verb}: {}{FAINT:#}", clients.join(", "))),
        );
    }
    lines.push(match &doubt.suggested[..] {
        [] => "  write the exact name of each host, in both no_proxy and NO_PROXY".to_owned(),
        names => format!(
            "  write the exact names {}, in both no_proxy and NO_PROXY",
            names.join(",")
        ),
    });
    lines
}
