//! Reading the real folders behind the view. No path here crosses a symbolic link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxBuildHasher;
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use crate::identities::ChangeTime;
pub use anteroom_folder::is;
use anteroom_hold::{Hold, Layer};

/// A real file that stands behind a path of the view.
#[derive(Clone, Copy)]
pub struct Found {
    pub layer: Layer,
    pub stat: Stat,
}

/// As much of a [`Found`] as tells whether it is still the same file, and whether it has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub layer: Layer,
    pub kind: FileType,
    pub inode: u64,
    pub changed: ChangeTime,
    /// A hash of the size, the mode and the modification time.
    looks: u64,
}

impl Found {
    pub fn of(file: impl AsFd, layer: Layer) -> io::Result<Self> {
        Ok(Self {
            layer,
            stat: fs::fstat(file)?,
        })
    }

    pub fn within(folder: impl AsFd, name: &OsStr, layer: Layer) -> io::Result<Self> {
        Ok(Self {
            layer,
            stat: fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?,
        })
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }

    pub fn size(&self) -> u64 {
        self.stat.st_size.cast_unsigned()
    }

    pub fn mode(&self) -> Mode {
        Mode::from_raw_mode(self.stat.st_mode)
    }

    pub fn has_other_names(&self) -> bool {
        self.kind() != FileType::Directory && self.stat.st_nlink > 1
    }

    pub fn stamp(&self) -> Stamp {
        let Stat {
            st_size,
            st_mode,
            st_mtime,
            st_mtime_nsec,
            st_ctime,
            st_ctime_nsec,
            ..
        } = self.stat;
        let looks = FxBuildHasher.hash_one((st_size, st_mode, st_mtime, st_mtime_nsec));
        let changed = (st_ctime, st_ctime_nsec as _);
        Stamp {
            layer: self.layer,
            kind: self.kind(),
            inode: self.stat.st_ino,
            changed,
            looks,
        }
    }
}

impl Stamp {
    pub fn looks_the_same(&self, other: &Self) -> bool {
        self.looks == other.looks
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.layer, self.kind, self.inode) == (other.layer, other.kind, other.inode)
    }
}

/// What the view shows at `path`.
pub fn find(hold: &Hold, path: &Path) -> io::Result<Found> {
    let layer = hold.locate(path);
    if layer == Layer::Mask && hold.hidden().failure(path).is_some() {
        // The file is there, though opening it fails. Its size would say something about the secret.
        let mut found = Found::of(point_at(hold, Layer::Host, path)?, layer)?;
        found.stat.st_size = 0;
        return Ok(found);
    }
    Found::of(point_at(hold, layer, path)?, layer)
}

/// A descriptor that names the file, or the link itself, without opening it.
pub fn point_at(hold: &Hold, layer: Layer, path: &Path) -> io::Result<OwnedFd> {
    open(hold, layer, path, OFlags::PATH)
}

/// Does not block on a FIFO that has taken the file's place.
pub fn open_to_read(hold: &Hold, layer: Layer, path: &Path) -> io::Result<File> {
    open(
        hold,
        layer,
        path,
        OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY,
    )
    .map(File::from)
}

pub fn read_link(hold: &Hold, path: &Path) -> io::Result<PathBuf> {
    let text = fs::readlinkat(point_at(hold, hold.locate(path), path)?, "", Vec::new())?;
    Ok(OsStr::from_bytes(text.as_bytes()).into())
}

/// The names in the folder that the view shows at `path`.
pub fn names(hold: &Hold, path: &Path) -> io::Result<Vec<OsString>> {
    if let Some(merged) = hold.entries(path)? {
        return Ok(merged);
    }
    let mut names = Vec::new();
    for entry in Dir::new(open(
        hold,
        Layer::Host,
        path,
        OFlags::RDONLY | OFlags::DIRECTORY,
    )?)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." {
            names.push(name.to_owned());
        }
    }
    Ok(names)
}

fn open(hold: &Hold, layer: Layer, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    if layer == Layer::Mask
        && let Some(errno) = hold.hidden().failure(path)
    {
        return Err(errno.into());
    }
    match hold.layer(layer).open_below(path, flags) {
        // The host has put a link or a file where the kernel remembers something else.
        Err(Errno::LOOP | Errno::NOTDIR) => Err(Errno::NOENT.into()),
        opened => Ok(opened?),
    }
}
