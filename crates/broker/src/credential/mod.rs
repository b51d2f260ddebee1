//! What a credential is, where it may go, and how its value is had.

mod binding;
mod kind;
mod lookup;
mod value;

use std::fmt;
use std::str::FromStr;

use anteroom_base::Secret;

use serde::{Deserialize, Serialize};

pub(crate) use binding::Target;
pub use binding::{Binding, SSH_PORT};
pub(crate) use kind::{AwsKey, trimmed};
pub use kind::{Kind, MAX_VALUE};
pub(crate) use value::Value;
pub use value::{Credential, placeholder};

/// All that may be shown of a credential.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    pub name: Name,
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(flatten)]
    pub binding: Binding,
    pub ask_every_use: bool,
    /// What is stored is a shell command that prints the value.
    pub fetched: bool,
    /// Variables that hold a placeholder inside a run, for tools that will not start without one.
    pub variables: Vec<String>,
}

/// Letters, digits, `.`, `_` and `-`, so that a name is safe in any message or command.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

/// No variant repeats the value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadCredential {
    #[error(
        "a name is 1 to 64 letters, digits, dots, dashes and underscores, and starts with no dot or dash"
    )]
    Name,
    #[error("the value is empty")]
    Empty,
    #[error("the value is over {} KiB", MAX_VALUE >> 10)]
    TooLong,
    #[error("the value has a line break or another character that no header can carry")]
    NotHeaderText,
    #[error("that is not the name of a header that can carry a credential")]
    HeaderName,
    #[error("a basic credential needs --user, or a value of the form USER:PASSWORD")]
    Basic,
    #[error("an AWS value is KEY_ID:SECRET[:SESSION_TOKEN], or the JSON of a `credential_process`")]
    Aws,
    #[error(
        "the value is no Ed25519, ECDSA or RSA private key without a passphrase; `ssh-keygen -p` takes the \
         passphrase off a copy"
    )]
    SshKey,
    #[error("an SSH credential is bound to one exact host, and to no methods or paths")]
    SshBinding,
    #[error(
        "a host key is a type and its base64, as in the server's /etc/ssh/ssh_host_ed25519_key.pub"
    )]
    HostKey,
    #[error("a method is a word such as GET or POST")]
    Method,
    #[error(
        "a path is a prefix that starts with a slash, such as /repos/acme, with no query, `..` or inner `*`"
    )]
    Path,
    #[error("a variable's name is letters, digits and underscores")]
    Variable,
    #[error("it is bound to no host")]
    NoHost,
    #[error("it has both `header` and `user`; keep one")]
    HeaderAndUser,
}

impl Description {
    pub(crate) fn new(name: Name, kind: Kind, binding: Binding) -> Self {
        Self {
            name,
            kind,
            binding,
            ask_every_use: false,
            fetched: false,
            variables: Vec::new(),
        }
    }

    /// Checks the parts against each other, and gives each its one spelling.
    pub fn checked(mut self) -> Result<Self, BadCredential> {
        self.kind.check()?;
        self.binding = self.binding.checked(&self.kind)?;
        let is_variable = |name: &String| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if self.variables.iter().all(is_variable) {
            Ok(self)
        } else {
            Err(BadCredential::Variable)
        }
    }

    /// Returns the form in which `input`, as a person typed or piped it, is stored.
    pub(crate) fn stored_form(&self, input: &Secret) -> Result<Secret, BadCredential> {
        if self.fetched {
            kind::trimmed(input)
        } else {
            self.kind.parse_value(input)
        }
    }

    pub(crate) fn is_bound_to(&self, target: &Target) -> bool {
        self.closeness(target).is_some()
    }

    /// Ranks how closely the binding fits `target`. Returns `None` if the credential may not go there.
    pub(crate) fn closeness(&self, target: &Target) -> Option<impl Ord + use<>> {
        let kind_fits = match (&self.kind, target) {
            (Kind::Ssh { user, .. }, Target::Ssh { user: asked, .. }) => {
                asked.is_none_or(|asked| asked == user)
            }
            (Kind::Ssh { .. }, Target::Http { .. }) | (_, Target::Ssh { .. }) => false,
            (_, Target::Http { .. }) => true,
        };
        if kind_fits {
            self.binding.closeness(target)
        } else {
            None
        }
    }
}

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = BadCredential;

    fn try_from(text: String) -> Result<Self, BadCredential> {
        let valid = (1..=64).contains(&text.len())
            && !text.starts_with(['.', '-'])
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if valid {
            Ok(Self(text))
        } else {
            Err(BadCredential::Name)
        }
    }
}

impl FromStr for Name {
    type Err = BadCredential;

    fn from_str(text: &str) -> Result<Self, BadCredential> {
        text.trim().to_owned().try_into()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
