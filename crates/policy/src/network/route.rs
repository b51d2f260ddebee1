//! The way out: direct, or through the one approved proxy.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use anteroom_base::Secret;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Endpoint, Host};

/// The value of `--proxy`: `none` or a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    Direct,
    Proxy(ProxyUrl),
}

/// A proxy's scheme, host and port. It never holds user info, so it is safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProxyUrl {
    pub scheme: ProxyScheme,
    pub endpoint: Endpoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyScheme {
    Http,
    Https,
}

/// The chosen route, with everything that qualifies it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Routing {
    /// `None` until the person chooses. Traffic then goes direct, if preflight lets the run start.
    pub route: Option<Route>,
    /// Hosts that are reached directly although a proxy is chosen.
    pub exceptions: BTreeSet<Host>,
    /// `None` takes the user info of an inherited proxy variable that names the chosen proxy.
    pub login: Option<ProxyLogin>,
    pub approval: Option<ProxyApproval>,
}

/// Where the proxy's `user:password` is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProxyLogin {
    File(PathBuf),
    Env(String),
}

/// The person's word that credentials may pass through the chosen proxy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ProxyApproval {
    /// Who runs the proxy.
    pub owner: String,
    pub interception: Interception,
}

/// Whether a proxy may open the TLS that carries a credential.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Interception {
    #[default]
    Refused,
    Approved,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "no credential goes through the proxy {0} until you say who runs it: pass `--proxy-owner NAME`, or set \
     `proxy_owner` under [network] in the config"
)]
pub struct UnapprovedProxy(pub ProxyUrl);

/// No variant repeats the input, which may have a password in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadProxy {
    #[error("expected `none` or a proxy's URL, such as http://proxy.example:3128")]
    Malformed,
    #[error("only http:// and https:// proxies are supported")]
    Scheme,
    #[error(
        "a proxy's URL must not hold a user or password; put `user:password` in a file and name it in the \
         config, as `proxy_login = {{ file = \"PATH\" }}` under [network]"
    )]
    UserInfo,
}

impl Routing {
    pub fn proxy(&self) -> Option<&ProxyUrl> {
        match &self.route {
            Some(Route::Proxy(proxy)) => Some(proxy),
            Some(Route::Direct) | None => None,
        }
    }

    /// Chooses a route. What was said of another proxy does not carry over to this one.
    pub fn choose(&mut self, route: Route) {
        if self.route.as_ref().is_some_and(|chosen| *chosen != route) {
            *self = Self::default();
        }
        self.route = Some(route);
    }
}

impl ProxyUrl {
    /// Reads a proxy variable's value, which may lack a scheme and may hold `user:password`.
    pub fn from_variable(value: &str) -> Result<(Self, Option<Secret>), BadProxy> {
        let value = value.trim();
        let url = if value.contains("://") {
            Url::parse(value)
        } else {
            Url::parse(&format!("http://{value}"))
        };
        let url = url.map_err(|_| BadProxy::Malformed)?;
        let scheme = match url.scheme() {
            "http" => ProxyScheme::Http,
            "https" => ProxyScheme::Https,
            _ => return Err(BadProxy::Scheme),
        };
        let endpoint = Endpoint::of_url(&url)
            .filter(|endpoint| endpoint.port != 0 && url.path() == "/")
            .filter(|_| url.query().is_none() && url.fragment().is_none())
            .ok_or(BadProxy::Malformed)?;
        let login = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let user = url.username();
            let password = url.password().unwrap_or_default();
            Secret::new(
                percent_decode_str(user)
                    .chain(*b":")
                    .chain(percent_decode_str(password))
                    .collect::<Vec<_>>(),
            )
        });
        Ok((Self { scheme, endpoint }, login))
    }
}

impl FromStr for ProxyUrl {
    type Err = BadProxy;

    fn from_str(text: &str) -> Result<Self, BadProxy> {
        if text.contains('@') {
            return Err(BadProxy::UserInfo);
        }
        // A lone word is more likely a misspelt `none` than a proxy on port 80.
        if !text.contains(':') {
            return Err(BadProxy::Malformed);
        }
        Ok(Self::from_variable(text)?.0)
    }
}

impl FromStr for Route {
    type Err = BadProxy;

    fn from_str(text: &str) -> Result<Self, BadProxy> {
        if text.trim().eq_ignore_ascii_case("none") {
            Ok(Self::Direct)
        } else {
            text.parse().map(Self::Proxy)
        }
    }
}

impl fmt::Display for ProxyUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scheme {
            ProxyScheme::Http => write!(f, "http://{}", self.endpoint),
            ProxyScheme::Https => write!(f, "https://{}", self.endpoint),
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct => f.pad("none"),
            Self::Proxy(proxy) => proxy.fmt(f),
        }
    }
}

serde_as_text!(ProxyUrl);
serde_as_text!(Route);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_is_none_or_an_http_proxy_without_user_info() {
        let read = |text: &str| text.parse::<Route>().map(|route| route.to_string());
        assert_eq!(read("None").unwrap(), "none");
        assert_eq!(
            read("Proxy.Example:3128").unwrap(),
            "http://proxy.example:3128"
        );
        assert_eq!(
            read("https://proxy.example/").unwrap(),
            "https://proxy.example:443"
        );
        assert_eq!(
            read("http://me:word@proxy.example"),
            Err(BadProxy::UserInfo)
        );
        assert_eq!(read("socks5://proxy.example:1080"), Err(BadProxy::Scheme));
        assert_eq!(read("direct"), Err(BadProxy::Malformed));
    }

    #[test]
    fn a_variables_login_is_decoded_and_kept_apart() {
        let (proxy, login) = ProxyUrl::from_variable("http://me:a%40b@proxy.example:3128").unwrap();
        assert_eq!(proxy.to_string(), "http://proxy.example:3128");
        assert_eq!(login.unwrap().expose(), b"me:a@b");
    }
}
