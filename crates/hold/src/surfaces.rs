//! Whether a path is a surface: the catalogue's answer, raised by what other surfaces name.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError, RwLock};

use anteroom_surfaces::{Kind, Surface, Tree, is_git_dir};

use crate::Hold;
use crate::index::Index;
use crate::workspace::kind_of;

impl Hold {
    /// A number that moves whenever further paths may have become surfaces.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Relaxed)
    }

    /// Whether a write to a file at `path` goes to the store.
    pub fn is_surface(&self, path: &Path) -> bool {
        self.held_file(path).is_some()
    }

    /// The rule that holds a file at `path`, be it the catalogue's or that of a surface that names it.
    pub fn held_file(&self, path: &Path) -> Option<Surface> {
        self.held_surface(path, Kind::File, &self.tree())
    }

    pub(crate) fn held_surface(&self, path: &Path, kind: Kind, tree: &dyn Tree) -> Option<Surface> {
        self.surface(path, kind, tree).filter(Surface::is_held)
    }

    /// It waits for the index.
    pub(crate) fn surface(&self, path: &Path, kind: Kind, tree: &dyn Tree) -> Option<Surface> {
        let named = self.index().surface(&self.catalogue, path, kind, tree);
        let listed = self.catalogue.classify(path, kind, tree);
        if listed.as_ref().is_some_and(|surface| surface.is_held() || surface.unit.is_some()) {
            return listed;
        }
        // Git and the supervisor both read a git directory, and neither may be led out of it.
        let in_git_dir =
            kind == Kind::Link && path.ancestors().skip(1).any(|folder| is_git_dir(tree, folder));
        let link = in_git_dir
            .then(|| Surface::named("git".into(), "any git command follows the link".into(), None, None));
        link.or(named.filter(Surface::is_held)).or(listed)
    }

    pub(crate) fn index(&self) -> Arc<Index> {
        let index = self.index.get_or_init(|| RwLock::new(Arc::new(Index::build(self))));
        index.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Never waits for the walk, so it may be called from it.
    pub(crate) fn index_if_ready(&self) -> Option<Arc<Index>> {
        self.index.get().map(|_| self.index())
    }

    /// Adds what the host's surface at `path` names to the index.
    pub(crate) fn learn(&self, path: &Path) {
        let Some(kind) = self.host.kind(path).map(kind_of).filter(|kind| *kind != Kind::Folder) else {
            return;
        };
        let Some(surface) = self.surface(path, kind, &self.tree()).filter(|surface| surface.unit.is_none())
        else {
            return;
        };
        // The copy is extended outside the lock, so that readers are never kept waiting on the disk.
        let _one_learner = self.learning.lock();
        let mut index = Index::clone(&self.index());
        index.extend(self, path, surface);
        if let Some(lock) = self.index.get() {
            *lock.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(index);
        }
        self.generation.fetch_add(1, Ordering::Relaxed);
    }
}
