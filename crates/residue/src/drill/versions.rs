//! What was drilled: the agent, its plugins and the system.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use super::KNOWLEDGE;
use crate::places;

#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub struct Versions {
    /// `None` for a program that is no known agent, since `--version` could mean anything to it.
    pub agent: Option<String>,
    pub plugins: BTreeMap<String, String>,
    pub os: String,
}

impl Versions {
    /// Collects the versions of the agent, its plugins and the system. `agent` is the name of the known
    /// agent that `program` is.
    pub fn of(program: &Path, agent: Option<&str>, home: &Path) -> Self {
        let said = agent.and_then(|_| {
            Command::new(program)
                .arg("--version")
                .stdin(Stdio::null())
                .output()
                .ok()
        });
        let plugins = agent
            .and_then(|agent| KNOWLEDGE.plugins.get(agent))
            .map(|glob| places::expand(home, glob));
        Self {
            agent: said.and_then(|said| {
                Some(
                    String::from_utf8_lossy(&said.stdout)
                        .lines()
                        .next()?
                        .to_owned(),
                )
            }),
            plugins: plugins
                .iter()
                .flatten()
                .filter_map(|path| plugin(path))
                .collect(),
            os: system(),
        }
    }
}

fn plugin(path: &Path) -> Option<(String, String)> {
    let version = if path.is_dir() {
        path.file_name()?.to_string_lossy().into_owned()
    } else {
        serde_json::from_slice::<serde_json::Value>(&fs::read(path).ok()?).ok()?["version"]
            .as_str()?
            .to_owned()
    };
    Some((
        path.parent()?.file_name()?.to_string_lossy().into_owned(),
        version,
    ))
}

fn system() -> String {
    let kernel = rustix::system::uname();
    let kernel = [kernel.sysname(), kernel.release(), kernel.machine()]
        .map(|part| part.to_string_lossy())
        .join(" ");
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let distribution = release
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="));
    distribution.map_or(kernel.clone(), |name| {
        format!("{}, {kernel}", name.trim_matches('"'))
    })
}
