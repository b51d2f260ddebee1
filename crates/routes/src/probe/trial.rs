//! One command, run against its own origin and recorders.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anteroom_base::Escaped;
use anteroom_policy::network::Host;
use bstr::ByteSlice;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};

use super::recorder;
use crate::{Environment, Role, Scheme};

/// How often a waiting trial looks whether its command has ended.
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 10_000_000,
};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Trial {
    /// Here and in `variables`, `{url}` stands for the origin's URL.
    pub command: Vec<OsString>,
    pub scheme: Scheme,
    pub host: Host,
    /// 0 takes any free one.
    pub port: u16,
    /// Each gets a recorder, whose address follows this prefix, such as `http://`.
    pub proxies: Vec<(OsString, String)>,
    /// Laid over the inherited environment, from which every proxy and exception is dropped.
    pub variables: Vec<(OsString, OsString)>,
    pub timeout: Duration,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Purpose {
    /// The person's command runs where they stand, to its end.
    Command { show_output: bool },
    /// A known client runs in an empty folder, until its first request. It may also use `{dir}`,
    /// `{host}` and `{port}`.
    Matrix,
}

/// Where a command's request arrived.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Observed {
    /// That of its first request for the URL.
    pub route: Taken,
    /// The variable whose proxy it used.
    pub variable: Option<String>,
    /// Whether it took the other route as well, as a client that falls back does.
    pub both: bool,
    /// What else it asked a proxy for.
    pub other_hosts: BTreeSet<Host>,
    pub ended: Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Taken {
    Proxy,
    Direct,
    /// Neither the origin nor a recorder was asked for the URL.
    None,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "how", rename_all = "kebab-case")]
pub enum Ended {
    Exited { status: i32 },
    Signalled,
    TimedOut,
    NotStarted { cause: String },
}

/// The origin, or the recorder that a variable points at.
struct TrialListener {
    listener: TcpListener,
    variable: Option<String>,
}

impl Trial {
    pub fn run(&self) -> io::Result<Observed> {
        let listen = |address: IpAddr, port, variable| {
            let listener = TcpListener::bind((address, port))?;
            listener
                .set_nonblocking(true)
                .map(|()| TrialListener { listener, variable })
        };
        let loopback = IpAddr::V4(Ipv4Addr::LOCALHOST);
        let address = if let Host::Address(address) = self.host {
            address
        } else {
            loopback
        };
        let mut stations = vec![listen(address, self.port, None)?];
        let folder = (self.purpose == Purpose::Matrix)
            .then(tempfile::tempdir)
            .transpose()?;
        let mut proxies = Vec::new();
        for (name, prefix) in &self.proxies {
            let recorder = listen(loopback, 0, Some(Escaped::path(name).to_string()))?;
            proxies.push((
                name.clone(),
                format!("{prefix}{}", recorder.listener.local_addr()?).into(),
            ));
            stations.push(recorder);
        }
        let port = stations[0].listener.local_addr()?.port();
        let mut command = self.command(
            port,
            proxies,
            folder.as_ref().map(|it| it.path().as_os_str()),
        );
        let route = Taken::None;
        let other_hosts = BTreeSet::new();
        let mut observed = Observed {
            route,
            variable: None,
            both: false,
            other_hosts,
            ended: Ended::TimedOut,
        };
        match command.spawn() {
            Ok(mut child) => {
                let watched = self.watch(&mut child, &stations, &mut observed);
                child.kill()?;
                child.wait()?;
                watched?;
            }
            Err(cause) => {
                observed.ended = Ended::NotStarted {
                    cause: cause.to_string(),
                }
            }
        }
        Ok(observed)
    }

    fn command(
        &self,
        port: u16,
        mut variables: Vec<(OsString, OsString)>,
        folder: Option<&OsStr>,
    ) -> Command {
        let authority = match (self.scheme, port) {
            (Scheme::Http, 80) | (Scheme::Https, 443) => self.host.to_string(),
            _ => format!("{}:{port}", self.host),
        };
        let fill = |text: &OsString| {
            let mut text = text
                .as_bytes()
                .replace("{url}", format!("{}://{authority}/", self.scheme.name()));
            if let Some(folder) = folder {
                text = text
                    .replace("{host}", self.host.to_string())
                    .replace("{port}", port.to_string());
                text = text.replace("{dir}", folder.as_bytes());
            }
            OsString::from_vec(text)
        };
        variables.extend(
            self.variables
                .iter()
                .map(|(name, value)| (name.clone(), fill(value))),
        );
        let mut command = with_variables(&self.command[0], variables);
        command.args(self.command[1..].iter().map(fill));
        if let Some(folder) = folder {
            command.current_dir(folder);
        }
        let shown = self.purpose == Purpose::Command { show_output: true };
        let output = || {
            if shown {
                Stdio::from(io::stderr())
            } else {
                Stdio::null()
            }
        };
        command
            .stdin(Stdio::null())
            .stdout(output())
            .stderr(output());
        command
    }

    fn watch(
        &self,
        child: &mut Child,
        stations: &[TrialListener],
        observed: &mut Observed,
    ) -> io::Result<()> {
        let started = Instant::now();
        while started.elapsed() < self.timeout {
            // Looked at first, so that a request made just before the end is still found below.
            let status = child.try_wait()?;
            for station in stations {
                match station.listener.accept() {
                    Ok((client, _)) => self.note(station, recorder::answer(client), observed),
                    Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
                    Err(cause) => return Err(cause),
                }
            }
            if status.is_some()
                || (self.purpose == Purpose::Matrix && observed.route != Taken::None)
            {
                let code = status.and_then(|status| status.code());
                observed.ended = code.map_or(Ended::Signalled, |status| Ended::Exited { status });
                break;
            }
            let mut waiting: Vec<_> = stations
                .iter()
                .map(|it| PollFd::new(&it.listener, PollFlags::IN))
                .collect();
            rustix::io::retry_on_intr(|| poll(&mut waiting, Some(&TICK)))?;
        }
        Ok(())
    }

    fn note(&self, station: &TrialListener, asked_for: Option<Host>, observed: &mut Observed) {
        let route = if station.variable.is_some() {
            Taken::Proxy
        } else {
            Taken::Direct
        };
        match asked_for {
            Some(other) if other != self.host => drop(observed.other_hosts.insert(other)),
            _ if observed.route == Taken::None => {
                (observed.route, observed.variable) = (route, station.variable.clone())
            }
            _ => observed.both |= observed.route != route,
        }
    }
}

/// A command for `program` whose only proxies and exceptions are `variables`, in their order.
///
/// Of two spellings npm obeys the later one, and `Command` sorts what it is given, so `env` sets them.
fn with_variables(program: &OsStr, variables: Vec<(OsString, OsString)>) -> Command {
    // A missing program is to fail as one, and `env` would take a name with `=` for a variable.
    let folders = Vec::from_iter(std::env::split_paths(
        &std::env::var_os("PATH").unwrap_or_default(),
    ));
    let is_installed =
        anteroom_base::programs::find(program.as_ref(), &folders, ".".as_ref()).is_some();
    let through_env = is_installed && !program.as_bytes().contains(&b'=');
    let mut command = Command::new(if through_env {
        "/usr/bin/env".as_ref()
    } else {
        program
    });
    for (name, role, _) in Environment::current().routing() {
        if matches!(role, Role::Proxy | Role::AutoConfig | Role::Exceptions) {
            command.env_remove(name);
        }
    }
    command.args(through_env.then_some("--"));
    for (name, value) in variables {
        // What may be a login stays out of the argument list.
        if through_env && !value.as_bytes().contains(&b'@') {
            command.arg([name, value].join("=".as_ref()));
        } else {
            command.env(name, value);
        }
    }
    command.args(through_env.then_some(program));
    command
}
