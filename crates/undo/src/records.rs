//! A workspace's records on disk, and their expiry.
//!
//! | Name | Holds |
//! |---|---|
//! | `ID/run.json` | the [`Record`] |
//! | `ID/log` | the run's steps; a process that may add to it holds a shared lock on it |
//! | `ID/versions/` | the kept versions, and the last index that the run wrote to each git directory |
//! | `ID/held/` | what earlier runs had left held, and this one changed |
//! | `ID/snapshot`, `ID/before/` | the workspace before a run with no view, until that has ended |
//! | `ID/hidden-values`, `ID/evidence` | empty files that say why a record outlasts the usual bounds |

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anteroom_base::files::{self, Durability};
use anteroom_base::stored::{Stored, StoredError, exact_path};
use anteroom_base::{FileError, OnPath, RunId};
use anteroom_folder::{Folder, Step};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::history::{History, Version};
use crate::stamp::Stamp;

const HEADER: &str = "run.json";
pub(crate) const LOG: &str = "log";
pub(crate) const VERSIONS: &str = "versions";
const HIDDEN_VALUES: &str = "hidden-values";
const EVIDENCE: &str = "evidence";
/// A record with the last copy of a hidden value lasts at least this long, whatever the bounds.
const HIDDEN_VALUE_DAYS: u16 = 14;

/// The folder of one workspace's records.
#[derive(Debug)]
pub struct Records(pub(crate) Folder);

/// What is known of one run or undo without reading its log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub id: RunId,
    /// For an undo, the run or undo that it reversed.
    pub undoes: Option<RunId>,
    /// Empty, unless the run worked in a linked worktree and this is the record of its git directory.
    #[serde(with = "exact_path")]
    pub worktree: PathBuf,
    /// By the clock of the file system.
    pub started: Timestamp,
    /// `None` while it is live, and after a kill.
    pub ended: Option<Timestamp>,
    /// The size of the kept versions, once the run has ended.
    pub bytes: Option<u64>,
}

impl Stored for Record {
    const VERSION: u32 = 1;
}

/// How long records last, and how much they may keep together.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub days: u16,
    pub bytes: u64,
}

impl Record {
    /// Describes a run that starts now.
    pub fn new(id: RunId) -> Self {
        // On Linux, file times come from the coarse clock.
        #[cfg(target_os = "linux")]
        let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
        #[cfg(not(target_os = "linux"))]
        let now = rustix::time::clock_gettime(rustix::time::ClockId::Realtime);
        let started = Timestamp::new(now.tv_sec, now.tv_nsec as _).unwrap_or_default();
        Self {
            id,
            undoes: None,
            worktree: PathBuf::new(),
            started,
            ended: None,
            bytes: None,
        }
    }

    /// Returns the path, among the records, of one of this record's files.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        Path::new(self.id.as_str()).join(name)
    }

    pub(crate) fn version_path(&self, file: &str) -> PathBuf {
        self.path(VERSIONS).join(file)
    }
}

impl Records {
    pub fn open(path: &Path) -> Result<Self, FileError> {
        files::create_private_dir(path)?;
        Folder::open(path).map(Self)
    }

    /// The folder to which the paths of kept versions are relative.
    pub fn folder(&self) -> &Folder {
        &self.0
    }

    /// Lists the records, the one that was last added to first.
    pub fn list(&self) -> Result<Vec<Record>, StoredError> {
        let names = self.0.list("".as_ref()).on_path("list", self.0.path())?;
        let ids = names
            .into_iter()
            .filter_map(|(name, _)| name.to_str()?.parse().ok());
        let mut records = ids
            .filter_map(|id| self.get(&id).transpose())
            .collect::<Result<Vec<_>, _>>()?;
        records.sort_by_cached_key(|record| {
            std::cmp::Reverse((self.last_change(record), record.started))
        });
        Ok(records)
    }

    /// A record whose `run.json` is lost or damaged still opens, since the log has all that an undo needs.
    pub fn get(&self, id: &RunId) -> Result<Option<Record>, StoredError> {
        let bare = Record {
            started: Timestamp::UNIX_EPOCH,
            ..Record::new(id.clone())
        };
        if !self.0.is_dir(id.as_str().as_ref()) {
            return Ok(None);
        }
        match Record::load(&self.absolute(&bare, HEADER)) {
            Ok(Some(record)) if record.id == *id => Ok(Some(record)),
            Ok(_) | Err(StoredError::Damaged { .. }) => Ok(Some(bare)),
            Err(error) => Err(error),
        }
    }

    pub fn history(&self, record: &Record, host: &Folder) -> Result<History, FileError> {
        let log = self.absolute(record, LOG);
        match File::open(&log) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(History::default()),
            opened => opened
                .and_then(|file| History::read(file, host))
                .on_path("read", &log),
        }
    }

    /// Returns when the record's log was last added to.
    pub fn last_change(&self, record: &Record) -> Timestamp {
        let stat = self
            .0
            .stat(&record.path(LOG))
            .or_else(|| self.0.stat(record.id.as_str().as_ref()));
        stat.and_then(|stat| Timestamp::new(stat.st_mtime, stat.st_mtime_nsec as _).ok())
            .unwrap_or_default()
    }

    /// Returns where `record` keeps `version`, unless an undo has put it back.
    pub fn location(&self, record: &Record, version: &Version) -> Option<PathBuf> {
        Some(record.version_path(version.file.as_ref()?)).filter(|path| self.0.has(path))
    }

    /// Finds every kept version of every record, by its file's name and its stamp.
    pub(crate) fn all_versions(&self, host: &Folder) -> HashMap<(OsString, Stamp), PathBuf> {
        let mut all = HashMap::new();
        for record in self.list().unwrap_or_default() {
            for (path, version) in self.history(&record, host).unwrap_or_default().versions() {
                if let Some((name, location)) =
                    path.file_name().zip(self.location(&record, version))
                {
                    all.insert((name.to_owned(), version.stamp), location);
                }
            }
        }
        all
    }

    pub fn has_hidden_values(&self, record: &Record) -> bool {
        self.0.has(&record.path(HIDDEN_VALUES))
    }

    pub(crate) fn mark_hidden_values(&self, record: &Record) -> io::Result<()> {
        File::create(self.absolute(record, HIDDEN_VALUES)).map(drop)
    }

    /// Exempts a record from expiry, or ends that.
    pub fn set_evidence(&self, record: &Record, is_evidence: bool) -> Result<(), FileError> {
        let marker = self.absolute(record, EVIDENCE);
        if is_evidence {
            File::create(&marker).map(drop).on_path("create", &marker)
        } else {
            files::remove_tree(&marker)
        }
    }

    pub fn size(&self, record: &Record) -> u64 {
        record.bytes.unwrap_or_else(|| {
            let mut total = 0;
            self.0.walk(&record.path(VERSIONS), |path, _| {
                total += self
                    .0
                    .stat(path)
                    .map_or(0, |stat| stat.st_size.cast_unsigned());
                Step::Enter
            });
            total
        })
    }

    /// Removes the records that are too old, and then the oldest ones until the rest fit. The newest one
    /// that keeps anything always fits. Returns how many were removed.
    pub fn expire(&self, bounds: Bounds) -> Result<usize, StoredError> {
        let mut total = 0_u64;
        let mut removed = 0;
        for record in self.list()? {
            let has_values = self.has_hidden_values(&record);
            let days = if has_values {
                bounds.days.max(HIDDEN_VALUE_DAYS)
            } else {
                bounds.days
            };
            let age = Timestamp::now().duration_since(self.last_change(&record));
            let is_first = total == 0;
            total = total.saturating_add(self.size(&record));
            let is_over = total > bounds.bytes && !is_first && !has_values;
            if is_over || age >= SignedDuration::from_hours(24 * i64::from(days)) {
                removed += usize::from(self.remove(&record)?);
            }
        }
        Ok(removed)
    }

    /// Returns whether a process may still add to the record.
    pub fn is_live(&self, record: &Record) -> bool {
        let log = File::open(self.absolute(record, LOG));
        log.is_ok_and(|log| matches!(log.try_lock(), Err(fs::TryLockError::WouldBlock)))
    }

    /// Returns the folder for the held content of earlier runs that this one changed.
    pub fn held_versions(&self, record: &Record) -> PathBuf {
        self.absolute(record, "held")
    }

    /// Deletes a record for good. Returns false, and leaves it, if it is evidence or its run has not ended.
    pub fn remove(&self, record: &Record) -> Result<bool, FileError> {
        if self.is_live(record)
            || self.0.has(&record.path(EVIDENCE))
            || self.0.has(&record.path(crate::snapshot::MANIFEST))
        {
            return Ok(false);
        }
        files::remove_tree(&self.0.path().join(record.id.as_str())).map(|()| true)
    }

    pub(crate) fn save(&self, record: &Record) -> io::Result<()> {
        record
            .save(&self.absolute(record, HEADER), Durability::Cached)
            .map_err(|error| match error {
                StoredError::File(error) => error.cause,
                other => io::Error::other(other),
            })
    }

    pub(crate) fn absolute(&self, record: &Record, name: &str) -> PathBuf {
        self.0.path().join(record.path(name))
    }
}
