//! Undoing what a run did to held files.

use std::io;
use std::path::PathBuf;

use anteroom_folder::content::fingerprint;
use anteroom_undo::Writer;

use super::Part;
use crate::commits::StateFile;
use crate::store::{self, Expiry, Item, ItemKind, load_all};
use crate::{Held, environment};

/// The extension of the empty file that takes the place of an earlier version which is held again.
const UNDONE: &str = "undone";

impl Part {
    /// Lists the items that the run began or changed and that are still held, parents first.
    pub(super) fn items(&self) -> Vec<Item> {
        let hold = &self.hold;
        let earlier = self.earlier_versions();
        let folder = hold.keeping.records.held_versions(&self.record);
        let is_the_runs = |item: &Item| {
            // Once the earlier version has been back, the item comes and goes with that undo.
            let is_undone = folder
                .join(store::id(&item.path))
                .with_extension(UNDONE)
                .exists();
            let is_changed = earlier.iter().any(|(_, old)| old.path == item.path);
            item.run.as_ref() == Some(&self.record.id)
                && !is_undone
                && (item.since >= self.record.started || is_changed)
                || self.history.held.contains(&item.path)
                    && self.history.discarded.contains(&item.path)
        };
        let is_gits = |item: &Item| StateFile::at(hold, &item.path).is_some();
        let differs = |item: &Item| {
            item.kind == ItemKind::Emptied
                || is_gits(item)
                || !matches!(Held::of(hold, item), Ok(None))
        };
        let mut items = hold.store.items_in(hold.scope());
        items.retain(|item| is_the_runs(item) && self.request.names(&item.path) && differs(item));
        items
    }

    /// Lists what is to be held again, each with the path of its record: the versions from before the run,
    /// and what this undo discarded.
    pub(super) fn returning(&self) -> Vec<(PathBuf, Item)> {
        let hold = &self.hold;
        let mut found = self.earlier_versions();
        // Once the host has another version, such as a released one, the old held one no longer applies.
        found.retain(|(_, item)| {
            item.git_base.is_some()
                || item
                    .on_host(hold)
                    .is_ok_and(|host| fingerprint(&host) == item.base)
        });
        if !self.history.discarded.is_empty() {
            let trashed = hold.store.trashed().unwrap_or_default();
            for path in self.history.discarded.iter().rev() {
                let newest = trashed.iter().find(|(_, it)| it.item.path == *path);
                found.extend(newest.map(|(record, it)| (record.clone(), it.item.clone())));
            }
        }
        if !found.is_empty() {
            let leaving = self.items();
            found.retain(|(_, item)| {
                let is_free = hold.store.get(&item.path).is_none()
                    || leaving.iter().any(|it| it.path == item.path);
                is_free && self.request.names(&item.path)
            });
        }
        found
    }

    fn earlier_versions(&self) -> Vec<(PathBuf, Item)> {
        load_all(&self.hold.keeping.records.held_versions(&self.record)).unwrap_or_default()
    }

    pub(super) fn discard(&self, items: &[Item], writer: &Writer<'_>) -> io::Result<()> {
        let store = &self.hold.store;
        for item in items.iter().rev() {
            writer
                .recorder
                .iter()
                .try_for_each(|recorder| recorder.note_discard(&item.path))?;
            self.hold.history().watch_in_git(item)?;
            store.discard(item, Expiry::Usual)?;
        }
        // The agent would not see what comes back in a folder that counts as removed.
        for folder in self.request.paths.iter().flat_map(|path| path.ancestors()) {
            if store
                .get(folder)
                .is_some_and(|item| item.kind == ItemKind::Emptied)
            {
                store.remove(folder)?;
            }
        }
        Ok(())
    }

    pub(super) fn hold_again(
        &self,
        returning: &[(PathBuf, Item)],
        writer: &Writer<'_>,
    ) -> io::Result<()> {
        let store = &self.hold.store;
        for (record, item) in returning
            .iter()
            .filter(|(_, item)| store.get(&item.path).is_none())
        {
            writer
                .recorder
                .iter()
                .try_for_each(|recorder| recorder.note_held(&item.path))?;
            let installation = environment::installation(&self.hold.host, &item.path);
            store
                .restore(
                    record,
                    &Item {
                        installation,
                        ..item.clone()
                    },
                )
                .map_err(io::Error::other)?;
            if record.starts_with(self.hold.keeping.records.held_versions(&self.record)) {
                std::fs::write(record.with_extension(UNDONE), "")?;
            }
        }
        Ok(())
    }
}
