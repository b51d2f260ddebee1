//! Which files a scan reads.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::{Cause, Skipped};

/// Views of the kernel, whose files are endless or block.
const KERNEL_FOLDERS: [&str; 2] = ["/proc", "/sys"];

/// Files and folders, and everything below them. Links below them are not followed. FIFOs, sockets
/// and devices store nothing, and are passed over.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scope {
    /// No `PathBuf`, which cannot be serialised unless it is UTF-8.
    roots: Vec<OsString>,
    /// Canonical paths of files that are meant to hold secrets.
    excluded: Vec<OsString>,
}

impl Scope {
    /// Resolves each root's links, and drops those that another root covers.
    pub fn new(roots: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut roots: Vec<_> = roots
            .into_iter()
            .map(|root| root.canonicalize().unwrap_or(root))
            .collect();
        roots.sort();
        roots.dedup_by(|inner, outer| inner.starts_with(outer));
        Self {
            roots: roots.into_iter().map(Into::into).collect(),
            excluded: Vec::new(),
        }
    }

    pub fn exclude(&mut self, file: &Path) {
        self.excluded.extend(file.canonicalize().map(Into::into));
    }

    pub fn files(&self) -> impl Iterator<Item = Result<PathBuf, Skipped>> + Send {
        let is_stored = |entry: &walkdir::DirEntry| {
            !KERNEL_FOLDERS
                .iter()
                .any(|folder| entry.path().as_os_str() == *folder)
        };
        let entries = self
            .roots
            .iter()
            .flat_map(move |root| WalkDir::new(root).into_iter().filter_entry(is_stored));
        entries.filter_map(|entry| match entry {
            Ok(entry) if entry.file_type().is_file() => self
                .excluded
                .iter()
                .all(|excluded| excluded != entry.path())
                .then(|| Ok(entry.into_path())),
            Ok(entry) if entry.depth() == 0 && !entry.file_type().is_dir() => {
                Some(Err(Skipped::new(
                    entry.path(),
                    Cause::Unsupported,
                    "is not a regular file or a folder",
                )))
            }
            Ok(_) => None,
            Err(error) => {
                let cause = error
                    .io_error()
                    .filter(|cause| cause.kind() != ErrorKind::NotFound || error.depth() == 0)?;
                Some(Err(Skipped::new(
                    error.path().unwrap_or(Path::new("")),
                    Cause::Unreadable,
                    cause.to_string(),
                )))
            }
        })
    }
}
