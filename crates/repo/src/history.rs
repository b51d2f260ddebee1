//! Refs, and the commits that they reach.

use std::collections::{BTreeSet, BinaryHeap, HashMap, HashSet};
use std::fmt::Display;

use gix::ObjectId;
use gix::objs::{CommitRef, Kind};

use crate::{Error, Peeled, Repository, Target, unreadable};

const MAX_REFS: usize = 100_000;
/// [`Repository::count_unreachable`] stops after this many steps, besides one for each ref.
const MAX_STEPS: usize = 100_000;

/// A name for a commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ref {
    /// `HEAD`, a full name such as `refs/heads/main`, or `stash@{N}`. The agent may have chosen it.
    pub name: String,
    pub commit: ObjectId,
}

/// A commit's own account of itself. Only its links to other objects can be trusted.
#[derive(Clone, Debug)]
pub struct Commit {
    pub id: ObjectId,
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    /// When it was committed, in seconds since the epoch.
    pub time: i64,
    pub author_email: String,
    pub is_signed: bool,
}

/// How many commits no ref reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unreachable {
    pub commits: usize,
    /// False where the walk stopped at its limit, so that `commits` is only an estimate.
    pub is_exact: bool,
}

impl Repository {
    /// Lists `HEAD`, every ref below `refs/` and each entry of the stash. A tag counts as the commit that
    /// it names, and a ref that leads to no commit is left out. More than 100,000 are an error.
    pub fn refs(&self) -> Result<Vec<Ref>, Error> {
        let mut refs = Vec::from_iter(self.head());
        for (name, id) in self.refs_in("refs/")? {
            let stash = if name == "refs/stash" {
                self.stash_entries()?
            } else {
                Vec::new()
            };
            if !stash.is_empty() {
                refs.extend(stash);
            } else if let Ok(Peeled::Commit(commit)) = self.peel(id) {
                refs.push(Ref { name, commit });
            }
            if refs.len() > MAX_REFS {
                return Err(Error::TooLarge(MAX_REFS, "refs"));
            }
        }
        Ok(refs)
    }

    /// Lists `HEAD` and the local branches, which is cheaper than [`refs`](Self::refs).
    pub fn branches(&self) -> Vec<Ref> {
        let branches = self.refs_in("refs/heads/").unwrap_or_default().into_iter();
        self.head()
            .into_iter()
            .chain(branches.map(|(name, commit)| Ref { name, commit }))
            .collect()
    }

    fn head(&self) -> Option<Ref> {
        Some(Ref {
            name: "HEAD".to_owned(),
            commit: self.id_of("HEAD")?,
        })
    }

    /// The stash is the log of one ref, and its newest entry is `stash@{0}`. A reftable gives only that one.
    fn stash_entries(&self) -> Result<Vec<Ref>, Error> {
        let entry = |(number, commit)| Ref {
            name: format!("stash@{{{number}}}"),
            commit,
        };
        if self.table_refs()?.is_some() {
            return Ok(self
                .id_of("refs/stash")
                .into_iter()
                .enumerate()
                .map(entry)
                .collect());
        }
        let git = self.git();
        let stash = git.find_reference("refs/stash").map_err(bad_refs)?;
        let mut log = stash.log_iter();
        let lines = log.rev().map_err(bad_refs)?.into_iter().flatten();
        let commits = lines
            .map_while(Result::ok)
            .take(MAX_REFS + 1)
            .map(|line| line.new_oid);
        Ok(commits.enumerate().map(entry).collect())
    }

    /// Lists the commits that `tip` reaches and none of `known` does, parents first. It may list a few that
    /// they do reach, where clocks were wrong. More than `limit` are an error.
    pub fn commits_beyond(
        &self,
        tip: ObjectId,
        known: impl IntoIterator<Item = ObjectId>,
        limit: usize,
    ) -> Result<Vec<Commit>, Error> {
        let mut walk = Walk {
            limit,
            ..Walk::default()
        };
        known
            .into_iter()
            .for_each(|id| _ = walk.visit(self, id, true));
        self.commit(tip)?;
        walk.visit(self, tip, false);
        let steps = MAX_STEPS + walk.seen.len();
        if !walk.finish(self, steps) {
            return Err(Error::TooLarge(limit, "new commits on one ref"));
        }
        let mut ordered = Vec::new();
        let mut pending = vec![(tip, None)];
        while let Some((id, ready)) = pending.pop() {
            if let Some(commit) = ready {
                ordered.push(commit);
            } else if let Some((commit, false)) = walk.seen.remove(&id) {
                let parents = commit.parents.clone();
                pending.push((id, Some(commit)));
                pending.extend(parents.into_iter().map(|parent| (parent, None)));
            }
        }
        Ok(ordered)
    }

    /// Lists the root trees of the newest `limit` commits that `tips` reach.
    pub fn recent_trees(
        &self,
        tips: impl IntoIterator<Item = ObjectId>,
        limit: usize,
    ) -> Vec<ObjectId> {
        let mut walk = Walk::default();
        tips.into_iter()
            .for_each(|id| _ = walk.visit(self, id, false));
        walk.finish(self, limit);
        walk.seen
            .into_values()
            .map(|(commit, _)| commit.tree)
            .collect()
    }

    /// Counts the commits that `old` reach and that none of the present [`refs`](Self::refs) does. An old
    /// commit that git has already pruned counts as one.
    pub fn count_unreachable(
        &self,
        old: impl IntoIterator<Item = ObjectId>,
    ) -> Result<Unreachable, Error> {
        let current: HashSet<_> = self.refs()?.into_iter().map(|found| found.commit).collect();
        let moved: HashSet<_> = old.into_iter().filter(|id| !current.contains(id)).collect();
        if moved.is_empty() {
            return Ok(Unreachable {
                commits: 0,
                is_exact: true,
            });
        }
        let mut walk = Walk::default();
        current
            .iter()
            .for_each(|id| _ = walk.visit(self, *id, true));
        let pruned = moved
            .iter()
            .filter(|id| !walk.visit(self, **id, false))
            .count();
        let is_exact = walk.finish(self, MAX_STEPS + current.len());
        let unreached = walk
            .seen
            .values()
            .filter(|(_, is_reached)| !is_reached)
            .count();
        Ok(Unreachable {
            commits: unreached + pruned,
            is_exact,
        })
    }

    pub fn commit(&self, id: ObjectId) -> Result<Commit, Error> {
        let bytes = self.whole_object(id, Kind::Commit)?;
        let commit = CommitRef::from_bytes(&bytes, id.kind()).map_err(unreadable(id))?;
        Ok(Commit {
            id,
            tree: commit.tree(),
            parents: commit.parents().collect(),
            time: commit.time().map_or(0, |time| time.seconds),
            author_email: commit.author().map_err(unreadable(id))?.email.to_string(),
            is_signed: commit
                .extra_headers
                .iter()
                .any(|(name, _)| name.starts_with(b"gpgsig")),
        })
    }

    /// Returns the commit that a revision such as `HEAD` or `origin/main~2` names.
    pub fn commit_named(&self, revision: &str) -> Option<ObjectId> {
        let mut revision = revision.trim().to_owned();
        if self.table_refs().ok()?.is_some() {
            let end = revision.find(['~', '^']).unwrap_or(revision.len());
            let name = &revision[..end];
            let spellings = ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"];
            if let Some(id) = spellings
                .iter()
                .find_map(|folder| self.id_of(&format!("{folder}{name}")))
            {
                revision.replace_range(..end, &id.to_string());
            }
        }
        let git = self.git();
        let object = git
            .rev_parse_single(revision.as_str())
            .ok()?
            .object()
            .ok()?;
        Some(object.peel_to_commit().ok()?.id)
    }

    /// Returns the full name of the branch that is checked out.
    pub fn current_branch(&self) -> Option<String> {
        match self.target("HEAD")? {
            Target::Symbolic(name) => Some(name),
            Target::Id(_) => None,
        }
    }

    pub fn is_shallow(&self) -> Result<bool, Error> {
        self.git().is_shallow().map_err(bad_refs)
    }

    pub fn merge_bases(&self, one: ObjectId, other: ObjectId) -> Result<Vec<ObjectId>, Error> {
        let git = self.git();
        let bases = git
            .merge_bases_many(one, &[other])
            .map_err(unreadable(one))?;
        Ok(bases.into_iter().map(gix::Id::detach).collect())
    }

    /// Returns false too where the repository has no commit `older`.
    pub fn is_ancestor(&self, older: ObjectId, newer: ObjectId) -> Result<bool, Error> {
        Ok(self.commit(older).is_ok() && self.merge_bases(older, newer)?.contains(&older))
    }

    /// Returns the commits of `git log from..to`.
    pub fn commits(&self, from: ObjectId, to: ObjectId) -> Result<Vec<ObjectId>, Error> {
        let git = self.git();
        let walk = git
            .rev_walk([to])
            .with_hidden([from])
            .all()
            .map_err(unreadable(to))?;
        walk.map(|info| Ok(info.map_err(unreadable(to))?.id))
            .collect()
    }
}

/// A walk from the newest commit to older ones, which passes on whether a present ref reaches each.
/// Unlike gix's, it can be stopped after a number of steps.
#[derive(Default)]
struct Walk {
    /// Each commit, with whether a present ref is known to reach it.
    seen: HashMap<ObjectId, (Commit, bool)>,
    queue: BinaryHeap<(i64, ObjectId)>,
    /// The times of the commits that no present ref is known to reach.
    unreached: BTreeSet<(i64, ObjectId)>,
    /// The walk gives up once more than this many are unreached. With 0 it never does.
    limit: usize,
}

impl Walk {
    /// Queues a commit that is new, or newly reached. Returns false if it cannot be read, as at the edge
    /// of a shallow clone.
    fn visit(&mut self, repository: &Repository, id: ObjectId, is_reached: bool) -> bool {
        if self
            .seen
            .get(&id)
            .is_some_and(|(_, was_reached)| *was_reached || !is_reached)
        {
            return true;
        }
        let Ok(commit) = repository.commit(id) else {
            return false;
        };
        if is_reached {
            self.unreached.remove(&(commit.time, id));
        } else {
            self.unreached.insert((commit.time, id));
        }
        self.queue.push((commit.time, id));
        self.seen.insert(id, (commit, is_reached));
        true
    }

    /// Walks until all that is queued is older than every unreached commit, and so cannot lead to one.
    /// Returns false if that takes more than `steps`.
    fn finish(&mut self, repository: &Repository, steps: usize) -> bool {
        for _ in 0..steps {
            let Some((time, id)) = self.queue.pop() else {
                return true;
            };
            if self
                .unreached
                .first()
                .is_none_or(|(oldest, _)| time < *oldest)
            {
                return true;
            }
            if (1..self.unreached.len()).contains(&self.limit) {
                return false;
            }
            let (commit, is_reached) = self.seen[&id].clone();
            for parent in commit.parents {
                self.visit(repository, parent, is_reached);
            }
        }
        false
    }
}

pub(crate) fn bad_refs(cause: impl Display) -> Error {
    Error::Refs(cause.to_string())
}
