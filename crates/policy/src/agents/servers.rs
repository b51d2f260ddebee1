//! The person's own MCP servers: what each needs, where it can run, and its entry without secrets.
//!
//! The four agents' entries differ only in the names of their keys, so one reader serves them all.

use std::collections::BTreeMap;

use anteroom_base::Secret;
use anteroom_secrets::{is_secret, secret_arguments, without_scheme};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use url::Url;

use super::references::{Reference, expand};
use crate::environment::managers::token_free;
use crate::environment::strip;
use crate::network::{Endpoint, HostRule, Port};

const URL: [&str; 2] = ["httpUrl", "url"];
const VARIABLES: [&str; 2] = ["env", "environment"];
const HEADERS: [&str; 2] = ["headers", "http_headers"];

/// An `[mcp.NAME]` section.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSection {
    /// Where a server that runs inside sends its secret.
    pub hosts: Vec<HostRule>,
    /// The header that carries the bare secret, where that is none of the usual ones.
    pub header: Option<String>,
    /// Runs it on the host, with its own variables, and bridges it in.
    pub outside: bool,
}

/// One entry of an agent's settings, with its references resolved. It has no `Debug`.
pub struct Server {
    pub name: String,
    /// Without its variables or headers.
    entry: Value,
    /// The entry's key for [`Self::passed`].
    passed_as: &'static str,
    /// A local server's variables, or a remote one's headers.
    passed: BTreeMap<String, String>,
    /// The secrets that references have brought in.
    resolved: Vec<String>,
}

/// A secret among a server's variables or headers.
pub struct Carried {
    pub name: String,
    pub value: Secret,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    /// The agent starts or calls it. These hosts are allowed, and its secrets are bound to them.
    Inside(Vec<HostRule>),
    Outside,
    /// It listens on the host's loopback, and the person has approved that.
    Port(Port),
    Disabled,
    Stuck(Obstacle),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("has a secret, and names no host that it is for")]
    NoHost,
    #[error("has a secret among its arguments")]
    SecretArgument,
    #[error("listens on the host")]
    OnTheHost,
    #[error("has a secret that can be brokered only in a header, over HTTPS")]
    SecretOnTheWire,
}

impl Server {
    /// Reads an entry, and resolves its references. Returns `None` if the entry is no table.
    pub fn new(
        name: &str,
        entry: &Value,
        resolve: &dyn Fn(Reference<'_>) -> Option<String>,
    ) -> Option<Self> {
        let mut table = entry.as_object()?.clone();
        let passed_as = fold_indirections(&mut table);
        let mut resolved = Vec::new();
        let mut entry = Value::from(table);
        each_text(&mut entry, &mut |text| {
            *text = expand(text, |reference| {
                let value = resolve(reference)?;
                let is_setting =
                    matches!(reference, Reference::Variable(name) if !is_secret(name, &value));
                resolved.extend((!is_setting && !value.is_empty()).then(|| value.clone()));
                Some(value)
            });
        });
        let Value::Object(passed) = entry.as_object_mut()?.remove(passed_as)? else {
            return None;
        };
        let text = |value: Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        };
        let passed = passed
            .into_iter()
            .map(|(name, value)| (name, text(value)))
            .collect();
        Some(Self {
            name: name.to_owned(),
            entry,
            passed_as,
            passed,
            resolved,
        })
    }

    /// Returns the program and its arguments. A remote server has none.
    pub fn command(&self) -> Vec<&str> {
        let parts = [&self.entry["command"], &self.entry["args"]];
        let words = parts.into_iter().flat_map(|part| {
            part.as_array()
                .map_or(std::slice::from_ref(part), |all| all)
        });
        words.filter_map(Value::as_str).collect()
    }

    pub fn variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.passed.iter().filter(|_| !self.is_remote())
    }

    pub fn is_remote(&self) -> bool {
        HEADERS.contains(&self.passed_as)
    }

    pub fn carried(&self) -> Vec<Carried> {
        let secrets = self
            .passed
            .iter()
            .filter(|(name, value)| self.is_secret(name, value));
        secrets
            .map(|(name, value)| Carried {
                name: name.clone(),
                value: Secret::new(without_scheme(value)),
            })
            .collect()
    }

    /// Returns every secret that it is given, in its arguments too.
    pub fn secrets(&self) -> Vec<Secret> {
        let referenced = self.resolved.iter().map(String::as_str);
        let arguments = self.secret_arguments().into_iter();
        let arguments = arguments.map(|word| word.split_once('=').map_or(word, |(_, value)| value));
        let carried = self.carried().into_iter().map(|carried| carried.value);
        referenced
            .chain(arguments)
            .map(Secret::new)
            .chain(carried)
            .collect()
    }

    pub fn placement(&self, section: &ServerSection) -> Placement {
        if self.entry["enabled"] == false || self.entry["disabled"] == true {
            return Placement::Disabled;
        }
        if self.is_remote() {
            return self.remote_placement(section);
        }
        let hosts = if section.hosts.is_empty() {
            self.named_hosts()
        } else {
            section.hosts.clone()
        };
        if section.outside {
            Placement::Outside
        } else if !self.secret_arguments().is_empty() {
            Placement::Stuck(Obstacle::SecretArgument)
        } else if hosts.is_empty() && !self.carried().is_empty() {
            Placement::Stuck(Obstacle::NoHost)
        } else {
            Placement::Inside(hosts)
        }
    }

    /// Returns the entry for the private home. Each secret has its placeholder by name, or is left out.
    pub fn entry(
        &self,
        placeholders: &BTreeMap<String, String>,
        more: &BTreeMap<String, String>,
    ) -> Value {
        let mut passed = if self.is_remote() {
            BTreeMap::new()
        } else {
            more.clone()
        };
        for (name, value) in &self.passed {
            let stand_in = || Some(value.replace(without_scheme(value), placeholders.get(name)?));
            let shown = if self.is_secret(name, value) {
                stand_in()
            } else {
                Some(value.clone())
            };
            passed.extend(shown.map(|value| (name.clone(), value)));
        }
        let mut entry = self.stripped();
        if !passed.is_empty() {
            entry[self.passed_as] = json!(passed);
        }
        entry
    }

    /// Returns the entry with `program` and `arguments` in the place of its own.
    pub fn entry_through(&self, program: &str, arguments: &[&str]) -> Value {
        let mut entry = self.stripped();
        if entry["command"].is_array() {
            entry["command"] = json!([&[program], arguments].concat());
        } else {
            (entry["command"], entry["args"]) = (json!(program), json!(arguments));
        }
        entry.as_object_mut().map(|table| table.remove("cwd"));
        entry
    }

    fn remote_placement(&self, section: &ServerSection) -> Placement {
        let text = URL
            .iter()
            .find_map(|key| self.entry[key].as_str())
            .unwrap_or_default();
        let Some((url, endpoint)) = parse_url(text) else {
            return Placement::Disabled;
        };
        let in_url = token_free(text).is_none_or(|free| free != text) || self.has_resolved(text);
        let can_carry = url.scheme() == "https" && !endpoint.host.is_loopback();
        match Port::new(endpoint.port).filter(|_| endpoint.host.is_loopback()) {
            _ if in_url || !can_carry && !self.carried().is_empty() => {
                Placement::Stuck(Obstacle::SecretOnTheWire)
            }
            Some(port) if section.outside => Placement::Port(port),
            Some(_) => Placement::Stuck(Obstacle::OnTheHost),
            None => Placement::Inside(
                [endpoint.rule()]
                    .into_iter()
                    .chain(section.hosts.clone())
                    .collect(),
            ),
        }
    }

    /// Returns the hosts of the HTTPS URLs among its variables and arguments.
    fn named_hosts(&self) -> Vec<HostRule> {
        let words = self
            .passed
            .values()
            .map(String::as_str)
            .chain(self.command());
        let urls = words.filter_map(|word| parse_url(&word[word.find("https://")?..]));
        let remote = urls
            .map(|(_, endpoint)| endpoint)
            .filter(|endpoint| !endpoint.host.is_loopback());
        remote.map(|endpoint| endpoint.rule()).collect()
    }

    fn secret_arguments(&self) -> Vec<&str> {
        let command = self.command();
        let positions = secret_arguments(&command);
        let words = command.into_iter().enumerate();
        words
            .filter(|(at, word)| positions.contains(at) || self.has_resolved(word))
            .map(|(_, word)| word)
            .collect()
    }

    fn stripped(&self) -> Value {
        let mut entry = self.entry.clone();
        each_text(&mut entry, &mut |text| {
            if self.has_resolved(text) {
                text.clear();
            }
        });
        strip(&mut entry, &|_, _| false);
        entry
    }

    fn is_secret(&self, name: &str, value: &str) -> bool {
        let is_unresolved = without_scheme(value).starts_with(['$', '{'])
            && value.ends_with('}')
            && !value.contains('"');
        self.has_resolved(value) || !is_unresolved && is_secret(name, value)
    }

    fn has_resolved(&self, text: &str) -> bool {
        self.resolved.iter().any(|secret| text.contains(secret))
    }
}

/// Turns the keys under which Codex names variables into ordinary references. Returns the key, now
/// present, of the entry's variables or headers.
fn fold_indirections(entry: &mut Map<String, Value>) -> &'static str {
    let reference = |name: &Value| Some(format!("${{{}}}", name.as_str()?));
    let mut folded = Map::new();
    if let Some(token) = entry
        .remove("bearer_token_env_var")
        .as_ref()
        .and_then(reference)
    {
        folded.insert("Authorization".into(), format!("Bearer {token}").into());
    }
    if let Some(Value::Object(headers)) = entry.remove("env_http_headers") {
        folded.extend(
            headers
                .into_iter()
                .filter_map(|(header, name)| Some((header, reference(&name)?.into()))),
        );
    }
    if let Some(Value::Array(names)) = entry.remove("env_vars") {
        folded.extend(
            names
                .iter()
                .filter_map(|name| Some((name.as_str()?.into(), reference(name)?.into()))),
        );
    }
    let [usual, other] = if URL.iter().any(|key| entry.contains_key(*key)) {
        HEADERS
    } else {
        VARIABLES
    };
    let is_codex_remote = !folded.is_empty() && usual == HEADERS[0];
    let is_opencode_local = entry.get("command").is_some_and(Value::is_array);
    let key = if entry.contains_key(other) || is_codex_remote || is_opencode_local {
        other
    } else {
        usual
    };
    if let Some(Value::Object(own)) = entry.remove(key) {
        folded.extend(own);
    }
    entry.insert(key.into(), folded.into());
    key
}

fn each_text(value: &mut Value, visit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, visit)),
        Value::Object(table) => table.values_mut().for_each(|item| each_text(item, visit)),
        _ => {}
    }
}

fn parse_url(text: &str) -> Option<(Url, Endpoint)> {
    let url = Url::parse(text).ok()?;
    Endpoint::of_url(&url).map(|endpoint| (url, endpoint))
}

#[cfg(test)]
mod tests;
