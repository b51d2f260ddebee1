//! `proxy incident`: a report in Markdown, for a ticket.

use std::fmt::Display;
use std::io::{self, Write};

use anteroom_base::RunId;
use anteroom_routes::{Audit, Credential, Exposure, Finding, Incident, Rotate, Stopped, Travels};
use anyhow::{Context, Result};
use serde::Serialize;

use super::{Approved, outcome, wording};
use crate::output::{self, JsonFlag, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// The process to report on
    #[arg(long, value_name = "N")]
    pid: u32,
    /// End the process once the facts are gathered: SIGTERM, then SIGKILL after 5 seconds
    #[arg(long)]
    stop: bool,
    #[command(flatten)]
    approved: Approved,
    #[command(flatten)]
    format: JsonFlag,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    incident: Incident,
    kept_run: Option<RunId>,
    stopped: Option<Stopped>,
}

impl Args {
    pub fn run(self) -> Result<Outcome> {
        let (report, contained) = self.approved.with_auditor(|auditor| {
            let mut report = Report {
                incident: auditor.incident(self.pid)?,
                kept_run: None,
                stopped: None,
            };
            // The end of a run removes its scratch, so nothing is stopped unless that is kept first.
            let mut contain = || -> Result<()> {
                report.kept_run = auditor
                    .keep_evidence(&report.incident)
                    .context("cannot keep the run's evidence")?;
                let stopped = self.stop.then(|| report.incident.stop()).transpose();
                report.stopped =
                    stopped.with_context(|| format!("cannot stop pid {}", self.pid))?;
                Ok(())
            };
            let contained = contain();
            Ok((report, contained))
        })?;
        if self.format.json {
            output::print_json(&report)?;
        } else {
            print(&mut output::stdout(), &report)?;
        }
        contained?;
        Ok(outcome(&[report.incident.audit]))
    }
}

fn print(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let Report { incident, .. } = report;
    let audit = &incident.audit;
    writeln!(out, "# Proxy incident: pid {}\n", audit.process.pid)?;
    writeln!(
        out,
        "This report holds no credential and no command's arguments."
    )?;
    // In a code block, nothing that a process or a file is called can become a link or markup.
    let mut section = |title: &str, lines: Vec<String>, if_empty: &str| {
        writeln!(out, "\n## {title}\n")?;
        if lines.is_empty() {
            return writeln!(out, "{if_empty}");
        }
        lines
            .iter()
            .try_for_each(|line| writeln!(out, "    {line}"))
    };
    let mut process = vec![wording::process(&audit.process)];
    process.extend(
        audit
            .parents
            .iter()
            .map(|parent| format!("under {}", wording::process(parent))),
    );
    section("Process", process, "")?;
    section(
        "Proxy",
        proxies(audit),
        "No variable or file names a proxy.",
    )?;
    section(
        "Findings",
        audit.findings.iter().map(wording::finding).collect(),
        "None.",
    )?;
    section("Destinations and time window", traffic(incident), "")?;
    section(
        "What an unapproved proxy could read",
        exposure(incident),
        "",
    )?;
    section("Source to remove", sources(audit), "None.")?;
    section(
        "Credentials",
        incident.credentials.iter().map(credential).collect(),
        "None is known by name.",
    )?;
    section("Containment", containment(report), "")?;
    if audit.gaps.is_empty() {
        return Ok(());
    }
    section(
        "This report is partial",
        audit.gaps.iter().map(wording::gap).collect(),
        "",
    )
}

fn proxies(audit: &Audit) -> Vec<String> {
    let variables = audit
        .variables
        .iter()
        .map(|traced| (&traced.variable.name, &traced.variable.value));
    let settings = audit
        .sources
        .iter()
        .filter(|it| !it.variable)
        .map(|source| (&source.name, &source.value));
    let mut lines = Vec::new();
    for (name, value) in variables
        .chain(settings)
        .filter(|(_, value)| value.routes())
    {
        let listener = audit
            .listeners
            .iter()
            .find(|listener| Some(&listener.endpoint) == value.endpoint());
        let owner = listener.map_or("its owner is unknown".to_owned(), |it| {
            wording::owner(&it.owner)
        });
        lines.push(format!("{name} is {value}: {owner}"));
    }
    if !lines.is_empty() {
        lines.push(format!(
            "the approved route is {}",
            wording::approved_route(audit)
        ));
    }
    lines
}

fn traffic(incident: &Incident) -> Vec<String> {
    fn list(items: &[impl Display]) -> String {
        let items: Vec<_> = items.iter().map(ToString::to_string).collect();
        if items.is_empty() {
            "none known".to_owned()
        } else {
            items.join(", ")
        }
    }
    let from = incident
        .audit
        .process
        .started
        .map_or("an unknown time".to_owned(), |at| format!("{at:.0}"));
    vec![
        format!(
            "from {from}, when the process started, to {:.0}",
            incident.reported
        ),
        format!("open connections: {}", list(&incident.connections)),
        format!("the agent's own hosts: {}", list(&incident.destinations)),
        "only the proxy's log has every destination".to_owned(),
    ]
}

fn exposure(incident: &Incident) -> Vec<String> {
    let words = |exposure| match exposure {
        Exposure::Nothing => "nothing",
        Exposure::HostNames => "host names only, as no added root was found",
        Exposure::Everything => "everything",
        Exposure::Unknown => "unknown",
    };
    let both = vec![
        format!("plain HTTP: {}", words(incident.plain_http)),
        format!("HTTPS: {}", words(incident.https)),
    ];
    [both, wording::trust(&incident.audit.tls)].concat()
}

fn sources(audit: &Audit) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in &audit.findings {
        let Finding::UnapprovedProxy { name, at, .. } = finding else {
            continue;
        };
        let traced = audit
            .variables
            .iter()
            .find(|traced| traced.variable.name == *name)
            .filter(|_| at.is_none());
        let places = at
            .iter()
            .chain(traced.iter().flat_map(|traced| &traced.sources));
        lines.extend(places.map(|at| format!("{name} at {at}")));
        lines.extend(traced.map(|traced| format!("{name} {}", wording::origin(audit, traced))));
    }
    lines
}

fn credential(credential: &Credential) -> String {
    let verdict = match credential.rotate {
        Rotate::Yes => "rotate",
        Rotate::IfSentOverPlainHttp => "rotate if it was ever sent over plain HTTP",
        Rotate::No => "no need to rotate",
    };
    let way = match credential.travels {
        Travels::InProxyUrl => "every child process could read it",
        Travels::PlainHttp => "it travels over plain HTTP",
        Travels::Https => "it travels over HTTPS",
        Travels::Unknown => "its destination is unknown",
    };
    format!("{}: {verdict} ({way})", credential.name)
}

fn containment(report: &Report) -> Vec<String> {
    let evidence = match (&report.kept_run, &report.incident.audit.run) {
        (Some(run), _) => format!("run {run} is kept as evidence: anteroom runs show {run}"),
        (None, Some(run)) => format!("run {run} could not be kept"),
        (None, None) => "the process is part of no anteroom run".to_owned(),
    };
    let process = match report.stopped {
        Some(Stopped::Terminated) => "the process was ended with SIGTERM",
        Some(Stopped::Killed) => "the process was ended with SIGKILL",
        None => "the process was not stopped; --stop ends it",
    };
    vec![evidence, process.to_owned()]
}
