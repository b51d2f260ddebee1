//! The offers of the person's shell aliases, and of the variables that steer their tools.

use std::collections::BTreeMap;
use std::path::Path;

use anteroom_base::Escaped;
use anteroom_policy::environment::{HOST, NamePattern};
use anteroom_run::receipt::some_of;
use anteroom_secrets::{carries_secret, has_known_format, may_hold_secret};
use anyhow::Result;
use serde_json::json;

use super::edit::File;
use super::interview::{Interview, answer_of};

pub fn offer(interview: &mut Interview<'_>) -> Result<()> {
    offer_variables(interview)?;
    offer_aliases(interview)
}

fn offer_aliases(interview: &mut Interview<'_>) -> Result<()> {
    let shell = interview
        .inherited
        .get("SHELL")
        .and_then(|shell| shell.to_str());
    let is_known = |shell: &&str| {
        ["bash", "zsh"]
            .iter()
            .any(|name| Path::new(shell).ends_with(name))
    };
    // Only an interactive shell defines aliases. Without job control it leaves the terminal alone.
    let listed = shell
        .filter(is_known)
        .and_then(|shell| answer_of(interview.place, shell, &["+m", "-ic", "alias"]));
    let mut aliases = BTreeMap::new();
    for line in listed.iter().flat_map(|listed| listed.lines()) {
        let words = shlex::split(line.strip_prefix("alias ").unwrap_or(line)).unwrap_or_default();
        let [definition] = words.as_slice() else {
            continue;
        };
        let Some((name, command)) = definition.split_once('=') else {
            continue;
        };
        let is_set = interview.config.sandbox.aliases.contains_key(name);
        // An alias that starts a run has no use within one.
        if !is_set && !may_hold_secret(command) && !command.contains("anteroom") {
            aliases.insert(name.to_owned(), command.to_owned());
        }
    }
    let what = format!(
        "use your shell's aliases {}",
        some_of(aliases.keys().map(Escaped::new))
    );
    if !aliases.is_empty() && interview.offer(what)? {
        interview.set(File::Personal, &["sandbox", "aliases"], json!(aliases));
    }
    Ok(())
}

fn offer_variables(interview: &mut Interview<'_>) -> Result<()> {
    let policy = &interview.config.sandbox;
    let mut names = Vec::new();
    for (name, value) in &interview.inherited {
        let lists = |patterns: &[NamePattern]| patterns.iter().any(|it| it.matches(name));
        let value = value.to_string_lossy();
        let is_settled = lists(&policy.allow_env) || lists(&policy.deny_env);
        if lists(&HOST.offered)
            && !is_settled
            && !carries_secret(&value)
            && !has_known_format(&value)
        {
            names.push(name.clone());
        }
    }
    let what = format!("have your {}", Escaped::new(&names.join(", ")));
    if !names.is_empty() && interview.offer(what)? {
        interview.set(File::Personal, &["sandbox"], json!({ "allow_env": names }));
    }
    Ok(())
}
