//! One run's record while it is being written, with what the run is known to have written itself.

use std::fs::File;
use std::hash::{BuildHasher, Hash};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use anteroom_base::files;
use anteroom_base::secret::random_hex;
use anteroom_folder::Folder;
use jiff::Timestamp;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use rustix::fs::Stat;

use crate::history::Left;
use crate::log::{self, Entry};
use crate::moves::Moves;
use crate::records::{LOG, Record, Records, VERSIONS};
use crate::stamp::Stamp;

/// It makes its record with the first step, so a run that changes nothing leaves none.
pub struct Recorder {
    pub(crate) records: Arc<Records>,
    pub(crate) record: Record,
    files: OnceLock<Files>,
    memory: Mutex<Memory>,
    /// Starts the names of this process's versions, since a release may add to the same record.
    prefix: String,
}

pub(crate) struct Files {
    log: File,
    pub versions: Folder,
}

#[derive(Default)]
pub(crate) struct Memory {
    /// A hash of the stamp of each node that the run wrote, by inode. A run may write a million files.
    own: FxHashMap<u64, u64>,
    /// A hash of each path at which the run destroyed something of the person's.
    destroyed: FxHashSet<u64>,
    /// The first path of each file of the person's that the run removed, or wrote through a hard link.
    pub removed_or_shared: Vec<PathBuf>,
    pub moves: Moves,
    pub left_out: FxHashSet<PathBuf>,
    pub is_on_another_file_system: bool,
    pub tally: Tally,
    versions: u64,
}

/// What a run has kept so far, for its receipt.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub files: u64,
    pub bytes: u64,
    /// The folders of build output and the environments that the run removed.
    pub removed_and_not_kept: Vec<PathBuf>,
    /// The files that a run with no view changed, and that had been too large to copy before it.
    pub too_large: Vec<PathBuf>,
    /// Why a version could not be kept, so that the call which would have destroyed it failed.
    pub refusal: Option<String>,
    /// Why a step that destroyed nothing is missing from the log.
    pub gap: Option<String>,
}

impl Recorder {
    /// Adds to `record`, which need not exist yet.
    pub fn new(records: Arc<Records>, record: Record) -> Self {
        Self {
            records,
            record,
            files: OnceLock::new(),
            memory: Mutex::default(),
            prefix: random_hex::<4>(),
        }
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Makes the record if it does not exist, for a run whose only change may be a held file.
    pub fn start(&self) -> io::Result<()> {
        self.files().map(drop)
    }

    /// Notes that an undo dropped the held item at `path`.
    pub fn note_discard(&self, path: &Path) -> io::Result<()> {
        self.log(&Entry::Discarded { path: path.into() })
    }

    /// Notes that an undo held an item at `path` again.
    pub fn note_held(&self, path: &Path) -> io::Result<()> {
        self.log(&Entry::Held { path: path.into() })
    }

    /// Lists the person's files that the run removed or wrote through a hard link, by their first paths.
    /// The paths that the run named need not show these.
    pub fn take_removed_or_shared(&self) -> Vec<PathBuf> {
        std::mem::take(&mut self.memory().removed_or_shared)
    }

    /// Notes that a kept version has hidden values which the host will no longer have.
    pub fn note_hidden_values(&self) -> io::Result<()> {
        self.start()?;
        self.records.mark_hidden_values(&self.record)
    }

    /// Ends the record. Returns `None` where no step made one.
    pub fn finish(&self) -> Option<Tally> {
        let tally = std::mem::take(&mut *self.memory()).tally;
        if self.files.get().is_none() && tally.refusal.is_none() && tally.gap.is_none() {
            return None;
        }
        // Without its size, a record is measured when that is needed.
        drop(self.records.save(&Record {
            bytes: Some(tally.bytes),
            ended: Some(Timestamp::now()),
            ..self.record.clone()
        }));
        Some(tally)
    }

    pub(crate) fn files(&self) -> io::Result<&Files> {
        if let Some(files) = self.files.get() {
            return Ok(files);
        }
        let versions = self.records.absolute(&self.record, VERSIONS);
        files::create_private_dir(&versions).map_err(|error| error.cause)?;
        self.records.save(&Record {
            bytes: None,
            ..self.record.clone()
        })?;
        let log = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(self.records.absolute(&self.record, LOG))?;
        log.lock_shared()?;
        let versions = Folder::open(&versions).map_err(|error| error.cause)?;
        Ok(self.files.get_or_init(|| Files { log, versions }))
    }

    pub(crate) fn log(&self, entry: &Entry<'_>) -> io::Result<()> {
        log::append(&self.files()?.log, entry)
    }

    /// Logs a step that destroys nothing, and so goes ahead even if the log has no room for it.
    pub(crate) fn mention(&self, entry: &Entry<'_>) {
        if let Err(error) = self.log(entry) {
            self.memory()
                .tally
                .gap
                .get_or_insert_with(|| error.to_string());
        }
    }

    pub(crate) fn next_version_name(&self) -> String {
        let mut memory = self.memory();
        memory.versions += 1;
        format!("{}-{}", self.prefix, memory.versions)
    }

    pub(crate) fn memory(&self) -> MutexGuard<'_, Memory> {
        anteroom_base::lock(&self.memory)
    }
}

impl Records {
    /// Ends the records of runs that were killed. What such a run was writing is known only by the time of its
    /// last change, and that is lost once a later run moves the file.
    pub fn close_killed(self: &Arc<Self>, host: &Folder) {
        let open = self.list().unwrap_or_default().into_iter();
        let open = open
            .filter(|it| it.ended.is_none() && it.undoes.is_none() && self.0.has(&it.path(LOG)));
        for record in open.filter(|record| !self.is_live(record)) {
            let Ok(history) = self.history(&record, host) else {
                continue;
            };
            let record = Record {
                ended: Some(self.last_change(&record)),
                ..record
            };
            let recorder = Recorder::new(self.clone(), record);
            let unfinished = history
                .left
                .iter()
                .filter(|(_, left)| matches!(left, Left::Unfinished(_)));
            for (path, _) in unfinished {
                if let Some(stat) = host
                    .stat(path)
                    .filter(|stat| history.is_as_left(path, stat))
                {
                    recorder.mention(&Entry::Wrote {
                        path: path.as_path().into(),
                        stamp: Stamp::of(&stat),
                    });
                }
            }
            // After a failure the next process tries again.
            drop(self.save(&recorder.record));
        }
    }
}

impl Memory {
    pub fn is_own(&self, stat: &Stat) -> bool {
        self.own.get(&stat.st_ino) == Some(&hash(Stamp::of(stat)))
    }

    pub fn add_own(&mut self, stamp: Stamp) {
        self.own.insert(stamp.inode, hash(stamp));
    }

    /// Forgets a node of the run's own that has lost one of its names.
    pub fn remove_own(&mut self, stat: &Stat) {
        if stat.st_nlink <= 1 || Stamp::of(stat).is_folder() {
            self.own.remove(&stat.st_ino);
        }
    }

    pub fn add_destroyed(&mut self, path: &Path) {
        self.destroyed
            .insert(hash(self.moves.origin(path).as_os_str()));
    }

    pub fn has_destroyed(&self, origin: &Path) -> bool {
        self.destroyed.contains(&hash(origin.as_os_str()))
    }
}

fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}
