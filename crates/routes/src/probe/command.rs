//! The person's own command, under their own variables.

use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;
use std::time::Duration;

use anteroom_policy::network::{self, BadHost, Host};
use bstr::ByteSlice;
use serde::Serialize;

use super::trial::{Purpose, Trial};
use super::{Ended, Lab, MADE_UP_HOST, Network, Observed, ProbeError, Taken};
use crate::{Environment, Role, Scheme, Value, Variable};

pub struct CommandProbe {
    /// An argument holds `{url}`.
    pub command: Vec<OsString>,
    pub scheme: Scheme,
    pub target: Option<Target>,
    pub timeout: Duration,
    /// Whether the command's output goes to stderr, or nowhere.
    pub show_output: bool,
}

/// `NAME[:PORT]`: an internal host whose exception is to be tested.
#[derive(Clone, Debug)]
pub struct Target {
    host: Host,
    port: Option<u16>,
}

#[derive(Debug, Serialize)]
pub struct Probed {
    /// With the person's variables as they are.
    #[serde(flatten)]
    pub observed: Observed,
    pub scheme: Scheme,
    pub host: Host,
    /// The person's proxies and exceptions.
    pub variables: Vec<Variable>,
    /// For a [`Target`]: with its exact name as the only exception, and with no exception at all.
    pub with_exception: Option<Taken>,
    pub without_exception: Option<Taken>,
    #[serde(flatten)]
    pub network: Network,
}

impl CommandProbe {
    pub fn run(self, environment: &Environment, lab: Lab) -> Result<Probed, ProbeError> {
        if !self
            .command
            .iter()
            .skip(1)
            .any(|word| word.as_bytes().contains_str("{url}"))
        {
            return Err(ProbeError::NoUrl);
        }
        let network = lab.network.clone();
        let (host, port) = self.origin(&network)?;
        let mut as_set = Trial {
            command: self.command.clone(),
            scheme: self.scheme,
            host: host.clone(),
            port,
            proxies: Vec::new(),
            variables: Vec::new(),
            timeout: self.timeout,
            purpose: Purpose::Command {
                show_output: self.show_output,
            },
        };
        let mut exceptions = Vec::new();
        for (name, role, raw) in environment.routing() {
            match (role, Value::read(role, raw.as_bytes())) {
                (_, value) if value.routes() => as_set
                    .proxies
                    .push((name.to_owned(), scheme_prefix(raw.as_bytes()))),
                (Role::Exceptions, _) => exceptions.push((name.to_owned(), raw.to_owned())),
                // To some clients an empty variable differs from none.
                (Role::Proxy, _) => as_set.variables.push((name.to_owned(), raw.to_owned())),
                _ => {}
            }
        }
        let with = |exceptions: Vec<(OsString, OsString)>| Trial {
            variables: [as_set.variables.clone(), exceptions].concat(),
            ..as_set.clone()
        };
        let mut trials = vec![with(exceptions)];
        if self.target.is_some() {
            trials.push(with(
                ["no_proxy", "NO_PROXY"]
                    .map(|name| (name.into(), host.bare().into()))
                    .into(),
            ));
            trials.push(with(Vec::new()));
        }
        let mut results = lab.run(trials, 1, || {})?.into_iter();
        let observed = results.next().expect("each trial has a result");
        if let Ended::NotStarted { cause } = observed.ended {
            return Err(ProbeError::Start {
                program: self.command[0].to_string_lossy().into(),
                cause,
            });
        }
        let mut variables = environment.variables();
        variables.retain(|variable| !variable.value.weakens_tls());
        let mut route = || results.next().map(|observed| observed.route);
        let with_exception = route();
        let without_exception = route();
        Ok(Probed {
            observed,
            scheme: self.scheme,
            host,
            variables,
            with_exception,
            without_exception,
            network,
        })
    }

    fn origin(&self, network: &Network) -> Result<(Host, u16), ProbeError> {
        match (self.target.clone(), network) {
            (
                Some(Target {
                    host: Host::Address(address),
                    ..
                }),
                _,
            ) if !address.is_loopback() => Err(ProbeError::ForeignAddress),
            (Some(Target { host, port }), Network::Private) => {
                Ok((host, port.unwrap_or(self.scheme.default_port())))
            }
            (
                Some(Target {
                    host: host @ Host::Address(_),
                    port,
                }),
                _,
            ) => Ok((host, port.unwrap_or(0))),
            (Some(_), Network::Shared { refusal }) => {
                Err(ProbeError::NamesNeedNamespace(refusal.clone()))
            }
            (None, Network::Private) => Ok((MADE_UP_HOST.parse().expect("it is a name"), 0)),
            (None, Network::Shared { .. }) => Ok((Host::Address(Ipv4Addr::LOCALHOST.into()), 0)),
        }
    }
}

/// Returns the scheme as the person wrote it, or left it out: clients differ on both.
fn scheme_prefix(raw: &[u8]) -> String {
    let written = raw
        .trim()
        .split_once_str("://")
        .filter(|(name, _)| Scheme::named(name).is_some());
    written.map_or(String::new(), |(name, _)| format!("{}://", name.as_bstr()))
}

impl FromStr for Target {
    type Err = BadHost;

    fn from_str(text: &str) -> Result<Self, BadHost> {
        match text.parse::<network::Endpoint>() {
            Ok(endpoint) => Ok(Self {
                host: endpoint.host,
                port: Some(endpoint.port),
            }),
            Err(_) => Ok(Self {
                host: text.parse()?,
                port: None,
            }),
        }
    }
}
