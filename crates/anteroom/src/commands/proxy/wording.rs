//! The sentences that the audit and the incident report share.

use anteroom_base::Escaped;
use anteroom_routes::{Audit, Effect, Finding, Gap, Location, Owner, Process, Traced, Trust};

/// How many of one variable's certificate authorities are named.
const SUBJECTS_SHOWN: usize = 3;

pub fn process(process: &Process) -> String {
    let script = process
        .script
        .as_ref()
        .map(|script| format!(", running {}", Escaped::path(script)));
    format!(
        "{process} of {}{}",
        process.user,
        script.unwrap_or_default()
    )
}

pub fn approved_route(audit: &Audit) -> String {
    audit
        .approved
        .as_ref()
        .map_or("direct".to_owned(), ToString::to_string)
}

pub fn origin(audit: &Audit, traced: &Traced) -> String {
    let named = |pid| {
        audit
            .in_chain(pid)
            .map_or_else(|| format!("pid {pid}"), ToString::to_string)
    };
    let first = named(traced.first_seen_in);
    match traced.set_by {
        Some(parent) => format!("entered when {} started {first}", named(parent)),
        None => format!("already set in {first}, the highest process that can be read"),
    }
}

pub fn owner(owner: &Owner) -> String {
    match owner {
        Owner::Process(holder) => format!("owned by {}", process(holder)),
        Owner::Hidden { user } => {
            format!("owned by a process of {user} that cannot be seen from here")
        }
        Owner::Nobody => "nothing listens on this port".to_owned(),
    }
}

/// Each reason why TLS could be intercepted, and each variable that turned out harmless.
pub fn trust(trust: &Trust) -> Vec<String> {
    let variables = trust.variables.iter().map(|variable| {
        let effect = match &variable.effect {
            Effect::AddsRoots { subjects } => {
                let (shown, more) = subjects.split_at(subjects.len().min(SUBJECTS_SHOWN));
                let more = if more.is_empty() {
                    String::new()
                } else {
                    format!(" and {} more", more.len())
                };
                format!("adds {}{more}", shown.join("; "))
            }
            Effect::AddsNothing => "adds nothing to the distribution's roots".to_owned(),
            Effect::Unknown => "is set, and no certificate can be read where it points".to_owned(),
            Effect::ChecksOff => "switches certificate checks off".to_owned(),
        };
        format!("{} {effect}", variable.name)
    });
    let settings = trust
        .settings
        .iter()
        .map(|name| format!("{name} changes what that tool trusts"));
    let roots = trust
        .added_roots
        .iter()
        .map(|root| format!("{} adds {}", Escaped::path(&root.path), root.subject));
    variables.chain(settings).chain(roots).collect()
}

pub fn finding(finding: &Finding) -> String {
    let place = |at: &Option<Location>| {
        at.as_ref()
            .map(|at| format!(" at {at}"))
            .unwrap_or_default()
    };
    match finding {
        Finding::UnapprovedProxy { name, at, value } => {
            format!(
                "{name}{} is {value}, which is not the approved route",
                place(at)
            )
        }
        Finding::EmbeddedCredentials { name, at } => {
            format!(
                "{name}{} has credentials embedded in it; move them out and rotate them",
                place(at)
            )
        }
        Finding::Bypass { scheme } => {
            let scheme = scheme.name();
            format!("{scheme}_proxy is not set, so {scheme} traffic goes past the approved proxy")
        }
        Finding::UnapprovedException { name, entries } => {
            format!(
                "{name} sends {} past the approved proxy",
                entries.join(", ")
            )
        }
        Finding::DoubtfulException {
            name,
            entry: Some(entry),
        } => {
            format!("clients disagree on {entry} in {name}")
        }
        Finding::DoubtfulException { name, entry: None } => {
            format!("clients disagree on whether {name} applies")
        }
        Finding::Interception => {
            "a proxy could read HTTPS, and TLS interception is not approved".to_owned()
        }
    }
}

pub fn gap(gap: &Gap) -> String {
    match gap {
        Gap::Environment { pid, reason } => {
            format!(
                "cannot read the environment of pid {pid}: {reason}; try as its user, or as root"
            )
        }
        Gap::Sockets { reason } => format!("cannot list the process's sockets: {reason}"),
        Gap::File { path, reason } => format!("cannot read {}: {reason}", Escaped::path(path)),
        Gap::Computed { name, at } => {
            format!("{name} at {at} is computed, and files are never run; read that line")
        }
    }
}
