//! Whether a statement can be believed, and is about this branch.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use gix::ObjectId;
use serde::Serialize;
use ssh_key::public::KeyData;
use ssh_key::{PublicKey, SshSig};

use crate::statement::{self, NAMESPACE, Statement, VERSION};
use crate::{Branch, Error};
use anteroom_repo::MAX_OBJECT_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Valid,
    /// The base lists no signers at all, so the statement neither counts nor offends.
    Unchecked,
    Forged,
    UnknownSigner,
    Unreadable,
    OtherBranch,
    AlreadyMerged,
}

pub(crate) struct Examined {
    pub path: PathBuf,
    pub signer: Option<String>,
    /// Only a valid statement is handed on.
    pub statement: Result<Statement, Standing>,
}

/// Returns the statements that the branch adds.
pub(crate) fn committed(branch: &Branch) -> Result<Vec<Examined>, Error> {
    let entries: HashMap<_, _> = branch
        .statement_changes
        .iter()
        .map(|it| (&it.path, it.after))
        .collect();
    let read = |path: &PathBuf| {
        let entry = entries.get(path).copied().flatten();
        entry.map_or(Ok(None), |entry| {
            branch.repository.content(entry, MAX_OBJECT_BYTES)
        })
    };
    let added = branch.statement_changes.iter().filter(|change| {
        statement::is_statement(&change.path) && change.after.is_some() && !branch.base_has(change)
    });
    let examine = |path: &PathBuf| {
        let (text, signature) = (
            read(path)?.unwrap_or_default(),
            read(&statement::signature_path(path))?,
        );
        let key = signature.and_then(|signature| key_that_signed(&text, &signature));
        let signer = key.as_ref().and_then(|key| branch.policy.signer_of(key));
        let statement = match signer {
            Some(_) => read_for_branch(branch, path, &text)?,
            None if key.is_none() => Err(Standing::Forged),
            None if branch.policy.gate.signers.is_empty() => Err(Standing::Unchecked),
            None => Err(Standing::UnknownSigner),
        };
        Ok(Examined {
            path: path.clone(),
            signer: signer.map(str::to_owned),
            statement,
        })
    };
    added.map(|change| examine(&change.path)).collect()
}

pub(crate) fn key_that_signed(text: &[u8], signature: &[u8]) -> Option<KeyData> {
    let signature = SshSig::from_pem(signature).ok()?;
    let key = signature.public_key();
    PublicKey::from(key.clone())
        .verify(NAMESPACE, text, &signature)
        .ok()
        .map(|()| key.clone())
}

/// Reads a statement whose signature is good, if it was made for this branch and is not used up.
pub(crate) fn read_for_branch(
    branch: &Branch,
    path: &Path,
    text: &[u8],
) -> Result<Result<Statement, Standing>, Error> {
    let parse = || {
        let statement = serde_json::from_slice::<Statement>(text)
            .ok()
            .filter(|it| it.version == VERSION)?;
        Some((
            statement.base.parse::<ObjectId>().ok()?,
            statement.commit.parse::<ObjectId>().ok()?,
            statement,
        ))
    };
    let Some((start, commit, statement)) = parse() else {
        return Ok(Err(Standing::Unreadable));
    };
    let repository = &branch.repository;
    if statement::path_of(text) != path || repository.commit(start).is_err() {
        return Ok(Err(Standing::OtherBranch));
    }
    for merged in repository.commits(start, branch.base)? {
        if repository
            .entries_at([repository.commit(merged)?.tree], path)?
            .iter()
            .any(Option::is_some)
        {
            return Ok(Err(Standing::AlreadyMerged));
        }
    }
    let is_of_branch = repository.is_ancestor(commit, branch.head)?
        && !repository.is_ancestor(commit, branch.base)?;
    // A rebase, a squash or an amended message makes new commits of the very same change.
    let is_same_change = || {
        let stated = statement
            .files
            .iter()
            .map(|file| (&file.path, file.content));
        stated.eq(branch
            .changes
            .iter()
            .map(|change| (&change.path, change.after)))
    };
    let belongs = is_of_branch || is_same_change() && repository.is_ancestor(start, branch.base)?;
    Ok(if belongs {
        Ok(statement)
    } else {
        Err(Standing::OtherBranch)
    })
}

impl Standing {
    pub fn fails_the_gate(self) -> bool {
        !matches!(self, Self::Valid | Self::Unchecked)
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Self::Valid => "valid",
            Self::Unchecked => "not checked, as the base's anteroom.toml lists no signers",
            Self::Forged => {
                "forged or damaged: its signature is missing or does not match; remove it"
            }
            Self::UnknownSigner => {
                "signed by a key that the base's anteroom.toml does not list; merge the key first, or remove it"
            }
            Self::Unreadable => {
                "in a format that this anteroom cannot read; upgrade the gate, or remove it"
            }
            Self::OtherBranch => {
                "replayed or stale: it was made for other commits; attest again, or remove it"
            }
            Self::AlreadyMerged => {
                "replayed: it was merged once before; attest again, or remove it"
            }
        }
    }
}
