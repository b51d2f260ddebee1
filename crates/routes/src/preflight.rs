//! An environment against the approved route. It touches neither the disk nor the network.

use anteroom_policy::network::Routing;

use crate::{Endpoint, Environment, Value, Variable};

/// The routing variables of an environment, by what they mean for the approved route.
#[derive(Clone, Debug, Default)]
pub struct Preflight {
    /// They send traffic to a proxy that is not the approved one.
    pub unapproved: Vec<Variable>,
    /// They name the approved proxy.
    pub approved: Vec<Variable>,
    /// They add certificate authorities, or switch certificate checks off.
    pub tls: Vec<Variable>,
}

impl Preflight {
    pub fn check(environment: &Environment, routing: &Routing) -> Self {
        let mut sorted = Self::default();
        for variable in environment.variables() {
            if departs_from(routing, &variable.value) {
                sorted.unapproved.push(variable);
            } else if variable.value.routes() {
                sorted.approved.push(variable);
            } else if variable.value.weakens_tls() {
                sorted.tls.push(variable);
            }
        }
        sorted
    }
}

/// Returns true if `value` leads to any proxy but the approved one. What cannot be read is never
/// approved.
pub(crate) fn departs_from(routing: &Routing, value: &Value) -> bool {
    let approved = routing.proxy().map(Endpoint::from);
    value.routes()
        && value
            .endpoint()
            .is_none_or(|endpoint| Some(endpoint) != approved.as_ref())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(variables: &[Variable]) -> Vec<&str> {
        variables
            .iter()
            .map(|variable| variable.name.as_str())
            .collect()
    }

    #[test]
    fn only_the_approved_scheme_host_and_port_pass() {
        let environment = Environment::from_iter([
            ("http_proxy", "me:word@Proxy.Example:3128"),
            ("HTTP_PROXY", ""),
            ("Https_Proxy", "http://proxy.example:3129"),
            ("ALL_PROXY", "socks5://proxy.example:3128"),
            ("PIP_PROXY", "http://other.example/@proxy.example:3128"),
            ("SSL_CERT_FILE", "/roots.pem"),
            ("NO_PROXY", "localhost"),
        ]);
        let routing = Routing {
            route: "http://proxy.example:3128".parse().ok(),
            ..Routing::default()
        };
        let checked = Preflight::check(&environment, &routing);
        assert_eq!(names(&checked.approved), ["http_proxy"]);
        assert_eq!(
            names(&checked.unapproved),
            ["ALL_PROXY", "Https_Proxy", "PIP_PROXY"]
        );
        assert_eq!(names(&checked.tls), ["SSL_CERT_FILE"]);
        assert_eq!(
            Preflight::check(&environment, &Routing::default())
                .unapproved
                .len(),
            4
        );
    }
}
