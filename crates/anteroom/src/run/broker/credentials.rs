//! The credentials that the supervisor keeps for its run: the config's, those of `--secret`, and an
//! agent's model key. All of them end up in the plan's `config.credentials`.

use std::os::unix::ffi::OsStrExt;

use anteroom_base::{Escaped, Secret};
use anteroom_broker::{Credential, placeholder};
use anteroom_policy::agents::{ModelKey, ModelServer};
use anteroom_policy::credentials::{CredentialSection, Origin};
use anteroom_policy::environment::Reason;
use anteroom_policy::network::HostRule;
use anyhow::{Context, Result, ensure};

use crate::run::{Plan, network};

const STAYS_OUTSIDE: &str = "a placeholder; the value stays outside";

/// Gives the run its placeholders and allows their hosts.
pub(super) fn plan(plan: &mut Plan) -> Result<()> {
    plan.config.credentials.retain(|_, section| plan.place.is_covered_by(section));
    for argument in plan.flags.network.secret.clone() {
        let (name, rule) = parse(&argument).context("--secret")?;
        keep_outside(plan, name, rule)?;
    }
    for key in model_keys(plan).cloned().collect::<Vec<_>>() {
        plan_model_key(plan, key)?;
    }
    plan.config.credentials.clone().into_iter().try_for_each(|(name, section)| admit(plan, &name, section))
}

/// Keeps `value` outside and adds it to the run's HTTPS requests to `hosts`, in `header` or as a bearer
/// token. Returns what the run may hold instead.
pub fn bind(
    plan: &mut Plan,
    name: &str,
    value: Secret,
    hosts: Vec<HostRule>,
    header: Option<String>,
) -> Result<String> {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c), "-");
    let section = CredentialSection::given(value, hosts, header);
    ensure!(!plan.config.credentials.contains_key(&name), "two credentials are named {name}; rename one");
    plan.config.credentials.insert(name.clone(), section.clone());
    admit(plan, &name, section).map(|()| placeholder(&name))
}

/// For the broker. Call it once the route is settled.
pub(super) fn all(plan: &Plan) -> Result<Vec<Credential>> {
    let checked = |(name, section): (&String, &CredentialSection)| {
        check_route(plan, name, &section.hosts)?;
        credential(name, section.clone())
    };
    plan.config.credentials.iter().map(checked).collect()
}

pub(super) fn check_route(plan: &Plan, name: &str, hosts: &[HostRule]) -> Result<()> {
    hosts.iter().try_for_each(|rule| {
        let approval = plan.config.network.carries_credentials(rule);
        approval.map(drop).with_context(|| format!("cannot send {name} to {rule}"))
    })
}

/// Those of the agent's keys that the launcher has, and that the config does not deny.
pub(super) fn model_keys(plan: &Plan) -> impl Iterator<Item = &ModelKey> {
    let is_set = |name: &str| plan.inherited.get(name).is_some_and(|value| !value.is_empty());
    let is_denied = |name: &str| plan.config.sandbox.deny_env.iter().any(|pattern| pattern.matches(name));
    let keys = plan.agent.iter().flat_map(|agent| &agent.profile.keys);
    keys.filter(move |key| is_set(&key.variable) && !is_denied(&key.variable))
}

fn admit(plan: &mut Plan, name: &str, section: CredentialSection) -> Result<()> {
    credential(name, section.clone())?;
    // The broker makes that connection itself, and git needs no other.
    if let Origin::SshAgent = section.from {
        super::route_git_over_ssh(plan);
        return Ok(());
    }
    section.hosts.into_iter().for_each(|rule| plan.config.network.allow(rule));
    section.variables.iter().for_each(|variable| plan.set(variable, placeholder(name), STAYS_OUTSIDE));
    // Cargo gives up on a registry that wants a login before it asks, unless it has both.
    if let Origin::Cargo(registry) = &section.from {
        plan.set(&Origin::cargo_variable(registry, "TOKEN"), placeholder(name), STAYS_OUTSIDE);
        let provider = Origin::cargo_variable(registry, "CREDENTIAL_PROVIDER");
        plan.set(&provider, "cargo:token", "makes cargo send its placeholder");
    }
    network::trust::set_variables(plan);
    Ok(())
}

fn credential(name: &str, section: CredentialSection) -> Result<Credential> {
    Credential::standing(name, section)
        .with_context(|| format!("{} cannot be kept as a credential", Escaped::new(name)))
}

fn plan_model_key(plan: &mut Plan, key: ModelKey) -> Result<()> {
    let (name, ModelServer { endpoint, tls }) = (&key.variable, key.server(&plan.inherited));
    let is_let_in = plan.variables.iter().any(|it| it.name == *name && it.reason == Reason::Allowed);
    let shown = Escaped::new(name);
    if !plan.config.credentials.contains_key(name) {
        if is_let_in {
            plan.weakened
                .push(format!("{shown} is passed in, so the agent and all that it runs can read it"));
        } else if tls {
            keep_outside(plan, name, endpoint.into())?;
        } else {
            plan.notes.push(format!(
                "{endpoint} has no TLS, so it gets a placeholder for {shown}; `--allow-env {shown}` passes the \
                 real key in"
            ));
            plan.set(name, placeholder(name), STAYS_OUTSIDE);
        }
    }
    if let Some(section) = plan.config.credentials.get_mut(name).filter(|it| it.user.is_none()) {
        section.header = section.header.take().or(key.header);
    }
    Ok(())
}

/// Binds the launcher's variable `name` to one more host. It replaces a config's credential of that name.
fn keep_outside(plan: &mut Plan, name: &str, rule: HostRule) -> Result<()> {
    let unset = "--secret names a variable that is not set; give its name, with no `$`, and export it first";
    let value = Secret::new(plan.inherited.get(name).context(unset)?.as_bytes());
    let earlier = plan.config.credentials.remove(name).filter(|it| matches!(it.from, Origin::Given(_)));
    let hosts = earlier.into_iter().flat_map(|it| it.hosts).chain([rule]).collect();
    let section =
        CredentialSection { variables: vec![name.into()], ..CredentialSection::given(value, hosts, None) };
    plan.config.credentials.insert(name.into(), section);
    Ok(())
}

/// No error repeats the part before the `@`, which may be a value given in the place of its name.
fn parse(argument: &str) -> Result<(&str, HostRule)> {
    const USAGE: &str = "expected a variable's name and a host, such as GITHUB_TOKEN@api.github.com";
    let (name, host) = argument.trim().rsplit_once('@').context(USAGE)?;
    ensure!(!name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), USAGE);
    Ok((name, host.parse()?))
}
