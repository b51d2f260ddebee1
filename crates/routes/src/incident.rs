//! After a surprise: what a proxy could have seen, and containing the process that used it.

use std::net::SocketAddr;
use std::time::{Duration, Instant};
use std::{io, thread};

use anteroom_base::{Escaped, ProcessId, RunId};
use anteroom_policy::agents::Agent;
use anteroom_sandbox::runs::{Runs, RunsError};
use jiff::Timestamp;
use rustix::process::Signal;
use serde::Serialize;

use crate::process::Inspected;
use crate::sockets::Sockets;
use crate::variables::looks_secret;
use crate::{Audit, Auditor, Endpoint, Environment, Finding, Gap, NoProcess, Scheme, system};

/// How long a process has to end on SIGTERM before it gets SIGKILL.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, Serialize)]
pub struct Incident {
    #[serde(flatten)]
    pub audit: Audit,
    /// With the process's start, this bounds the time in which its traffic was exposed.
    pub reported: Timestamp,
    /// Where it is connected now.
    pub connections: Vec<SocketAddr>,
    /// Where the agent that it is sends its requests.
    pub destinations: Vec<String>,
    pub plain_http: Exposure,
    pub https: Exposure,
    pub credentials: Vec<Credential>,
    #[serde(skip)]
    start_time: u64,
}

/// What a proxy that nobody approved could read of one kind of traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exposure {
    Nothing,
    HostNames,
    Everything,
    /// The audit is partial.
    Unknown,
}

/// A credential, by name alone.
#[derive(Debug, Serialize)]
pub struct Credential {
    pub name: String,
    pub travels: Travels,
    pub rotate: Rotate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Travels {
    /// In a proxy's own URL, where every child process can read it.
    InProxyUrl,
    PlainHttp,
    Https,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rotate {
    Yes,
    IfSentOverPlainHttp,
    No,
}

/// The signal that ended a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stopped {
    Terminated,
    Killed,
}

impl Auditor<'_> {
    /// Gathers the facts, and changes nothing.
    pub fn incident(&self, pid: u32) -> Result<Incident, NoProcess> {
        let chain = Inspected::chain(pid)?;
        let mut audit = self.audit_chain(&chain);
        let connections = Sockets::seen_by(pid)
            .map(|sockets| sockets.peers_of(pid))
            .unwrap_or_else(|cause| {
                audit.gaps.push(Gap::Sockets {
                    reason: cause.to_string(),
                });
                Vec::new()
            });
        let (plain_http, https) = exposure(&audit);
        let mut incident = Incident {
            audit,
            reported: Timestamp::now(),
            connections,
            destinations: Vec::new(),
            plain_http,
            https,
            credentials: Vec::new(),
            start_time: chain[0].facts.start_time,
        };
        let environment = chain[0].environment().cloned().unwrap_or_default();
        // A tool that an agent started has that agent's keys.
        incident.list_credentials(
            &environment,
            chain.iter().find_map(|process| process.agent(self.agents)),
        );
        Ok(incident)
    }

    /// Keeps the record and the scratch of the run that the process is part of, past their expiry.
    pub fn keep_evidence(&self, incident: &Incident) -> Result<Option<RunId>, RunsError> {
        let reason = format!("proxy incident of pid {}", incident.audit.process.pid);
        let keep = |id| {
            Runs::new(self.dirs)
                .keep(id, Some(reason))
                .map(|kept| kept.id)
        };
        incident.audit.run.as_ref().map(keep).transpose()
    }
}

impl Incident {
    /// Ends the process that was reported on, and never a later one with its pid.
    pub fn stop(&self) -> io::Result<Stopped> {
        let process = ProcessId::of(self.audit.process.pid)
            .ok()
            .filter(|it| it.start_time == self.start_time);
        let process = process.ok_or_else(|| io::Error::other("it has already ended"))?;
        for (signal, stopped) in [
            (Signal::TERM, Stopped::Terminated),
            (Signal::KILL, Stopped::Killed),
        ] {
            system::signal(&process, signal)?;
            let sent = Instant::now();
            while sent.elapsed() < GRACE {
                if !process.is_alive() {
                    return Ok(stopped);
                }
                thread::sleep(Duration::from_millis(10));
            }
        }
        Err(io::Error::other("it outlived SIGKILL"))
    }

    fn list_credentials(&mut self, environment: &Environment, agent: Option<&Agent>) {
        let mut known = Vec::new();
        for finding in &self.audit.findings {
            if let Finding::EmbeddedCredentials { name, .. } = finding {
                known.push((format!("the login in {name}"), Travels::InProxyUrl));
            }
        }
        if let Some(Agent { name, profile }) = agent {
            self.destinations
                .extend(profile.hosts.iter().map(ToString::to_string));
            for key in &profile.keys {
                let chosen = key.base_url.as_ref().and_then(|name| environment.get(name));
                let server = chosen.and_then(|url| Endpoint::parse(url.as_encoded_bytes()));
                let travels = match server.as_ref().map(|server| server.scheme) {
                    Some(Scheme::Http) => Travels::PlainHttp,
                    None if chosen.is_some() => Travels::Unknown,
                    _ => Travels::Https,
                };
                self.destinations.extend(
                    server
                        .map(|it| it.to_string())
                        .filter(|it| !self.destinations.contains(it)),
                );
                known.extend(
                    environment
                        .get(&key.variable)
                        .map(|_| (key.variable.clone(), travels)),
                );
            }
            known.push((format!("any stored login of {name}"), Travels::Https));
        }
        for (name, value) in environment.iter() {
            let name = Escaped::path(name).to_string();
            if looks_secret(&name) && anteroom_secrets::is_secret(&name, &value.to_string_lossy()) {
                known.push((name, Travels::Unknown));
            }
        }
        for (name, travels) in known {
            if self.credentials.iter().all(|listed| listed.name != name) {
                self.credentials.push(Credential {
                    name,
                    travels,
                    rotate: self.verdict(travels),
                });
            }
        }
    }

    fn verdict(&self, travels: Travels) -> Rotate {
        let at_risk = |exposure| matches!(exposure, Exposure::Everything | Exposure::Unknown);
        match travels {
            Travels::InProxyUrl => Rotate::Yes,
            _ if at_risk(self.https) => Rotate::Yes,
            Travels::PlainHttp if at_risk(self.plain_http) => Rotate::Yes,
            Travels::Unknown if at_risk(self.plain_http) => Rotate::IfSentOverPlainHttp,
            _ => Rotate::No,
        }
    }
}

/// Returns what a proxy could read of plain HTTP, and of HTTPS. Clients differ on which variable serves
/// which scheme, so any unapproved proxy counts for both.
fn exposure(audit: &Audit) -> (Exposure, Exposure) {
    let proxied = audit
        .findings
        .iter()
        .any(|finding| matches!(finding, Finding::UnapprovedProxy { .. }));
    // Any file that was not read may add an authority, or switch verification off.
    let unread = audit
        .gaps
        .iter()
        .any(|gap| matches!(gap, Gap::Environment { .. } | Gap::File { .. }));
    match (proxied, audit.tls.interceptable) {
        (true, true) => (Exposure::Everything, Exposure::Everything),
        (true, false) if unread => (Exposure::Everything, Exposure::Unknown),
        (true, false) => (Exposure::Everything, Exposure::HostNames),
        (false, _) if audit.gaps.is_empty() => (Exposure::Nothing, Exposure::Nothing),
        (false, _) => (Exposure::Unknown, Exposure::Unknown),
    }
}
