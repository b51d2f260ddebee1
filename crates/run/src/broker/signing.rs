//! The person's signing key, as their git settings name it, and the commits that went without it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use anteroom_broker::{Signer, SigningKey};
use anteroom_repo::{ObjectId, Repository};
use bstr::ByteSlice;
use gix::config::File;
use gix::config::path::interpolate;
use jiff::Timestamp;

use crate::Plan;
use crate::Remarks;
use crate::home::git::Settings;
use crate::receipt::some_of;

/// The most commits that are looked at after a run.
const MAX_COMMITS: usize = 1000;

/// Where the branch stood when a run of someone who signs every commit began.
pub(super) struct Watch {
    head: Option<ObjectId>,
    began: Timestamp,
}

/// Returns how the person signs commits, or `None` if they do not. A repository may choose the key,
/// but never a program.
pub(super) fn signer(plan: &Plan, settings: &Settings) -> Option<Signer> {
    let text = |file: &File, key: &str| {
        file.string(key)
            .map(|value| OsString::from_vec(value.to_vec()))
    };
    let own = &settings.personal;
    let all = &settings.effective;
    let named = all.string("user.signingKey");
    if named.is_none() && !settings.signs("commit.gpgSign") && !settings.signs("tag.gpgSign") {
        return None;
    }
    let path = |file: &File, key: &str| {
        let context = interpolate::Context {
            home_dir: Some(&plan.place.dirs.home),
            ..Default::default()
        };
        file.path(key)?.interpolate(context).ok()
    };
    let program = |keys: &[&str], usual: &str| {
        keys.iter()
            .find_map(|key| path(own, key))
            .map_or(usual.into(), OsString::from)
    };
    let gpg_key = || {
        SigningKey::Gpg(
            text(all, "user.signingKey")
                .or(text(all, "user.email"))
                .unwrap_or_default(),
        )
    };
    let (program, key) = match text(all, "gpg.format").unwrap_or_default().to_str() {
        Some("ssh") => {
            let key = match named {
                Some(key) if key.starts_with(b"key::") || key.starts_with(b"ssh-") => {
                    SigningKey::SshPublic(key.to_str_lossy().into())
                }
                Some(_) => SigningKey::SshFile(path(all, "user.signingKey").unwrap_or_default()),
                None => SigningKey::SshCommand(
                    text(own, "gpg.ssh.defaultKeyCommand").unwrap_or_default(),
                ),
            };
            (program(&["gpg.ssh.program"], "ssh-keygen"), key)
        }
        Some("x509") => (program(&["gpg.x509.program"], "gpgsm"), gpg_key()),
        _ => (
            program(&["gpg.openpgp.program", "gpg.program"], "gpg"),
            gpg_key(),
        ),
    };
    Some(Signer { program, key })
}

impl Watch {
    pub fn begin(plan: &Plan, settings: &Settings) -> Option<Self> {
        let head = || {
            Repository::open(&plan.place.workspace)
                .ok()?
                .commit_named("HEAD")
        };
        settings.signs("commit.gpgSign").then(|| Self {
            head: head(),
            began: Timestamp::now(),
        })
    }

    /// Notes the run's unsigned commits. An agent whose commit fails to sign tends to try again
    /// with `--no-gpg-sign`.
    pub fn finish(self, plan: &Plan, remarks: &mut Remarks) {
        let Ok(repository) = Repository::open(&plan.place.workspace) else {
            return;
        };
        let first = repository
            .commit_named("HEAD")
            .and_then(|id| repository.commit(id).ok());
        let line = std::iter::successors(first, |commit| {
            repository.commit(*commit.parents.first()?).ok()
        });
        let new = line.take(MAX_COMMITS).take_while(|commit| {
            Some(commit.id) != self.head && commit.time >= self.began.as_second()
        });
        let unsigned = new.filter(|commit| !commit.is_signed);
        let ids = some_of(unsigned.map(|commit| commit.id.to_hex_with_len(8).to_string()));
        if !ids.is_empty() {
            remarks.notes.push(format!(
                "you sign your commits, and these are unsigned: {ids}"
            ));
        }
    }
}
