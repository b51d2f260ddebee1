//! Stand-ins for the files whose secrets the agent may not read.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anteroom_base::files::Durability;
use anteroom_surfaces::{Placeholders, Resolved, Surface, Tree};
use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

use crate::Hold;
use anteroom_folder::content::Content;

pub(crate) struct Masks {
    pub placeholders: Placeholders,
    /// For each hidden path that was looked at: the host file's state then, and whether it needed a stand-in.
    seen: Mutex<HashMap<PathBuf, (Stamp, bool)>>,
    /// The hidden files whose stand-in could not be made, and why.
    failures: Mutex<HashMap<PathBuf, Errno>>,
}

impl Masks {
    pub fn new(placeholders: Placeholders) -> Self {
        Self {
            placeholders,
            seen: Mutex::default(),
            failures: Mutex::default(),
        }
    }
}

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

/// A workspace's hidden files, and what the agent reads in their place.
pub struct Hidden<'a> {
    pub(crate) hold: &'a Hold,
}

impl Hidden<'_> {
    /// Returns why the agent cannot read the hidden file at `path`, if it cannot.
    pub fn failure(&self, path: &Path) -> Option<Errno> {
        anteroom_base::lock(&self.hold.masks.failures)
            .get(path)
            .copied()
    }

    /// Returns the rule that hides `path`, whether or not the file has a secret.
    pub fn rule(&self, path: &Path) -> Option<Surface> {
        self.hold.catalogue.hiding(path, &OnHost(self.hold))
    }

    /// Whether the agent reads a stand-in at `path`, which is then up to date.
    pub(crate) fn is_masked(&self, path: &Path) -> bool {
        let Some(surface) = self.rule(path) else {
            return false;
        };
        let is_file = |stat: &Stat| FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile;
        let Some(stamp) = self
            .hold
            .host
            .stat(path)
            .filter(is_file)
            .as_ref()
            .map(Stamp::from)
        else {
            return false;
        };
        let mut masks = anteroom_base::lock(&self.hold.masks.seen);
        if let Some((_, masked)) = masks.get(path).filter(|(seen, _)| *seen == stamp) {
            return *masked;
        }
        let masked = self.write_stand_in(path, &surface);
        let mut failures = anteroom_base::lock(&self.hold.masks.failures);
        failures.remove(path);
        // Without a stand-in the agent cannot open the file, which is better than finding the secret.
        let Ok(masked) = masked.map_err(|error| {
            failures.insert(
                path.to_owned(),
                Errno::from_io_error(&error).unwrap_or(Errno::IO),
            )
        }) else {
            masks.remove(path);
            return true;
        };
        masks.insert(path.to_owned(), (stamp, masked));
        masked
    }

    /// Whether the host's file at a hidden `path` is as `stat` has it, and needs no stand-in.
    pub fn has_no_secret(&self, path: &Path, stat: &Stat) -> bool {
        !self.is_masked(path)
            && anteroom_base::lock(&self.hold.masks.seen).get(path) == Some(&(stat.into(), false))
    }

    /// What the agent reads in place of the host's `real` content at `path`, if not that.
    pub(crate) fn stand_in(&self, surface: &Surface, real: &Content) -> Option<Content> {
        // What git has, the agent can read from git. Whether the path is tracked would not do as a
        // test: the agent can add any path to the index, but no content that it does not know.
        let is_in_git = |bytes| {
            self.hold
                .repository()
                .is_some_and(|repository| repository.has_blob(bytes))
        };
        let masked = match real.text() {
            Some(bytes) => surface
                .mask(bytes, &self.hold.masks.placeholders)
                .filter(|_| !is_in_git(bytes))?,
            None if real.bytes().is_some() => return None,
            None => self
                .hold
                .masks
                .placeholders
                .whole_file(&real.fingerprint().sha256)
                .into_bytes(),
        };
        let mut stand_in = real.with_bytes(masked);
        stand_in.modified = real.modified;
        Some(stand_in)
    }

    /// The host's content at `path` as the agent may read it.
    pub(crate) fn read(&self, path: &Path) -> io::Result<Option<Content>> {
        Ok(self
            .hold
            .host
            .read(path)?
            .map(|real| self.masked(path, real)))
    }

    /// Returns `real` as the agent may read it at `path`.
    pub(crate) fn masked(&self, path: &Path, real: Content) -> Content {
        self.rule(path)
            .and_then(|surface| self.stand_in(&surface, &real))
            .unwrap_or(real)
    }

    fn write_stand_in(&self, path: &Path, surface: &Surface) -> io::Result<bool> {
        let Some(stand_in) = self
            .hold
            .host
            .read(path)?
            .and_then(|real| self.stand_in(surface, &real))
        else {
            return Ok(false);
        };
        let masks = &self.hold.store.masks;
        // Another run may be showing this very file, whose identity should then stay.
        let identity = |content: &Content| (content.fingerprint(), content.mode, content.modified);
        if masks.read(path).ok().flatten().as_ref().map(identity) == Some(identity(&stand_in)) {
            return Ok(true);
        }
        // What was a file may now be a folder, and the other way round.
        let stale = path
            .ancestors()
            .filter(|above| masks.has(above) && masks.is_dir(above) == (*above == path));
        stale
            .into_iter()
            .try_for_each(|above| masks.remove_tree(above))?;
        masks
            .write(path, &stand_in, Durability::Cached)
            .map(|()| true)
    }
}
