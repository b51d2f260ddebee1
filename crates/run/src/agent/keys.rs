//! Pointing the agent's keys and login at a server, and keeping outside the keys that its settings hold.

use std::path::Path;

use anteroom_base::{Escaped, Secret};
use anteroom_broker::placeholder;
use anteroom_policy::agents::{ModelKey, ModelServer, Profile};
use anteroom_policy::credentials::logins::{self, Account, LoginSection};
use anteroom_policy::credentials::{CredentialSection, Origin};
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::provider::profile_mut;
use super::{Amendment, settings};
use crate::Draft;

/// Leaves the agent's usual keys out of a run that talks to another provider.
pub(super) fn withhold_usual(draft: &mut Draft) {
    let mut keys = std::mem::take(&mut profile_mut(draft).keys);
    keys.retain(|key| draft.is_let_in(&key.variable));
    profile_mut(draft).keys = keys;
}

/// Sends the keys and the login of the provider of this name to `server`. `None` stands for all.
pub(super) fn redirect(draft: &mut Draft, provider: Option<&str>, server: &ModelServer) {
    redirect_variables(draft, provider, server);
    redirect_login(draft, provider, server);
}

pub(super) fn redirect_variables(draft: &mut Draft, provider: Option<&str>, server: &ModelServer) {
    for key in &mut profile_mut(draft).keys {
        if provider.is_none() || key.provider.as_deref() == provider {
            key.redirected = Some(server.clone());
        }
    }
}

/// Lets the agent's login go to `server` too. In a file with several providers' logins, each stands
/// under its provider's name.
pub(super) fn redirect_login(draft: &mut Draft, provider: Option<&str>, server: &ModelServer) {
    if !server.tls {
        return;
    }
    let rule = server.endpoint.rule();
    for account in &mut login_mut(draft).accounts {
        if provider.is_none_or(|name| is_of(account, name)) && !account.hosts.contains(&rule) {
            account.hosts.push(rule.clone());
        }
    }
}

/// Brokers the key that the login file may have for a provider which the person has described.
pub(super) fn add_account(draft: &mut Draft, provider: &str, server: &ModelServer) -> Result<()> {
    let accounts = &mut login_mut(draft).accounts;
    if server.tls && !accounts.iter().any(|account| is_of(account, provider)) {
        let name = provider.replace('~', "~0").replace('/', "~1");
        accounts.push(serde_json::from_value(json!({
            "hosts": [server.endpoint.rule()],
            "access": format!("/{name}/key"),
            "settings": [format!("/{name}/type")],
        }))?);
    }
    Ok(())
}

pub(super) fn is_of(account: &Account, provider: &str) -> bool {
    account.access.keys().next().as_deref() == Some(provider)
}

/// Returns the description of the agent's login, as this run will use it.
pub(super) fn login_mut(draft: &mut Draft) -> &mut LoginSection {
    let name = draft
        .agent
        .as_ref()
        .map(|agent| agent.name.clone())
        .unwrap_or_default();
    let section = logins::of_agent(&name, &draft.config.logins);
    draft
        .config
        .logins
        .entry(name)
        .insert_entry(section)
        .into_mut()
}

/// Keeps a credential outside that no variable holds, and returns its placeholder.
pub(super) fn bind(
    draft: &mut Draft,
    name: &str,
    from: Origin,
    header: Option<String>,
    server: &ModelServer,
) -> String {
    let plain = |c: char| {
        if c.is_ascii_alphanumeric() || "._".contains(c) {
            c
        } else {
            '-'
        }
    };
    let name: String = name.chars().map(plain).take(64).collect();
    draft.wiring.has_credential = true;
    if server.tls {
        let hosts = vec![server.endpoint.rule()];
        let section = CredentialSection {
            from,
            ..CredentialSection::given(Secret::new([]), hosts, header)
        };
        draft.config.credentials.insert(name.clone(), section);
    } else {
        draft.notes.push(format!(
            "{} has no TLS, so it gets a placeholder for {name}; to pass the real key in, move it to a \
             variable and name that with `--allow-env`",
            server.endpoint
        ));
    }
    placeholder(&name)
}

/// Fails if a command that the broker would run outside names a path that the run can write.
pub(super) fn check_helper(draft: &Draft, words: &[String], setting: &str) -> Result<()> {
    let programs = draft.programs();
    let home = &draft.place.dirs.home;
    let paths = words
        .iter()
        .filter_map(|word| crate::home::named::path_in(word, home));
    let mut paths = paths.chain(
        words
            .first()
            .filter(|it| it.starts_with('.'))
            .map(Into::into),
    );
    let planted = paths.find(|path| programs.could_be_planted(path));
    ensure!(
        planted.is_none(),
        "{setting} would run {} outside, and the agent can write that; move it out of the project",
        Escaped::path(planted.as_deref().unwrap_or(Path::new("")))
    );
    Ok(())
}

/// Brokers each key that the agent keeps among its settings, or gets from a helper.
pub(super) fn plan_stored(draft: &mut Draft, profile: &Profile) -> Result<()> {
    if !draft.enforced().private_home {
        return Ok(());
    }
    for stored in &profile.stored_keys {
        let like = profile_mut(draft)
            .keys
            .iter()
            .find(|key| key.variable == stored.like);
        let like: Option<ModelKey> = like.cloned();
        let text = draft.agent_settings.text(&stored.at).map(str::to_owned);
        let name = stored.at.keys().last().unwrap_or_default();
        let (Some(like), Some(text)) = (like, text) else {
            forget(draft, profile, stored.at.keys().collect());
            continue;
        };
        let setting = settings::describe(draft, &stored.at);
        let server = like.server(&draft.inherited);
        let value = if stored.is_command {
            check_helper(draft, &shlex::split(&text).unwrap_or_default(), &setting)?;
            let from = Origin::Command(vec!["/bin/sh".into(), "-c".into(), text]);
            format!("echo {}", bind(draft, &name, from, like.header, &server))
        } else {
            bind(
                draft,
                &name,
                Origin::Given(Secret::new(text)),
                like.header,
                &server,
            )
        };
        ensure!(
            settings::amend(draft, &stored.at, value.into()),
            "{setting} gives the agent its key, and cannot be replaced by a placeholder there; set it in \
             the agent's own settings file instead"
        );
    }
    carry_answers(draft, profile);
    Ok(())
}

/// Takes an earlier run's placeholder out of the files that mix settings with state. They are not
/// replaced by a new copy, so it would otherwise outlast the person's key.
fn forget(draft: &mut Draft, profile: &Profile, at: Vec<String>) {
    let mixed = profile.copy.iter().filter(|copied| copied.keys.is_some());
    for path in mixed.filter_map(|copied| copied.path.below_home()) {
        let at = at.clone();
        let value = Value::Null;
        draft.wiring.amendments.push(Amendment { path, at, value });
    }
}

/// Gives the placeholder the answer that the person gave for their key. The agent would ask again, and
/// its default is to use the login instead.
fn carry_answers(draft: &mut Draft, profile: &Profile) {
    let Some(answers) = &profile.key_answers else {
        return;
    };
    let Some(key) = draft.inherited_text(&answers.variable) else {
        return;
    };
    let tail = |text: &str| {
        let skipped = text.chars().count().saturating_sub(answers.length);
        Value::from(text.chars().skip(skipped).collect::<String>())
    };
    let outside = tail(key.trim());
    let inside = match draft.is_let_in(&answers.variable) {
        true => outside.clone(),
        false => tail(&placeholder(&answers.variable)),
    };
    let mut lists = draft.agent_settings.table(&answers.at);
    let names_it = |list: &Value| {
        list.as_array()
            .is_some_and(|tails| tails.contains(&outside))
    };
    if lists.values().any(names_it) {
        for list in lists.values_mut() {
            *list = Value::from_iter(names_it(list).then(|| inside.clone()));
        }
        settings::amend(draft, &answers.at, lists.into());
    }
}
