//! Reaching a node without following a link, by `openat2` and `O_PATH`.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anteroom_base::files::by_descriptor;
use rustix::fs::{self as sys, FileType, Mode, OFlags, ResolveFlags, Stat};

use super::{Folder, present};
use crate::content::Content;

/// Enough for a folder that is only passed through.
pub const PASSAGE: OFlags = OFlags::PATH;

pub fn open(folder: &Folder, path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    let path = if path.as_os_str().is_empty() {
        Path::new(".")
    } else {
        path
    };
    let (flags, resolve) = (
        flags | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS,
    );
    sys::openat2(&folder.fd, path, flags, Mode::empty(), resolve)
}

pub fn stat(folder: &Folder, path: &Path) -> rustix::io::Result<Stat> {
    sys::fstat(open(folder, path, OFlags::PATH)?)
}

pub fn read(folder: &Folder, path: &Path) -> io::Result<Option<Content>> {
    let Some(node) = present(open(folder, path, OFlags::PATH))? else {
        return Ok(None);
    };
    let mode = sys::fstat(&node)?.st_mode;
    Ok(Some(match FileType::from_raw_mode(mode) {
        FileType::RegularFile => Content::of_file(reopen(&node, mode)?, mode)?,
        FileType::Symlink => {
            Content::new(mode, sys::readlinkat(&node, "", Vec::new())?.into_bytes())
        }
        _ => Content::new(mode, Vec::new()),
    }))
}

pub fn open_file(folder: &Folder, path: &Path, mode: u32) -> io::Result<File> {
    let node = open(folder, path, OFlags::PATH)?;
    if FileType::from_raw_mode(sys::fstat(&node)?.st_mode) != FileType::RegularFile {
        return Err(rustix::io::Errno::STALE.into());
    }
    reopen(&node, mode)
}

/// Makes a file with no name on the file system of `folder`.
pub fn create_nameless(folder: &OwnedFd) -> io::Result<File> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    Ok(sys::openat(folder, ".", flags, Mode::RUSR | Mode::WUSR)?.into())
}

/// Makes `target` share the blocks of `source`, and returns whether the file system can.
pub fn reflink(source: &File, target: &File) -> bool {
    sys::ioctl_ficlone(target, source).is_ok()
}

pub fn set_mode(folder: &Folder, path: &Path, mode: u32) -> io::Result<()> {
    let node = open(folder, path, OFlags::PATH)?;
    if FileType::from_raw_mode(sys::fstat(&node)?.st_mode) == FileType::Symlink {
        return Ok(());
    }
    fs::set_permissions(by_descriptor(&node), Permissions::from_mode(mode & 0o7777))
}

pub fn make_special(parent: &OwnedFd, name: &OsStr, kind: FileType, mode: Mode) -> io::Result<()> {
    Ok(sys::mknodat(parent, name, kind, mode, 0)?)
}

pub fn sync(folder: &Folder) -> io::Result<()> {
    Ok(sys::syncfs(&folder.fd)?)
}

/// A path to an open folder.
pub fn path_of(folder: &OwnedFd) -> io::Result<PathBuf> {
    Ok(by_descriptor(folder))
}

fn reopen(node: &OwnedFd, mode: u32) -> io::Result<File> {
    let path = by_descriptor(node);
    match File::open(&path) {
        Err(denied) if denied.kind() == ErrorKind::PermissionDenied => {
            fs::set_permissions(&path, Permissions::from_mode(mode | 0o400)).map_err(|_| denied)?;
            let file = File::open(&path);
            fs::set_permissions(&path, Permissions::from_mode(mode))?;
            file
        }
        opened => opened,
    }
}
