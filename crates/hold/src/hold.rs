//! One workspace with its store: where each path lives, and whether it is a surface.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anteroom_base::{Dirs, OnPath};
use anteroom_policy::config::HoldSection;
use anteroom_repo::{GitFolders, Repository};
use anteroom_surfaces::Catalogue;
use anteroom_surfaces::Placeholders;
use rustix::fs::Stat;

use crate::change::Memory;
use crate::content::fingerprint;
use crate::folder::{Folder, is_staged, parent_of};
use crate::git::{Branches, open_repository};
use crate::keeping::Keeping;
use crate::limits::Limits;
use crate::masks::Masks;
use crate::run::Run;
use crate::store::{Item, ItemKind, Store};
use crate::surfaces::LiveIndex;
use crate::{Baseline, Change, Error, Pin};

/// Paths are relative to [`root`](Self::root), and the empty path is the root.
pub struct Hold {
    pub(crate) dirs: Dirs,
    pub(crate) host: Folder,
    pub(crate) store: Store,
    pub(crate) catalogue: Catalogue,
    pub(crate) shared_git_dir: Option<PathBuf>,
    pub(crate) limits: Limits,
    pub(crate) masks: Masks,
    pub(crate) keeping: Keeping,
    pub(crate) memory: parking_lot::Mutex<Memory>,
    pub(crate) run: OnceLock<Run>,
    /// The local branches before the run, read just before its first write.
    pub(crate) branches: OnceLock<Branches>,
    pub(crate) index: LiveIndex,
    repository: OnceLock<Option<Repository>>,
    scope: PathBuf,
    shared: Option<Arc<Hold>>,
}

/// The three folders in which a path may live, always under the same relative path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    Host,
    Store,
    /// The stand-in for a hidden file, to be read only.
    Mask,
}

impl Hold {
    /// `root` is canonical. A baseline that a killed run abandoned is settled first.
    pub fn open(dirs: &Dirs, root: &Path, section: &HoldSection) -> Result<Arc<Self>, Error> {
        Baseline::settle_abandoned(dirs, root, section)?;
        let mut hold = Self::open_part(dirs, root, Path::new(""), section)?;
        hold.shared_git_dir = GitFolders::of(root).shared;
        if let Some(git_dir) = &hold.shared_git_dir {
            // The store is the main worktree's, so that runs in either see the same held files.
            let top = git_dir.ancestors().find(|folder| folder.ends_with(".git")).unwrap_or(git_dir);
            let scope = git_dir.strip_prefix(parent_of(top)).unwrap_or(git_dir);
            Baseline::settle_abandoned(dirs, parent_of(top), section)?;
            hold.shared = Some(Arc::new(Self::open_part(dirs, parent_of(top), scope, section)?));
        }
        hold.recover().on_path("recover the held files of", root)?;
        Ok(Arc::new(hold))
    }

    pub(crate) fn store_path(dirs: &Dirs, root: &Path) -> PathBuf {
        dirs.workspace(root).join("hold")
    }

    pub(crate) fn open_part(
        dirs: &Dirs,
        root: &Path,
        scope: &Path,
        section: &HoldSection,
    ) -> Result<Self, Error> {
        let host = Folder::open(root)?;
        let store = Store::open(crate::store::locate(dirs, root)?, root)?;
        Ok(Self {
            dirs: dirs.clone(),
            host,
            catalogue: Catalogue::new(section),
            shared_git_dir: None,
            limits: Limits::new(section),
            masks: Masks::new(Placeholders::new(store.placeholder_key()?, &section.reveal)),
            keeping: Keeping::open(&store.path, section)?,
            store,
            memory: parking_lot::Mutex::default(),
            run: OnceLock::new(),
            branches: OnceLock::new(),
            index: LiveIndex::default(),
            repository: OnceLock::new(),
            scope: scope.to_owned(),
            shared: None,
        })
    }

    pub fn root(&self) -> &Path {
        self.host.path()
    }

    /// The part of the root that this hold is about: all of it, or a shared git directory.
    pub fn scope(&self) -> &Path {
        &self.scope
    }

    /// The hold of the git directory, where that lies outside the workspace.
    pub fn shared(&self) -> Option<&Arc<Self>> {
        self.shared.as_ref()
    }

    /// This hold, and then its [`shared`](Self::shared) one.
    pub fn parts(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        [self].into_iter().chain(self.shared())
    }

    pub fn layer_fd(&self, layer: Layer) -> BorrowedFd<'_> {
        self.layer(layer).fd()
    }

    /// Where the agent reads `path`. A held deletion is in the store, which has nothing there.
    pub fn locate(&self, path: &Path) -> Layer {
        // A release by another process removes the store's copy.
        let covering = self.store.covering(path).and_then(|_| {
            drop(self.store.catch_up());
            self.store.covering(path)
        });
        let in_store = match covering {
            Some((_, ItemKind::File | ItemKind::Emptied)) => true,
            Some((_, ItemKind::Folder)) if self.store.files.has(path) || self.store.is_gone(path) => true,
            Some((_, ItemKind::Folder)) if self.is_masked(path) => return Layer::Mask,
            Some((_, ItemKind::Folder)) => false,
            None if is_staged(path) || self.is_masked(path) => return Layer::Mask,
            None => self.is_only_a_parent(path),
        };
        if in_store { Layer::Store } else { Layer::Host }
    }

    /// The names in a folder, or `None` where they are just the host's.
    pub fn entries(&self, folder: &Path) -> io::Result<Option<Vec<OsString>>> {
        let covering = self.store.covering(folder).map(|(_, kind)| kind);
        if covering.is_none() && !self.store.has_items_in(folder) {
            return Ok(None);
        }
        let names = |layer: &Folder| io::Result::Ok(layer.list(folder)?.into_iter().map(|(name, _)| name));
        let mut all = BTreeSet::new();
        if covering == Some(ItemKind::Folder) {
            if !self.store.is_gone(folder) {
                all.extend(names(&self.host)?.filter(|name| !self.store.is_gone(&folder.join(name))));
            }
            all.extend(names(&self.store.files)?);
        } else {
            all.extend(names(&self.host)?.chain(names(&self.store.files)?));
            let exists = |path: &Path| match self.store.covering(path) {
                None => self.host.has(path) || self.is_only_a_parent(path),
                Some(_) => self.stat(path).is_some(),
            };
            all.retain(|name| exists(&folder.join(name)));
        }
        Ok(Some(all.into_iter().collect()))
    }

    /// To keep for as long as the store's file at `path` is open for writing.
    pub fn pin(&self, path: &Path) -> io::Result<Pin> {
        match self.store.covering(path) {
            Some((_, ItemKind::Folder)) => Ok(Pin::NONE),
            _ => self.store.pin(path),
        }
    }

    /// Takes in a change that the host made, or that was published to it.
    pub fn host_changed(&self, path: &Path) {
        self.learn(path);
        let item = match self.store.covering(path) {
            Some((item, _)) => item,
            None if self.store.get(path).is_some() => path,
            None => return,
        };
        // A failure leaves the item held, and the next settling tries again.
        drop(self.lock().and_then(|mut change| change.settle_item(item)));
    }

    /// Takes in an edit of a held file before its event comes. A program that read the older content
    /// would write it back, and so undo the edit, even if it had waited for the editor's lock.
    pub fn merge_newer_edit(&self, path: &Path) {
        let is_behind = |item: Item| {
            !item.conflict && self.base_of(&item).is_ok_and(|host| fingerprint(&host) != item.base)
        };
        if self.store.covering(path) == Some((path, ItemKind::File))
            && self.store.get(path).is_some_and(is_behind)
        {
            drop(self.lock_within(Change::BRIEFLY).and_then(|mut change| change.settle_item(path)));
        }
    }

    /// The items that `review` or another run has changed since the last call.
    pub fn refresh(&self) -> Vec<PathBuf> {
        drop(self.store.catch_up());
        let changed = self.store.take_changed_elsewhere();
        // What was released may name further scripts.
        changed.iter().filter(|path| self.store.get(path).is_none()).for_each(|path| self.learn(path));
        changed
    }

    pub(crate) fn repository(&self) -> Option<&Repository> {
        self.repository.get_or_init(|| open_repository(self)).as_ref()
    }

    pub(crate) fn layer(&self, layer: Layer) -> &Folder {
        match layer {
            Layer::Host => &self.host,
            Layer::Store => &self.store.files,
            Layer::Mask => &self.store.masks,
        }
    }

    /// What the agent sees at `path`.
    pub(crate) fn stat(&self, path: &Path) -> Option<Stat> {
        self.layer(self.locate(path)).stat(path)
    }

    /// A folder that the host lacks, and the agent needs in order to reach held files.
    pub(crate) fn is_only_a_parent(&self, path: &Path) -> bool {
        self.store.has_items_in(path) && !self.host.has(path) && self.store.files.is_dir(path)
    }

    /// How a path is shown to the person: relative if it is in their workspace.
    pub(crate) fn display_path(&self, path: impl Into<PathBuf>) -> PathBuf {
        if self.scope.as_os_str().is_empty() { path.into() } else { self.root().join(path.into()) }
    }
}
