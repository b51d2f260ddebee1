//! Stand-ins for the files whose secrets the agent may not read.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anteroom_base::files::Durability;
use anteroom_surfaces::{PLACEHOLDER, Resolved, Surface, Tree};
use rustix::fs::{FileType, Stat};

use crate::Hold;
use crate::content::Content;

/// For each hidden path that was looked at: the host file's state then, and whether it needed a stand-in.
#[derive(Default)]
pub(crate) struct Masks(Mutex<HashMap<PathBuf, (Stamp, bool)>>);

/// Changes whenever a file's content or mode does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    inode: u64,
    size: i64,
    mode: u32,
    changed: (i64, u64),
}

impl From<&Stat> for Stamp {
    fn from(stat: &Stat) -> Self {
        Self {
            inode: stat.st_ino,
            size: stat.st_size,
            mode: stat.st_mode as _,
            changed: (stat.st_ctime, stat.st_ctime_nsec as _),
        }
    }
}

/// The workspace without the agent's held files, with which it could pass any folder off as an environment.
struct OnHost<'a>(&'a Hold);

impl Tree for OnHost<'_> {
    fn has(&self, path: &Path) -> bool {
        self.0.host.has(path)
    }

    fn resolve(&self, path: &Path) -> Resolved {
        self.0.tree().resolve(path)
    }
}

impl Hold {
    pub(crate) fn hiding(&self, path: &Path) -> Option<Surface> {
        self.catalogue.hiding(path, &OnHost(self))
    }

    /// Whether the agent reads a stand-in at `path`, which is then up to date.
    pub(crate) fn is_masked(&self, path: &Path) -> bool {
        let Some(surface) = self.hiding(path) else { return false };
        let is_file = |stat: &Stat| FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile;
        let Some(stamp) = self.host.stat(path).filter(is_file).as_ref().map(Stamp::from) else {
            return false;
        };
        let mut masks = anteroom_base::lock(&self.masks.0);
        if let Some((_, masked)) = masks.get(path).filter(|(seen, _)| *seen == stamp) {
            return *masked;
        }
        // Without a stand-in the agent finds no file, which is better than finding the secret.
        let Ok(masked) = self.write_stand_in(path, &surface) else { return true };
        masks.insert(path.to_owned(), (stamp, masked));
        masked
    }

    /// Whether the host's file at a hidden `path` is as `stat` has it, and needs no stand-in.
    #[cfg(target_os = "linux")]
    pub(crate) fn has_no_secret(&self, path: &Path, stat: &Stat) -> bool {
        !self.is_masked(path) && anteroom_base::lock(&self.masks.0).get(path) == Some(&(stat.into(), false))
    }

    /// What the agent reads in place of the host's `real` content at `path`, if not that.
    pub(crate) fn stand_in(&self, surface: &Surface, real: &Content) -> Option<Content> {
        // What git has, the agent can read from git. Whether the path is tracked would not do as a
        // test: the agent can add any path to the index, but no content that it does not know.
        let is_in_git = |bytes| self.repository().is_some_and(|repository| repository.has_blob(bytes));
        let masked = match real.text() {
            Some(bytes) => surface.mask(bytes, self.catalogue.revealed()).filter(|_| !is_in_git(bytes))?,
            None if real.bytes().is_some() => return None,
            None => format!("# {PLACEHOLDER}\n").into_bytes(),
        };
        let mut stand_in = real.with_bytes(masked);
        stand_in.modified = real.modified;
        Some(stand_in)
    }

    /// The host's content at `path` as the agent may read it.
    pub(crate) fn read_masked(&self, path: &Path) -> io::Result<Option<Content>> {
        let Some(real) = self.host.read(path)? else { return Ok(None) };
        let surface = self.hiding(path);
        Ok(Some(surface.and_then(|surface| self.stand_in(&surface, &real)).unwrap_or(real)))
    }

    fn write_stand_in(&self, path: &Path, surface: &Surface) -> io::Result<bool> {
        let Some(stand_in) = self.host.read(path)?.and_then(|real| self.stand_in(surface, &real)) else {
            return Ok(false);
        };
        // What was a file may now be a folder, and the other way round.
        let masks = &self.store.masks;
        let stale =
            path.ancestors().filter(|above| masks.has(above) && masks.is_dir(above) == (*above == path));
        stale.into_iter().try_for_each(|above| masks.remove_tree(above))?;
        masks.write(path, &stand_in, Durability::Cached).map(|()| true)
    }
}
