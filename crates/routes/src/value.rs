//! What a variable or a configuration key says, with its secrets left behind.

use std::fmt;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::Endpoint;

/// What a name does to traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Proxy,
    /// A script, or discovery on the network, chooses the proxy.
    AutoConfig,
    /// Hosts that skip the proxy.
    Exceptions,
    /// Certificate authorities to trust.
    Roots,
    /// As `Roots`, but false switches the checks off.
    RootsOrVerify,
    /// Checks certificates unless it is false.
    Verify,
    /// Stops checking certificates unless it is false.
    SkipVerify,
    /// Stops checking certificates, whatever its value.
    NeverVerify,
}

/// The only form in which a value reaches a report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Value {
    /// Empty, or a word that switches the setting off.
    Inert,
    Proxy {
        #[serde(flatten)]
        endpoint: Endpoint,
        credentials: bool,
    },
    /// Meant as a proxy, but no host can be told from it with certainty.
    Malformed {
        credentials: bool,
    },
    /// `script` is where the script comes from, if from a server.
    AutoConfig {
        script: Option<Endpoint>,
        credentials: bool,
    },
    Exceptions {
        entries: Vec<String>,
    },
    Roots,
    /// Certificates are not checked.
    Unverified,
    /// Only running the file that sets it would tell.
    Computed,
}

/// Stands for entries of an exception list that could be part of a credential.
pub(crate) const WITHHELD: &str = "(withheld)";

impl Value {
    pub fn read(role: Role, raw: &[u8]) -> Self {
        let raw = raw.trim();
        let is_any_of = |words: &[&str]| {
            words
                .iter()
                .any(|word| raw.eq_ignore_ascii_case(word.as_bytes()))
        };
        let is_false = is_any_of(&["0", "false", "no", "off"]);
        let credentials = raw.contains(&b'@');
        match role {
            Role::NeverVerify => Self::Unverified,
            Role::Verify | Role::RootsOrVerify if is_false => Self::Unverified,
            Role::Verify => Self::Inert,
            _ if raw.is_empty() || is_false || is_any_of(&["null", "none", "direct"]) => {
                Self::Inert
            }
            Role::SkipVerify => Self::Unverified,
            Role::Proxy | Role::Roots | Role::RootsOrVerify if is_any_of(&["1", "true"]) => {
                Self::Inert
            }
            Role::Proxy => match Endpoint::parse(raw) {
                Some(endpoint) => Self::Proxy {
                    endpoint,
                    credentials,
                },
                None => Self::Malformed { credentials },
            },
            Role::AutoConfig => {
                let script = raw
                    .contains_str("://")
                    .then(|| Endpoint::parse(raw))
                    .flatten();
                Self::AutoConfig {
                    script,
                    credentials,
                }
            }
            Role::Exceptions => Self::Exceptions {
                entries: exception_entries(raw),
            },
            Role::Roots | Role::RootsOrVerify => Self::Roots,
        }
    }

    pub fn endpoint(&self) -> Option<&Endpoint> {
        match self {
            Self::Proxy { endpoint, .. } => Some(endpoint),
            _ => None,
        }
    }

    /// Returns true if a client that obeys this value sends its traffic to a proxy, or tries to.
    pub fn routes(&self) -> bool {
        matches!(
            self,
            Self::Proxy { .. } | Self::Malformed { .. } | Self::AutoConfig { .. }
        )
    }

    pub fn weakens_tls(&self) -> bool {
        matches!(self, Self::Roots | Self::Unverified)
    }

    pub fn has_credentials(&self) -> bool {
        use Value::{AutoConfig, Malformed, Proxy};
        matches!(
            self,
            Proxy {
                credentials: true,
                ..
            } | Malformed { credentials: true }
                | AutoConfig {
                    credentials: true,
                    ..
                }
        )
    }
}

fn exception_entries(raw: &[u8]) -> Vec<String> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-._*:/[]<>; \t".contains(byte);
    // A proxy's URL can land here by mistake, and its password can hold commas.
    let (withheld, shown) = match raw.rsplit_once_str("@") {
        Some((_, rest)) => (
            Some(WITHHELD.to_owned()),
            rest.split_once_str(",").map_or(&b""[..], |(_, on)| on),
        ),
        None => (None, raw),
    };
    let entries = shown
        .split_str(",")
        .map(ByteSlice::trim)
        .filter(|entry| !entry.is_empty())
        .map(|entry| {
            // A `/` belongs to a CIDR range, and otherwise to a URL or a path.
            let is_prefix_length = |rest: &[u8]| {
                rest.fields()
                    .next()
                    .is_some_and(|it| it.iter().all(u8::is_ascii_digit))
            };
            let plain =
                entry.iter().all(is_plain) && entry.split_str("/").skip(1).all(is_prefix_length);
            if plain {
                entry.to_str_lossy().replace('\t', " ")
            } else {
                WITHHELD.to_owned()
            }
        });
    withheld.into_iter().chain(entries).collect()
}

/// A few words that follow a name: `HTTPS_PROXY  http://proxy.example:3128`.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inert => f.write_str("no effect"),
            Self::Proxy { endpoint, .. } => write!(f, "{endpoint}"),
            Self::Malformed { .. } => f.write_str("a malformed URL (not shown)"),
            Self::AutoConfig {
                script: Some(script),
                ..
            } => write!(f, "a PAC script from {script}"),
            Self::AutoConfig { script: None, .. } => f.write_str("a PAC script"),
            Self::Exceptions { entries } => f.write_str(&entries.join(",")),
            Self::Roots => f.write_str("extra certificate authorities"),
            Self::Unverified => f.write_str("no certificate checks"),
            Self::Computed => f.write_str("a value computed when the file runs"),
        }
    }
}
