//! Where a workspace's git directories are.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use rustix::fs::FileType;

use crate::Hold;
use crate::folder::{Folder, Step};

/// The git directories that a run needs mounted apart from its workspace. Finding them changes nothing.
#[derive(Debug, Default)]
pub struct GitFolders {
    /// The directory with the objects and configuration, where that lies outside the workspace.
    pub shared: Option<PathBuf>,
    /// Each `worktrees/N` whose worktree is outside the workspace. The agent cannot see that worktree,
    /// so `git worktree prune` would take it for deleted.
    pub foreign_worktrees: Vec<PathBuf>,
    /// A folder outside that `.git` names and that does not name this workspace in return. Anyone can
    /// write a `.git` file, so it is neither mounted nor read.
    pub unconfirmed: Option<PathBuf>,
    own: Option<PathBuf>,
}

/// What gix reads in a git directory.
const READ: [&str; 9] =
    ["HEAD", "config", "config.worktree", "commondir", "index", "packed-refs", "shallow", "objects", "refs"];

impl GitFolders {
    pub fn of(root: &Path) -> Self {
        let Some(own) = own_git_dir(root) else { return Self::default() };
        let common = pointer(&own, "commondir").unwrap_or(own.clone());
        let is_confirmed = if own.starts_with(root) {
            common.starts_with(root)
        } else if own == common {
            configured_worktree(&own).is_some_and(|worktree| worktree == root)
        } else {
            own.parent() == Some(&common.join("worktrees"))
                && pointer(&own, "gitdir") == Some(root.join(".git"))
        };
        let Some(git_dir) = Folder::open(&common).ok().filter(|_| is_confirmed && !root.starts_with(&common))
        else {
            return Self { unconfirmed: Some(common), ..Self::default() };
        };
        let worktrees = git_dir.list("worktrees".as_ref()).unwrap_or_default().into_iter();
        let worktrees = worktrees
            .filter(|(_, kind)| *kind == FileType::Directory)
            .map(|(name, _)| common.join("worktrees").join(name));
        let is_foreign =
            |folder: &PathBuf| pointer(folder, "gitdir").is_some_and(|gitfile| !gitfile.starts_with(root));
        Self {
            foreign_worktrees: worktrees.filter(is_foreign).collect(),
            shared: (!common.starts_with(root)).then_some(common),
            unconfirmed: None,
            own: Some(own),
        }
    }

    /// Whether there is a repository in which no file that gix reads is a link, which could lead out,
    /// or a pipe, which would never answer.
    pub fn are_plain(&self) -> bool {
        let mut plain = self.own.is_some();
        for git_dir in self.own.iter().chain(&self.shared) {
            let Ok(git_dir) = Folder::open(git_dir) else { return false };
            git_dir.walk(Path::new(""), |path, kind| {
                let is_read = READ.iter().any(|name| path.starts_with(name));
                plain &= !is_read || matches!(kind, FileType::RegularFile | FileType::Directory);
                if is_read { Step::Enter } else { Step::Skip }
            });
        }
        plain
    }
}

impl Hold {
    /// Whether the workspace's repository can be read without being led out of it or waiting on a pipe.
    pub fn has_tame_repository(&self) -> bool {
        tame_git_dir(self).is_some()
    }
}

/// The workspace's git directory, if it is plain and borrows no objects from elsewhere.
pub(super) fn tame_git_dir(hold: &Hold) -> Option<PathBuf> {
    let folders = GitFolders::of(hold.root());
    let borrows = |git_dir: &PathBuf| git_dir.join("objects/info/alternates").exists();
    let tame = folders.shared == hold.shared_git_dir
        && folders.are_plain()
        && !folders.own.iter().chain(&folders.shared).any(borrows);
    folders.own.filter(|_| tame)
}

/// Where the workspace's `.git` leads, be it a folder, a link or a gitfile.
fn own_git_dir(root: &Path) -> Option<PathBuf> {
    let dot_git = Folder::open(root).ok()?.read(".git".as_ref()).ok()??;
    let target = dot_git.text().map_or(Ok(".git".into()), gix::discover::parse::gitdir).ok()?;
    root.join(target).canonicalize().ok()
}

/// The `core.worktree` by which a submodule's git directory names its workspace.
fn configured_worktree(git_dir: &Path) -> Option<PathBuf> {
    let content = Folder::open(git_dir).ok()?.read("config".as_ref()).ok()??;
    let config = gix::config::File::try_from(content.text()?.as_bstr()).ok()?;
    git_dir.join(OsStr::from_bytes(&config.string("core.worktree")?)).canonicalize().ok()
}

/// The existing path that the one-line file `name` in `folder` names.
fn pointer(folder: &Path, name: &str) -> Option<PathBuf> {
    let content = Folder::open(folder).ok()?.read(name.as_ref()).ok()??;
    folder.join(OsStr::from_bytes(content.text()?.trim_end())).canonicalize().ok()
}
