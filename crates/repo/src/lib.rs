//! The one reader of a git repository that an agent may have written.
//!
//! A [`Repository`] never runs git or a program that the repository names, and reads no configuration
//! from outside it. It checks each object against its id, and bounds every walk. [`GitFolders`] finds
//! a workspace's git directories, and refuses one that the workspace merely claims as its own.
//!
//! ```no_run
//! use anteroom_repo::Repository;
//!
//! let repository = Repository::open("/home/me/project".as_ref())?;
//! let before = repository.refs()?;
//! // The agent runs.
//! let lost = repository.count_unreachable(before.iter().map(|old| old.commit))?;
//! println!("{} commits are on no branch any more", lost.commits);
//! # Ok::<(), anteroom_repo::Error>(())
//! ```

mod folders;
mod history;
mod index;
mod objects;
mod worktree;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use anteroom_base::Escaped;
pub use folders::GitFolders;
pub use gix::ObjectId;
pub use history::{Commit, Ref, Unreachable};
pub use index::{Staged, UnchangedFiles, staged_entries};
pub use objects::{Change, Entry, MAX_OBJECT_BYTES};
pub use worktree::is_committed;

pub struct Repository(Mutex<gix::Repository>);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot open a git repository at {}: {}; run this in a clone",
        Escaped::path(folder),
        Escaped::new(cause)
    )]
    Open { folder: PathBuf, cause: String },
    #[error(
        "{} is no git repository, or its git directory holds a link or a pipe or borrows objects, which is not followed",
        Escaped::path(.0)
    )]
    NotPlain(PathBuf),
    #[error(
        "cannot read the git object {id}: {}; use a whole clone, made without --filter, and try `git fsck`",
        Escaped::new(cause)
    )]
    Object { id: ObjectId, cause: String },
    #[error("cannot read the repository's refs: {}; try `git fsck`", Escaped::new(.0))]
    Refs(String),
    #[error("the repository has more than {0} {1}, which is above the limit")]
    TooLarge(usize, &'static str),
}

impl Repository {
    /// Opens the repository of the canonical folder `workspace`, unless reading it could lead out of its
    /// git directories or wait on a pipe.
    pub fn open(workspace: &Path) -> Result<Self, Error> {
        let folders = GitFolders::of(workspace);
        let git_dir = folders
            .readable_git_dir()
            .ok_or_else(|| Error::NotPlain(workspace.to_owned()))?;
        Self::open_at(git_dir, true)
    }

    /// Opens a git directory that an agent may have written, whichever worktree it has.
    pub fn open_git_dir(git_dir: &Path) -> Result<Self, Error> {
        if !folders::is_plain(git_dir)
            || git_dir.join("commondir").exists()
            || git_dir.join("objects/info/alternates").exists()
        {
            return Err(Error::NotPlain(git_dir.to_owned()));
        }
        Self::open_at(git_dir, true)
    }

    /// Opens a clone whose git directory no agent could write, such as CI's. It may be bare, and may
    /// borrow objects from a cache. Its commits are still treated as hostile.
    pub fn open_clone(folder: &Path) -> Result<Self, Error> {
        Self::open_at(folder, false)
    }

    fn open_at(folder: &Path, is_git_dir: bool) -> Result<Self, Error> {
        let options = gix::open::Options::isolated()
            .open_path_as_is(is_git_dir)
            .config_overrides(["core.useReplaceRefs=false", "core.commitGraph=false"]);
        match options.open(folder) {
            Ok(repository) => Ok(Self(Mutex::new(repository))),
            Err(cause) => Err(Error::Open {
                folder: folder.to_owned(),
                cause: cause.to_string(),
            }),
        }
    }

    /// Returns the index, or `None` where there is none that can be read.
    pub fn index(&self) -> Option<gix::index::File> {
        self.git().open_index().ok()
    }

    fn git(&self) -> MutexGuard<'_, gix::Repository> {
        anteroom_base::lock(&self.0)
    }
}

fn unreadable<E: Display>(id: ObjectId) -> impl Fn(E) -> Error {
    move |cause| Error::Object {
        id,
        cause: cause.to_string(),
    }
}
