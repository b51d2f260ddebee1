//! A credential in use. Its value is had only with proof that the intent is on the disk.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anteroom_base::Secret;
use anteroom_base::TrustedPrograms;
use anteroom_journal::Durable;
use anteroom_policy::credentials::{AwsScope, CredentialSection, Origin};
use anteroom_policy::network::Endpoint;
use anteroom_residue::Known;

use super::lookup::{Found, Lookup, printed_by};
use super::{BadCredential, Binding, Description, Kind};
use crate::scrub::Scrubber;
use crate::{Failure, Login, lock, program};

const FETCHED_FOR: Duration = Duration::from_secs(300);
/// A value that a server rejects is fetched again, but not in a loop.
const REJECTED_FOR: Duration = Duration::from_secs(5);

pub struct Credential {
    pub(crate) description: Description,
    /// What the agent holds instead. A vault's credential replaces whatever a request has.
    pub(crate) placeholder: Option<String>,
    source: Source,
    /// The value, and when it is to be fetched again.
    latest: Mutex<Option<(Instant, Arc<Value>)>>,
    /// One fetch at a time, or a burst of requests opens a burst of password manager prompts.
    turn: tokio::sync::Mutex<()>,
}

enum Source {
    Stored,
    Shell(Secret),
    Lookup(Box<Lookup>),
    Login(Arc<Login>),
    SshAgent { user: String },
}

pub(crate) struct Value {
    pub kind: Kind,
    pub secret: Secret,
    pub scrubber: Arc<Scrubber>,
}

/// Returns what the agent holds in place of the value. It is the same in every run, because an agent
/// may remember which key the person has confirmed.
pub fn placeholder(name: &str) -> String {
    format!("anteroom-placeholder-for-{name}-only")
}

impl Credential {
    /// Makes a credential that the supervisor keeps for its run. Unless its value is given, it is read
    /// at the first use.
    pub fn standing(name: &str, section: CredentialSection) -> Result<Self, BadCredential> {
        let CredentialSection {
            hosts,
            from: origin,
            variables,
            header,
            user,
            methods,
            paths,
            aws,
            ..
        } = section;
        if let Origin::SshAgent = origin {
            let user = user.unwrap_or_else(|| "git".into());
            let kind = Kind::Ssh {
                user: user.clone(),
                host_keys: Vec::new(),
            };
            let binding = Binding {
                hosts,
                methods,
                paths,
            }
            .checked(&kind)?;
            return Ok(Self::of(
                Description::new(name.parse()?, kind, binding),
                Source::SshAgent { user },
            ));
        }
        let first = hosts.first().ok_or(BadCredential::NoHost)?;
        let endpoint = first.pattern.exact().cloned().map(|host| Endpoint {
            host,
            port: first.port.unwrap_or(443),
        });
        let kind = match (header, user) {
            _ if let Some(AwsScope { region, service }) = aws => Kind::AwsSigv4 { region, service },
            (Some(_), Some(_)) => return Err(BadCredential::HeaderAndUser),
            (Some(header), None) => Kind::Header { header },
            (None, None) => Kind::Bearer,
            (None, user) => Kind::Basic { user },
        };
        let description = Description::new(
            name.parse()?,
            kind,
            Binding {
                hosts,
                methods,
                paths,
            },
        );
        let description = Description {
            variables,
            ..description
        }
        .checked()?;
        let credential = if let Origin::Given(value) = origin {
            let value = description.stored_form(&value)?;
            Self::new(description, value)
        } else {
            let path = description.binding.paths.first().cloned();
            let lookup = Lookup {
                origin,
                endpoint,
                path,
            };
            Self::of(
                Description {
                    fetched: true,
                    ..description
                },
                Source::Lookup(lookup.into()),
            )
        };
        Ok(Self {
            placeholder: Some(placeholder(name)),
            ..credential
        })
    }

    /// Makes `text` what the broker swaps for the value, for an agent that reads that in its place.
    pub fn with_placeholder(self, text: String) -> Self {
        Self {
            placeholder: Some(text),
            ..self
        }
    }

    pub(crate) fn of_login(login: Arc<Login>) -> Self {
        let placeholder = Some(placeholder(login.name.as_str()));
        let binding = Binding {
            hosts: login.account.hosts.clone(),
            ..Binding::default()
        };
        let description = Description::new(login.name.clone(), Kind::Bearer, binding);
        Self {
            placeholder,
            ..Self::of(description, Source::Login(login))
        }
    }

    pub(crate) fn new(description: Description, stored: Secret) -> Self {
        if description.fetched {
            return Self::of(description, Source::Shell(stored));
        }
        let credential = Self::of(description, Source::Stored);
        credential.keep(credential.description.kind.clone(), stored);
        credential
    }

    fn of(description: Description, source: Source) -> Self {
        Self {
            description,
            placeholder: None,
            source,
            latest: Mutex::default(),
            turn: Default::default(),
        }
    }

    pub(crate) fn login(&self) -> Option<&Arc<Login>> {
        if let Source::Login(login) = &self.source {
            Some(login)
        } else {
            None
        }
    }

    pub(crate) async fn value(
        &self,
        programs: &TrustedPrograms,
        _intent: &Durable,
    ) -> Result<Arc<Value>, Failure> {
        let _turn = self.turn.lock().await;
        let name = &self.description.name;
        let unreadable = |why| Failure::Unreadable(name.clone(), why);
        let latest = lock(&self.latest).clone();
        let (implied, found): Found = match (&self.source, latest) {
            // The host or another run may have refreshed it a moment ago.
            (Source::Login(login), latest) => {
                match (login.access_token().map_err(unreadable)?, latest) {
                    (token, Some((_, value))) if token.expose() == value.secret.expose() => {
                        return Ok(value);
                    }
                    (token, _) => (None, token),
                }
            }
            (Source::SshAgent { user }, _) => {
                let host_keys = self.known_host_keys(programs).map_err(unreadable)?;
                return Ok(self.keep(
                    Kind::Ssh {
                        user: user.clone(),
                        host_keys,
                    },
                    Secret::new([]),
                ));
            }
            (Source::Stored, latest) => {
                return Ok(latest.expect("a stored value is kept from the start").1);
            }
            (_, Some((until, value))) if Instant::now() < until => return Ok(value),
            (Source::Lookup(lookup), _) => lookup.find(programs).await.map_err(unreadable)?,
            (Source::Shell(line), _) => {
                let mut shell = program::command(programs, "/bin/sh").map_err(unreadable)?;
                shell.arg("-c").arg(OsStr::from_bytes(line.expose()));
                (None, printed_by(&mut shell, b"").await.map_err(unreadable)?)
            }
        };
        let stated = &self.description.kind;
        let kind = match implied {
            Some(implied) if *stated == Kind::Bearer => implied,
            _ => stated.clone(),
        };
        let secret = kind
            .parse_value(&found)
            .map_err(|bad| unreadable(bad.to_string()))?;
        Ok(self.keep(kind, secret))
    }

    fn known_host_keys(&self, programs: &TrustedPrograms) -> Result<Vec<String>, String> {
        let endpoint = self
            .description
            .binding
            .only_endpoint()
            .ok_or(BadCredential::SshBinding.to_string())?;
        let file = std::env::home_dir()
            .unwrap_or_default()
            .join(".ssh/known_hosts");
        let keys = crate::known_host_keys(programs, &file, &endpoint)
            .map_err(|failure| failure.to_string())?;
        let unknown =
            || format!("~/.ssh/known_hosts has no key for {endpoint}; connect once with ssh");
        Some(keys)
            .filter(|keys| !keys.is_empty())
            .ok_or_else(unknown)
    }

    fn keep(&self, kind: Kind, secret: Secret) -> Arc<Value> {
        let scrubber = Arc::new(Scrubber::new(kind.private_parts(&secret)));
        lock(&self.latest)
            .insert((
                Instant::now() + FETCHED_FOR,
                Arc::new(Value {
                    kind,
                    secret,
                    scrubber,
                }),
            ))
            .1
            .clone()
    }

    /// Notes that a server answered 401 to this value.
    pub(crate) fn rejected(&self, value: &Value) {
        match &self.source {
            Source::Stored | Source::SshAgent { .. } => {}
            Source::Login(login) => login.rejected(&value.secret),
            Source::Shell(_) | Source::Lookup(_) => {
                if let Some((until, _)) = &mut *lock(&self.latest) {
                    *until = (*until).min(Instant::now() + REJECTED_FOR);
                }
            }
        }
    }

    pub(crate) fn residue(&self) -> Vec<Known> {
        let known = |part| Known::vault(self.description.name.as_str(), part);
        self.private_parts().into_iter().map(known).collect()
    }

    /// Returns the values to search for and scrub. A fetched value is known only once it has been used.
    pub(crate) fn private_parts(&self) -> Vec<Secret> {
        let latest = lock(&self.latest);
        latest
            .as_ref()
            .map(|(_, value)| value.kind.private_parts(&value.secret))
            .unwrap_or_default()
    }
}
