//! Entries of `NO_PROXY` that one client honours and another does not.

use std::net::IpAddr;

use anteroom_policy::network::{Host, HostPattern, Routing};
use ipnet::IpNet;
use serde::Serialize;

use crate::{Split, Value, Variable};

/// Something in an exception list whose meaning depends on the client.
#[derive(Clone, Debug, Serialize)]
pub struct Doubt {
    pub variable: String,
    /// `None` where the doubt is about the variable as a whole.
    pub entry: Option<String>,
    pub shape: Shape,
    /// How known clients route a host that the entry is meant for.
    #[serde(flatten)]
    pub clients: Split,
    /// Exact names to write in its place, where they can be told.
    pub suggested: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    /// `.corp.example`
    Suffix,
    /// `*.corp.example`
    Wildcard,
    /// `*`
    Everything,
    Cidr,
    Port,
    Spaces,
    /// Neither a name nor an address.
    Invalid,
    /// `NO_PROXY` without `no_proxy`.
    UpperCaseOnly,
    /// `NO_PROXY` and `no_proxy` differ.
    ConflictingCases,
}

/// Returns the doubts about one list.
pub(crate) fn in_list(variable: &str, entries: &[String], routing: &Routing) -> Vec<Doubt> {
    let doubt = |entry: &String| {
        let shape = shape_of(entry)?;
        let case = match shape {
            Shape::Suffix => "no_proxy=.probe.corp.example",
            Shape::Wildcard => "no_proxy=*.corp.example",
            Shape::Everything if entries.len() == 1 => "no_proxy=*",
            Shape::Everything => "no_proxy=a,*",
            Shape::Cidr => "no_proxy=127.0.0.0/8 (IP URL)",
            Shape::Port => "no_proxy=probe.corp.example:18080",
            Shape::Spaces => "no_proxy=a probe.corp.example",
            _ => "",
        };
        let variable = variable.to_owned();
        let suggested = exact_names(entry, shape, routing);
        Some(Doubt {
            variable,
            entry: Some(entry.clone()),
            shape,
            clients: Split::of(case),
            suggested,
        })
    };
    entries.iter().filter_map(doubt).collect()
}

/// Returns the doubt, if any, about how the two usual spellings relate.
pub(crate) fn between_spellings(variables: &[Variable]) -> Option<Doubt> {
    let entries = |name: &str| {
        variables
            .iter()
            .find(|variable| variable.name == name)
            .map(|variable| match &variable.value {
                Value::Exceptions { entries } => entries.iter().cloned().collect(),
                _ => std::collections::BTreeSet::new(),
            })
    };
    let upper = entries("NO_PROXY")?;
    let (shape, clients, lower) = match entries("no_proxy") {
        None if !upper.is_empty() => (
            Shape::UpperCaseOnly,
            Split::of("NO_PROXY only"),
            Default::default(),
        ),
        Some(lower) if lower != upper => (
            Shape::ConflictingCases,
            Split::of("no_proxy and NO_PROXY conflicting"),
            lower,
        ),
        _ => return None,
    };
    let suggested = upper
        .union(&lower)
        .filter(|entry| shape_of(entry).is_none())
        .cloned()
        .collect();
    Some(Doubt {
        variable: "NO_PROXY".to_owned(),
        entry: None,
        shape,
        clients,
        suggested,
    })
}

/// Returns true if `entry` sends a host past the approved proxy without being an approved exception.
pub(crate) fn is_unapproved(entry: &str, routing: &Routing) -> bool {
    let is_loopback_range = entry
        .parse::<IpNet>()
        .is_ok_and(|it| it.network().is_loopback() && it.broadcast().is_loopback());
    let is_approved = |host: Host| host.is_loopback() || routing.exceptions.contains(&host);
    !is_loopback_range && !entry.parse().is_ok_and(is_approved)
}

/// Classifies an entry of an exception list. Returns `None` for one exact name or address.
fn shape_of(entry: &str) -> Option<Shape> {
    Some(match entry {
        "*" => Shape::Everything,
        _ if entry.contains(' ') => Shape::Spaces,
        _ if entry.contains('*') => Shape::Wildcard,
        _ if entry.starts_with('.') => Shape::Suffix,
        _ if entry.parse::<IpNet>().is_ok() => Shape::Cidr,
        _ if entry.parse::<Host>().is_ok() => return None,
        _ if without_port(entry).is_some() => Shape::Port,
        _ => Shape::Invalid,
    })
}

fn without_port(entry: &str) -> Option<Host> {
    let (host, port) = entry.rsplit_once(':')?;
    port.parse::<u16>().ok().and(host.parse().ok())
}

fn exact_names(entry: &str, shape: Shape, routing: &Routing) -> Vec<String> {
    let approved = |covers: &dyn Fn(&Host) -> bool| {
        routing
            .exceptions
            .iter()
            .filter(|host| covers(host))
            .map(Host::bare)
            .collect()
    };
    match shape {
        Shape::Spaces => entry
            .split_whitespace()
            .filter(|it| shape_of(it).is_none())
            .map(str::to_owned)
            .collect(),
        Shape::Port => without_port(entry).iter().map(Host::bare).collect(),
        Shape::Everything => approved(&|_| true),
        Shape::Suffix | Shape::Wildcard => {
            let below =
                format!("*.{}", entry.trim_start_matches(['*', '.'])).parse::<HostPattern>();
            approved(&|host| below.as_ref().is_ok_and(|below| below.matches(host)))
        }
        Shape::Cidr => {
            let is_inside = |address: IpAddr| {
                entry
                    .parse::<IpNet>()
                    .is_ok_and(|range| range.contains(&address))
            };
            approved(&|host| matches!(host, Host::Address(address) if is_inside(*address)))
        }
        Shape::Invalid | Shape::UpperCaseOnly | Shape::ConflictingCases => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn doubts(list: &str) -> Vec<Doubt> {
        let exceptions = ["git.corp.example", "10.1.2.3"]
            .map(|host| host.parse().unwrap())
            .into();
        let entries: Vec<_> = list.split(',').map(str::to_owned).collect();
        in_list(
            "no_proxy",
            &entries,
            &Routing {
                exceptions,
                ..Routing::default()
            },
        )
    }

    #[test]
    fn exact_names_and_addresses_raise_no_doubt() {
        assert!(doubts("localhost,git.corp.example,127.0.0.1,::1").is_empty());
    }

    #[test]
    fn each_doubtful_shape_has_clients_on_both_sides_and_an_exact_name() {
        for (entry, shape, suggested) in [
            (".corp.example", Shape::Suffix, &["git.corp.example"][..]),
            ("*.corp.example", Shape::Wildcard, &["git.corp.example"]),
            ("*", Shape::Everything, &["git.corp.example", "10.1.2.3"]),
            ("10.0.0.0/8", Shape::Cidr, &["10.1.2.3"]),
            ("[::2]:8080", Shape::Port, &["::2"]),
            (
                "a.example b.example",
                Shape::Spaces,
                &["a.example", "b.example"],
            ),
        ] {
            let doubt = doubts(entry).remove(0);
            assert_eq!(doubt.shape, shape);
            assert_eq!(doubt.suggested, suggested);
            assert!(
                !doubt.clients.direct.is_empty() && !doubt.clients.proxy.is_empty(),
                "{entry}"
            );
        }
    }
}
