//! A folder below which no link is ever followed.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(target_os = "macos", test))]
mod macos;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anteroom_base::files::{self, Durability};
use anteroom_base::secret::random_hex;
use anteroom_base::{FileError, OnPath};
use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

#[cfg(target_os = "linux")]
use self::linux as system;
#[cfg(target_os = "macos")]
use self::macos as system;
use crate::content::Content;

/// How the name starts under which a file is written before it takes its own.
const STAGING: &str = ".anteroom-staged-";

/// No agent may see such a file: it can be a hidden one, with its real values.
pub(crate) fn is_staged(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(STAGING.as_bytes()))
}

/// Paths are relative to the folder, and the empty path is the folder itself.
#[derive(Debug)]
pub(crate) struct Folder {
    fd: OwnedFd,
    path: PathBuf,
}

/// What a walk does after a visit to a folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Enter,
    Skip,
    Stop,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let fd = sys::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).on_path("open", path)?;
        Ok(Self { fd, path: path.to_owned() })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    #[cfg(target_os = "linux")]
    pub fn open_below(&self, path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        system::open(self, path, flags)
    }

    /// Gives `ENOTDIR` where a file is in the way.
    pub fn try_stat(&self, path: &Path) -> rustix::io::Result<Stat> {
        system::stat(self, path)
    }

    pub fn stat(&self, path: &Path) -> Option<Stat> {
        self.try_stat(path).ok()
    }

    pub fn kind(&self, path: &Path) -> Option<FileType> {
        self.stat(path).map(|stat| FileType::from_raw_mode(stat.st_mode))
    }

    pub fn has(&self, path: &Path) -> bool {
        self.try_stat(path).is_ok()
    }

    pub fn is_dir(&self, path: &Path) -> bool {
        self.kind(path) == Some(FileType::Directory)
    }

    /// Empty where there is no such folder.
    pub fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, FileType)>> {
        let Some(fd) = present(system::open(self, folder, OFlags::DIRECTORY))? else { return Ok(Vec::new()) };
        let mut entries = Vec::new();
        for entry in sys::Dir::new(fd)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                FileType::Unknown => self.kind(&folder.join(name)).unwrap_or(FileType::Unknown),
                kind => kind,
            };
            if name != "." && name != ".." {
                entries.push((name.to_owned(), kind));
            }
        }
        Ok(entries)
    }

    /// Visits everything below `start`, parents first. A folder that cannot be listed counts as empty.
    pub fn walk(&self, start: &Path, mut visit: impl FnMut(&Path, FileType) -> Step) {
        let mut folders = vec![start.to_owned()];
        while let Some(folder) = folders.pop() {
            for (name, kind) in self.list(&folder).unwrap_or_default() {
                let path = folder.join(name);
                match visit(&path, kind) {
                    Step::Enter if kind == FileType::Directory => folders.push(path),
                    Step::Stop => return,
                    Step::Enter | Step::Skip => {}
                }
            }
        }
    }

    /// `None` where nothing is there. It never blocks on a pipe, and reads a file of ours whatever its mode.
    pub fn read(&self, path: &Path) -> io::Result<Option<Content>> {
        system::read(self, path)
    }

    /// Puts a new node at `path` in one step, so no descriptor or hard link of the old one reaches it.
    pub fn write(&self, path: &Path, content: &Content, durability: Durability) -> io::Result<()> {
        self.create_parents(path)?;
        let ((parent, name), mode) = (self.parent(path)?, Mode::from_raw_mode(content.mode as _));
        if content.file_type() == FileType::Directory {
            return match sys::mkdirat(&parent, name, mode | Mode::RWXU) {
                Err(Errno::EXIST) if self.is_dir(path) => Ok(()),
                made => Ok(made?),
            };
        }
        let temporary = format!("{STAGING}{}", random_hex::<8>());
        let create = || -> io::Result<()> {
            if let Some(target) = content.link_target() {
                sys::symlinkat(target, &parent, &temporary)?;
            } else if content.file_type() == FileType::RegularFile {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file = File::from(sys::openat(&parent, &temporary, flags, Mode::RUSR | Mode::WUSR)?);
                content.write_to(&mut file)?;
                sys::fchmod(&file, mode)?;
                content.modified.map_or(Ok(()), |time| file.set_modified(time))?;
                if durability == Durability::Synced {
                    file.sync_all()?;
                }
            } else {
                system::make_special(&parent, temporary.as_ref(), content.file_type(), mode)?;
            }
            Ok(sys::renameat(&parent, &temporary, &parent, name)?)
        };
        create().inspect_err(|_| _ = sys::unlinkat(&parent, &temporary, AtFlags::empty()))?;
        if durability == Durability::Synced {
            sys::fsync(system::open(self, parent_of(path), OFlags::DIRECTORY)?)?;
        }
        Ok(())
    }

    /// Copies one node; a folder arrives empty.
    pub fn copy(&self, from: &Path, into: &Self, to: &Path, durability: Durability) -> io::Result<()> {
        into.write(to, &self.read(from)?.ok_or(Errno::NOENT)?, durability)
    }

    /// Copies a node and all below it to the same path in `into`, and returns what it copied.
    pub fn copy_tree(&self, path: &Path, into: &Self, durability: Durability) -> io::Result<Vec<PathBuf>> {
        let mut paths = vec![path.to_owned()];
        self.walk(path, |path, _| {
            paths.push(path.to_owned());
            Step::Enter
        });
        paths.iter().try_for_each(|path| self.copy(path, into, path, durability))?;
        Ok(paths)
    }

    pub fn create_parents(&self, path: &Path) -> io::Result<()> {
        let missing: Vec<_> = path.ancestors().skip(1).take_while(|folder| !self.has(folder)).collect();
        for folder in missing.into_iter().rev() {
            let (parent, name) = self.parent(folder)?;
            match sys::mkdirat(parent, name, Mode::from_raw_mode(0o755)) {
                Err(Errno::EXIST) => {}
                made => made?,
            }
        }
        Ok(())
    }

    pub fn rename(&self, from: &Path, into: &Self, to: &Path) -> io::Result<()> {
        into.create_parents(to)?;
        let ((source, old), (target, new)) = (self.parent(from)?, into.parent(to)?);
        Ok(sys::renameat(source, old, target, new)?)
    }

    /// Removes a file, a link or an empty folder. One that is not there is no error.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        let Some(kind) = self.kind(path) else { return Ok(()) };
        let (parent, name) = self.parent(path)?;
        let flags = if kind == FileType::Directory { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        Ok(sys::unlinkat(parent, name, flags)?)
    }

    pub fn remove_tree(&self, path: &Path) -> io::Result<()> {
        let Some((parent, name)) = present(self.parent(path))? else { return Ok(()) };
        files::remove_tree(&system::path_of(&parent)?.join(name)).map_err(|error| error.cause)
    }

    /// Removes the folders above `path` for as long as they are empty.
    pub fn prune(&self, path: &Path) {
        let rmdir = |folder| {
            self.parent(folder).and_then(|(parent, name)| sys::unlinkat(parent, name, AtFlags::REMOVEDIR))
        };
        for folder in path.ancestors().skip(1) {
            if !matches!(rmdir(folder), Ok(()) | Err(Errno::NOENT)) {
                return;
            }
        }
    }

    /// Sets the permissions of anything but a link.
    pub fn set_mode(&self, path: &Path, mode: u32) -> io::Result<()> {
        system::set_mode(self, path, mode)
    }

    /// Waits until all that was written to the folder's file system is on the disk.
    pub fn sync(&self) -> io::Result<()> {
        system::sync(self)
    }

    fn parent<'a>(&self, path: &'a Path) -> rustix::io::Result<(OwnedFd, &'a OsStr)> {
        let name = path.file_name().ok_or(Errno::INVAL)?;
        Ok((system::open(self, parent_of(path), system::PASSAGE | OFlags::DIRECTORY)?, name))
    }
}

pub(crate) fn parent_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// A link or a file on the way means that the path itself does not exist.
fn present<T>(opened: rustix::io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        opened => Ok(Some(opened?)),
    }
}
