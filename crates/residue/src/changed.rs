//! The files that changed after some moment.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::{Cause, Skipped};

/// No link is followed, not even one that is given as a root.
pub struct Changed {
    since: Timestamp,
    /// Each folder's names in one string, with a `/` after each, since a run may have written a million
    /// files. Roots that overlap give a name twice.
    names: BTreeMap<PathBuf, Vec<u8>>,
    missed: Vec<Skipped>,
}

/// A folder, and whether its own list of names has changed.
type Queue = VecDeque<(PathBuf, bool)>;

impl Changed {
    pub fn since(since: Timestamp) -> Self {
        Self {
            since,
            names: BTreeMap::new(),
            missed: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.missed.is_empty()
    }

    /// Returns how many items [`into_files`](Self::into_files) gives.
    pub fn count(&self) -> usize {
        self.names
            .values()
            .map(|names| distinct(names).len())
            .sum::<usize>()
            + self.missed.len()
    }

    /// Returns each file, or why a folder could not be listed.
    pub fn into_files(self) -> impl Iterator<Item = Result<PathBuf, Skipped>> {
        let count = self.count();
        let paths = |(folder, names): (PathBuf, Vec<u8>)| {
            Vec::from_iter(
                distinct(&names)
                    .into_iter()
                    .map(|name| Ok(folder.join(name))),
            )
        };
        // The bound lets a scan of one file do without a second thread.
        self.names
            .into_iter()
            .flat_map(paths)
            .chain(self.missed.into_iter().map(Err))
            .take(count)
    }

    /// Adds those at or below `roots`, and returns whether it looked everywhere.
    ///
    /// A change leaves no mark on the folders above its own, so the only way to it is through every
    /// entry. This looks at `allowance` of them, the shallowest first. A folder that has changed
    /// itself costs nothing, so a new tree is always followed to its end.
    pub fn add(&mut self, mut roots: Vec<PathBuf>, mut allowance: u64) -> bool {
        roots.sort();
        roots.dedup_by(|inner, outer| inner.starts_with(outer));
        let mut queue = Queue::new();
        let mut is_complete = true;
        for root in roots {
            let metadata = root.symlink_metadata();
            self.meet(root, metadata, &mut queue);
        }
        while let Some((folder, has_changed)) = queue.pop_front() {
            if allowance == 0 && !has_changed {
                return false;
            }
            let Ok(entries) = fs::read_dir(&folder).map_err(|cause| self.miss(&folder, &cause))
            else {
                continue;
            };
            for entry in entries {
                if allowance == 0 && !has_changed {
                    is_complete = false;
                    break;
                }
                allowance -= u64::from(!has_changed);
                match entry {
                    Ok(entry) => self.meet(entry.path(), entry.metadata(), &mut queue),
                    Err(cause) => self.miss(&folder, &cause),
                }
            }
        }
        is_complete
    }

    fn meet(&mut self, path: PathBuf, metadata: io::Result<Metadata>, queue: &mut Queue) {
        let Ok(metadata) = metadata.map_err(|cause| self.miss(&path, &cause)) else {
            return;
        };
        match change_time(&metadata) >= self.since {
            true if metadata.is_dir() => queue.push_front((path, true)),
            false if metadata.is_dir() => queue.push_back((path, false)),
            true if metadata.is_file() => {
                if let (Some(folder), Some(name)) = (path.parent(), path.file_name()) {
                    self.names
                        .entry(folder.to_owned())
                        .or_default()
                        .extend([name.as_bytes(), b"/"].concat());
                }
            }
            _ => {}
        }
    }

    fn miss(&mut self, path: &Path, cause: &io::Error) {
        if cause.kind() != ErrorKind::NotFound {
            self.missed
                .push(Skipped::new(path, Cause::Unreadable, cause.to_string()));
        }
    }
}

fn distinct(names: &[u8]) -> BTreeSet<&OsStr> {
    names
        .split(|&byte| byte == b'/')
        .filter(|name| !name.is_empty())
        .map(OsStr::from_bytes)
        .collect()
}

/// Returns when a file last changed. Unlike its modification time, no program can set this back.
pub fn change_time(file: &Metadata) -> Timestamp {
    Timestamp::new(file.ctime(), file.ctime_nsec() as i32).unwrap_or(Timestamp::MAX)
}
