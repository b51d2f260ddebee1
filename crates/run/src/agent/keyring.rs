//! Logins that an agent keeps in the desktop's keyring, read once at the launch with `secret-tool`.
//!
//! Nothing is written there. A refresh spends the old token, so such a login is never refreshed inside.

use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use anteroom_base::{Secret, canonical_so_far};
use anteroom_policy::agents::Profile;
use anteroom_policy::agents::providers::KeyringEntry;
use anteroom_policy::environment::Format;
use sha2::{Digest, Sha256};

use super::{keys, settings};
use crate::{Draft, Lack};

/// Stands in an attribute for the first 16 digits of the SHA-256 of the agent's folder.
const FOLDER_HASH: &str = "{folder_hash}";

/// Takes from the keyring the key or the login that the agent would take from there.
pub(super) fn adopt(draft: &mut Draft, profile: &Profile) {
    let Some(entry) = &profile.keyring else {
        return;
    };
    let is_set = entry
        .variable
        .iter()
        .any(|name| draft.inherited_text(name).is_some());
    if is_set || settings::first_met(draft, &entry.when).is_none() {
        return;
    }
    let found = look_up(draft, profile, entry);
    if let Some(name) = &entry.variable {
        let content = found.and_then(|found| Format::Json.parse(found.expose()).ok());
        let key = content.zip(entry.at.as_ref());
        if let Some(key) =
            key.and_then(|(content, at)| Some(content.pointer(at.as_str())?.as_str()?.to_owned()))
        {
            draft.inherited.insert(name.clone(), key.into());
        }
        return;
    }
    if found.is_none() && settings::first_met(draft, &entry.file_instead_when).is_some() {
        return;
    }
    if found.is_none() {
        draft.lacking.push(Lack::new(
            "a login from the keyring, where none was found",
            "log in outside a run, and install libsecret's `secret-tool`",
        ));
    }
    // A login file that the agent has left behind may be of another account, so it is not used.
    draft.wiring.keyring_login = Some(found.unwrap_or_else(|| Secret::new("{}")));
    let login = keys::login_mut(draft);
    login.share = false;
    login
        .accounts
        .iter_mut()
        .for_each(|account| account.token_url = None);
    if let Some((at, value)) = &entry.inside {
        settings::amend(draft, at, value.clone());
    }
}

fn look_up(draft: &Draft, profile: &Profile, entry: &KeyringEntry) -> Option<Secret> {
    let folder = profile
        .folder
        .iter()
        .find_map(|it| it.expand(&draft.inherited, &draft.place.dirs.home));
    let folder = canonical_so_far(&folder.unwrap_or_default());
    let hash = hex::encode(&Sha256::digest(folder.as_os_str().as_bytes())[..8]);
    let mut tool = draft.programs().command("secret-tool").ok()?;
    tool.args(["lookup", "--"]);
    for (name, value) in &entry.attributes {
        tool.arg(name).arg(value.replace(FOLDER_HASH, &hash));
    }
    let output = tool
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .output()
        .ok()?;
    output.status.success().then(|| Secret::new(output.stdout))
}
