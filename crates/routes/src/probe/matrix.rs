//! Every installed client in every case. Both lists are `data/probes.toml`.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use anteroom_base::TrustedPrograms;
use anteroom_data::built_in;
use anteroom_policy::network::Host;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::trial::{Purpose, Trial};
use super::{Lab, MADE_UP_HOST, Network, Observed, ProbeError, Taken};
use crate::Scheme;

#[derive(Debug, Serialize)]
pub struct Matrix {
    pub clients: Vec<Column>,
    pub not_installed: Vec<String>,
    #[serde(flatten)]
    pub network: Network,
}

/// One client's routes for one scheme.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub client: String,
    pub version: String,
    pub scheme: Scheme,
    pub measured: Timestamp,
    pub routes: Vec<Cell>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell {
    pub case: String,
    pub route: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Direct,
    Proxy,
    /// Of two spellings that name different proxies, it obeyed the upper-case one.
    ProxyUpper,
    None,
}

static PROBES: LazyLock<Probes> = LazyLock::new(|| built_in!("../../data/probes.toml"));

#[derive(Deserialize)]
struct Probes {
    client: Vec<Client>,
    case: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Client {
    name: String,
    version: Vec<String>,
    command: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    /// Absent, it is `{scheme}_proxy` alone.
    proxies: Option<Vec<String>>,
    #[serde(default)]
    exceptions: BTreeMap<String, String>,
    host: Option<Host>,
}

pub fn client_names() -> impl Iterator<Item = &'static str> {
    PROBES.client.iter().map(|client| client.name.as_str())
}

impl Matrix {
    /// Measures the clients in `only`, or all of them. `progress` gets the trials done and planned.
    pub fn measure(
        programs: &TrustedPrograms,
        only: &[String],
        schemes: &[Scheme],
        timeout: Duration,
        lab: Lab,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Self, ProbeError> {
        let network = lab.network.clone();
        let can_run = |case: &&Case| {
            network == Network::Private || case.host.as_ref().is_some_and(Host::is_loopback)
        };
        let cases: Vec<_> = PROBES.case.iter().filter(can_run).collect();
        let mut clients = Vec::new();
        let mut not_installed = Vec::new();
        let mut trials = Vec::new();
        for client in PROBES
            .client
            .iter()
            .filter(|client| only.is_empty() || only.contains(&client.name))
        {
            let Some(version) = client.installed_version(programs) else {
                not_installed.push(client.name.clone());
                continue;
            };
            for &scheme in schemes {
                trials.extend(cases.iter().map(|case| case.trial(client, scheme, timeout)));
                let client = client.name.clone();
                let version = version.clone();
                let measured = Timestamp::now();
                clients.push(Column {
                    client,
                    version,
                    scheme,
                    measured,
                    routes: Vec::new(),
                });
            }
        }
        let planned = trials.len();
        let mut done = 0;
        let jobs = std::thread::available_parallelism()
            .map_or(1, NonZero::get)
            .min(8);
        let results = lab.run(trials, jobs, || {
            done += 1;
            progress(done, planned);
        })?;
        for (column, results) in clients.iter_mut().zip(results.chunks(cases.len())) {
            let cells = cases
                .iter()
                .zip(results)
                .map(|(case, observed)| case.cell(column.scheme, observed));
            column.routes = cells.collect();
        }
        Ok(Self {
            clients,
            not_installed,
            network,
        })
    }

    /// Returns true if every case ran for at least one client, and every client made its requests.
    pub fn is_complete(&self) -> bool {
        self.network == Network::Private
            && !self.clients.is_empty()
            && self.clients.iter().all(Column::worked)
    }
}

impl Column {
    /// Returns false if the client failed in the first case, the control, and so says nothing about
    /// routes.
    pub fn worked(&self) -> bool {
        self.routes
            .first()
            .is_some_and(|control| control.route != Outcome::None)
    }
}

impl Client {
    fn installed_version(&self, programs: &TrustedPrograms) -> Option<String> {
        let mut command = programs.command(&self.version[0]).ok()?;
        // It runs in `/`, away from any project, whose files could choose, and fetch, another toolchain.
        command.args(&self.version[1..]).stdin(Stdio::null());
        let output = command
            .output()
            .ok()
            .filter(|output| output.status.success())?;
        let number = regex::Regex::new(r"\d+(?:\.\d+)+").expect("it is valid");
        Some(
            number
                .find(&String::from_utf8_lossy(&output.stdout))?
                .as_str()
                .to_owned(),
        )
    }
}

impl Case {
    fn trial(&self, client: &Client, scheme: Scheme, timeout: Duration) -> Trial {
        let proxies = self
            .proxies
            .clone()
            .unwrap_or_else(|| vec!["{scheme}_proxy".to_owned()]);
        let variables = client.env.iter().chain(&self.exceptions);
        Trial {
            command: client.command.iter().map(Into::into).collect(),
            scheme,
            host: self
                .host
                .clone()
                .unwrap_or_else(|| MADE_UP_HOST.parse().expect("it is a name")),
            port: 0,
            proxies: proxies
                .iter()
                .map(|name| (spelled(name, scheme).into(), "http://".to_owned()))
                .collect(),
            variables: variables
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            timeout,
            purpose: Purpose::Matrix,
        }
    }

    fn cell(&self, scheme: Scheme, observed: &Observed) -> Cell {
        let had_a_choice = self
            .proxies
            .as_ref()
            .is_some_and(|proxies| proxies.len() > 1);
        let chose_upper = observed
            .variable
            .as_ref()
            .is_some_and(|name| name.ends_with("PROXY"));
        let route = match observed.route {
            Taken::Proxy if had_a_choice && chose_upper => Outcome::ProxyUpper,
            Taken::Proxy => Outcome::Proxy,
            Taken::Direct => Outcome::Direct,
            Taken::None => Outcome::None,
        };
        Cell {
            case: spelled(&self.name, scheme),
            route,
        }
    }
}

fn spelled(template: &str, scheme: Scheme) -> String {
    let other = if scheme == Scheme::Http {
        "HTTPS"
    } else {
        "HTTP"
    };
    let own = scheme.name();
    template
        .replace("{scheme}", own)
        .replace("{SCHEME}", &own.to_uppercase())
        .replace("{OTHER}", other)
}
