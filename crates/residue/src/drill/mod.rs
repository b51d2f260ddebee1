//! A rehearsal that shows where a command really writes what it is given.
//!
//! Each [`Scenario`] plants fresh canaries and runs the command under `ptrace`, which sees every
//! write to a file by any of its processes, and needs no privilege.

// Elsewhere nothing is traced, so nothing reads what a trial would note.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod canaries;
mod endpoint;
mod record;
mod scenario;
#[cfg_attr(not(target_os = "linux"), path = "untraceable.rs")]
mod tracer;
mod versions;
#[cfg(target_os = "linux")]
mod writes;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, io};

use anteroom_base::stored::StoredError;
use anteroom_base::{Dirs, Escaped, FileError};
use anteroom_data::built_in;
use bstr::ByteSlice;
pub use canaries::{Channel, canary_file, planted_canaries};
pub use record::{Ending, Leak, Record, Trial, Writer};
pub use scenario::Scenario;
use serde::Deserialize;
pub use tracer::become_traced;
pub use versions::Versions;

use self::canaries::Planted;
use self::endpoint::Endpoint;
use self::scenario::Timing;
use crate::{Rules, Scanner};

pub struct Drill<'a> {
    pub dirs: &'a Dirs,
    /// A program and arguments that call [`become_traced`] on the arguments after them.
    pub launcher: Vec<OsString>,
    /// `{prompt}`, `{file}` and `{url}` are filled in. Without `{prompt}`, the prompt is added last.
    pub command: Vec<OsString>,
    /// What `{url}` stands for in the scenarios whose endpoint works.
    pub url: Option<String>,
    pub timeout: Duration,
    /// How long the command may struggle with an endpoint that misbehaves.
    pub patience: Duration,
    pub streams: Streams,
}

/// Where the command reads and writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Streams {
    Silent,
    /// Its output goes to stderr.
    Shown,
    /// It has the terminal, and the person gives it the prompt and ends it.
    Interactive,
}

#[derive(Debug, thiserror::Error)]
pub enum DrillError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Stored(#[from] StoredError),
    #[error("cannot listen on loopback for the drill: {0}")]
    Endpoint(io::Error),
    #[error(
        "cannot trace the command: {0}; the drill needs ptrace, which a container or kernel.yama.ptrace_scope can forbid"
    )]
    Trace(io::Error),
    #[error(
        "the residue drill needs Linux, whose ptrace shows each write; here, run the agent and then `anteroom scan`"
    )]
    NeedsLinux,
    #[error("cannot use the terminal: {0}")]
    Terminal(io::Error),
    #[error("{} did not start; check that it is installed, executable and on PATH", Escaped::new(.0.as_bytes()))]
    NotStarted(OsString),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DrillSettings {
    base_urls: BTreeMap<String, String>,
    keys: Vec<String>,
    debug: BTreeMap<String, String>,
    plugins: BTreeMap<String, String>,
}

static KNOWLEDGE: LazyLock<DrillSettings> = LazyLock::new(|| built_in!("../../data/drill.toml"));

impl Drill<'_> {
    /// Runs one scenario. An `earlier` normal trial tells when an interruption lands in mid-work.
    /// In an interactive drill, `hand_over` first gets the line that the person is to enter.
    pub fn run(
        &self,
        scenario: Scenario,
        earlier: &[Trial],
        hand_over: impl FnOnce(&str) -> io::Result<()>,
    ) -> Result<Trial, DrillError> {
        let planted = Planted::new(self.dirs)?;
        let endpoint = Endpoint::start(scenario, planted.value(Channel::RequestBody))
            .map_err(DrillError::Endpoint)?;
        if self.streams == Streams::Interactive {
            hand_over(&planted.prompt(Channel::RequestBody)).map_err(DrillError::Terminal)?;
        }
        let command = self.command(scenario, &planted, &endpoint)?;
        let scanner = Scanner::new(&planted.known(), Rules::Off);
        let timing = Timing::new(self, scenario, earlier);
        let trial = tracer::trial(command, &scanner, timing, &endpoint, &self.dirs.home)?;
        trial.ok_or_else(|| DrillError::NotStarted(self.command[0].clone()))
    }

    fn command(
        &self,
        scenario: Scenario,
        planted: &Planted,
        endpoint: &Endpoint,
    ) -> Result<Command, DrillError> {
        let url = match &self.url {
            Some(url) if !scenario.has_faulty_endpoint() => url.clone(),
            _ => endpoint.url(),
        };
        let prompt = planted.prompt(Channel::Argument);
        let file = planted.file();
        let fill = |argument: &OsString| {
            let filled = argument
                .as_bytes()
                .replace("{url}", &url)
                .replace("{file}", file.as_os_str().as_bytes());
            OsString::from_vec(filled.replace("{prompt}", &prompt))
        };
        let mut command = Command::new(&self.launcher[0]);
        command
            .args(&self.launcher[1..])
            .args(self.command.iter().map(fill));
        let variables: [(&str, &OsStr); 5] = [
            ("ANTEROOM_CANARY", planted.value(Channel::Variable).as_ref()),
            ("ANTEROOM_CANARY_FILE", file.as_ref()),
            (
                "ANTEROOM_CANARY_COMMAND",
                &planted.program().into_os_string(),
            ),
            ("ANTEROOM_DRILL_URL", url.as_ref()),
            (
                "ANTEROOM_DRILL_SCENARIO",
                &OsString::from(scenario.to_string()),
            ),
        ];
        command.envs(variables);
        if scenario == Scenario::Debug {
            command.envs(&KNOWLEDGE.debug);
        }
        if scenario.has_faulty_endpoint() {
            command.envs(
                KNOWLEDGE
                    .base_urls
                    .iter()
                    .map(|(name, path)| (name, format!("{url}{path}"))),
            );
            let keys = KNOWLEDGE
                .keys
                .iter()
                .filter(|name| env::var_os(name).is_some());
            command.envs(keys.map(|name| (name, planted.value(Channel::Variable))));
            command.envs(["NO_PROXY", "no_proxy"].map(|name| (name, "127.0.0.1")));
        }
        if self.streams == Streams::Interactive {
            return Ok(command);
        }
        if !self
            .command
            .iter()
            .any(|argument| argument.as_bytes().contains_str("{prompt}"))
        {
            command.arg(&prompt);
        }
        let output = || {
            if self.streams == Streams::Shown {
                io::stderr().into()
            } else {
                Stdio::null()
            }
        };
        command
            .stdin(planted.request_body()?)
            .stdout(output())
            .stderr(output());
        Ok(command)
    }
}

/// Returns where the drills of one name keep their record.
pub fn record_path(dirs: &Dirs, name: &str) -> PathBuf {
    folder(dirs)
        .join("records")
        .join(format!("{}.json", name.replace('/', "_")))
}

fn folder(dirs: &Dirs) -> PathBuf {
    dirs.state.join("drills")
}
