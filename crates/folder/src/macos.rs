//! Reaching a node without following a link, one name at a time. The functions that are plain POSIX are
//! tested on Linux too.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Component, Path};

use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::{Folder, parent_of, present};
use crate::content::Content;

/// Enough for a folder that is only passed through.
pub const PASSAGE: OFlags = OFlags::RDONLY;

const NO_LINK: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

pub fn open(folder: &Folder, path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    let (parent, name) = locate(folder, path)?;
    sys::openat(parent, name, flags | NO_LINK, Mode::empty())
}

pub fn stat(folder: &Folder, path: &Path) -> rustix::io::Result<Stat> {
    let (parent, name) = locate(folder, path)?;
    sys::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)
}

pub fn read(folder: &Folder, path: &Path) -> io::Result<Option<Content>> {
    let Some(Stat { st_mode, .. }) = present(stat(folder, path))? else {
        return Ok(None);
    };
    let ((parent, name), mode) = (locate(folder, path)?, st_mode as _);
    Ok(Some(match FileType::from_raw_mode(st_mode) {
        FileType::RegularFile => Content::of_file(open_file(folder, path, mode)?, mode)?,
        FileType::Symlink => Content::new(
            mode,
            sys::readlinkat(parent, name, Vec::new())?.into_bytes(),
        ),
        _ => Content::new(mode, Vec::new()),
    }))
}

pub fn set_mode(folder: &Folder, path: &Path, mode: u32) -> io::Result<()> {
    if FileType::from_raw_mode(stat(folder, path)?.st_mode) == FileType::Symlink {
        return Ok(());
    }
    // Only macOS has this flag, for a link that has taken the node's place since.
    let flags = if cfg!(target_os = "macos") {
        AtFlags::SYMLINK_NOFOLLOW
    } else {
        AtFlags::empty()
    };
    let (parent, name) = locate(folder, path)?;
    Ok(sys::chmodat(
        parent,
        name,
        Mode::from_raw_mode(mode as _),
        flags,
    )?)
}

pub fn open_file(folder: &Folder, path: &Path, mode: u32) -> io::Result<File> {
    let attempt = || open(folder, path, OFlags::RDONLY | OFlags::NONBLOCK).map(File::from);
    match attempt() {
        Err(Errno::ACCESS) => {
            set_mode(folder, path, mode | 0o400).map_err(|_| Errno::ACCESS)?;
            let file = attempt();
            set_mode(folder, path, mode)?;
            Ok(file?)
        }
        opened => Ok(opened?),
    }
}

/// The folder that `path` is in, and its name there.
fn locate<'a>(folder: &Folder, path: &'a Path) -> rustix::io::Result<(OwnedFd, &'a OsStr)> {
    if !path
        .components()
        .all(|step| matches!(step, Component::Normal(_) | Component::CurDir))
    {
        return Err(Errno::XDEV);
    }
    let mut parent = rustix::io::fcntl_dupfd_cloexec(&folder.fd, 0)?;
    for name in parent_of(path) {
        parent = sys::openat(
            parent,
            name,
            PASSAGE | OFlags::DIRECTORY | NO_LINK,
            Mode::empty(),
        )?;
    }
    Ok((parent, path.file_name().unwrap_or(".".as_ref())))
}

#[cfg(target_os = "macos")]
pub fn make_special(_: &OwnedFd, _: &OsStr, _: FileType, _: Mode) -> io::Result<()> {
    Err(io::Error::new(
        io::ErrorKind::Unsupported,
        "a pipe or socket cannot be copied on macOS",
    ))
}

#[cfg(target_os = "macos")]
pub fn create_nameless(_: &OwnedFd) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(target_os = "macos")]
pub fn reflink(_: &File, _: &File) -> bool {
    false
}

#[cfg(target_os = "macos")]
pub fn sync(folder: &Folder) -> io::Result<()> {
    sys::sync();
    Ok(sys::fcntl_fullfsync(&folder.fd)?)
}

/// A path to an open folder.
#[cfg(target_os = "macos")]
pub fn path_of(folder: &OwnedFd) -> io::Result<std::path::PathBuf> {
    use std::os::unix::ffi::OsStrExt;
    Ok(OsStr::from_bytes(sys::getpath(folder)?.as_bytes()).into())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn nodes_are_read_and_changed_where_they_are_and_never_through_a_link() {
        let place = tempfile::tempdir().unwrap();
        fs::create_dir_all(place.path().join("top/real")).unwrap();
        fs::write(place.path().join("top/real/file"), "inside").unwrap();
        fs::write(place.path().join("outside"), "outside").unwrap();
        symlink("real", place.path().join("top/folder-link")).unwrap();
        symlink("../outside", place.path().join("top/file-link")).unwrap();
        let top = Folder::open(&place.path().join("top")).unwrap();
        let bytes =
            |path: &str| read(&top, path.as_ref()).map(|found| Some(found?.bytes()?.to_owned()));

        set_mode(&top, "real/file".as_ref(), 0o200).unwrap();
        assert_eq!(bytes("real/file").unwrap().unwrap(), b"inside");
        assert_eq!(
            stat(&top, "real/file".as_ref()).unwrap().st_mode & 0o777,
            0o200
        );
        assert!(FileType::from_raw_mode(stat(&top, "".as_ref()).unwrap().st_mode).is_dir());

        assert_eq!(bytes("file-link").unwrap().unwrap(), b"../outside");
        assert_eq!(bytes("folder-link/file").unwrap(), None);
        assert!(
            bytes("../outside").is_err()
                && open(&top, "folder-link".as_ref(), OFlags::DIRECTORY).is_err()
        );
        set_mode(&top, "file-link".as_ref(), 0o444).unwrap();
        assert!(
            !place
                .path()
                .join("outside")
                .metadata()
                .unwrap()
                .permissions()
                .readonly()
        );
    }
}
