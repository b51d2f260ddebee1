//! A live run's network: `allow`.

use std::io::Write;

use anteroom_base::{Escaped, RunId};
use anteroom_egress::{Allowance, control};
use anteroom_policy::network::{HostRule, Port};
use anteroom_run::place::{Place, refuse_inside_a_run};
use anteroom_sandbox::runs::{Manifest, Runs};
use anyhow::{Result, bail, ensure};
use serde::Serialize;

use crate::output::{self, JsonFlag, Outcome};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Let a live run reach one more host or port
    Allow(Allow),
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  anteroom allow github.com github.com:22
  anteroom allow --port 5432
  anteroom allow --expose 3000")]
#[command(group = clap::ArgGroup::new("what").args(["hosts", "port", "expose"]).required(true).multiple(true))]
pub struct Allow {
    /// A host, or *.suffix; without a port, 80 and 443
    #[arg(value_name = "H[:P]")]
    hosts: Vec<String>,
    /// Let the run reach this port of this machine's loopback
    #[arg(long, alias = "allow-port", value_name = "N")]
    port: Vec<Port>,
    /// Let this machine reach this port of the run's loopback
    #[arg(long, value_name = "N")]
    expose: Vec<Port>,
    /// The run; by default, the live one in this workspace, or else the only live one
    #[arg(long, value_name = "ID")]
    run: Option<RunId>,
    #[command(flatten)]
    format: JsonFlag,
}

#[derive(Serialize)]
struct Report {
    run: RunId,
    allowed: Vec<Allowance>,
}

impl Command {
    pub fn run(self) -> Result<Outcome> {
        let Self::Allow(Allow {
            hosts,
            port,
            expose,
            run,
            format,
        }) = self;
        let allowed: Vec<_> = (HostRule::from_arguments(&hosts)?
            .into_iter()
            .map(Allowance::Host))
        .chain(port.into_iter().map(Allowance::Port))
        .chain(expose.into_iter().map(Allowance::Expose))
        .collect();
        refuse_inside_a_run("allow")?;
        let place = Place::here()?;
        let run = choose_run(&place, run)?;
        for allowance in &allowed {
            control::allow(&control::socket_of(&place.dirs, &run), allowance.clone())?;
            if !format.json {
                writeln!(
                    output::stdout(),
                    "allowed {allowance}, until run {run} ends"
                )?;
            }
        }
        if format.json {
            output::print_json(&Report { run, allowed })?;
        }
        Ok(Outcome::Clean)
    }
}

fn choose_run(place: &Place, named: Option<RunId>) -> Result<RunId> {
    const LATER: &str =
        "for a later run, pass --allow-host or set `allow_hosts` under [network] in the config";
    let runs = Runs::new(&place.dirs);
    if let Some(id) = named {
        ensure!(runs.get(&id)?.is_live(), "run {id} has ended; {LATER}");
        return Ok(id);
    }
    let live = runs.list()?.0.into_iter().filter(Manifest::is_live);
    let (here, elsewhere): (Vec<_>, Vec<_>) =
        live.partition(|run| run.workspace == place.workspace);
    match if here.is_empty() {
        &elsewhere[..]
    } else {
        &here[..]
    } {
        [] => bail!("no run is live; {LATER}"),
        [run] => Ok(run.id.clone()),
        several => {
            let line = |run: &Manifest| {
                format!(
                    "\n  --run {}  {} in {}",
                    run.id,
                    Escaped::new(&run.program),
                    Escaped::path(&run.workspace)
                )
            };
            bail!(
                "several runs are live; choose one:{}",
                several.iter().map(line).collect::<String>()
            )
        }
    }
}
