//! What one commit changes against a base, and the base's policy on it.

use std::collections::BTreeSet;
use std::path::Path;

use gix::ObjectId;
use serde::Serialize;

use crate::policy::Policy;
use crate::snapshot::Snapshot;
use crate::{Error, statement};
use anteroom_repo::{Change, Repository};

/// The working tree and the index play no part in it.
pub struct Branch {
    pub(crate) repository: Repository,
    pub(crate) base: ObjectId,
    pub(crate) head: ObjectId,
    /// The commit that `changes` start from.
    pub(crate) fork: ObjectId,
    pub(crate) base_files: Snapshot,
    pub(crate) policy: Policy,
    /// Without the files of statements.
    pub(crate) changes: Vec<Change>,
    pub(crate) statement_changes: Vec<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

const USUAL_BASES: [&str; 5] = [
    "refs/remotes/origin/HEAD",
    "refs/remotes/origin/main",
    "refs/remotes/origin/master",
    "refs/heads/main",
    "refs/heads/master",
];

impl Branch {
    /// Opens a branch in a clone that CI has made.
    pub fn in_clone(folder: &Path, base: &str, head: &str) -> Result<Self, Error> {
        Self::read(Repository::open_clone(folder)?, Some(base), head)
    }

    /// Opens the branch that is checked out in a workspace, where an agent may have been. Without `base`,
    /// that is the remote's default branch, or else a local `main` or `master`.
    pub fn in_workspace(workspace: &Path, base: Option<&str>) -> Result<Self, Error> {
        let branch = Self::read(Repository::open(workspace)?, base, "HEAD")?;
        if branch.is_empty() {
            Err(Error::NothingCommitted)
        } else {
            Ok(branch)
        }
    }

    fn read(repository: Repository, base: Option<&str>, head: &str) -> Result<Self, Error> {
        if repository.is_shallow()? {
            return Err(Error::Shallow);
        }
        let commit = |role, revision: &str| {
            repository
                .commit_named(revision)
                .ok_or_else(|| Error::NoCommit {
                    role,
                    revision: revision.into(),
                })
        };
        let base = base.map_or_else(|| usual_base(&repository), |base| commit("base", base))?;
        let head = commit("head", head)?;
        let fork = match repository.merge_bases(base, head)?[..] {
            [] => return Err(Error::Unrelated),
            [only] => only,
            // Any one of several could hide a change that a merge brings in.
            _ => base,
        };
        let base_files = Snapshot::default().with(&changes_between(&repository, None, base)?);
        let policy = Policy::read(&repository, &base_files)?;
        let (statement_changes, changes) = changes_between(&repository, Some(fork), head)?
            .into_iter()
            .partition(statement::is_part_of_one);
        Ok(Self {
            repository,
            base,
            head,
            fork,
            base_files,
            policy,
            changes,
            statement_changes,
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// Returns when the newest commit was made, by its own account, in seconds since the epoch.
    pub fn head_time(&self) -> Result<i64, Error> {
        Ok(self.repository.commit(self.head)?.time)
    }

    /// Returns the lower-case addresses of those who wrote it. To merge, or to add a statement, is
    /// not to write.
    pub(crate) fn author_emails(&self) -> Result<BTreeSet<String>, Error> {
        let mut emails = BTreeSet::new();
        for id in self.repository.commits(self.base, self.head)? {
            let commit = self.repository.commit(id)?;
            let email = commit.author_email.trim().to_lowercase();
            if commit.parents.len() <= 1 && !emails.contains(&email) {
                let changes =
                    changes_between(&self.repository, commit.parents.first().copied(), id)?;
                emails.extend((!changes.iter().all(statement::is_part_of_one)).then_some(email));
            }
        }
        Ok(emails)
    }

    /// Returns true if merging leaves the base's file as it is.
    pub(crate) fn base_has(&self, change: &Change) -> bool {
        self.base_files.get(&change.path) == change.after
    }
}

impl ChangeKind {
    pub(crate) fn of(change: &Change) -> Self {
        match (change.before, change.after) {
            (None, _) => Self::Added,
            (_, None) => Self::Deleted,
            _ => Self::Modified,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        }
    }
}

fn changes_between(
    repository: &Repository,
    from: Option<ObjectId>,
    to: ObjectId,
) -> Result<Vec<Change>, Error> {
    let from = from.map(|id| repository.commit(id)).transpose()?;
    Ok(repository.changes(from.map(|commit| commit.tree), repository.commit(to)?.tree)?)
}

fn usual_base(repository: &Repository) -> Result<ObjectId, Error> {
    let current = repository.current_branch();
    let mut others = USUAL_BASES
        .into_iter()
        .filter(|name| current.as_deref() != Some(name));
    others
        .find_map(|name| repository.commit_named(name))
        .ok_or(Error::NoDefaultBase)
}
