//! What a known agent needs in order to work with no flags. The built-in profiles are `profiles.toml`.

mod references;
mod servers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anteroom_data::built_in;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

pub use self::references::Reference;
pub use self::servers::{Carried, Obstacle, Placement, Server, ServerSection};
use crate::environment::{Copied, Inherited, NamePattern, PathTemplate};
use crate::network::{Endpoint, Host, HostRule};

#[derive(Clone, Debug)]
pub struct Agent {
    pub name: String,
    pub profile: Profile,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// File names of commands that are this agent.
    pub programs: Vec<String>,
    /// Its own API hosts.
    pub hosts: Vec<HostRule>,
    /// Settings that pass from the launcher's environment.
    pub variables: Vec<NamePattern>,
    /// Variables that it gets with these values, unless the run has them already.
    pub set_env: BTreeMap<String, String>,
    pub keys: Vec<ModelKey>,
    pub copy: Vec<Copied>,
    /// Folders below the private home whose files `runs sweep` expires.
    pub debug_logs: Vec<PathBuf>,
    /// Variables that make it write such logs, which `doctor` reports.
    pub debug_variables: Vec<String>,
    /// Put before the person's own.
    pub arguments: Vec<String>,
    /// Laid over the private home's settings at each launch.
    pub overlay: Vec<Overlay>,
    /// The protocol in which it calls `anteroom hook`.
    pub hook: Option<String>,
    /// Where it lists the person's MCP servers.
    pub servers: Vec<ServerTable>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Overlay {
    pub path: PathTemplate,
    /// The keys that lead to the value.
    pub at: Vec<String>,
    pub value: Value,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerTable {
    pub path: PathTemplate,
    /// The keys that lead to the table. `$WORKSPACE` stands for the workspace's path.
    at: Vec<String>,
}

/// A variable that may hold the agent's key, and where that key is to be sent.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelKey {
    pub variable: String,
    pub host: Host,
    /// The header that carries the bare key. Without one, it is a bearer token.
    pub header: Option<String>,
    /// The variable by which the person points the agent at another server.
    pub base_url: Option<String>,
}

/// Where an agent's model is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelServer {
    pub endpoint: Endpoint,
    pub tls: bool,
}

/// Returns the built-in profiles, with the person's own over them.
pub fn all(own: &BTreeMap<String, Profile>) -> Vec<Agent> {
    let mut profiles: BTreeMap<String, Profile> = built_in!("profiles.toml");
    profiles.extend(own.clone());
    profiles
        .into_iter()
        .map(|(name, profile)| Agent { name, profile })
        .collect()
}

/// Returns the agent that a command is, by its file name.
pub fn of_program(program: &Path, own: &BTreeMap<String, Profile>) -> Option<Agent> {
    let name = program.file_name()?.to_str()?;
    all(own)
        .into_iter()
        .find(|agent| agent.profile.programs.iter().any(|program| program == name))
}

impl Profile {
    /// Returns true if a variable is one of this agent's settings. A key is not.
    pub fn wants(&self, name: &str) -> bool {
        self.variables.iter().any(|pattern| pattern.matches(name))
            || self
                .keys
                .iter()
                .any(|key| key.base_url.as_deref() == Some(name))
    }
}

impl ServerTable {
    pub fn keys(&self, workspace: &Path) -> Vec<String> {
        self.at
            .iter()
            .map(|key| key.replace("$WORKSPACE", &workspace.to_string_lossy()))
            .collect()
    }
}

impl ModelKey {
    /// Returns the server that the person's base URL names, where one is set and is a URL.
    pub fn chosen_server(&self, inherited: &Inherited) -> Option<ModelServer> {
        let url = Url::parse(inherited.get(self.base_url.as_ref()?)?.to_str()?).ok()?;
        Some(ModelServer {
            endpoint: Endpoint::of_url(&url)?,
            tls: url.scheme() == "https",
        })
    }

    /// Returns where the agent will send this key.
    pub fn server(&self, inherited: &Inherited) -> ModelServer {
        let usual = || ModelServer {
            endpoint: Endpoint {
                host: self.host.clone(),
                port: 443,
            },
            tls: true,
        };
        self.chosen_server(inherited).unwrap_or_else(usual)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_known_by_its_file_name_and_the_persons_profile_wins() {
        let find =
            |program: &str, own: &str| of_program(program.as_ref(), &toml::from_str(own).unwrap());
        assert_eq!(find("/opt/bin/claude", "").unwrap().profile.hosts.len(), 2);
        assert!(
            find("claude", "claude.programs = ['claude']")
                .unwrap()
                .profile
                .hosts
                .is_empty()
        );
        assert!(find("make", "").is_none());
    }

    #[test]
    fn no_key_is_among_the_variables_that_pass() {
        for Agent { profile, .. } in all(&BTreeMap::new()) {
            assert!(profile.keys.iter().all(|key| !profile.wants(&key.variable)));
            let copied = profile.copy.iter().map(|it| &it.path);
            let amended = profile
                .overlay
                .iter()
                .map(|it| &it.path)
                .chain(profile.servers.iter().map(|it| &it.path));
            assert!(
                copied
                    .chain(amended)
                    .all(|path| path.below_home().is_some())
            );
        }
    }
}
