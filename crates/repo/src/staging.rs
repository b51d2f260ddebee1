//! One version of git's index, read from bytes, compared with another and written again.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::index::entry::{Flags, Stat};
use gix::index::{State, extension};

use crate::folders::read_plain_within;
use crate::{Change, Entry, Error};

/// A larger index is an error.
pub const MAX_INDEX_BYTES: u64 = 512 << 20;

#[derive(Clone)]
pub struct Staging {
    state: State,
    /// Most of its entries were in a second file, which its bytes only name.
    pub was_split: bool,
}

/// How one version of the index differs from an older one.
#[derive(Default)]
pub struct Restaged {
    /// One for each stage of a conflict. A folder outside a sparse checkout is a single entry.
    pub changes: Vec<Change>,
    /// The entries that stage the same, and now vouch for another state of their file.
    pub refreshed: Vec<PathBuf>,
}

impl Staging {
    pub fn empty(hash: gix::hash::Kind) -> Self {
        Self {
            state: State::new(hash),
            was_split: false,
        }
    }

    /// `git_dir` has the second file of an index that is split.
    pub fn read(bytes: &[u8], hash: gix::hash::Kind, git_dir: &Path) -> Result<Self, Error> {
        let options = gix::index::decode::Options {
            thread_limit: Some(1),
            alloc_limit_bytes: Some(MAX_INDEX_BYTES as usize),
            ..Default::default()
        };
        let now = std::time::SystemTime::now().into();
        let (state, _) = State::from_bytes(bytes, now, hash, options).map_err(bad_index)?;
        let Some(link) = state.link() else {
            return Ok(Self {
                state,
                was_split: false,
            });
        };
        let shared = format!("sharedindex.{}", link.shared_index_checksum);
        let folder = tempfile::tempdir().map_err(bad_index)?;
        let entries =
            read_plain_within(&git_dir.join(&shared), MAX_INDEX_BYTES).unwrap_or_default();
        std::fs::write(folder.path().join(shared), entries).map_err(bad_index)?;
        std::fs::write(folder.path().join("index"), bytes).map_err(bad_index)?;
        let whole = gix::index::File::at(folder.path().join("index"), hash, true, options)
            .map_err(bad_index)?;
        Ok(Self {
            state: whole.into(),
            was_split: true,
        })
    }

    /// Returns true if `path` is staged, or is a folder with staged files.
    pub fn has(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_bytes().into();
        self.state.entry_range(path).is_some() || self.state.path_is_directory(path)
    }

    /// Returns whether both stage the same, whatever file times a `git status` has written into either.
    pub fn stages_the_same(&self, other: &Self) -> bool {
        let meaningful =
            Flags::STAGE_MASK | Flags::INTENT_TO_ADD | Flags::SKIP_WORKTREE | Flags::ASSUME_VALID;
        let [ours, theirs] = [&self.state, &other.state].map(|state| {
            state
                .entries()
                .iter()
                .map(move |it| (it.path(state), it.id, it.mode, it.flags & meaningful))
        });
        ours.eq(theirs)
    }

    pub fn since(&self, older: &Self) -> Restaged {
        let (new, old) = (&self.state, &older.state);
        let path_of = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
        let entry_of = |it: &gix::index::Entry| Entry {
            mode: it.mode.bits(),
            id: it.id,
        };
        let times = |stat: &Stat| (stat.ctime, stat.mtime);
        let mut found = Restaged::default();
        let mut rest = old.entries().iter().peekable();
        let mut removed = Vec::new();
        for entry in new.entries() {
            let key = (entry.path(new), entry.stage_raw());
            removed.extend(std::iter::from_fn(|| {
                rest.next_if(|it| (it.path(old), it.stage_raw()) < key)
            }));
            match rest.next_if(|it| (it.path(old), it.stage_raw()) == key) {
                Some(same) if entry_of(same) == entry_of(entry) => {
                    // Git notes a size of 0 in order to look at a file again.
                    let is_resized = entry.stat.size != same.stat.size && entry.stat.size != 0;
                    if is_resized || times(&entry.stat) != times(&same.stat) {
                        found.refreshed.push(path_of(key.0));
                    }
                }
                before => found.changes.push(Change {
                    path: path_of(key.0),
                    before: before.or_else(|| old.entry_by_path(key.0)).map(entry_of),
                    after: Some(entry_of(entry)),
                }),
            }
        }
        let gone = removed
            .into_iter()
            .chain(rest)
            .filter(|it| new.entry_range(it.path(old)).is_none());
        found.changes.extend(gone.map(|it| Change {
            path: path_of(it.path(old)),
            before: Some(entry_of(it)),
            after: None,
        }));
        found
    }

    /// Lists the trees that the index has ready for a commit and `older` had not, each with its folder and
    /// with what `older` had there. Git takes them on trust, whatever the entries say.
    pub fn cached_trees_since(&self, older: &Self) -> Vec<(PathBuf, Option<ObjectId>, ObjectId)> {
        let valid = |tree: &extension::Tree| tree.num_entries.map(|_| tree.id);
        let mut found = Vec::new();
        let mut pending = Vec::from_iter(
            self.state
                .tree()
                .map(|tree| (PathBuf::new(), older.state.tree(), tree)),
        );
        while let Some((folder, old, new)) = pending.pop() {
            for (at, child) in new.children.iter().enumerate() {
                let siblings = old.map_or(&[][..], |old| &old.children);
                let is_it = |it: &&extension::Tree| it.name == child.name;
                let before = siblings
                    .get(at)
                    .filter(is_it)
                    .or_else(|| siblings.iter().find(is_it));
                if before != Some(child) {
                    pending.push((folder.join(OsStr::from_bytes(&child.name)), before, child));
                }
            }
            let before = old.and_then(valid);
            found.extend(
                valid(new)
                    .filter(|id| before != Some(*id))
                    .map(|id| (folder, before, id)),
            );
        }
        found
    }

    /// Returns this index with the entries at `paths` as `source` has them, and with no cached tree.
    pub fn with(&self, source: &Self, paths: &BTreeSet<PathBuf>) -> Self {
        let is_taken = |path: &[u8]| paths.contains(Path::new(OsStr::from_bytes(path)));
        let mut state = self.state.clone();
        state.remove_tree();
        state.remove_entries(|_, path, _| is_taken(path));
        for entry in source
            .state
            .entries()
            .iter()
            .filter(|it| is_taken(it.path(&source.state)))
        {
            state.dangerously_push_entry(
                entry.stat,
                entry.id,
                entry.flags,
                entry.mode,
                entry.path(&source.state),
            );
        }
        state.sort_entries();
        // A file cannot be staged together with another below its name.
        let files = paths
            .iter()
            .filter(|path| source.has(path))
            .flat_map(|path| path.ancestors());
        let clashing: BTreeSet<_> = files
            .map(|path| path.as_os_str().as_bytes())
            .filter(|path| {
                let below = [*path, b"/"].concat();
                state.entry_range((*path).into()).is_some()
                    && state
                        .prefixed_entries(below.as_slice().into())
                        .is_some_and(|it| !it.is_empty())
            })
            .collect();
        state
            .remove_entries(|_, path, entry| !entry.mode.is_sparse() && clashing.contains(&**path));
        Self {
            state,
            was_split: false,
        }
    }

    /// Returns what is staged at `path`, outside any conflict.
    pub fn entry(&self, path: &Path) -> Option<Entry> {
        let stage = gix::index::entry::Stage::Unconflicted;
        let entry = self
            .state
            .entry_by_path_and_stage(path.as_os_str().as_bytes().into(), stage)?;
        Some(Entry {
            mode: entry.mode.bits(),
            id: entry.id,
        })
    }

    /// Returns this index with the new side of each change staged.
    pub fn after(&self, changes: &[Change]) -> Self {
        let mut source = State::new(self.state.object_hash());
        for (path, entry) in changes.iter().filter_map(|it| Some((&it.path, it.after?))) {
            let mode = gix::index::entry::Mode::from_bits_truncate(entry.mode);
            source.dangerously_push_entry(
                Stat::default(),
                entry.id,
                Flags::empty(),
                mode,
                path.as_os_str().as_bytes().into(),
            );
        }
        source.sort_entries();
        self.with(
            &Self {
                state: source,
                was_split: false,
            },
            &changes.iter().map(|it| it.path.clone()).collect(),
        )
    }

    /// Returns true if it notes the sides of conflicts that were resolved, which `git checkout -m` brings back.
    /// [`to_bytes`](Self::to_bytes) leaves those out.
    pub fn has_resolved_conflicts(&self) -> bool {
        self.state.resolve_undo().is_some()
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        let file = gix::index::File::from_state(self.state.clone(), "");
        file.write_to(&mut bytes, Default::default())
            .map_err(bad_index)?;
        Ok(bytes)
    }
}

fn bad_index(cause: impl Display) -> Error {
    Error::Index(cause.to_string())
}
