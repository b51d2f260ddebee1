//! Where a credential may go.

use anteroom_journal::{Action, Program, UrlPath};
use anteroom_policy::network::{Endpoint, HostRule};
use hyper::Method;
use percent_encoding::percent_decode;
use serde::{Deserialize, Serialize};

use super::{BadCredential, Kind};

pub const SSH_PORT: u16 = 22;

/// An empty list of methods or of paths allows all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub hosts: Vec<HostRule>,
    pub methods: Vec<String>,
    /// Prefixes, of whole segments.
    pub paths: Vec<String>,
}

/// What a caller wants to reach.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Http {
        endpoint: &'a Endpoint,
        method: &'a Method,
        path: &'a str,
    },
    Ssh {
        endpoint: &'a Endpoint,
        user: Option<&'a str>,
        command: &'a str,
    },
}

impl Binding {
    pub(super) fn checked(mut self, kind: &Kind) -> Result<Self, BadCredential> {
        if let Kind::Ssh { .. } = kind {
            match &mut self.hosts[..] {
                [rule]
                    if rule.pattern.exact().is_some()
                        && self.methods.is_empty()
                        && self.paths.is_empty() =>
                {
                    rule.port.get_or_insert(SSH_PORT)
                }
                _ => return Err(BadCredential::SshBinding),
            };
        }
        for method in &mut self.methods {
            *method = method.trim().to_ascii_uppercase();
            Method::from_bytes(method.as_bytes()).map_err(|_| BadCredential::Method)?;
        }
        for path in &mut self.paths {
            let prefix = path
                .trim()
                .trim_end_matches("/**")
                .trim_end_matches("/*")
                .trim_end_matches('/');
            if !path.trim().starts_with('/') || prefix.contains(['*', '?', '#']) || climbs(prefix) {
                return Err(BadCredential::Path);
            }
            *path = if prefix.is_empty() { "/" } else { prefix }.to_owned();
        }
        Ok(self)
    }

    /// Returns true if the binding says more than which hosts.
    pub(crate) fn is_narrowed(&self) -> bool {
        !self.methods.is_empty() || !self.paths.is_empty()
    }

    /// Returns the one endpoint of a binding that names exactly one.
    pub fn only_endpoint(&self) -> Option<Endpoint> {
        let [rule] = &self.hosts[..] else { return None };
        Some(Endpoint {
            host: rule.pattern.exact()?.clone(),
            port: rule.port?,
        })
    }

    pub(super) fn closeness(&self, target: &Target) -> Option<Closeness> {
        let covering = self
            .hosts
            .iter()
            .filter(|rule| rule.covers(target.endpoint()));
        let exact_host = covering.map(|rule| rule.pattern.exact().is_some()).max()?;
        let mut path_length = 0;
        let names_method = !self.methods.is_empty();
        if let Target::Http { method, path, .. } = *target {
            if names_method
                && !self
                    .methods
                    .iter()
                    .any(|allowed| allowed == method.as_str())
            {
                return None;
            }
            if !self.paths.is_empty() {
                let matching = self.paths.iter().filter(|prefix| is_below(path, prefix));
                if climbs(path) {
                    return None;
                }
                path_length = matching.map(String::len).max()?;
            }
        }
        Some(Closeness {
            exact_host,
            path_length,
            names_method,
        })
    }
}

/// Compared field by field.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Closeness {
    exact_host: bool,
    path_length: usize,
    names_method: bool,
}

fn is_below(path: &str, prefix: &str) -> bool {
    path.strip_prefix(prefix.trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Returns true if any server might read a `..` in the path: some decode twice, some split on a
/// backslash, and some drop what follows a semicolon.
fn climbs(path: &str) -> bool {
    decoded(path)
        .split(|byte| b"/\\;?#\0".contains(byte))
        .any(|segment| segment.trim_ascii() == b"..")
}

fn decoded(path: &str) -> Vec<u8> {
    percent_decode(&percent_decode(path.as_bytes()).collect::<Vec<_>>()).collect()
}

impl Target<'_> {
    pub fn endpoint(&self) -> &Endpoint {
        let (Self::Http { endpoint, .. } | Self::Ssh { endpoint, .. }) = self;
        endpoint
    }

    /// Returns true if the path has one of these words, however it is spelt.
    pub fn mentions(&self, words: &[impl AsRef<str>]) -> bool {
        let Self::Http { path, .. } = self else {
            return false;
        };
        let path = String::from_utf8_lossy(&decoded(path)).to_ascii_lowercase();
        words.iter().any(|word| path.contains(word.as_ref()))
    }

    /// Returns what the journal may say of it.
    pub fn action(&self) -> Action {
        let host = self.endpoint().host.to_string();
        let port = self.endpoint().port;
        match *self {
            Self::Http { method, path, .. } => {
                let method = method.as_str().chars().take(32).collect();
                Action::Http {
                    method,
                    host,
                    port,
                    path: UrlPath::of(path),
                }
            }
            Self::Ssh { command, .. } => Action::Ssh {
                host,
                port,
                program: Program::of_command(command),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_binding_covers_whole_segments_and_no_spelling_climbs_out() {
        let hosts = vec!["api.test".parse().unwrap()];
        let methods = vec![" get".into()];
        let binding = Binding {
            hosts,
            methods,
            paths: vec!["/repos/acme/*".into()],
        };
        let binding = binding.checked(&Kind::Bearer).unwrap();
        let covers = |endpoint: &str, method, path| {
            binding
                .closeness(&Target::Http {
                    endpoint: &endpoint.parse().unwrap(),
                    method,
                    path,
                })
                .is_some()
        };
        for path in ["/repos/acme", "/repos/acme/a%2Fb/compare/v1...v2"] {
            assert!(covers("api.test:443", &Method::GET, path), "{path}");
            assert!(!covers("api.test:443", &Method::DELETE, path));
            assert!(!covers("api.test:8443", &Method::GET, path));
        }
        for rest in [
            "-corp",
            "/../x",
            "/%2e%2E/x",
            "/..%2fx",
            "/%252e%252e/x",
            "/..;/x",
            "/..\\x",
        ] {
            assert!(
                !covers(
                    "api.test:443",
                    &Method::GET,
                    format!("/repos/acme{rest}").leak()
                ),
                "{rest}"
            );
        }
    }
}
