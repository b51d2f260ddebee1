//! Items that were discarded, and can be brought back for a while.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anteroom_base::files::{self, Durability};
use anteroom_base::secret::random_hex;
use anteroom_base::stored::Stored;
use anteroom_base::{FileError, OnPath};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Item, Store, io_error, load_all};
use crate::Error;
use anteroom_folder::Folder;

/// For how long a discard can be undone.
pub const UNDO_DAYS: i64 = 14;

/// `trash/NAME.json`. The content is in the folder `trash/NAME`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Trashed {
    pub item: Item,
    pub discarded: Timestamp,
    pub expires: Option<Timestamp>,
}

impl Stored for Trashed {
    const VERSION: u32 = 1;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expiry {
    Usual,
    /// For an item that a newer one replaced with nobody deciding so.
    Never,
}

impl Store {
    pub fn discard(&self, item: &Item, expiry: Expiry) -> io::Result<()> {
        let folder = self.path.join("trash").join(random_hex::<8>());
        let bin = files::create_private_dir(&folder)
            .and_then(|()| Folder::open(&folder))
            .map_err(cause)?;
        let discarded = Timestamp::now();
        let expires = (expiry == Expiry::Usual)
            .then(|| discarded + SignedDuration::from_hours(UNDO_DAYS * 24));
        let trashed = Trashed {
            item: item.clone(),
            discarded,
            expires,
        };
        trashed
            .save(&folder.with_extension("json"), Durability::Synced)
            .map_err(io_error)?;
        drop(fs::rename(self.base_file(&item.path), folder.join("base")));
        // With the record still there, a crash after the content moved would read as a held deletion.
        self.forget(&item.path)?;
        for (name, layer) in self
            .layers()
            .into_iter()
            .filter(|(_, layer)| layer.has(&item.path))
        {
            layer.rename(&item.path, &bin, name)?;
            layer.prune(&item.path);
        }
        Ok(())
    }

    /// Copies a held file into `folder`, from which [`restore`](Self::restore) takes it. The first copy stays.
    pub fn copy_aside(&self, item: &Item, folder: &Path) -> io::Result<()> {
        let folder = folder.join(super::id(&item.path));
        let record = folder.with_extension("json");
        if record.exists() {
            return Ok(());
        }
        let bin = files::create_private_dir(&folder)
            .and_then(|()| Folder::open(&folder))
            .map_err(cause)?;
        if self.files.has(&item.path) {
            self.files
                .copy(&item.path, &bin, "files".as_ref(), Durability::Cached, None)?;
        }
        drop(fs::copy(self.base_file(&item.path), folder.join("base")));
        item.save(&record, Durability::Cached).map_err(io_error)
    }

    /// The discards that can be undone, newest first, each with its record's path. Older ones go.
    pub fn trashed(&self) -> Result<Vec<(PathBuf, Trashed)>, Error> {
        let (mut trashed, now) = (
            load_all::<Trashed>(&self.path.join("trash"))?,
            Timestamp::now(),
        );
        for (record, _) in trashed.extract_if(.., |(_, trashed)| {
            trashed.expires.is_some_and(|end| end < now)
        }) {
            empty(&record)?;
        }
        trashed.sort_by_key(|(_, trashed)| std::cmp::Reverse(trashed.discarded));
        Ok(trashed)
    }

    /// Deletes the discards at and below `scope` for good.
    pub fn purge(&self, scope: &Path) -> Result<(), Error> {
        let trashed = self
            .trashed()?
            .into_iter()
            .filter(|(_, trashed)| trashed.item.path.starts_with(scope));
        Ok(trashed
            .into_iter()
            .try_for_each(|(record, _)| empty(&record))?)
    }

    pub fn restore(&self, record: &Path, item: &Item) -> Result<(), Error> {
        let bin = Folder::open(&record.with_extension(""))?;
        let restore = || {
            // A kill in the middle of the discard leaves the content where it was.
            if self.layers().iter().any(|(name, _)| bin.has(name)) {
                self.clear(&item.path)?;
            }
            for (name, layer) in self.layers().into_iter().filter(|(name, _)| bin.has(name)) {
                bin.rename(name, layer, &item.path)?;
            }
            drop(fs::rename(
                bin.path().join("base"),
                self.base_file(&item.path),
            ));
            self.save(item, Durability::Synced)
        };
        restore().on_path("restore", &item.path)?;
        Ok(empty(record)?)
    }

    fn layers(&self) -> [(&'static Path, &Folder); 2] {
        [
            ("files".as_ref(), &self.files),
            ("gone".as_ref(), &self.gone),
        ]
    }
}

fn empty(record: &Path) -> Result<(), FileError> {
    files::remove_tree(&record.with_extension(""))?;
    files::remove_tree(record)
}

fn cause(error: FileError) -> io::Error {
    error.cause
}
