//! Where a workspace's git directories are.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use rustix::fs::{Mode, OFlags};
use walkdir::WalkDir;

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
    /// Where `.git` leads. A linked worktree has its `HEAD` and index there.
    own: Option<PathBuf>,
    /// The directory with the objects and configuration, wherever it lies.
    common: Option<PathBuf>,
}

/// What gix reads in a git directory.
const READ: [&str; 10] = [
    "HEAD",
    "config",
    "config.worktree",
    "commondir",
    "index",
    "packed-refs",
    "shallow",
    "objects",
    "refs",
    "logs/refs/stash",
];
const MAX_ALTERNATES: usize = 32;
/// A pointer or a config file that is larger counts as missing.
const MAX_FILE_BYTES: u64 = 4 << 20;

impl GitFolders {
    /// Finds the git directories of the canonical folder `root`.
    pub fn of(root: &Path) -> Self {
        let Some(own) = own_git_dir(root) else {
            return Self::default();
        };
        let common = pointer(&own, "commondir").unwrap_or(own.clone());
        let is_confirmed = if own.starts_with(root) {
            common.starts_with(root)
        } else if own == common {
            configured_worktree(&own).is_some_and(|worktree| worktree == root)
        } else {
            own.parent() == Some(&common.join("worktrees"))
                && pointer(&own, "gitdir") == Some(root.join(".git"))
        };
        if !is_confirmed || !common.is_dir() || root.starts_with(&common) {
            return Self {
                unconfirmed: Some(common),
                ..Self::default()
            };
        }
        let worktrees = WalkDir::new(common.join("worktrees"))
            .follow_root_links(false)
            .min_depth(1)
            .max_depth(1);
        let worktrees = worktrees
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_dir());
        let is_foreign = |folder: &PathBuf| {
            pointer(folder, "gitdir").is_some_and(|gitfile| !gitfile.starts_with(root))
        };
        Self {
            foreign_worktrees: worktrees
                .map(walkdir::DirEntry::into_path)
                .filter(is_foreign)
                .collect(),
            shared: (!common.starts_with(root)).then(|| common.clone()),
            unconfirmed: None,
            own: Some(own),
            common: Some(common),
        }
    }

    /// Lists the linked worktrees of `git_dir`: the folder of each within it, and the one that it says it is at.
    pub fn linked_worktrees(git_dir: &Path) -> Vec<(PathBuf, PathBuf)> {
        let folders = git_dir
            .join("worktrees")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let with_worktree =
            |folder: PathBuf| Some((pointer(&folder, "gitdir")?.parent()?.to_owned(), folder));
        folders
            .filter_map(|entry| with_worktree(entry.path()))
            .map(|(worktree, folder)| (folder, worktree))
            .collect()
    }

    /// Returns the git directory with the objects and configuration.
    pub fn common(&self) -> Option<&Path> {
        self.common.as_deref()
    }

    /// Lists the object folders of other repositories from which this one borrows.
    pub fn borrowed_objects(&self) -> Vec<PathBuf> {
        let mut found = Vec::from_iter(self.common.as_ref().map(|common| common.join("objects")));
        let mut at = 0;
        while let Some(objects) = found.get(at).cloned().filter(|_| at < MAX_ALTERNATES) {
            let lines = read_plain(&objects.join("info/alternates")).unwrap_or_default();
            let named = lines
                .lines()
                .filter_map(|line| objects.join(OsStr::from_bytes(line)).canonicalize().ok());
            for folder in
                named.filter(|it| it.ends_with("objects") && it.with_file_name("HEAD").is_file())
            {
                if !found.contains(&folder) {
                    found.push(folder);
                }
            }
            at += 1;
        }
        found.into_iter().skip(1).collect()
    }

    /// Returns the repository's own config file, without what that includes.
    pub fn config(&self) -> Option<gix::config::File> {
        read_config(self.common.as_ref()?)
    }

    /// Returns the git directory, if it holds nothing odd where gix reads.
    pub(crate) fn readable_git_dir(&self) -> Option<&Path> {
        let (own, common) = self.own.as_ref().zip(self.common.as_ref())?;
        let is_readable = is_plain(own) && (own == common || is_plain(common));
        is_readable.then_some(own)
    }
}

/// Returns true if nothing that gix reads is a link, which could lead out, or a pipe, which would block.
pub(crate) fn is_plain(git_dir: &Path) -> bool {
    let is_read = |entry: &walkdir::DirEntry| {
        let path = entry.path().strip_prefix(git_dir).unwrap_or(entry.path());
        READ.iter()
            .any(|name| path.starts_with(name) || Path::new(name).starts_with(path))
    };
    WalkDir::new(git_dir)
        .into_iter()
        .filter_entry(is_read)
        .all(|entry| match entry {
            Ok(entry) => entry.file_type().is_file() || entry.file_type().is_dir(),
            // Git removes folders as it packs.
            Err(error) => error
                .io_error()
                .is_some_and(|cause| cause.kind() == ErrorKind::NotFound),
        })
}

/// Returns where the workspace's `.git` leads, be it a folder, a link or a gitfile.
fn own_git_dir(root: &Path) -> Option<PathBuf> {
    let dot_git = root.join(".git");
    if !fs::symlink_metadata(&dot_git).ok()?.is_file() {
        return dot_git.canonicalize().ok();
    }
    let target = gix::discover::parse::gitdir(&read_plain(&dot_git)?).ok()?;
    root.join(target).canonicalize().ok()
}

/// Returns the `core.worktree` by which a submodule's git directory names its workspace.
pub fn configured_worktree(git_dir: &Path) -> Option<PathBuf> {
    let worktree = read_config(git_dir)?.string("core.worktree")?;
    git_dir
        .join(OsStr::from_bytes(&worktree))
        .canonicalize()
        .ok()
}

fn read_config(git_dir: &Path) -> Option<gix::config::File> {
    gix::config::File::try_from(read_plain(&git_dir.join("config"))?.as_bstr()).ok()
}

/// Returns the existing path that the one-line file `name` in `folder` names.
fn pointer(folder: &Path, name: &str) -> Option<PathBuf> {
    folder
        .join(OsStr::from_bytes(
            read_plain(&folder.join(name))?.trim_end(),
        ))
        .canonicalize()
        .ok()
}

/// Reads a regular file. It follows no link at `path` itself, and never waits on a pipe.
fn read_plain(path: &Path) -> Option<Vec<u8>> {
    read_plain_within(path, MAX_FILE_BYTES)
}

pub(crate) fn read_plain_within(path: &Path, limit: u64) -> Option<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    file.metadata()
        .ok()
        .filter(|found| found.is_file() && found.len() <= limit)?;
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
