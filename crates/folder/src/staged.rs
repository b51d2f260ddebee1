//! A node that is written under a reserved name, and takes its own name in one step.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anteroom_base::files::Durability;
use anteroom_base::secret::random_hex;
use rustix::fs::{self as sys, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use crate::{Content, Folder, is, parent_of, system};

/// How the reserved names start.
const STAGING: &str = ".anteroom-staged-";

/// Returns whether `path` has a reserved name. No agent may see such a file: it can be a hidden one,
/// with its real values.
pub fn is_staged(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_bytes().starts_with(STAGING.as_bytes()))
}

/// Returns a new reserved name beside `path`.
pub fn staged_name(path: &Path) -> PathBuf {
    path.with_file_name(format!("{STAGING}{}", random_hex::<8>()))
}

/// Whatever has the reserved name when this is dropped is removed.
pub struct Staged<'a> {
    folder: &'a Folder,
    temporary: PathBuf,
    path: &'a Path,
    durability: Durability,
}

impl Folder {
    /// Writes `content`, which is no folder, beside `path`. The folder above `path` must exist.
    pub fn stage<'a>(
        &'a self,
        path: &'a Path,
        content: &Content,
        durability: Durability,
    ) -> io::Result<Staged<'a>> {
        let staged = Staged::new(self, path, durability);
        let (parent, name) = self.parent(&staged.temporary)?;
        let mode = Mode::from_raw_mode(content.mode as _);
        if let Some(target) = content.link_target() {
            sys::symlinkat(target, &parent, name)?;
        } else if content.file_type() == FileType::RegularFile {
            let mut file = staged.create_file(&parent)?;
            content.write_to(&mut file)?;
            staged.finish_file(&file, mode, content.modified)?;
        } else {
            system::make_special(&parent, name, content.file_type(), mode)?;
        }
        Ok(staged)
    }
}

impl<'a> Staged<'a> {
    pub(crate) fn new(folder: &'a Folder, path: &'a Path, durability: Durability) -> Self {
        Self {
            folder,
            temporary: staged_name(path),
            path,
            durability,
        }
    }

    pub(crate) fn temporary(&self) -> &Path {
        &self.temporary
    }

    pub(crate) fn create_file(&self, parent: &OwnedFd) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let name = self.temporary.file_name().ok_or(Errno::INVAL)?;
        Ok(sys::openat(parent, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    pub(crate) fn finish_file(
        &self,
        file: &File,
        mode: Mode,
        modified: Option<std::time::SystemTime>,
    ) -> io::Result<()> {
        sys::fchmod(file, mode)?;
        if let Some(time) = modified {
            file.set_modified(time)?;
        }
        if self.durability == Durability::Synced {
            file.sync_all()?;
        }
        Ok(())
    }

    /// Gives the node its name, in the place of whatever has it.
    pub fn replace(self) -> io::Result<()> {
        self.rename(RenameFlags::empty())?;
        self.sync()
    }

    /// Gives the node its name, and fails with `EEXIST` if that is taken.
    pub fn add(self) -> io::Result<()> {
        self.folder
            .rename_to_free_name(&self.temporary, self.folder, self.path)?;
        self.sync()
    }

    /// Replaces the file that has the name, and fails with `EEXIST` unless that is still `expected`.
    /// The old file is checked after the two have changed places, so no other writer can slip in between.
    pub fn replace_if_unchanged(self, expected: &Content) -> io::Result<()> {
        let is_expected = |path| {
            let found = self.folder.read(path).ok().flatten();
            found.is_some_and(|found| {
                (found.fingerprint(), found.mode) == (expected.fingerprint(), expected.mode)
            })
        };
        if !is_expected(self.path) {
            return Err(Errno::EXIST.into());
        }
        match self.rename(RenameFlags::EXCHANGE) {
            // Network file systems cannot exchange.
            Err(error) if is(&error, Errno::INVAL) => self.replace(),
            Err(error) => Err(error),
            Ok(()) if is_expected(&self.temporary) => self.sync(),
            Ok(()) => self
                .rename(RenameFlags::EXCHANGE)
                .and(Err(Errno::EXIST.into())),
        }
    }

    fn rename(&self, flags: RenameFlags) -> io::Result<()> {
        self.folder
            .rename_with(&self.temporary, self.folder, self.path, flags)
    }

    fn sync(&self) -> io::Result<()> {
        if self.durability == Durability::Synced {
            sys::fsync(system::open(
                self.folder,
                parent_of(self.path),
                OFlags::DIRECTORY,
            )?)?;
        }
        Ok(())
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        drop(self.folder.remove(&self.temporary));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_was_saved_after_it_was_read_is_not_replaced() {
        let place = tempfile::tempdir().unwrap();
        let folder = Folder::open(place.path()).unwrap();
        let (path, new) = (Path::new("file"), Content::new(0o100_644, b"new".into()));
        let replace = |old: &Content| {
            folder
                .stage(path, &new, Durability::Cached)?
                .replace_if_unchanged(old)
        };
        std::fs::write(place.path().join(path), "read").unwrap();
        let read = folder.read(path).unwrap().unwrap();
        std::fs::write(place.path().join(path), "saved").unwrap();

        assert!(is(&replace(&read).unwrap_err(), Errno::EXIST));
        let saved = folder.read(path).unwrap().unwrap();
        assert_eq!(saved.text().unwrap(), b"saved");

        replace(&saved).unwrap();
        assert_eq!(folder.read(path).unwrap().unwrap().text().unwrap(), b"new");
        assert_eq!(folder.list("".as_ref()).unwrap().len(), 1);
    }
}
