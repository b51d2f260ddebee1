//! Keeping an agent that knows many providers from taking the next one, when the one that it would use
//! outside has no credential inside.

use anteroom_base::Escaped;
use anteroom_policy::agents::Profile;
use anyhow::{Result, bail};
use serde_json::{Map, Value};

use super::{keys, settings};
use crate::{Draft, Lack, broker};

/// How the variables end, or start, by which such an agent finds a provider on its own.
const KEY_ENDING: &str = "_API_KEY";
const CLOUDS: [&str; 4] = [
    "AWS_PROFILE",
    "AWS_ACCESS_KEY_ID",
    "AWS_BEARER_TOKEN_BEDROCK",
    "GOOGLE_CLOUD_PROJECT",
];

/// Stops a run that would lose its provider, and opens the free one only for a person who would get it
/// outside too. `gateways` are the providers that the agent's settings describe and that will work.
pub(super) fn plan(draft: &mut Draft, profile: &Profile, gateways: &[String]) -> Result<()> {
    let Some(fallback) = &profile.fallback else {
        return Ok(());
    };
    let logins = logins(draft);
    let login = keys::login_mut(draft).clone();
    let is_brokered =
        |name: &str| login.share || login.accounts.iter().any(|it| keys::is_of(it, name));
    let works = |name: &str| {
        name == fallback.free
            || gateways.iter().any(|it| it == name)
            || logins.contains_key(name) && is_brokered(name)
            || broker::model_keys(draft).any(|key| key.provider.as_deref() == Some(name))
    };
    let model = draft.agent_settings.text(&fallback.model);
    let named = model.and_then(|model| model.split('/').next());
    let remembered = draft.agent_settings.text(&fallback.remembered);
    if named.is_none()
        && let Some(name) = remembered.filter(|name| !works(name))
    {
        bail!(
            "the agent last used the provider {}, which has no credential inside, so it would turn to \
             another; name a model with `--model`, or give that provider's base URL in its settings",
            Escaped::new(name)
        );
    }
    let has_provider = !logins.is_empty()
        || !gateways.is_empty()
        || (draft.inherited.keys())
            .any(|name| name.ends_with(KEY_ENDING) || CLOUDS.contains(&name.as_str()));
    let is_free = named
        .or(remembered)
        .map_or(!has_provider, |name| name == fallback.free);
    let unknown: Vec<_> = logins
        .keys()
        .filter(|name| !is_brokered(name))
        .cloned()
        .collect();
    if is_free {
        for rule in &fallback.free_hosts {
            draft.config.network.allow(rule.clone());
        }
    }
    for name in unknown {
        draft.lacking.push(Lack::new(
            format!("your login for {}", Escaped::new(&name)),
            "give that provider's base URL in the agent's settings, or describe it under [logins]",
        ));
    }
    Ok(())
}

/// Returns the entries of the person's login file. A damaged one is reported where logins are planned.
fn logins(draft: &mut Draft) -> Map<String, Value> {
    let file = keys::login_mut(draft).file.clone();
    let path = file.and_then(|file| file.expand(&draft.inherited, &draft.place.dirs.home));
    let content = path.and_then(|path| settings::read_file(&path).ok()?);
    content
        .and_then(|it| serde_json::from_value(it).ok())
        .unwrap_or_default()
}
