//! Atomic writes, private folders and locks, with errors that name their file.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::Escaped;
pub use crate::tree::remove_tree;

/// What failed, on which file, and what to do where the cause has a remedy.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}{}", Escaped::path(path), remedy(cause))]
pub struct FileError {
    pub action: &'static str,
    pub path: PathBuf,
    pub cause: io::Error,
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "; free some space on that disk and try again"
        }
        _ => "",
    }
}

/// Adds the action and the path to an I/O error: `fs::read(path).on_path("read", path)?`.
pub trait OnPath<T> {
    fn on_path(self, action: &'static str, path: impl AsRef<Path>) -> Result<T, FileError>;
}

impl<T, E: Into<io::Error>> OnPath<T> for Result<T, E> {
    fn on_path(self, action: &'static str, path: impl AsRef<Path>) -> Result<T, FileError> {
        self.map_err(|cause| FileError {
            action,
            path: path.as_ref().to_owned(),
            cause: cause.into(),
        })
    }
}

/// Returns a path that, on Linux, leads to exactly this open file, whatever has become of its name.
pub fn by_descriptor(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// Whether a write must survive a power cut, or only a crash of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    Synced,
    Cached,
}

/// Replaces `path` in one step, so that a reader sees the old content or the new and never a mix.
pub fn write_atomic(
    path: &Path,
    content: &[u8],
    mode: u32,
    durability: Durability,
) -> Result<(), FileError> {
    stream_atomic(path, mode, durability, |out| out.write_all(content))
}

/// Does what [`write_atomic`] does, for content that need not be in memory at once.
pub fn stream_atomic(
    path: &Path,
    mode: u32,
    durability: Durability,
    content: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<(), FileError> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let write = || -> io::Result<()> {
        let file = tempfile::Builder::new()
            .prefix(".anteroom-")
            .tempfile_in(folder)?;
        let mut out = BufWriter::new(file.as_file());
        content(&mut out)?;
        out.into_inner()?;
        file.as_file()
            .set_permissions(Permissions::from_mode(mode))?;
        if durability == Durability::Synced {
            file.as_file().sync_all()?;
        }
        file.persist(path)?;
        if durability == Durability::Synced {
            File::open(folder)?.sync_all()?;
        }
        Ok(())
    };
    write().on_path("write", path)
}

/// Returns the file's bytes, or `None` where there is no such file.
pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, FileError> {
    match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).on_path("read", path),
    }
}

/// Creates a folder, and its missing parents, with mode 0700.
pub fn create_private_dir(path: &Path) -> Result<(), FileError> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .on_path("create", path)
}

/// A lock, exclusive unless it is [`Lock::shared`], which ends when it is dropped or its process dies.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    pub fn wait(path: &Path) -> Result<Self, FileError> {
        let lock = Self::open(path)?;
        lock.0.lock().on_path("lock", path)?;
        Ok(lock)
    }

    /// Excludes only the exclusive kind, and sets the file's time, so that it also tells of its last use.
    pub fn shared(path: &Path) -> Result<Self, FileError> {
        let lock = Self::open(path)?;
        lock.0
            .lock_shared()
            .and_then(|()| lock.0.set_modified(SystemTime::now()))
            .on_path("lock", path)?;
        Ok(lock)
    }

    /// Takes the lock without waiting. Returns `None` while another process holds it.
    pub fn attempt(path: &Path) -> Result<Option<Self>, FileError> {
        let lock = Self::open(path)?;
        match lock.0.try_lock() {
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            locked => locked.map(|()| Some(lock)).on_path("lock", path),
        }
    }

    fn open(path: &Path) -> Result<Self, FileError> {
        File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(path)
            .map(Self)
            .on_path("open", path)
    }
}
