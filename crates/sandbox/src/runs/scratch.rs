//! The folder that holds all that a run may write and that dies with it.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anteroom_base::{FileError, OnPath, files};

use super::{Manifest, RunsError};
use crate::Identity;

/// Holds the run's id. The agent sees only folders beside it, so it can neither forge nor remove it.
const MARKER: &str = "anteroom-run";

/// Backup tools skip a folder with this file in it; the first line is the standard's signature.
const CACHE_TAG: &str =
    "Signature: 8a477f597d28d172789f06886806bc55\n# The scratch of an anteroom run.\n";

#[derive(Clone, Debug)]
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Returns the folder that is `/tmp` inside.
    pub fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    /// Returns the folder that is `/var/tmp` inside.
    pub fn var_tmp(&self) -> PathBuf {
        self.0.join("var-tmp")
    }

    /// Returns the door: the folder of files and sockets that the supervisor offers, which is
    /// read-only inside.
    pub fn door(&self) -> PathBuf {
        self.0.join("door")
    }

    /// Returns the home of an ephemeral run.
    pub fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    pub(super) fn create(manifest: &Manifest) -> Result<Self, FileError> {
        let scratch = Self::at(&manifest.folder);
        // Not recursive: in a shared temporary folder, one that exists already is someone else's.
        let make = |folder: &Path| {
            fs::DirBuilder::new()
                .mode(0o700)
                .create(folder)
                .on_path("create", folder)
        };
        make(&scratch.0)?;
        for (name, content) in [
            (MARKER, manifest.id.as_str()),
            ("CACHEDIR.TAG", CACHE_TAG),
            (".nobackup", ""),
        ] {
            let file = scratch.0.join(name);
            fs::write(&file, content).on_path("write", &file)?;
        }
        [scratch.tmp(), scratch.var_tmp(), scratch.door()]
            .iter()
            .try_for_each(|folder| make(folder))?;
        Ok(scratch)
    }

    /// Deletes the folder only if it is the one that this manifest's run made.
    pub(super) fn remove(manifest: &Manifest) -> Result<(), RunsError> {
        let folder = &manifest.folder;
        let found = match folder.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            found => found.on_path("inspect", folder)?,
        };
        let unproven = || RunsError::Unproven {
            id: manifest.id.clone(),
            folder: folder.clone(),
        };
        let ours = found.is_dir() && found.uid() == Identity::current().uid;
        if !ours || folder.canonicalize().on_path("inspect", folder)? != *folder {
            return Err(unproven());
        }
        // An owner that died before writing the marker left an empty file or nothing at all.
        let marker = folder.join(MARKER);
        let proven = fs::read(&marker).is_ok_and(|id| id == manifest.id.as_str().as_bytes());
        let entries: Vec<_> = fs::read_dir(folder)
            .on_path("list", folder)?
            .flatten()
            .map(|entry| entry.path())
            .collect();
        if !proven && entries.iter().any(|entry| *entry != marker) {
            return Err(unproven());
        }
        // The marker goes last, so that an interrupted removal can be finished.
        entries
            .iter()
            .filter(|entry| **entry != marker)
            .try_for_each(|entry| files::remove_tree(entry))?;
        Ok(files::remove_tree(folder)?)
    }
}
