//! The ways in which a credential authenticates, and the value that each one takes.

use anteroom_base::Secret;
use hyper::header::{self, HeaderName, HeaderValue};
use russh::keys::PublicKey;
use serde::{Deserialize, Serialize};

use super::BadCredential;

/// The longest value, in bytes.
pub const MAX_VALUE: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Kind {
    Bearer,
    /// Without a user, the value is `USER:PASSWORD`.
    Basic {
        user: Option<String>,
    },
    Header {
        header: String,
    },
    AwsSigv4 {
        region: String,
        service: String,
    },
    /// The server must present one of `host_keys`, which are in OpenSSH's format.
    Ssh {
        user: String,
        host_keys: Vec<String>,
    },
}

impl Kind {
    pub(super) fn check(&self) -> Result<(), BadCredential> {
        match self {
            Self::Header { header } => match header.parse::<HeaderName>() {
                Ok(
                    header::HOST
                    | header::CONNECTION
                    | header::CONTENT_LENGTH
                    | header::TRANSFER_ENCODING,
                )
                | Err(_) => Err(BadCredential::HeaderName),
                Ok(_) => Ok(()),
            },
            Self::Ssh { host_keys, .. }
                if host_keys.is_empty()
                    || host_keys
                        .iter()
                        .any(|key| PublicKey::from_openssh(key).is_err()) =>
            {
                Err(BadCredential::HostKey)
            }
            _ => Ok(()),
        }
    }

    /// Checks a value as it was typed, piped or fetched.
    pub(super) fn parse_value(&self, input: &Secret) -> Result<Secret, BadCredential> {
        let value = trimmed(input)?;
        let bytes = value.expose();
        match self {
            Self::Ssh { .. } => drop(crate::ssh::private_key(&value).ok_or(BadCredential::SshKey)?),
            Self::AwsSigv4 { .. } => drop(AwsKey::parse(&value).ok_or(BadCredential::Aws)?),
            _ if HeaderValue::from_bytes(bytes).is_err() => {
                return Err(BadCredential::NotHeaderText);
            }
            Self::Basic { user: None } if !bytes.contains(&b':') => {
                return Err(BadCredential::Basic);
            }
            Self::Basic { .. } | Self::Bearer | Self::Header { .. } => {}
        }
        Ok(value)
    }

    /// Returns the parts of a value that must not be seen, each of which is worth something alone.
    pub(crate) fn private_parts(&self, value: &Secret) -> Vec<Secret> {
        let bytes = value.expose();
        let mut parts = vec![value.clone()];
        match self {
            Self::Bearer => {}
            // What follows a scheme, as in `token abc`.
            Self::Header { .. } => parts.extend(
                after(b' ', bytes)
                    .filter(|rest| rest.len() >= 8)
                    .map(Secret::new),
            ),
            Self::Basic { user: Some(user) } => {
                parts.push(Secret::new([user.as_bytes(), b":", bytes].concat()))
            }
            // Some services take the token as the user, beside a fixed password or none.
            Self::Basic { user: None } => {
                let mut halves = bytes.splitn(2, |&byte| byte == b':');
                parts.extend(
                    halves
                        .next()
                        .filter(|user| user.len() >= 20)
                        .map(Secret::new),
                );
                parts.extend(
                    halves
                        .next()
                        .filter(|password| password.len() >= 4)
                        .map(Secret::new),
                );
            }
            Self::AwsSigv4 { .. } => {
                let key = AwsKey::parse(value).into_iter();
                parts = key
                    .flat_map(|key| [Some(key.secret), key.session_token])
                    .flatten()
                    .map(Secret::new)
                    .collect();
            }
            Self::Ssh { .. } => {
                let lines = bytes.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
                parts = lines
                    .filter(|line| line.len() >= 32 && !line.starts_with(b"-"))
                    .map(Secret::new)
                    .collect();
            }
        }
        parts
    }
}

fn after(separator: u8, bytes: &[u8]) -> Option<&[u8]> {
    bytes.splitn(2, |&byte| byte == separator).nth(1)
}

/// Removes the byte-order mark, spaces and line ending that an editor or `echo` adds.
pub(crate) fn trimmed(input: &Secret) -> Result<Secret, BadCredential> {
    let bytes = input.expose();
    match anteroom_base::without_bom(bytes).trim_ascii() {
        _ if bytes.len() > MAX_VALUE => Err(BadCredential::TooLong),
        [] => Err(BadCredential::Empty),
        value => Ok(Secret::new(value)),
    }
}

#[derive(Deserialize)]
pub(crate) struct AwsKey {
    #[serde(rename = "AccessKeyId")]
    pub id: String,
    #[serde(rename = "SecretAccessKey")]
    pub secret: String,
    #[serde(rename = "SessionToken")]
    pub session_token: Option<String>,
}

impl AwsKey {
    pub fn parse(value: &Secret) -> Option<Self> {
        let text = str::from_utf8(value.expose()).ok()?;
        let key = if text.starts_with('{') {
            serde_json::from_str(text).ok()?
        } else {
            let mut parts = text.splitn(3, ':').map(String::from);
            Self {
                id: parts.next()?,
                secret: parts.next()?,
                session_token: parts.next(),
            }
        };
        let is_word =
            |part: &String| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_graphic());
        let valid = [&key.id, &key.secret]
            .into_iter()
            .chain(&key.session_token)
            .all(is_word);
        valid.then_some(key)
    }
}
