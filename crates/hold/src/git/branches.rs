//! What the local branches held before a run: content that the person already has.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anteroom_base::ProcessId;
use anteroom_base::files::Durability;
use anteroom_base::stored::Stored;
use anteroom_repo::{Entry, ObjectId, Repository};
use anteroom_surfaces::Files;
use serde::{Deserialize, Serialize};

use super::{History, content_of, entries_at, entry_of, tips};
use crate::Change;
use crate::commits::trusted_upstreams;
use crate::store::{io_error, load_all};
use anteroom_folder::content::Content;

/// `runs/ID.json`. It outlives a killed run, so that the next one still knows what the agent added.
#[derive(Serialize, Deserialize)]
pub(crate) struct Branches {
    owner: ProcessId,
    /// Root trees in hex, by branch.
    trees: BTreeMap<String, String>,
    #[serde(skip)]
    entries: Mutex<HashMap<PathBuf, Vec<Option<Entry>>>>,
}

impl Stored for Branches {
    const VERSION: u32 = 1;
}

impl Branches {
    pub(super) fn tree(&self, branch: &str) -> Option<ObjectId> {
        self.trees.get(branch)?.parse().ok()
    }

    pub(crate) fn trees(&self) -> impl Iterator<Item = ObjectId> {
        self.trees.values().filter_map(|hex| hex.parse().ok())
    }
}

impl History<'_> {
    /// Reads the branches, once, before the run's first change.
    pub(crate) fn note_branches(&self, change: &Change<'_>) -> io::Result<()> {
        if self.hold.branches.get().is_some() {
            return Ok(());
        }
        let Some(record) = self.branches_record() else {
            return Ok(());
        };
        let others = self.settle_dead_runs(change)?;
        let current = || self.hold.repository().map(tips).unwrap_or_default();
        // Until another run is accounted for, the present branches are partly its agent's.
        let trees = match others.first() {
            Some((_, other)) => other.trees.clone(),
            None => current()
                .into_iter()
                .map(|(name, tree)| (name, tree.to_string()))
                .collect(),
        };
        let branches = Branches {
            owner: ProcessId::current()?,
            trees,
            entries: Mutex::default(),
        };
        branches
            .save(&record, Durability::Cached)
            .map_err(io_error)?;
        self.hold.branches.get_or_init(|| branches);
        others
            .iter()
            .filter(|(_, other)| !other.owner.is_alive())
            .try_for_each(|(record, _)| fs::remove_file(record))
    }

    /// Notes what ended runs left in git, and returns the records that are still open.
    pub(crate) fn settle_dead_runs(
        &self,
        change: &Change<'_>,
    ) -> io::Result<Vec<(PathBuf, Branches)>> {
        let mut open = Vec::new();
        for (record, branches) in
            load_all::<Branches>(&self.hold.store.path.join("runs")).map_err(io::Error::other)?
        {
            if !branches.owner.is_alive() && change.note_carried(&branches)? {
                fs::remove_file(record)?;
            } else {
                open.push((record, branches));
            }
        }
        Ok(open)
    }

    /// Lists the trees of the branches before the run, and of what the host has fetched for them.
    pub(crate) fn trees_before(&self) -> Vec<ObjectId> {
        let Some((branches, repository)) = self
            .hold
            .branches
            .get()
            .and_then(|it| Some((it, self.hold.repository()?)))
        else {
            return Vec::new();
        };
        branches
            .trees()
            .chain(self.upstream_trees(repository))
            .collect()
    }

    /// The person may fetch during a run. At-exit mode asks once the host has its own refs back.
    fn upstream_trees(&self, repository: &Repository) -> Vec<ObjectId> {
        let upstreams = trusted_upstreams(self.hold, repository).into_iter();
        upstreams
            .filter_map(|id| Some(repository.commit(id).ok()?.tree))
            .collect()
    }

    /// Notes what this run left in git. A run that never wrote has nothing to note.
    pub(crate) fn close_branches(&self) -> io::Result<()> {
        let Some((branches, record)) = self.hold.branches.get().zip(self.branches_record()) else {
            return Ok(());
        };
        if Change::lock(self.hold)?.note_carried(branches)? {
            fs::remove_file(record)
        } else {
            Ok(())
        }
    }

    /// Whether a branch had this content, or for `None` lacked the path, before the run.
    pub(crate) fn has_in_a_branch(&self, path: &Path, content: Option<&Content>) -> bool {
        let path = self.in_repository(path);
        let entries = self
            .hold
            .branches
            .get()
            .map(|branches| self.entries_before(branches, path))
            .unwrap_or_default();
        let Some(content) = content else {
            return entries.contains(&None);
        };
        let matches = |content: &Content| {
            let entry = self
                .hold
                .repository()
                .and_then(|git| entry_of(git, content));
            entry.is_some()
                && entries.contains(&entry)
                && !self
                    .hold
                    .store
                    .marks
                    .is_unreleased(path, Some(content.fingerprint()))
        };
        // A checkout may turn line endings into CRLF.
        let with_lf = content
            .text()
            .map(|text| content.with_bytes(bstr::ByteSlice::replace(text, "\r\n", "\n")));
        entries.iter().any(Option::is_some)
            && (matches(content) || with_lf.as_ref().is_some_and(matches))
    }

    /// Returns whether a branch had `path` before the run, or may have had it and can no longer be read.
    pub(crate) fn tracks(&self, path: &Path) -> bool {
        let hold = self.hold;
        let mut above = path.ancestors().skip(1);
        let top = above
            .find(|folder| hold.host.has(&folder.join(".git")))
            .unwrap_or("".as_ref());
        let entries = match hold.branches.get().filter(|_| top == "") {
            Some(branches) if branches.trees.is_empty() => return false,
            Some(branches) => self.entries_before(branches, path),
            None => {
                let Ok(repository) = Repository::open(&hold.root().join(top)) else {
                    return false;
                };
                let trees: Vec<_> = tips(&repository)
                    .into_iter()
                    .map(|(_, tree)| tree)
                    .collect();
                let entries =
                    entries_at(&repository, &trees, path.strip_prefix(top).unwrap_or(path));
                return entries.iter().any(Option::is_some);
            }
        };
        entries != [None]
    }

    /// The versions of a file in the branches before the run, less any that was once held.
    pub(crate) fn versions_in_branches(&self, path: &Path) -> Vec<Vec<u8>> {
        let Some((branches, repository)) = self.hold.branches.get().zip(self.hold.repository())
        else {
            return Vec::new();
        };
        let path = self.in_repository(path);
        let versions = self
            .entries_before(branches, path)
            .into_iter()
            .filter_map(|entry| content_of(repository, entry?));
        let trusted = versions.filter(|version| {
            !self
                .hold
                .store
                .marks
                .is_unreleased(path, Some(version.fingerprint()))
        });
        trusted
            .filter_map(|version| version.text().map(<[u8]>::to_owned))
            .collect()
    }

    pub(super) fn entries_before(&self, branches: &Branches, path: &Path) -> Vec<Option<Entry>> {
        let Some(repository) = self.hold.repository().filter(|_| !path.starts_with(".git")) else {
            return Vec::new();
        };
        let mut entries = branches
            .entries
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let mut entries = entries
            .entry(path.to_owned())
            .or_insert_with(|| entries_at(repository, &Vec::from_iter(branches.trees()), path))
            .clone();
        let fetched = entries_at(repository, &self.upstream_trees(repository), path);
        entries.extend(
            fetched
                .into_iter()
                .filter(|entry| !entries.contains(entry))
                .collect::<Vec<_>>(),
        );
        entries
    }

    /// A path as the branches spell it: from the top of its worktree, if that is one inside the workspace.
    fn in_repository<'a>(&self, path: &'a Path) -> &'a Path {
        let is_worktree = |folder: &&Path| {
            let gitfile = folder.join(".git");
            let content = self
                .hold
                .layer(self.hold.locate(&gitfile))
                .read(&gitfile)
                .ok()
                .flatten();
            let target = content
                .as_ref()
                .and_then(Content::text)
                .and_then(|text| gix::discover::parse::gitdir(text).ok());
            let target = target.and_then(|target| {
                self.hold
                    .tree()
                    .location()
                    .relative(&self.hold.tree().follow(&folder.join(target)).end)
            });
            target.is_some_and(|target| target.starts_with(".git/worktrees"))
        };
        let top = path
            .ancestors()
            .skip(1)
            .filter(|folder| folder.file_name().is_some())
            .find(is_worktree);
        top.and_then(|top| path.strip_prefix(top).ok())
            .unwrap_or(path)
    }

    fn branches_record(&self) -> Option<PathBuf> {
        Some(
            self.hold
                .store
                .path
                .join(format!("runs/{}.json", self.hold.run.get()?.id)),
        )
    }
}
