//! A virtual environment that shares its folder with source, as after `python -m venv .`.
//!
//! An environment is held as one item, which takes in every write below it. Where the folder has anything
//! else, each of the environment's own entries is an item instead, and the rest is judged as anywhere.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use anteroom_base::files::Durability;

use super::Change;
use crate::environment;
use crate::store::{Item, ItemKind};

impl Change<'_> {
    /// Splits the held environment over `path` if a write there would put source in it.
    pub(super) fn split_if_source(&mut self, path: &Path) -> io::Result<()> {
        match self.hold.store.covering(path) {
            Some((root, ItemKind::Folder)) if environment::is_source_in(self.hold, root, path) => {
                self.split(root)
            }
            _ => Ok(()),
        }
    }

    /// Replaces the item of a folder by one for each entry in which it differs from the host's.
    pub(super) fn split(&mut self, root: &Path) -> io::Result<()> {
        let (hold, store) = (self.hold, &self.hold.store);
        let Some(whole) = store.get(root) else {
            return Ok(());
        };
        if store.is_gone(root) {
            store.gone.remove(root)?;
            hold.host
                .list(root)?
                .into_iter()
                .try_for_each(|(name, _)| store.mark_gone(&root.join(name)))?;
        }
        let entries = store
            .files
            .list(root)?
            .into_iter()
            .chain(store.gone.list(root)?);
        for name in entries.map(|(name, _)| name).collect::<BTreeSet<_>>() {
            let path = root.join(name);
            let is_folder = store.files.is_dir(&path) || hold.host.is_dir(&path);
            let kind = if is_folder {
                ItemKind::Folder
            } else {
                ItemKind::File
            };
            let mut item = Item {
                path: path.clone(),
                kind,
                installation: None,
                shown: None,
                ..whole.clone()
            };
            if !is_folder {
                store.set_base(&mut item, hold.hidden().read(&path)?.as_ref())?;
            }
            store.save(&item, Durability::Cached)?;
            if !is_folder {
                store.gone.remove(&path)?;
            }
        }
        store.forget(root)
    }
}
