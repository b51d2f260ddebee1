//! What an undo has to know about git directories, so that it never breaks a repository.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anteroom_folder::{Folder, Step, parent_of};
use rustc_hash::FxBuildHasher;
use rustix::fs::FileType;

use crate::moves::below;
use crate::plan::Undo;
use crate::stamp::{Stamp, change_time};

/// The folders of a git directory whose files its refs and its index depend on.
const CONTENT: [&str; 2] = ["objects", "lfs"];

pub fn is_index(host: &Folder, path: &Path) -> bool {
    path.ends_with("index")
        && (parent_of(path).ends_with(".git") || host.has(&path.with_file_name("HEAD")))
}

/// Returns the name, among a record's versions, of the last index that the run wrote at `path`.
pub fn last_index_name(path: &Path) -> String {
    format!(
        "index-{:016x}",
        FxBuildHasher.hash_one(path.as_os_str().as_bytes())
    )
}

/// Returns the git directory among whose objects `path` lies.
pub fn owner_of_object<'a>(host: &Folder, path: &'a Path) -> Option<&'a Path> {
    let stores = path
        .ancestors()
        .filter(|above| CONTENT.iter().any(|name| above.ends_with(name)));
    stores
        .map(parent_of)
        .find(|folder| host.has(&folder.join("HEAD")))
}

impl<'a> Undo<'a> {
    /// Returns whether the index at `path` stages the same as the kept one at `location`.
    pub(crate) fn stages_the_same(&self, path: &Path, location: &Path) -> bool {
        if !is_index(self.host, path) {
            return false;
        }
        match (self.host.read(path), self.records.0.read(location)) {
            (Ok(Some(now)), Ok(Some(kept))) => self.rules.stage_the_same(&now, &kept),
            _ => false,
        }
    }

    /// Lists the git directories that the run made.
    pub(crate) fn new_git_directories(&self) -> BTreeSet<&'a Path> {
        let heads = self
            .history
            .left
            .keys()
            .filter(|path| path.ends_with("HEAD"));
        let is_new = |folder: &&Path| {
            self.history.left.contains_key(*folder)
                && !self.history.before.contains_key(*folder)
                && self.host.is_dir(&folder.join("objects"))
        };
        heads.map(|head| parent_of(head)).filter(is_new).collect()
    }

    /// Returns whether anyone but the run has changed a git directory since the run started. Their refs
    /// or their index may then depend on the run's objects.
    pub(crate) fn is_used_by_others(&self, git_dir: &Path) -> bool {
        let mut used = below(&self.history.before, git_dir).any(|(path, version)| {
            version.saved_during_run
                && !version.stamp.is_folder()
                && owner_of_object(self.host, path).is_none()
        });
        self.host.walk(git_dir, |path: &Path, kind| {
            if used {
                return Step::Stop;
            }
            if kind == FileType::Directory {
                return if owner_of_object(self.host, path).is_some() {
                    Step::Skip
                } else {
                    Step::Enter
                };
            }
            used = self.host.stat(path).is_some_and(|stat| {
                let is_restored = self
                    .history
                    .before
                    .get(path)
                    .is_some_and(|it| it.stamp == Stamp::of(&stat));
                change_time(&stat) >= self.record.started
                    && !is_restored
                    && !self.is_as_left(path, &stat)
                    && !self.history.explains(path, Some(&stat))
            });
            Step::Enter
        });
        used
    }

    pub(crate) fn last_index(&self, path: &Path) -> PathBuf {
        self.record.version_path(&last_index_name(path))
    }
}
