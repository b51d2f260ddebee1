//! A folder under a reserved name, in which long work is prepared with no other lock held.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, FlockOperation, OFlags, flock};

use crate::{Folder, is_staged, staged_name};

/// It is removed, with all that is in it, when it is dropped.
pub struct Scratch<'a> {
    folder: &'a Folder,
    path: PathBuf,
    /// Tells [`Folder::remove_leftovers`] that the work is still going on.
    _lock: OwnedFd,
}

impl Folder {
    /// Makes a scratch folder next to `path`, and so on its file system.
    pub fn scratch_beside(&self, path: &Path) -> io::Result<Scratch<'_>> {
        let path = staged_name(path);
        self.create_folder(&path, 0o700)?;
        let lock = self.open_below(&path, OFlags::DIRECTORY)?;
        flock(&lock, FlockOperation::NonBlockingLockExclusive)?;
        Ok(Scratch {
            folder: self,
            path,
            _lock: lock,
        })
    }

    /// Removes the staged files and scratch folders that killed processes left in `folder`. The caller holds
    /// the lock under which files are staged there, and under which scratch folders are made.
    pub fn remove_leftovers(&self, folder: &Path) {
        for (name, kind) in self.list(folder).unwrap_or_default() {
            let path = folder.join(name);
            let is_in_use = || {
                let lock = self.open_below(&path, OFlags::DIRECTORY);
                lock.is_ok_and(|lock| {
                    flock(lock, FlockOperation::NonBlockingLockExclusive).is_err()
                })
            };
            if is_staged(&path) && !(kind == FileType::Directory && is_in_use()) {
                drop(self.remove_tree(&path));
            }
        }
    }
}

impl Scratch<'_> {
    /// Returns the path of `name` in it, relative to the folder that it was made in.
    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        drop(self.folder.remove_tree(&self.path));
    }
}
