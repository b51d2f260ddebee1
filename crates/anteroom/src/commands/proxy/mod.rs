//! Routes: `proxy audit`, `probe` and `incident`.

mod audit;
mod incident;
mod matrix;
mod probe;
mod wording;

use anteroom_policy::agents;
use anteroom_routes::{Audit, Auditor, Environment};
use anteroom_run::config;
use anteroom_run::place::Place;
use anyhow::{Context, Result};

use crate::output::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show where an agent's traffic would go, prove it, and contain a surprise
    #[command(
        subcommand,
        after_help = "Examples:
  anteroom proxy audit --agents
  anteroom proxy probe -- curl {url}
  anteroom proxy incident --pid 4711"
    )]
    Proxy(Action),
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// List a process's proxies, find where each was set, and compare them with the approved route
    Audit(audit::Args),
    /// Watch which route a command, or each installed client, really takes
    Probe(probe::Args),
    /// Write a report on one process that is safe to paste in a ticket
    Incident(incident::Args),
    #[command(hide = true)]
    ProbeHelper,
}

impl Command {
    pub fn run(self) -> Result<Outcome> {
        let Self::Proxy(action) = self;
        match action {
            Action::Audit(args) => args.run(),
            Action::Probe(args) => args.run(),
            Action::Incident(args) => args.run(),
            Action::ProbeHelper => Ok(anteroom_routes::probe::serve().map(|()| Outcome::Clean)?),
        }
    }
}

/// The route to compare with.
#[derive(clap::Args)]
struct Approved {
    /// The approved route, in place of the config's
    // Parsed later: clap would repeat a bad value, password and all.
    #[arg(long, value_name = "URL|none")]
    proxy: Option<String>,
}

impl Approved {
    fn with_auditor<T>(self, work: impl FnOnce(&Auditor) -> Result<T>) -> Result<T> {
        let place = Place::here()?;
        let config = config::load(&place)?;
        let mut routing = config.network.routing;
        if let Some(route) = self.proxy {
            routing.choose(route.parse().context("bad --proxy")?);
        }
        let agents = agents::all(&config.agents);
        work(&Auditor {
            routing: &routing,
            agents: &agents,
            dirs: &place.dirs,
            shell: Environment::current(),
        })
    }
}

/// Findings come before gaps, and a report with a gap is never clean.
fn outcome(audits: &[Audit]) -> Outcome {
    if audits.iter().any(|audit| !audit.findings.is_empty()) {
        Outcome::Findings
    } else if audits.iter().any(|audit| !audit.gaps.is_empty()) {
        Outcome::Incomplete
    } else {
        Outcome::Clean
    }
}
