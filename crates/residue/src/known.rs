//! Values to look for, and how a report names a secret without showing it.

use std::fmt;

use anteroom_base::Secret;
use anteroom_secrets::Format;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A shorter value occurs by chance in any large folder.
pub const SHORTEST_VALUE: usize = 6;
pub const LONGEST_VALUE: usize = 16 * 1024;

/// A value whose copies are to be found.
#[derive(Clone, Debug)]
pub struct Known {
    pub(crate) identity: Identity,
    pub(crate) value: Secret,
}

impl Known {
    pub fn new(source: Source, name: impl Into<String>, value: Secret) -> Self {
        let name = name.into();
        let fingerprint = match source {
            // A hash of the value would let anyone who may scan test guesses of a weak password.
            Source::Vault => Fingerprint::of(format!("vault:{name}").as_bytes()),
            _ => Fingerprint::of(value.expose()),
        };
        Self {
            identity: Identity {
                fingerprint,
                source,
                name,
            },
            value,
        }
    }

    pub fn vault(name: impl Into<String>, value: Secret) -> Self {
        Self::new(Source::Vault, name, value)
    }

    pub fn is_searchable(&self) -> bool {
        (SHORTEST_VALUE..=LONGEST_VALUE).contains(&self.value.expose().len())
    }
}

/// Which secret a finding is a copy of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Identity {
    pub source: Source,
    /// The credential's name, the line of the secret file, or the rule's id.
    pub name: String,
    pub fingerprint: Fingerprint,
}

impl Identity {
    /// Returns what a report calls this secret.
    pub fn title(&self) -> String {
        let name = self.name.as_str();
        match self.source {
            Source::Vault => format!("the vault's {name}"),
            Source::SecretFile | Source::Project => format!("the value at {name}"),
            Source::Environment => format!("the value of ${name}"),
            Source::Canary => format!("a drill's {name} canary"),
            Source::Rule => Format::by_id(name)
                .map_or(name, |format| format.title)
                .to_owned(),
        }
    }

    /// Returns a sentence that tells a person where to replace this secret.
    pub fn rotation(&self) -> String {
        let name = &self.name;
        match (self.source, Format::by_id(name)) {
            (Source::Canary, _) => {
                "It is harmless, but a real secret would have gone the same way.".into()
            }
            (Source::Vault, _) => {
                format!("Rotate this first at its issuer, then `anteroom vault rotate {name}`.")
            }
            (Source::Rule, Some(format)) => {
                format!("Rotate this first, with {}.", format.provider.rotate)
            }
            _ => "Rotate this first, at the service that issued it.".into(),
        }
    }
}

/// Why a value counts as a secret, the most certain first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Vault,
    SecretFile,
    /// One of the current project's hidden files, such as `.env`.
    Project,
    Environment,
    Canary,
    Rule,
}

/// The first 48 bits of a SHA-256: enough to tell secrets apart, on any machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(#[serde(with = "hex")] [u8; 6]);

impl Fingerprint {
    pub fn of(value: &[u8]) -> Self {
        let digest = Sha256::new_with_prefix("anteroom residue\0")
            .chain_update(value)
            .finalize();
        Self(std::array::from_fn(|index| digest[index]))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}
