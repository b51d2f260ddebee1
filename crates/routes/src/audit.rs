//! One process's routes: its variables, where they came from, and how they compare with the approved one.

use std::collections::BTreeSet;
use std::path::Path;

use anteroom_base::{Dirs, Escaped, RunId};
use anteroom_policy::agents::Agent;
use anteroom_policy::network::{Interception, Routing};
use anteroom_sandbox::runs::Runs;
use serde::Serialize;

use crate::preflight::departs_from;
use crate::process::Inspected;
use crate::sockets::Sockets;
use crate::sources::{Search, Site};
use crate::variables::role_of;
use crate::{
    Doubt, Endpoint, Environment, Finding, Gap, Listener, Location, NoProcess, Preflight, Process,
    Role, Scheme, Source, Trust, Value, Variable, exceptions, system,
};

/// What an audit compares a process with.
pub struct Auditor<'a> {
    pub routing: &'a Routing,
    pub agents: &'a [Agent],
    pub dirs: &'a Dirs,
    /// The environment of the shell that asks.
    pub shell: Environment,
}

#[derive(Debug, Serialize)]
pub struct Audit {
    pub process: Process,
    /// Its parent, then that one's, and so on up.
    pub parents: Vec<Process>,
    pub agent: Option<String>,
    /// The anteroom run that it is part of.
    pub run: Option<RunId>,
    /// `None` is the direct route.
    pub approved: Option<Endpoint>,
    pub variables: Vec<Traced>,
    pub differences: Vec<Difference>,
    pub listeners: Vec<Listener>,
    pub sources: Vec<Source>,
    /// Where the search for sources stopped short: a computed file name, or a large library.
    pub unfollowed: Vec<Location>,
    pub exceptions: Vec<Doubt>,
    pub tls: Trust,
    pub findings: Vec<Finding>,
    pub gaps: Vec<Gap>,
}

/// A variable, and how the process came by it.
#[derive(Debug, Serialize)]
pub struct Traced {
    #[serde(flatten)]
    pub variable: Variable,
    /// The highest process in the chain that started with this value.
    pub first_seen_in: u32,
    /// That one's parent, which started without the value, and so set it or ran a wrapper that did.
    /// `None` where there is no parent, or its environment cannot be read.
    pub set_by: Option<u32>,
    pub sources: Vec<Location>,
}

/// A variable that is not the same in the process and in the shell that asks.
#[derive(Debug, Serialize)]
pub struct Difference {
    pub name: String,
    pub process: Option<Value>,
    pub shell: Option<Value>,
}

impl Auditor<'_> {
    pub fn audit(&self, pid: u32) -> Result<Audit, NoProcess> {
        Ok(self.audit_chain(&Inspected::chain(pid)?))
    }

    /// Audits the first process of `chain`, which its parents follow.
    pub(crate) fn audit_chain(&self, chain: &[Inspected]) -> Audit {
        let target = &chain[0];
        let site = target.site(&self.dirs.home);
        let variables = site.environment.variables();
        let Search {
            sources,
            unfollowed,
            mut gaps,
            ..
        } = self.search(&site, chain, &variables);
        let differences = match &target.facts.environment {
            Ok(environment) => differences(environment, &self.shell),
            Err(cause) => {
                gaps.insert(
                    0,
                    Gap::Environment {
                        pid: target.process.pid,
                        reason: cause.to_string(),
                    },
                );
                Vec::new()
            }
        };
        gaps.extend(computed_proxies(&sources, &variables));
        let mut audit = Audit {
            process: target.process.clone(),
            parents: chain[1..]
                .iter()
                .map(|parent| parent.process.clone())
                .collect(),
            agent: target.agent(self.agents).map(|agent| agent.name.clone()),
            run: self.run_around(chain),
            approved: self.routing.proxy().map(Endpoint::from),
            listeners: listeners(target.process.pid, &variables, &sources, &mut gaps),
            exceptions: self.doubts(&variables, &sources),
            tls: Trust::at(&site, system::keychain(), &sources, &mut gaps),
            variables: variables
                .into_iter()
                .map(|variable| trace(variable, chain, &sources))
                .collect(),
            findings: Vec::new(),
            differences,
            sources,
            unfollowed,
            gaps,
        };
        audit.findings = self.findings(&audit, target);
        audit
    }

    fn search<'s>(
        &self,
        site: &'s Site,
        chain: &[Inspected],
        variables: &[Variable],
    ) -> Search<'s> {
        let mut search = Search::new(site);
        search.catalogue();
        let programs = self.agents.iter().flat_map(|agent| &agent.profile.programs);
        search.wrappers(programs.chain([&chain[0].process.name]).map(String::as_str));
        if variables.is_empty() {
            return search;
        }
        // The scripts above a process set things for other commands too, so only what it has counts.
        let standing = search.sources.len();
        for inspected in chain {
            if let Some(text) = inspected.shell_command() {
                search.command_line(inspected.process.pid, text);
            } else if let Some(script) = &inspected.process.script {
                search.script(script, inspected.is_shell());
            }
            // After `exec`, a wrapper's only trace is the name under which a shell started it.
            if let Some(started_as) = inspected.environment().and_then(|it| it.get("_")) {
                search.wrapper(&site.outside(&site.cwd.join(Path::new(started_as))));
            }
        }
        let in_scripts = search.sources.split_off(standing);
        search.sources.extend(
            in_scripts
                .into_iter()
                .filter(|it| variables.iter().any(|set| it.explains(set))),
        );
        search
    }

    fn run_around(&self, chain: &[Inspected]) -> Option<RunId> {
        let (runs, _unreadable) = Runs::new(self.dirs).list().ok()?;
        let owned = |it: &Inspected| {
            runs.iter().find(|run| {
                (run.owner.pid, run.owner.start_time) == (it.process.pid, it.facts.start_time)
            })
        };
        chain.iter().find_map(owned).map(|run| run.id.clone())
    }

    fn doubts(&self, variables: &[Variable], sources: &[Source]) -> Vec<Doubt> {
        let in_force = variables
            .iter()
            .map(|variable| (&variable.name, &variable.value));
        let in_tools = sources
            .iter()
            .filter(|source| !source.variable)
            .map(|it| (&it.name, &it.value));
        let mut doubts = Vec::from_iter(exceptions::between_spellings(variables));
        for (name, value) in in_force.chain(in_tools) {
            if let Value::Exceptions { entries } = value {
                doubts.extend(exceptions::in_list(name, entries, self.routing));
            }
        }
        // The two spellings usually hold one list.
        let mut seen = BTreeSet::new();
        doubts.retain(|doubt| seen.insert((doubt.variable.to_lowercase(), doubt.entry.clone())));
        doubts
    }

    fn findings(&self, audit: &Audit, target: &Inspected) -> Vec<Finding> {
        let checked = target
            .environment()
            .map(|it| Preflight::check(it, self.routing));
        let variables = || audit.variables.iter().map(|traced| &traced.variable);
        let mut findings = Vec::new();
        for Variable { name, value } in checked
            .iter()
            .flat_map(|checked| checked.unapproved.clone())
        {
            findings.push(Finding::UnapprovedProxy {
                name,
                at: None,
                value,
            });
        }
        for variable in variables().filter(|variable| variable.value.has_credentials()) {
            findings.push(Finding::EmbeddedCredentials {
                name: variable.name.clone(),
                at: None,
            });
        }
        for source in &audit.sources {
            let name = source.name.clone();
            let at = Some(source.at.clone());
            if departs_from(self.routing, &source.value)
                && !variables().any(|it| source.explains(it))
            {
                let value = source.value.clone();
                findings.push(Finding::UnapprovedProxy {
                    name: name.clone(),
                    at: at.clone(),
                    value,
                });
            }
            if source.value.has_credentials() {
                findings.push(Finding::EmbeddedCredentials { name, at });
            }
        }
        // A run takes the approved proxy with no variable at all.
        if checked.is_some() && audit.approved.is_some() && audit.run.is_none() {
            findings.extend(self.ways_around_the_proxy(&variables().collect::<Vec<_>>()));
        }
        if audit.has_proxy() {
            let doubts = audit
                .exceptions
                .iter()
                .map(|doubt| (doubt.variable.clone(), doubt.entry.clone()));
            findings.extend(doubts.map(|(name, entry)| Finding::DoubtfulException { name, entry }));
            let approval = self
                .routing
                .approval
                .as_ref()
                .map(|approval| approval.interception);
            if audit.tls.interceptable && approval != Some(Interception::Approved) {
                findings.push(Finding::Interception);
            }
        }
        findings
    }

    fn ways_around_the_proxy(&self, variables: &[&Variable]) -> Vec<Finding> {
        let is_proxied =
            |scheme: &Scheme| variables.iter().any(|variable| variable.carries(*scheme));
        let bypassed = [Scheme::Http, Scheme::Https]
            .into_iter()
            .filter(|scheme| !is_proxied(scheme));
        let mut findings: Vec<_> = bypassed.map(|scheme| Finding::Bypass { scheme }).collect();
        for variable in variables {
            let Value::Exceptions { entries } = &variable.value else {
                continue;
            };
            let entries: Vec<_> = entries
                .iter()
                .filter(|it| exceptions::is_unapproved(it, self.routing))
                .cloned()
                .collect();
            if !entries.is_empty() {
                findings.push(Finding::UnapprovedException {
                    name: variable.name.clone(),
                    entries,
                });
            }
        }
        findings
    }
}

impl Audit {
    /// Returns true if a variable or a file sends anything to a proxy.
    pub fn has_proxy(&self) -> bool {
        self.variables
            .iter()
            .any(|traced| traced.variable.value.routes())
            || self.sources.iter().any(|source| source.value.routes())
    }

    /// Returns the audited process or one of its parents.
    pub fn in_chain(&self, pid: u32) -> Option<&Process> {
        [&self.process]
            .into_iter()
            .chain(&self.parents)
            .find(|process| process.pid == pid)
    }
}

fn trace(variable: Variable, chain: &[Inspected], sources: &[Source]) -> Traced {
    let value_in = |process: &Inspected| {
        process
            .environment()?
            .routing()
            .find(|(name, ..)| Escaped::path(name).to_string() == variable.name)
            .map(|(.., raw)| raw.to_owned())
    };
    let value = value_in(&chain[0]);
    let inheriting = chain
        .iter()
        .take_while(|process| value_in(process) == value)
        .count();
    Traced {
        first_seen_in: chain[inheriting - 1].process.pid,
        set_by: chain
            .get(inheriting)
            .filter(|parent| parent.environment().is_some())
            .map(|it| it.process.pid),
        sources: sources
            .iter()
            .filter(|it| it.explains(&variable))
            .map(|it| it.at.clone())
            .collect(),
        variable,
    }
}

fn differences(process: &Environment, shell: &Environment) -> Vec<Difference> {
    let names: BTreeSet<_> = process
        .routing()
        .chain(shell.routing())
        .map(|(name, ..)| name)
        .collect();
    let differing = names
        .into_iter()
        .filter(|name| process.get(name) != shell.get(name));
    let difference = |name| {
        let value = |side: &Environment| {
            side.routing()
                .find(|it| it.0 == name)
                .map(|(_, role, raw)| Value::read(role, raw.as_encoded_bytes()))
        };
        Difference {
            name: Escaped::path(name).to_string(),
            process: value(process),
            shell: value(shell),
        }
    };
    differing.map(difference).collect()
}

/// Returns a gap for each place where a file could set any proxy and no variable shows the result.
fn computed_proxies(sources: &[Source], variables: &[Variable]) -> Vec<Gap> {
    let is_open = |source: &&Source| {
        source.value == Value::Computed
            && role_of(&source.name) != Some(Role::Exceptions)
            && !variables.iter().any(|variable| source.explains(variable))
    };
    sources
        .iter()
        .filter(is_open)
        .map(|it| Gap::Computed {
            name: it.name.clone(),
            at: it.at.clone(),
        })
        .collect()
}

fn listeners(
    pid: u32,
    variables: &[Variable],
    sources: &[Source],
    gaps: &mut Vec<Gap>,
) -> Vec<Listener> {
    let values = variables
        .iter()
        .map(|variable| &variable.value)
        .chain(sources.iter().map(|it| &it.value));
    let mut local = Vec::new();
    for endpoint in values.filter_map(Value::endpoint) {
        let entry = endpoint
            .loopback_addresses()
            .map(|addresses| (endpoint, addresses));
        local.extend(entry.filter(|entry| !local.contains(entry)));
    }
    if local.is_empty() {
        return Vec::new();
    }
    match Sockets::seen_by(pid) {
        Ok(sockets) => local
            .into_iter()
            .map(|(endpoint, at)| Listener {
                endpoint: endpoint.clone(),
                owner: sockets.owner(&at, endpoint.port),
            })
            .collect(),
        Err(cause) => {
            gaps.push(Gap::Sockets {
                reason: cause.to_string(),
            });
            Vec::new()
        }
    }
}
