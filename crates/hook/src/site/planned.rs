//! The disk as it would be partway through a shell command.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anteroom_surfaces::{Files, Kind, Location, Resolved, Step, Tree, folded};
use walkdir::WalkDir;

use super::{Content, Disk, read_small};

/// What the earlier parts of a command do, which the disk does not show yet. The paths are absolute.
#[derive(Default)]
pub(crate) struct Planned {
    pub files: BTreeMap<PathBuf, Content>,
    /// Each new link, with where it leads.
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub folders: BTreeSet<PathBuf>,
}

/// The disk below a root, with what is planned laid over it.
#[derive(Clone, Copy)]
pub(super) struct Overlay<'a> {
    pub location: Location<'a>,
    pub planned: &'a Planned,
    /// A path that is about to be created.
    pub pending: Option<&'a Path>,
}

impl Overlay<'_> {
    /// Returns the planned files and links at or below an absolute path.
    fn planned_below(&self, folder: PathBuf) -> impl Iterator<Item = &PathBuf> {
        let below = self
            .planned
            .files
            .range(folder.clone()..)
            .take_while(move |(path, _)| path.starts_with(&folder));
        below
            .filter(|(_, content)| **content != Content::Removed)
            .map(|(path, _)| path)
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        // A linked worktree's `.git` itself is a file of the workspace.
        if path == Path::new(".git") {
            self.location.root.join(path)
        } else {
            self.location.absolute(path)
        }
    }
}

impl Tree for Overlay<'_> {
    /// A planned removal may fail, so it does not count.
    fn has(&self, path: &Path) -> bool {
        let absolute = self.absolute(path);
        self.pending
            .is_some_and(|pending| folded(pending).starts_with(folded(path)))
            || absolute.symlink_metadata().is_ok()
            || self
                .planned
                .folders
                .iter()
                .any(|folder| folder.starts_with(&absolute))
            || self.planned_below(absolute).next().is_some()
    }

    fn resolve(&self, path: &Path) -> Resolved {
        Disk(self.location.root).resolve(path)
    }
}

impl Files for Overlay<'_> {
    fn location(&self) -> Location<'_> {
        self.location
    }

    fn kind(&self, path: &Path) -> Option<Kind> {
        let absolute = self.absolute(path);
        match self.planned.files.get(&absolute) {
            Some(Content::Link(_) | Content::Tree) => Some(Kind::Link),
            Some(Content::Known(_) | Content::Unknown | Content::Keys { .. }) => Some(Kind::File),
            _ => Some(kind_of(absolute.symlink_metadata().ok()?.file_type())),
        }
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let absolute = self.absolute(path);
        match self.planned.files.get(&absolute) {
            Some(Content::Known(bytes)) => Some(bytes.clone()),
            Some(Content::Removed) | None if !absolute.is_symlink() => read_small(&absolute),
            _ => None,
        }
    }

    fn link_target(&self, absolute: &Path) -> Option<PathBuf> {
        self.planned
            .links
            .get(absolute)
            .cloned()
            .or_else(|| fs::read_link(absolute).ok())
    }

    fn walk(&self, folder: &Path, visit: &mut dyn FnMut(&Path, Kind) -> Step) {
        let start = self.location.absolute(folder);
        let mut entries = WalkDir::new(&start)
            .follow_root_links(false)
            .min_depth(1)
            .into_iter();
        while let Some(entry) = entries.next() {
            let Ok(entry) = entry else { continue };
            let Some(path) = self.location.relative(entry.path()) else {
                continue;
            };
            match visit(&path, kind_of(entry.file_type())) {
                Step::Skip if entry.file_type().is_dir() => entries.skip_current_dir(),
                Step::Stop => return,
                Step::Enter | Step::Skip => {}
            }
        }
        for path in self
            .planned_below(start)
            .filter_map(|path| self.location.relative(path))
        {
            if visit(&path, self.kind(&path).unwrap_or(Kind::File)) == Step::Stop {
                return;
            }
        }
    }
}

fn kind_of(file_type: fs::FileType) -> Kind {
    if file_type.is_dir() {
        Kind::Folder
    } else if file_type.is_symlink() {
        Kind::Link
    } else {
        Kind::File
    }
}
