//! Deleting a folder that an agent has filled.

use std::ffi::CString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, chmodat, openat, renameat, unlinkat};
use rustix::io::Errno;
use rustix::path::Arg;

use crate::secret::random_hex;
use crate::{FileError, OnPath};

/// Removes a file, a link or a whole folder; one that is not there is no error. It follows no link,
/// and copes with folders that are unreadable or nested to any depth, which `remove_dir_all` does not.
pub fn remove_tree(path: &Path) -> Result<(), FileError> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => empty_folder(path).and_then(|()| fs::remove_dir(path)),
        _ => fs::remove_file(path),
    }
    .on_path("remove", path)
}

/// Lifts each nested folder up to the top before it is emptied, so depth costs no stack or descriptor.
fn empty_folder(path: &Path) -> io::Result<()> {
    let top = open_folder(CWD, path)?;
    let mut folders = remove_files(&top)?;
    while let Some(name) = folders.pop() {
        let folder = open_folder(top.as_fd(), name.as_c_str())?;
        for nested in remove_files(&folder)? {
            if unlinkat(&folder, &nested, AtFlags::REMOVEDIR).is_err() {
                // Moving a folder needs the right to write it.
                open_folder(folder.as_fd(), nested.as_c_str())?;
                let lifted = CString::new(random_hex::<12>())?;
                renameat(&folder, &nested, &top, &lifted)?;
                folders.push(lifted);
            }
        }
        unlinkat(&top, &name, AtFlags::REMOVEDIR)?;
    }
    Ok(())
}

/// Opens a folder, never a link to one, and makes it the owner's to list and change.
fn open_folder(parent: BorrowedFd, name: impl Arg + Copy) -> io::Result<OwnedFd> {
    let open = || {
        openat(
            parent,
            name,
            OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            Mode::empty(),
        )
    };
    let folder = match open() {
        Err(Errno::ACCESS) => {
            chmodat(parent, name, Mode::RWXU, AtFlags::empty()).and_then(|()| open())
        }
        opened => opened,
    }?;
    if !Mode::from_raw_mode(rustix::fs::fstat(&folder)?.st_mode).contains(Mode::RWXU) {
        rustix::fs::fchmod(&folder, Mode::RWXU)?;
    }
    Ok(folder)
}

/// Unlinks all that is not a folder, and returns the names of the folders.
fn remove_files(folder: &OwnedFd) -> io::Result<Vec<CString>> {
    let mut folders = Vec::new();
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if name != c"." && name != c".." {
            match unlinkat(folder, name, AtFlags::empty()) {
                Err(Errno::ISDIR | Errno::PERM) => folders.push(name.to_owned()),
                removed => removed?,
            }
        }
    }
    Ok(folders)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn removes_deep_and_closed_folders_and_spares_what_links_point_at() {
        let place = tempfile::tempdir().unwrap();
        let doomed = place.path().join("doomed");
        let spared = place.path().join("spared");
        fs::create_dir_all(doomed.join("closed/inner")).unwrap();
        fs::create_dir_all(spared.join("file")).unwrap();
        symlink(&spared, doomed.join("closed/inner/link")).unwrap();
        fs::set_permissions(doomed.join("closed"), fs::Permissions::from_mode(0o000)).unwrap();
        let mut deepest = open_folder(CWD, doomed.as_path()).unwrap();
        for _ in 0..3000 {
            rustix::fs::mkdirat(&deepest, "d", Mode::RWXU).unwrap();
            deepest = open_folder(deepest.as_fd(), "d").unwrap();
        }

        remove_tree(&doomed).unwrap();

        assert!(!doomed.exists());
        assert!(spared.join("file").exists());
    }
}
