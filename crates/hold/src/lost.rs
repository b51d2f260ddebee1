//! What a repository had before a run and no longer has, for the run's receipt.

use std::collections::HashSet;

use anteroom_repo::{Ref, Repository};
use serde::{Deserialize, Serialize};

use crate::run::RefsBefore;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lost {
    /// The repository itself is gone, or can no longer be read.
    pub repository: bool,
    pub branches: Vec<String>,
    pub tags: Vec<String>,
    pub stashes: usize,
    /// How many commits of the local branches and tags no ref reaches any more. It is 0 where the repository is gone.
    pub commits: usize,
}

impl Lost {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn since(before: &RefsBefore) -> Self {
        let Some(old) = before.refs.get().filter(|refs| !refs.is_empty()) else {
            return Self::default();
        };
        let repository = Repository::open(&before.workspace).ok();
        let now = repository
            .as_ref()
            .and_then(|repository| repository.refs().ok());
        let names: HashSet<_> = now.iter().flatten().map(|found| &found.name).collect();
        let gone = |prefix: &str| {
            let gone = old.iter().filter(|found| !names.contains(&found.name));
            gone.filter_map(|found| Some(found.name.strip_prefix(prefix)?.to_owned()))
                .collect()
        };
        // A stash's name changes with each newer one, so it is known by its commit.
        let is_stash = |found: &&Ref| found.name.starts_with("stash@");
        let stashed: HashSet<_> = now
            .iter()
            .flatten()
            .filter(is_stash)
            .map(|found| found.commit)
            .collect();
        let own = old
            .iter()
            .filter(|found| !is_stash(found) && !found.name.starts_with("refs/remotes/"));
        let unreachable = repository.and_then(|repository| {
            repository
                .count_unreachable(own.map(|found| found.commit))
                .ok()
        });
        Self {
            repository: now.is_none(),
            branches: gone("refs/heads/"),
            tags: gone("refs/tags/"),
            stashes: old
                .iter()
                .filter(is_stash)
                .filter(|found| !stashed.contains(&found.commit))
                .count(),
            commits: unreachable.map_or(0, |unreachable| unreachable.commits),
        }
    }
}
