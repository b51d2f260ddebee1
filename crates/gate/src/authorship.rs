//! What each run of a workspace wrote, and what the person wrote meanwhile.

use std::cell::RefCell;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anteroom_base::files::{self, Durability};
use anteroom_base::stored::{Stored, Versioned, exact_path};
use anteroom_base::{Dirs, OnPath};
use serde::{Deserialize, Serialize, Serializer};

use crate::{Error, Origin, Run};

/// One file for each run, so that runs at the same time need no lock.
pub struct AuthorshipLog(PathBuf);

/// A file as it was when a run ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Written {
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    /// Of its bytes or its link's target, in hex. `None` for a deletion.
    pub sha256: Option<String>,
    pub origin: Origin,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RunRecord<Files = Vec<Written>> {
    pub run: Run,
    pub files: Files,
}

impl Stored for RunRecord {
    const VERSION: u32 = 1;
}

/// A list that is saved as it is made, since a run may have written a million files.
struct Streamed<I>(RefCell<I>);

impl<I: Iterator<Item = Written>> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&mut *self.0.borrow_mut())
    }
}

/// Longer than branches live. What an expired record covered is unknown again.
const KEPT_FOR: Duration = Duration::from_hours(180 * 24);

impl AuthorshipLog {
    /// A larger file is not hashed, so its origin is unknown.
    pub const MAX_FILE_BYTES: usize = anteroom_repo::MAX_OBJECT_BYTES;

    pub fn of(dirs: &Dirs, workspace: &Path) -> Self {
        Self(dirs.workspace(workspace).join("provenance"))
    }

    pub fn record(&self, run: Run, files: impl Iterator<Item = Written>) -> Result<(), Error> {
        files::create_private_dir(&self.0)?;
        let path = self.0.join(run.id.as_str()).with_extension("json");
        let body = RunRecord {
            run,
            files: Streamed(RefCell::new(files)),
        };
        Versioned {
            version: <RunRecord>::VERSION,
            body,
        }
        .save(&path, Durability::Cached)?;
        let age = |path: &Path| path.metadata().ok()?.modified().ok()?.elapsed().ok();
        let mut expired = self
            .paths()?
            .into_iter()
            .filter(|path| age(path) > Some(KEPT_FOR));
        Ok(expired.try_for_each(|path| files::remove_tree(&path))?)
    }

    pub(crate) fn records(&self) -> Result<impl Iterator<Item = Result<RunRecord, Error>>, Error> {
        Ok(self
            .paths()?
            .into_iter()
            .filter_map(|path| RunRecord::load(&path).map_err(Error::from).transpose()))
    }

    fn paths(&self) -> Result<Vec<PathBuf>, Error> {
        let mut paths = files_in(&self.0)?;
        paths.retain(|path| path.extension() == Some("json".as_ref()));
        Ok(paths)
    }
}

/// Returns the plain files of a folder that need not exist, in order.
pub(crate) fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.on_path("list", folder)?,
    };
    let plain = entries
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    let mut paths: Vec<_> = plain.map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}
