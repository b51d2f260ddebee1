//! Changes to the workspace, made under its lock.

mod arming;
mod begin;
mod publish;
mod rename;
mod ruling;
mod settle;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{MutexGuard, PoisonError};

use anteroom_base::files::Durability;
use anteroom_surfaces::{Kind, Surface};
use rustix::fs::FileType;
use rustix::io::Errno;

pub(crate) use self::publish::Trust;
use crate::folder::parent_of;
use crate::limits::BLOCK;
use crate::store::{Item, ItemKind};
use crate::workspace::kind_of;
use crate::{Hold, Layer};

/// The workspace's lock. No other thread, run or review changes what is held while it lives.
pub struct Change<'a> {
    pub(crate) hold: &'a Hold,
    memory: MutexGuard<'a, Memory>,
    author: Option<String>,
}

/// The last content that the agent's deletions took from the host. A checkout removes a file and then
/// writes it, and the keys that were there all along are not new.
#[derive(Default)]
pub(crate) struct Memory(HashMap<PathBuf, Vec<u8>>);

#[derive(Clone, Copy, Debug)]
pub enum Intent<'a> {
    /// Writing, truncating, or changing the mode or times of what exists.
    Modify,
    CreateFile,
    CreateFolder,
    CreateLink(&'a Path),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handled {
    Yes,
    /// Nothing is held or a surface there: the caller does it on the host.
    No,
}

/// Told that the file now at a path was copied to a layer, before it is judged.
pub(crate) type Moved<'a> = &'a mut dyn FnMut(&Path, Layer);

impl Hold {
    /// The lock, for a change by the agent. It waits for the index.
    pub fn change(&self) -> io::Result<Change<'_>> {
        let change = self.lock()?;
        self.history().note_branches(&change)?;
        Ok(change)
    }

    pub(crate) fn lock(&self) -> io::Result<Change<'_>> {
        drop(self.index());
        let memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        self.store.lock()?;
        Ok(Change { hold: self, memory, author: None })
    }
}

impl Drop for Change<'_> {
    fn drop(&mut self) {
        self.hold.store.unlock();
    }
}

impl Change<'_> {
    /// Names the program that makes this change.
    pub fn by(&mut self, program: &str) {
        self.author = Some(program.to_owned());
    }

    /// The layer in which to carry out `intent`, with the file copied there if it has to be. After
    /// a change in the store, [`settle`](Self::settle) judges it.
    pub fn prepare(
        &mut self,
        path: &Path,
        intent: Intent<'_>,
        moved: &mut dyn FnMut(&Path, Layer),
    ) -> io::Result<Layer> {
        let (hold, store) = (self.hold, &self.hold.store);
        let kind = match intent {
            Intent::Modify => kind_of(FileType::from_raw_mode(hold.stat(path).ok_or(Errno::NOENT)?.st_mode)),
            Intent::CreateFile => Kind::File,
            Intent::CreateFolder => Kind::Folder,
            Intent::CreateLink(_) => Kind::Link,
        };
        if store.covering(path).is_none() && !self.begin_item(path, intent, kind, moved)? {
            if store.has_items_in(parent_of(path)) {
                let only_a_parent = hold.is_only_a_parent(path);
                hold.host.create_parents(&if only_a_parent { path.join("_") } else { path.to_owned() })?;
            }
            return Ok(Layer::Host);
        }
        if !matches!(intent, Intent::Modify) {
            hold.room_for(BLOCK).inspect_err(|_| drop(self.settle(path)))?;
        }
        match (store.covering(path), intent) {
            (Some((_, ItemKind::Folder)), Intent::Modify) if !store.files.has(path) => {
                // A folder is released as it is, so its stand-in would replace the secret.
                if hold.is_masked(path) {
                    return Err(Errno::ACCESS.into());
                }
                hold.copy_across(Layer::Host, path, Layer::Store, path, Durability::Cached)?;
                moved(path, Layer::Store);
            }
            (Some((item, ItemKind::File)), Intent::CreateFolder) if item == path => {
                self.turn_into_folder(path)?
            }
            (Some((item, ItemKind::Emptied)), Intent::CreateFile | Intent::CreateLink(_)) if item == path => {
                let emptied = store.get(path).ok_or(Errno::NOENT)?;
                let mut item = Item { kind: ItemKind::File, forced: true, ..emptied };
                store.set_base(&mut item, hold.host.read(path)?.as_ref())?;
                store.save(&item, Durability::Cached)?;
            }
            _ => {}
        }
        store.files.create_parents(path)?;
        Ok(Layer::Store)
    }

    /// Unlinks a file or removes an empty folder.
    pub fn remove(&mut self, path: &Path) -> io::Result<Handled> {
        let (hold, store) = (self.hold, &self.hold.store);
        let kind = kind_of(FileType::from_raw_mode(hold.stat(path).ok_or(Errno::NOENT)?.st_mode));
        if store.covering(path).is_none() {
            match hold.held_surface(path, kind, &hold.tree()) {
                Some(surface) => self.hold_path(path, &surface, &mut |_, _| {})?,
                None if kind == Kind::Folder && store.has_items_in(path) => return self.remove_parent(path),
                None => return Ok(Handled::No),
            }
        }
        if kind == Kind::Folder && hold.entries(path)?.is_some_and(|names| !names.is_empty()) {
            return Err(Errno::NOTEMPTY.into());
        }
        self.removed(path, |path| store.files.remove(path)).map(|()| Handled::Yes)
    }

    /// Takes `path` out of the agent's sight, with `remove` taking it out of the store.
    fn removed(&mut self, path: &Path, remove: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let (hold, store) = (self.hold, &self.hold.store);
        let (item, kind) = store.covering(path).ok_or(Errno::NOENT)?;
        if kind == ItemKind::Folder && hold.host.has(path) {
            store.mark_gone(path)?;
        }
        remove(path)?;
        if item != path {
            return Ok(());
        }
        // The agent still has the folder above, even if only this item gave it one.
        drop(hold.host.create_parents(path));
        store.files.prune(path);
        self.settle_item(path)
    }

    /// Removes a folder in which only held deletions are left.
    fn remove_parent(&mut self, path: &Path) -> io::Result<Handled> {
        if self.hold.entries(path)?.is_some_and(|names| !names.is_empty()) {
            return Err(Errno::NOTEMPTY.into());
        }
        self.hold.store.files.remove_tree(path)?;
        let item =
            self.new_item(path, ItemKind::Emptied, &Surface::named(String::new(), String::new(), None, None));
        self.hold.store.save(&item, Durability::Cached).map(|()| Handled::Yes)
    }

    pub(crate) fn new_item(&self, path: &Path, kind: ItemKind, surface: &Surface) -> Item {
        let run = self.hold.run.get().map(|run| run.id.clone());
        Item { author: self.author.clone(), run, ..Item::new(path, kind, surface) }
    }
}
