//! Picking the routing variables out of an environment.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use anteroom_base::Escaped;
use anteroom_data::built_in;
use anteroom_secrets::Naming;
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::{Role, Scheme, Value};

/// A variable that routes traffic or decides whom TLS trusts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Variable {
    /// As spelled, and safe to print.
    pub name: String,
    #[serde(flatten)]
    pub value: Value,
}

impl Variable {
    /// Returns true if this sends clients in general, and not one tool alone, to a proxy for `scheme`.
    pub(crate) fn carries(&self, scheme: Scheme) -> bool {
        let name = self.name.to_ascii_lowercase();
        self.value.routes()
            && name
                .strip_suffix("_proxy")
                .is_some_and(|it| it == "all" || it == scheme.name())
    }
}

/// A whole environment. It holds secrets, so it can be neither printed nor serialised.
#[derive(Clone, Default)]
pub struct Environment(Vec<(OsString, OsString)>);

impl Environment {
    pub fn current() -> Self {
        std::env::vars_os().collect()
    }

    /// Makes an environment from entries of the form `NAME=value`.
    pub(crate) fn parse<'a>(entries: impl Iterator<Item = &'a [u8]>) -> Self {
        let pairs = entries.filter_map(|entry| entry.split_once_str("="));
        pairs
            .map(|(name, value)| (OsStr::from_bytes(name), OsStr::from_bytes(value)))
            .collect()
    }

    /// Returns the routing variables, sorted by name.
    pub fn variables(&self) -> Vec<Variable> {
        let mut variables: Vec<_> = self
            .routing()
            .map(|(name, role, raw)| Variable {
                name: Escaped::path(name).to_string(),
                value: Value::read(role, raw.as_bytes()),
            })
            .collect();
        variables.sort_by(|a, b| a.name.cmp(&b.name));
        variables
    }

    pub(crate) fn routing(&self) -> impl Iterator<Item = (&OsStr, Role, &OsStr)> {
        self.iter().filter_map(|(name, raw)| {
            let text = name.to_string_lossy();
            Some((
                name,
                role_of(&text).or_else(|| self.role_for_git(&text))?,
                raw,
            ))
        })
    }

    /// Returns the role of a variable that gives git a setting. git takes a setting from each pair of
    /// `GIT_CONFIG_KEY_n` and `GIT_CONFIG_VALUE_n`.
    fn role_for_git(&self, name: &str) -> Option<Role> {
        let key = self.get(format!(
            "GIT_CONFIG_KEY_{}",
            name.strip_prefix("GIT_CONFIG_VALUE_")?
        ))?;
        key.as_bytes()
            .to_ascii_lowercase()
            .ends_with(b".proxy")
            .then_some(Role::Proxy)
    }

    pub(crate) fn get(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        self.iter()
            .find(|(known, _)| *known == name.as_ref())
            .map(|(_, raw)| raw)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0
            .iter()
            .map(|(name, raw)| (name.as_os_str(), raw.as_os_str()))
    }
}

impl<N: Into<OsString>, V: Into<OsString>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(
            pairs
                .into_iter()
                .map(|(name, raw)| (name.into(), raw.into()))
                .collect(),
        )
    }
}

/// Returns the role of the variable `name`, in any spelling.
pub(crate) fn role_of(name: &str) -> Option<Role> {
    let name = name.to_ascii_lowercase().replace('-', "_");
    let matches = |pattern: &String| match pattern.strip_prefix('*') {
        Some(ending) => name.ends_with(ending),
        None => name == *pattern,
    };
    CATALOGUE
        .group
        .iter()
        .find(|group| group.names.iter().any(matches))
        .map(|group| group.role)
}

/// As [`role_of`], for a name in a file, where `proxy` alone is far more often something else.
pub(crate) fn role_in_file(name: &str) -> Option<Role> {
    let is_a_name = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    (is_a_name && name.contains('_'))
        .then(|| role_of(name))
        .flatten()
}

/// Returns true if a variable's name has a word for a credential in it.
pub(crate) fn looks_secret(name: &str) -> bool {
    Naming::of(name) >= Naming::Mentions
}

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| built_in!("../data/variables.toml"));

#[derive(Deserialize)]
struct Catalogue {
    group: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    role: Role,
    names: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tool_has_its_own_way_to_switch_verification_off() {
        let value = |name, raw| {
            Environment::from_iter([(name, raw)])
                .variables()
                .remove(0)
                .value
        };
        for raw in ["1", "0", "false", ""] {
            assert_eq!(value("GIT_SSL_NO_VERIFY", raw), Value::Unverified, "{raw}");
        }
        assert_eq!(value("CONDA_SSL_VERIFY", "False"), Value::Unverified);
        assert_eq!(value("CONDA_SSL_VERIFY", "True"), Value::Inert);
        assert_eq!(value("CONDA_SSL_VERIFY", "/etc/ca.pem"), Value::Roots);
    }

    #[test]
    fn a_git_setting_in_the_environment_counts_if_its_key_is_a_proxy() {
        let environment = Environment::from_iter([
            ("GIT_CONFIG_KEY_0", "user.name"),
            ("GIT_CONFIG_VALUE_0", "me"),
            ("GIT_CONFIG_KEY_1", "http.proxy"),
            ("GIT_CONFIG_VALUE_1", "proxy.example:1"),
        ]);
        let names: Vec<_> = environment
            .variables()
            .into_iter()
            .map(|variable| variable.name)
            .collect();
        assert_eq!(names, ["GIT_CONFIG_VALUE_1"]);
    }

    #[test]
    fn knows_every_spelling_and_leaves_lookalikes_alone() {
        for name in [
            "HTTPS_PROXY",
            "Http_Proxy",
            "npm_config_https-proxy",
            "CARGO_HTTP_PROXY",
            "PIP_PROXY",
        ] {
            assert_eq!(role_of(name), Some(Role::Proxy), "{name}");
        }
        assert_eq!(role_of("GLOBAL_AGENT_NO_PROXY"), Some(Role::Exceptions));
        assert_eq!(role_of("REQUESTS_CA_BUNDLE"), Some(Role::Roots));
        for name in [
            "GOPROXY",
            "NODE_USE_ENV_PROXY",
            "PROXY_PASSWORD",
            "HTTP_PROXY_TOKEN",
        ] {
            assert_eq!(role_of(name), None, "{name}");
        }
    }
}
