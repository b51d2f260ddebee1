//! What git's index says of the files in a worktree.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gix::ObjectId;
use rustix::fs::Stat;

use crate::{MAX_OBJECT_BYTES, Repository};

/// Knows the files that have not changed since git stored them.
pub struct UnchangedFiles {
    repository: Repository,
    index: gix::index::File,
}

impl Repository {
    pub fn into_unchanged_files(self) -> Option<UnchangedFiles> {
        Some(UnchangedFiles {
            index: self.index()?,
            repository: self,
        })
    }
}

impl UnchangedFiles {
    /// Returns the blob that is byte for byte the file at `path`, which `stat` describes. A file that a filter
    /// or a change of line endings rewrites has none.
    pub fn blob_of(&self, path: &Path, stat: &Stat) -> Option<ObjectId> {
        let entry = self
            .index
            .entry_by_path(path.as_os_str().as_bytes().into())?;
        let time =
            |time: gix::index::entry::stat::Time| (i64::from(time.secs), i64::from(time.nsecs));
        let modified: (i64, i64) = (stat.st_mtime, stat.st_mtime_nsec as _);
        let changed: (i64, i64) = (stat.st_ctime, stat.st_ctime_nsec as _);
        // A file that is as new as the index may have changed again within the same tick of the clock.
        let written = self.index.timestamp();
        let is_settled = modified < (written.unix_seconds(), written.nanoseconds().into());
        let size = stat.st_size.cast_unsigned();
        let is_stored = || {
            self.repository
                .git()
                .find_header(entry.id)
                .is_ok_and(|blob| blob.size() == size)
        };
        let is_as_noted = (time(entry.stat.mtime), time(entry.stat.ctime)) == (modified, changed);
        (is_as_noted && is_settled && size <= MAX_OBJECT_BYTES as u64 && is_stored())
            .then_some(entry.id)
    }
}
