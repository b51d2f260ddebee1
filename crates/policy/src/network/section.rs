//! The `[network]` section of a config file, and how its layers add up.

use std::path::PathBuf;

use serde::Deserialize;

use super::{
    Host, HostPattern, HostRule, Interception, Mode, NetworkPolicy, Port, ProxyApproval,
    ProxyLogin, Route,
};

/// One layer of settings: a config file's section, or the flags.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkSection {
    pub mode: Option<Mode>,
    pub allow_hosts: Vec<HostRule>,
    pub deny_hosts: Vec<HostPattern>,
    pub limit_hosts: Option<Vec<HostPattern>>,
    pub allow_ports: Vec<Port>,
    pub expose: Vec<Port>,
    pub proxy: Option<Route>,
    pub proxy_exceptions: Vec<Host>,
    #[serde(deserialize_with = "login")]
    pub proxy_login: Option<ProxyLogin>,
    pub proxy_owner: Option<String>,
    pub proxy_tls_interception: Option<Interception>,
    pub ca_file: Option<PathBuf>,
}

/// A setting that the machine's own config forbids.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AboveCeiling {
    #[error("the network cannot be open, as `mode` is \"allowlist\"; name each host instead")]
    Open,
    #[error(
        "the route is fixed to {0}, with no further exceptions; leave out your own proxy settings"
    )]
    Route(Route),
    #[error("TLS interception is refused; leave out your approval of it")]
    Interception,
}

impl NetworkSection {
    /// Returns the keys that loosen the policy, which a project's file may set only once it is trusted.
    pub fn loosening_keys(&self) -> Vec<&'static str> {
        let keys = [
            ("network.mode", self.mode == Some(Mode::Open)),
            ("network.allow_hosts", !self.allow_hosts.is_empty()),
            ("network.allow_ports", !self.allow_ports.is_empty()),
            ("network.expose", !self.expose.is_empty()),
            ("network.proxy", self.proxy.is_some()),
            (
                "network.proxy_exceptions",
                !self.proxy_exceptions.is_empty(),
            ),
            ("network.proxy_login", self.proxy_login.is_some()),
            ("network.proxy_owner", self.proxy_owner.is_some()),
            ("network.ca_file", self.ca_file.is_some()),
            (
                "network.proxy_tls_interception",
                self.proxy_tls_interception == Some(Interception::Approved),
            ),
        ];
        keys.into_iter()
            .filter_map(|(key, loosens)| loosens.then_some(key))
            .collect()
    }

    /// Returns this section without its loosening keys.
    pub fn tightening(self) -> Self {
        Self {
            mode: self.mode.filter(|mode| *mode == Mode::Allowlist),
            deny_hosts: self.deny_hosts,
            limit_hosts: self.limit_hosts,
            proxy_tls_interception: self
                .proxy_tls_interception
                .filter(|it| *it == Interception::Refused),
            ..Self::default()
        }
    }
}

impl NetworkPolicy {
    /// Lays a section over what earlier ones set. Lists add up, and single values replace.
    pub fn apply(&mut self, section: NetworkSection) {
        self.mode = section.mode.unwrap_or(self.mode);
        section
            .allow_hosts
            .into_iter()
            .for_each(|rule| self.allow(rule));
        self.deny_hosts.extend(section.deny_hosts);
        self.limit_hosts.extend(section.limit_hosts);
        self.allow_ports.extend(section.allow_ports);
        self.expose.extend(section.expose);
        self.ca_file = section.ca_file.or(self.ca_file.take());

        let routing = &mut self.routing;
        if let Some(route) = section.proxy {
            routing.choose(route);
        }
        routing.exceptions.extend(section.proxy_exceptions);
        routing.login = section.proxy_login.or(routing.login.take());
        if let Some(owner) = section.proxy_owner.filter(|owner| !owner.trim().is_empty()) {
            let interception = routing
                .approval
                .take()
                .map(|earlier| earlier.interception)
                .unwrap_or_default();
            routing.approval = Some(ProxyApproval {
                owner,
                interception,
            });
        }
        if let (Some(approval), Some(interception)) =
            (&mut routing.approval, section.proxy_tls_interception)
        {
            approval.interception = interception;
        }
    }

    /// Checks the sum of all layers against the machine's section, which was the first of them.
    pub fn check_ceiling(&self, ceiling: &NetworkSection) -> Result<(), AboveCeiling> {
        let routing = &self.routing;
        if ceiling.mode == Some(Mode::Allowlist) && self.mode == Mode::Open {
            return Err(AboveCeiling::Open);
        }
        if let Some(route) = &ceiling.proxy
            && (routing.route != ceiling.proxy
                || routing
                    .exceptions
                    .iter()
                    .any(|host| !ceiling.proxy_exceptions.contains(host)))
        {
            return Err(AboveCeiling::Route(route.clone()));
        }
        let intercepts = routing
            .approval
            .as_ref()
            .is_some_and(|it| it.interception == Interception::Approved);
        if intercepts && ceiling.proxy_tls_interception == Some(Interception::Refused) {
            return Err(AboveCeiling::Interception);
        }
        Ok(())
    }
}

/// Deserialises `proxy_login` with an error of our own, since the parser's would repeat a pasted
/// password.
fn login<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<ProxyLogin>, D::Error> {
    ProxyLogin::deserialize(deserializer).map(Some).map_err(|_| {
        serde::de::Error::custom(
            "`proxy_login` says where `user:password` is, and is never that itself: { file = \"PATH\" } or { env = \"NAME\" }",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROXIED: &str = r#"
        proxy = "http://proxy.example:3128"
        proxy_login = { env = "LOGIN" }
        proxy_owner = "IT"
        proxy_exceptions = ["git.example"]
    "#;

    fn section(text: &str) -> NetworkSection {
        toml::from_str(text).unwrap()
    }

    fn layered(layers: &[&str]) -> NetworkPolicy {
        let mut policy = NetworkPolicy::default();
        layers.iter().for_each(|layer| policy.apply(section(layer)));
        policy
    }

    #[test]
    fn a_login_and_an_approval_stay_with_their_proxy() {
        let same = layered(&[PROXIED, "proxy = 'proxy.example:3128'"]).routing;
        assert!(same.login.is_some() && same.approval.is_some());
        let other = layered(&[PROXIED, "proxy = 'other.example:3128'"]).routing;
        assert!(other.login.is_none() && other.approval.is_none() && other.exceptions.is_empty());
    }

    #[test]
    fn an_untrusted_section_keeps_only_what_tightens() {
        let loose = section(&format!(
            "{PROXIED}mode = 'open'\nexpose = [80]\ndeny_hosts = ['a.example']"
        ));
        assert_eq!(loose.loosening_keys().len(), 6);
        assert_eq!(loose.tightening(), section("deny_hosts = ['a.example']"));
    }

    #[test]
    fn later_layers_cannot_leave_the_machines_route_or_mode() {
        let check = |ceiling, user| layered(&[ceiling, user]).check_ceiling(&section(ceiling));
        assert_eq!(check(PROXIED, "mode = 'open'"), Ok(()));
        assert_eq!(
            check("mode = 'allowlist'", "mode = 'open'"),
            Err(AboveCeiling::Open)
        );
        assert!(check(PROXIED, "proxy = 'none'").is_err());
        assert!(check(PROXIED, "proxy_exceptions = ['a.example']").is_err());
    }
}
