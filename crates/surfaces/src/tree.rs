//! What the catalogue needs to know about a workspace, and the folders that it knows by shape.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use super::fold;

/// A workspace. Paths are relative to its root.
pub trait Tree {
    /// Returns true if anything, even a dangling link, has this path.
    fn has(&self, path: &Path) -> bool;

    /// Returns where a path leads once `..` and links are followed. It may be absolute.
    fn resolve(&self, path: &Path) -> Resolved;

    /// Returns true if git is sent to this folder whatever its shape.
    fn is_named_git_dir(&self, _folder: &Path) -> bool {
        false
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resolved {
    Inside(PathBuf),
    /// Outside the workspace, where the host has nothing and the agent can put nothing.
    Nowhere,
    Outside,
}

/// Returns true if git would read its configuration and hooks from `folder`.
pub fn is_git_dir(tree: &dyn Tree, folder: &Path) -> bool {
    let has = |name| tree.has(&folder.join(name));
    folder.file_name().is_some_and(|name| fold(name) == ".git")
        || tree.is_named_git_dir(folder)
        || has("HEAD") && (has("objects") && has("refs") || has("commondir"))
}

/// Returns true if `folder` is a Python or conda environment. The root never is, since that would
/// hold everything.
pub fn is_venv(tree: &dyn Tree, folder: &Path) -> bool {
    folder.file_name().is_some()
        && ["pyvenv.cfg", "conda-meta"]
            .iter()
            .any(|name| tree.has(&folder.join(name)))
}

/// Returns a relative path without `.` and `..`, or `None` if it is absolute or climbs out.
pub fn normalize(path: &Path) -> Option<PathBuf> {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => normal.push(name),
            Component::CurDir => {}
            Component::ParentDir if normal.pop() => {}
            _ => return None,
        }
    }
    Some(normal)
}

/// A tree that is only a list of files, such as those of a commit.
#[derive(Debug, Default)]
pub struct PathList(BTreeSet<PathBuf>);

impl<P: Into<PathBuf>> FromIterator<P> for PathList {
    fn from_iter<I: IntoIterator<Item = P>>(paths: I) -> Self {
        Self(paths.into_iter().map(Into::into).collect())
    }
}

impl Tree for PathList {
    fn has(&self, path: &Path) -> bool {
        self.0
            .range(path.to_owned()..)
            .next()
            .is_some_and(|first| first.starts_with(path))
    }

    fn resolve(&self, path: &Path) -> Resolved {
        normalize(path).map_or(Resolved::Outside, Resolved::Inside)
    }
}
