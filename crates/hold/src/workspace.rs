//! A hold's workspace as [`anteroom_surfaces`] sees it.

use std::fs;
use std::path::{Path, PathBuf};

use anteroom_surfaces::{Files, Kind, Location, Node, Resolved, Step, Tree, folded};
use rustix::fs::FileType;

use crate::Hold;
use anteroom_folder::content::{Content, Form};
use anteroom_folder::{self as folder, Folder};

/// A path exists if the host has it or the agent sees it, so that a git directory or an environment counts
/// as soon as it is complete for either. Content is the host's, since only that gets run.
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
        let source = self
            .renamed
            .and_then(|(from, to)| Some(from.join(path.strip_prefix(to).ok()?)));
        self.pending
            .is_some_and(|pending| folded(pending) == folded(path))
            || exists(source.as_deref().unwrap_or(path))
    }

    fn resolve(&self, path: &Path) -> Resolved {
        let route = self.follow(path);
        match self.location().relative(&route.end) {
            Some(inside) if !route.unknown => Resolved::Inside(inside),
            _ if self.leads_to_unjudged(path, &route) || route.end.symlink_metadata().is_ok() => {
                Resolved::Outside
            }
            _ => Resolved::Nowhere,
        }
    }

    fn is_named_git_dir(&self, folder: &Path) -> bool {
        self.hold
            .index
            .if_built()
            .is_some_and(|index| index.is_git_dir(folder))
    }
}

impl Files for Workspace<'_> {
    fn location(&self) -> Location<'_> {
        let hold = self.hold;
        Location {
            root: hold.root(),
            shared_git_dir: hold.shared_git_dir.as_deref(),
            dirs: Some(&hold.dirs),
        }
    }

    fn kind(&self, path: &Path) -> Option<Kind> {
        let (host, path) = self.on_host(path);
        host.kind(&path).map(kind_of)
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let (host, path) = self.on_host(path);
        host.read(&path).ok()??.text().map(<[u8]>::to_owned)
    }

    fn link_target(&self, absolute: &Path) -> Option<PathBuf> {
        fs::read_link(absolute).ok()
    }

    fn walk(&self, start: &Path, visit: &mut dyn FnMut(&Path, Kind) -> Step) {
        let shared = self.in_shared_git_dir(start);
        let (host, real) = shared
            .clone()
            .unwrap_or((&self.hold.host, start.to_owned()));
        host.walk(&real, |path, file_type| {
            let renamed = shared
                .as_ref()
                .and_then(|_| path.strip_prefix(&real).ok())
                .map(|below| start.join(below));
            match visit(renamed.as_deref().unwrap_or(path), kind_of(file_type)) {
                Step::Enter => folder::Step::Enter,
                Step::Skip => folder::Step::Skip,
                Step::Stop => folder::Step::Stop,
            }
        });
    }
}

impl Workspace<'_> {
    /// Returns the host's folder that has `path`, and the path within it.
    fn on_host(&self, path: &Path) -> (&Folder, PathBuf) {
        match self.in_shared_git_dir(path) {
            // A linked worktree's `.git` itself is a file of the workspace.
            Some(shared) if path != Path::new(".git") => shared,
            _ => (&self.hold.host, path.to_owned()),
        }
    }

    fn in_shared_git_dir(&self, path: &Path) -> Option<(&Folder, PathBuf)> {
        let shared = self.hold.shared()?;
        Some((
            &shared.host,
            shared
                .scope()
                .iter()
                .chain(path.strip_prefix(".git").ok()?)
                .collect(),
        ))
    }
}

pub(crate) fn node_of(content: &Content) -> Node<'_> {
    match content.link_target() {
        Some(target) => Node::Link(target),
        None => match content.fingerprint().form {
            Form::File => Node::File {
                bytes: content.text(),
                is_executable: false,
            },
            Form::Executable => Node::File {
                bytes: content.text(),
                is_executable: true,
            },
            Form::Link | Form::Folder | Form::Special => Node::Opaque,
        },
    }
}

pub(crate) fn kind_of(file_type: FileType) -> Kind {
    match file_type {
        FileType::Directory => Kind::Folder,
        FileType::Symlink => Kind::Link,
        _ => Kind::File,
    }
}
