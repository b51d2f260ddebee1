//! Holding content again whose record is lost, because it was damaged and moved away or never written.

use std::io;
use std::path::{Path, PathBuf};

use anteroom_base::files::Durability;
use anteroom_surfaces::{Kind, PLACEHOLDER, Surface};
use bstr::ByteSlice;
use rustix::fs::FileType;

use super::Change;
use crate::store::{Item, ItemKind};
use crate::{Hold, environment};
use anteroom_folder::{Step, is_staged};

/// Gives each file in the store an item, unless one covers it.
pub(crate) fn recover(hold: &Hold) -> io::Result<()> {
    if unrecorded(hold).is_empty() {
        return Ok(());
    }
    // A live run is between writing a file and its record, more likely than not.
    let Ok(change) = Change::lock_within(hold, Change::BRIEFLY * 20) else {
        return Ok(());
    };
    unrecorded(hold)
        .into_iter()
        .try_for_each(|(path, kind)| change.record_again(&path, kind))
}

fn unrecorded(hold: &Hold) -> Vec<(PathBuf, ItemKind)> {
    let store = &hold.store;
    let mut found = Vec::new();
    store.files.walk(Path::new(""), |path, file_type| {
        if store
            .get(path)
            .is_some_and(|item| item.kind != ItemKind::Emptied)
            || is_staged(path)
        {
            return Step::Skip;
        }
        if file_type != FileType::Directory {
            found.push((path.to_owned(), ItemKind::File));
        } else if !store.has_items_in(path) && environment::is_root(hold, path) {
            found.push((path.to_owned(), ItemKind::Folder));
            return Step::Skip;
        }
        Step::Enter
    });
    found
}

impl Change<'_> {
    /// Nothing says which of the host's versions the content descends from, so none of it passes by itself.
    fn record_again(&self, path: &Path, kind: ItemKind) -> io::Result<()> {
        let (hold, store) = (self.hold, &self.hold.store);
        let unknown = || {
            Surface::named(
                "unknown".into(),
                "unknown, since its record was lost".into(),
                None,
                None,
            )
        };
        let probe = if kind == ItemKind::Folder {
            path.join("pyvenv.cfg")
        } else {
            path.to_owned()
        };
        let surface = hold
            .surfaces()
            .held(&probe, Kind::Link, &hold.tree())
            .unwrap_or_else(unknown);
        let mut item = Item {
            forced: true,
            ..Item::new(path, kind, &surface)
        };
        if kind == ItemKind::Folder {
            item.installation = environment::installation(&hold.host, path);
        } else {
            let content = store.files.read(path)?;
            let descends_from_a_stand_in = content
                .as_ref()
                .and_then(|it| it.text())
                .is_some_and(|it| it.contains_str(PLACEHOLDER));
            let has_values = content.is_some_and(|it| hold.hidden().stand_in(path, &it).is_some());
            item.screened = descends_from_a_stand_in;
            item.concealed = has_values && !descends_from_a_stand_in;
            let base = item.on_host(hold)?;
            store.set_base(&mut item, base.as_ref())?;
        }
        store.save(&item, Durability::Synced)
    }
}
