//! The workspace as the catalogue sees it: what exists, and where a path really leads.

use std::fs;
use std::path::{Path, PathBuf};

use anteroom_base::Resolving;
use anteroom_surfaces::{Kind, Resolved, Tree, folded};
use rustix::fs::FileType;

use crate::Hold;

/// What the host has or the agent sees. A shape counts as soon as it is complete for either.
#[derive(Clone, Copy)]
pub(crate) struct Workspace<'a> {
    pub hold: &'a Hold,
    /// A path that is about to be created.
    pub pending: Option<&'a Path>,
    /// A folder that is about to be renamed, and its new path.
    pub renamed: Option<(&'a Path, &'a Path)>,
}

impl Tree for Workspace<'_> {
    fn has(&self, path: &Path) -> bool {
        let exists = |path: &Path| self.hold.host.has(path) || self.hold.store.files.has(path);
        let source = self.renamed.and_then(|(from, to)| Some(from.join(path.strip_prefix(to).ok()?)));
        self.pending.is_some_and(|pending| folded(pending) == folded(path))
            || exists(source.as_deref().unwrap_or(path))
    }

    fn resolve(&self, path: &Path) -> Resolved {
        let route = self.hold.follow(path);
        if let Some(inside) = self.hold.relative(&route.end).filter(|_| !route.unknown) {
            return Resolved::Inside(inside);
        }
        let reachable = self.hold.is_agents_ground(path, &route) || route.end.symlink_metadata().is_ok();
        if reachable { Resolved::Outside } else { Resolved::Nowhere }
    }

    fn is_named_git_dir(&self, folder: &Path) -> bool {
        self.hold.index_if_ready().is_some_and(|index| index.is_git_dir(folder))
    }
}

/// Where a path leads on the host.
pub(crate) struct Route {
    pub end: PathBuf,
    /// The links that were followed.
    pub links: Vec<PathBuf>,
    /// It loops, or passes through `/proc` or `/dev/fd`, where the end depends on who asks.
    pub unknown: bool,
}

impl Hold {
    pub(crate) fn tree(&self) -> Workspace<'_> {
        Workspace { hold: self, pending: None, renamed: None }
    }

    /// Resolves a path as far as it exists. It reads links, and opens nothing.
    pub(crate) fn follow(&self, path: &Path) -> Route {
        let (mut resolving, mut links, mut unknown) = (Resolving::new(self.root(), path), Vec::new(), false);
        while !unknown && resolving.advance() {
            unknown = ["/proc", "/dev/fd"].iter().any(|folder| resolving.end.starts_with(folder));
            if let Some(target) = fs::read_link(&resolving.end).ok().filter(|_| !unknown) {
                links.push(resolving.end.clone());
                unknown = !resolving.follow(&target);
            }
        }
        Route { end: resolving.end, links, unknown }
    }

    /// An absolute path as a path of this workspace. A shared git directory counts as its `.git`.
    pub(crate) fn relative(&self, path: &Path) -> Option<PathBuf> {
        let shared = self.shared_git_dir.as_ref().and_then(|shared| path.strip_prefix(shared).ok());
        let shared = shared.map(|below| Path::new(".git").iter().chain(below).collect());
        shared.or_else(|| path.strip_prefix(self.root()).ok().map(Path::to_owned))
    }

    /// Whether a path may lead to the agent's private home or scratch, where nothing is judged.
    pub(crate) fn is_agents_ground(&self, path: &Path, route: &Route) -> bool {
        // A chain of links can be built so that it resolves only later, but one must spell this name.
        let private_name = self.store.path.parent().and_then(Path::file_name);
        route.unknown
            || route.end.starts_with(self.follow(&self.dirs.state).end)
            || path.iter().any(|name| Some(name) == private_name)
    }
}

pub(crate) fn kind_of(file_type: FileType) -> Kind {
    match file_type {
        FileType::Directory => Kind::Folder,
        FileType::Symlink => Kind::Link,
        _ => Kind::File,
    }
}
