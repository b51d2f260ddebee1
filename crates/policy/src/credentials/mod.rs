//! Credentials that the person already has, and that runs get with no flags and no vault.

pub mod logins;

use std::path::{Path, PathBuf};

use anteroom_base::Secret;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::network::HostRule;

/// A `[credentials.NAME]` section.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CredentialSection {
    /// Where it may go. Its value is looked up for the first.
    pub hosts: Vec<HostRule>,
    #[serde(deserialize_with = "origin")]
    pub from: Origin,
    /// These hold a placeholder inside.
    #[serde(default)]
    pub variables: Vec<String>,
    /// The header that carries the bare value.
    pub header: Option<String>,
    /// Makes the value this user's password.
    pub user: Option<String>,
    #[serde(default)]
    pub methods: Vec<String>,
    #[serde(default)]
    pub paths: Vec<String>,
    /// Only runs in or below these folders get it. With none, all do.
    #[serde(default)]
    pub workspaces: Vec<PathBuf>,
    /// Makes the value a key with which requests to AWS are signed.
    #[serde(skip)]
    pub aws: Option<AwsScope>,
}

/// What a signature for AWS is valid for.
#[derive(Clone, Debug)]
pub struct AwsScope {
    pub region: String,
    pub service: String,
}

/// Where a credential's value is kept.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A program that prints it, and its arguments.
    Command(Vec<String>),
    /// The person's git credential helper.
    Git,
    /// The keys of the person's SSH agent, for git.
    #[serde(rename = "ssh-agent")]
    SshAgent,
    Variable(String),
    File(PathBuf),
    Npmrc(PathBuf),
    /// The token of cargo's registry of this name.
    Cargo(String),
    Netrc(PathBuf),
    /// The user info of a URL in this file or `$VARIABLE`.
    UrlIn(PathBuf),
    /// A hidden variable of the workspace. Its placeholder there is what the broker swaps.
    Dotenv(DotenvVariable),
    /// Not from a file: the launcher has the value already.
    #[serde(skip)]
    Given(Secret),
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DotenvVariable {
    /// Relative to the workspace.
    pub file: PathBuf,
    pub name: String,
}

impl CredentialSection {
    /// Returns the variable of a `.env` file that this binds to its hosts, if it is that kind.
    pub fn dotenv_variable(&self) -> Option<&DotenvVariable> {
        match &self.from {
            Origin::Dotenv(variable) => Some(variable),
            _ => None,
        }
    }

    pub fn given(value: Secret, hosts: Vec<HostRule>, header: Option<String>) -> Self {
        Self {
            hosts,
            from: Origin::Given(value),
            variables: Vec::new(),
            header,
            user: None,
            methods: Vec::new(),
            paths: Vec::new(),
            workspaces: Vec::new(),
            aws: None,
        }
    }

    pub(crate) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let file = match &mut self.from {
            Origin::UrlIn(path) if Origin::variable_in(path).is_some() => None,
            Origin::File(path)
            | Origin::Npmrc(path)
            | Origin::Netrc(path)
            | Origin::UrlIn(path) => Some(path),
            _ => None,
        };
        self.workspaces.iter_mut().chain(file)
    }
}

impl Origin {
    /// Returns the name in `$NAME`.
    pub fn variable_in(path: &Path) -> Option<&str> {
        path.to_str()?.strip_prefix('$')
    }

    /// Returns the variable in which cargo looks for one setting of a registry.
    pub fn cargo_variable(registry: &str, setting: &str) -> String {
        match registry {
            "crates-io" => format!("CARGO_REGISTRY_{setting}"),
            name => format!(
                "CARGO_REGISTRIES_{}_{setting}",
                name.to_ascii_uppercase().replace('-', "_")
            ),
        }
    }
}

/// Deserialises an origin with an error of our own, since the parser's would repeat a pasted token.
fn origin<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Origin, D::Error> {
    let origin = Origin::deserialize(deserializer).ok();
    origin.filter(|origin| !matches!(origin, Origin::Command(words) if words.is_empty())).ok_or_else(|| {
        D::Error::custom(
            "`from` says where the value is, and is never the value: \"git\", \"ssh-agent\", \
             { command = [\"PROGRAM\", ...] }, or a table with one of `variable`, `file`, `npmrc`, `cargo`, `netrc`, `url_in` and `dotenv`",
        )
    })
}

#[cfg(test)]
mod tests {
    use crate::config::Layer;

    #[test]
    fn a_token_pasted_as_the_origin_is_not_repeated() {
        let error = Layer::parse(b"[credentials.a]\nhosts = ['a.test']\nfrom = 'pasted'")
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with("line 3: `from` says where") && !error.contains("pasted"),
            "{error}"
        );
    }
}
