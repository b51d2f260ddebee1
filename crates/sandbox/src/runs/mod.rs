//! The record of each run, and the scratch folder that it proves to be anteroom's.
//!
//! A manifest is written before its scratch is made and changed only under the run's lock, so no
//! scratch exists without one, and `keep` cannot race with the end of the run.

mod manifest;
mod scratch;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anteroom_base::files::{self, Durability, Lock};
use anteroom_base::stored::{Stored, StoredError};
use anteroom_base::{Dirs, Escaped, FileError, OnPath, RunId};

pub use manifest::{Manifest, Preflight, State};
pub use scratch::Scratch;

#[derive(Debug, thiserror::Error)]
pub enum RunsError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Stored(#[from] StoredError),
    #[error("there is no run {0}; `anteroom runs list` shows them")]
    Unknown(RunId),
    #[error("run {0} is still running; end it first")]
    Live(RunId),
    #[error("run {0} is kept as evidence; `anteroom runs keep --undo {0}` lets it be removed")]
    Kept(RunId),
    #[error(
        "{} is not the scratch that run {id} made, so it is left alone; delete it by hand if it should go",
        Escaped::path(folder)
    )]
    Unproven { id: RunId, folder: PathBuf },
}

/// Every run that the state folder has a record of.
pub struct Runs<'a> {
    dirs: &'a Dirs,
}

impl<'a> Runs<'a> {
    pub fn new(dirs: &'a Dirs) -> Self {
        Self { dirs }
    }

    /// Records the run, then makes its scratch. A failure leaves neither behind.
    pub fn begin(&self, manifest: &Manifest) -> Result<Scratch, RunsError> {
        let record = self.dirs.run(&manifest.id);
        let begun = (|| {
            files::create_private_dir(&record)?;
            manifest.save(&self.manifest_path(&manifest.id), Durability::Cached)?;
            Ok(Scratch::create(manifest)?)
        })();
        if begun.is_err() {
            let _ = Scratch::remove(manifest);
            let _ = files::remove_tree(&record);
        }
        begun
    }

    /// Records the run's end, and removes its scratch unless the run has been kept meanwhile.
    pub fn complete(&self, id: &RunId, status: u8) -> Result<Manifest, RunsError> {
        self.update(id, |manifest| {
            manifest.end(status);
            if manifest.state != State::Kept {
                Scratch::remove(manifest)?;
                manifest.state = State::Completed;
            }
            Ok(())
        })
    }

    /// Returns every run, oldest first, and an error for each record that cannot be read.
    pub fn list(&self) -> Result<(Vec<Manifest>, Vec<RunsError>), RunsError> {
        let folder = self.dirs.runs();
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Default::default()),
            entries => entries.on_path("list", &folder)?,
        };
        let mut manifests = Vec::new();
        let mut unreadable = Vec::new();
        for id in entries
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        {
            match self.get(&id) {
                Ok(manifest) => manifests.push(manifest),
                // Another process is making or removing it.
                Err(RunsError::Unknown(_)) => {}
                Err(error) => unreadable.push(error),
            }
        }
        manifests.sort_by_key(|manifest| manifest.started);
        Ok((manifests, unreadable))
    }

    /// Reads one run's manifest. A run whose owner has gone reads as abandoned, whether or not that
    /// has been recorded yet.
    pub fn get(&self, id: &RunId) -> Result<Manifest, RunsError> {
        let load = || {
            let found =
                Manifest::load(&self.manifest_path(id))?.filter(|manifest| manifest.id == *id);
            found.ok_or_else(|| RunsError::Unknown(id.clone()))
        };
        let manifest = load()?;
        if manifest.state != State::Running || manifest.is_live() {
            return Ok(manifest);
        }
        // The owner may have finished between the two looks.
        let mut manifest = load()?;
        if manifest.state == State::Running {
            manifest.state = State::Abandoned;
        }
        Ok(manifest)
    }

    /// Saves the abandoned state that [`Runs::get`] found.
    pub fn flag_abandoned(&self, id: &RunId) -> Result<Manifest, RunsError> {
        self.update(id, |_| Ok(()))
    }

    /// Preserves the record and whatever scratch there is, past the run's end and its expiry.
    pub fn keep(&self, id: &RunId, reason: Option<String>) -> Result<Manifest, RunsError> {
        self.update(id, |manifest| {
            manifest.state = State::Kept;
            manifest.kept_because = reason.or(manifest.kept_because.take());
            Ok(())
        })
    }

    pub fn stop_keeping(&self, id: &RunId) -> Result<Manifest, RunsError> {
        self.update(id, |manifest| {
            manifest.kept_because = None;
            manifest.state = match (
                manifest.is_live(),
                manifest.folder.symlink_metadata().is_ok(),
            ) {
                (true, _) => State::Running,
                (false, true) => State::Abandoned,
                (false, false) => State::Completed,
            };
            Ok(())
        })
    }

    /// Deletes the run's scratch and its record.
    pub fn remove(&self, id: &RunId) -> Result<(), RunsError> {
        let _lock = self.lock(id)?;
        let manifest = self.get(id)?;
        match manifest.state {
            State::Kept => return Err(RunsError::Kept(manifest.id)),
            State::Running => return Err(RunsError::Live(manifest.id)),
            State::Completed | State::Abandoned => Scratch::remove(&manifest)?,
        }
        Ok(files::remove_tree(&self.dirs.run(id))?)
    }

    fn update(
        &self,
        id: &RunId,
        change: impl FnOnce(&mut Manifest) -> Result<(), RunsError>,
    ) -> Result<Manifest, RunsError> {
        let _lock = self.lock(id)?;
        let mut manifest = self.get(id)?;
        change(&mut manifest)?;
        let durability = if manifest.state == State::Kept {
            Durability::Synced
        } else {
            Durability::Cached
        };
        manifest.save(&self.manifest_path(id), durability)?;
        Ok(manifest)
    }

    fn lock(&self, id: &RunId) -> Result<Lock, RunsError> {
        let record = self.dirs.run(id);
        if !is_real_folder(&record) {
            return Err(RunsError::Unknown(id.clone()));
        }
        Ok(Lock::wait(&record.join("lock"))?)
    }

    fn manifest_path(&self, id: &RunId) -> PathBuf {
        self.dirs.run(id).join("manifest.json")
    }
}

fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}
