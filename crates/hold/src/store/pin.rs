//! Telling every process that a held file is open for writing.

use std::fs::File;
use std::io;
use std::path::Path;

use super::{Store, id, open_lock};

/// Keeps the store's copy of a file in place while it is open for writing.
#[derive(Debug)]
pub struct Pin {
    lock: Option<File>,
}

impl Pin {
    pub(crate) const NONE: Self = Self { lock: None };

    /// Returns whether the file is an item of its own, and so is judged. One in a held folder is not.
    pub fn is_on_an_item(&self) -> bool {
        self.lock.is_some()
    }
}

impl Store {
    pub fn pin(&self, path: &Path) -> io::Result<Pin> {
        let file = open_lock(&self.path.join("pins").join(id(path)))?;
        file.lock_shared()?;
        Ok(Pin { lock: Some(file) })
    }

    pub fn is_pinned(&self, path: &Path) -> bool {
        let pin = File::open(self.path.join("pins").join(id(path)));
        pin.is_ok_and(|pin| pin.try_lock().is_err()) && self.files.has(path)
    }
}
