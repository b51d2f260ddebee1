//! A hold's questions to [`anteroom_surfaces`] and to git, and the index that it keeps up to date for them.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use anteroom_surfaces::{Files, Index, Kind, Surface, Surfaces, Tree};
use parking_lot::RwLock;

use crate::Hold;
use crate::commits::StateFile;
use crate::workspace::{Workspace, node_of};
use anteroom_folder::content::Content;

/// The index of what the host's surfaces name, which grows as they change.
#[derive(Default)]
pub(crate) struct LiveIndex {
    current: OnceLock<RwLock<Arc<Index>>>,
    /// Taken while the index is copied, extended and put back.
    extending: Mutex<()>,
    generation: AtomicU64,
}

impl LiveIndex {
    /// Returns the index. It blocks while another thread is building it.
    pub fn get_or_build(&self, build: impl FnOnce() -> Index) -> Arc<Index> {
        self.current
            .get_or_init(|| RwLock::new(Arc::new(build())))
            .read()
            .clone()
    }

    /// Returns the index without blocking, so the walk that builds it may call this.
    pub fn if_built(&self) -> Option<Arc<Index>> {
        Some(self.current.get()?.read().clone())
    }

    /// Makes the view ask again whether each file that is open for writing is a surface.
    pub fn outdate_descriptors(&self) {
        self.generation.fetch_add(1, Ordering::Relaxed);
    }

    /// Extends a copy, so that readers never wait on the disk, and then puts that in place.
    fn update(&self, extend: impl FnOnce(&mut Index)) {
        let Some(current) = self.current.get() else {
            return;
        };
        let _extending = self.extending.lock();
        let mut index = Index::clone(&current.read());
        extend(&mut index);
        *current.write() = Arc::new(index);
        self.generation.fetch_add(1, Ordering::Relaxed);
    }
}

/// Which of a workspace's paths are surfaces.
pub struct LiveSurfaces<'a> {
    pub(crate) hold: &'a Hold,
}

impl LiveSurfaces<'_> {
    /// Returns a number that moves whenever further paths may have become surfaces.
    pub fn generation(&self) -> u64 {
        self.hold.index.generation.load(Ordering::Relaxed)
    }

    /// Returns true if a write to a file at `path` goes to the store.
    pub fn is_held_file(&self, path: &Path) -> bool {
        self.held(path, Kind::File, &self.hold.tree()).is_some()
    }

    /// Returns the index. The first call blocks until the workspace has been walked.
    pub(crate) fn index(&self) -> Arc<Index> {
        self.hold.index.get_or_build(|| {
            Index::build(&self.hold.catalogue, &self.hold.tree(), self.hold.scope())
        })
    }

    /// Asks about the surfaces as they are now.
    pub(crate) fn ask<T>(&self, ask: impl FnOnce(&Surfaces<'_>) -> T) -> T {
        ask(&Surfaces {
            catalogue: &self.hold.catalogue,
            index: &self.index(),
            files: &self.hold.tree(),
        })
    }

    /// Asks about the surfaces as they are now, and as they would be once `path` is created.
    pub(crate) fn around_creating<T>(
        &self,
        path: &Path,
        ask: impl FnOnce(&Surfaces<'_>, &Surfaces<'_>) -> T,
    ) -> T {
        let files = &Workspace {
            pending: Some(path),
            ..self.hold.tree()
        };
        self.ask(|before| ask(before, &Surfaces { files, ..*before }))
    }

    /// Returns the rule that holds a change to `path`, be it the catalogue's or that for git's state.
    pub(crate) fn held(&self, path: &Path, kind: Kind, tree: &dyn Tree) -> Option<Surface> {
        let is_gits =
            || kind != Kind::Folder && StateFile::in_tree(self.hold, path, tree).is_some();
        self.catalogued(path, kind, tree)
            .or_else(|| is_gits().then(StateFile::surface))
    }

    /// Returns the rule that holds a change to `path` for what the file itself would run.
    pub(crate) fn catalogued(&self, path: &Path, kind: Kind, tree: &dyn Tree) -> Option<Surface> {
        self.index()
            .classify(&self.hold.catalogue, path, kind, tree)
            .filter(Surface::is_held)
    }

    pub(crate) fn arms(&self, path: &Path) -> bool {
        self.around_creating(path, |before, after| {
            anteroom_surfaces::arms(before, after, path)
        })
    }

    pub(crate) fn unjudged_link(&self, path: &Path, target: &Path) -> Option<Surface> {
        self.ask(|surfaces| surfaces.unjudged_link(path, target))
    }

    /// Returns the host's ordinary files that would become surfaces if it had `content` at `path`.
    pub(crate) fn armed_by(
        &self,
        path: &Path,
        surface: &Surface,
        content: &Content,
    ) -> Vec<PathBuf> {
        self.ask(|surfaces| surfaces.newly_named(path, surface, node_of(content)))
    }

    /// Adds what the host's surface at `path` names to the index.
    pub(crate) fn learn(&self, path: &Path) {
        let Some(kind @ (Kind::File | Kind::Link)) = self.hold.tree().kind(path) else {
            return;
        };
        if let Some(surface) = self.ask(|surfaces| surfaces.at(path, kind))
            && surface.unit.is_none()
        {
            self.hold.index.update(|index| {
                index.extend(&self.hold.catalogue, &self.hold.tree(), path, surface)
            });
        }
    }
}
