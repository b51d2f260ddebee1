//! A run's claim on a workspace.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread;

use anteroom_base::{OnPath, RunId};
use anteroom_policy::config::Mode;
use anteroom_repo::{Ref, Repository};
use anteroom_undo::{Record, Recorder};
use jiff::Timestamp;
use rustix::fs::Stat;

use crate::{Baseline, Error, Hold, store};

pub(crate) struct Run {
    pub id: RunId,
    pub started: Timestamp,
    /// `None` where the person has turned undo off.
    pub recorder: Option<Arc<Recorder>>,
    pub refs_before: Arc<RefsBefore>,
    _claim: File,
}

/// The repository's refs before a run's first change, to its workspace or to its shared git directory.
pub(crate) struct RefsBefore {
    pub workspace: PathBuf,
    pub refs: OnceLock<Vec<Ref>>,
}

impl RefsBefore {
    pub fn note(&self) {
        self.refs
            .get_or_init(|| Repository::open(&self.workspace).and_then(|git| git.refs()).unwrap_or_default());
    }
}

impl Hold {
    /// Starts a live run. It ends with [`finish`](Self::finish).
    pub fn begin(self: &Arc<Self>, run: &RunId) -> Result<(), Error> {
        self.claim(run, Mode::Live)
    }

    /// Starts the walk for the index, and then settles what earlier runs left. A run that never looks
    /// into the workspace needs neither.
    pub(crate) fn survey_in_background(self: &Arc<Self>) {
        let hold = self.clone();
        // With no thread to be had, the first write does the walk.
        drop(thread::Builder::new().name("index".into()).spawn(move || {
            drop(hold.index());
            // What cannot be settled stays held, and `review` reports why.
            drop(hold.settle_all());
        }));
    }

    /// Takes the workspace for a run: alone in at-exit mode, and beside other live runs in live mode.
    pub(crate) fn claim(self: &Arc<Self>, run: &RunId, mode: Mode) -> Result<(), Error> {
        let refs_before = Arc::new(RefsBefore { workspace: self.root().to_owned(), refs: OnceLock::new() });
        for part in self.parts() {
            let claim = part.try_claim(mode)?.filter(|_| !Baseline::exists(part));
            let claim = claim.ok_or_else(|| Error::Busy(part.root().join(part.scope())))?;
            let record = self.new_record(part, run);
            let started = record.started;
            let recorder = (part.keeping.bounds.days > 0).then(|| part.keeping.recorder(record));
            let refs_before = refs_before.clone();
            part.run.get_or_init(|| Run { id: run.clone(), started, recorder, refs_before, _claim: claim });
        }
        Ok(())
    }

    /// Describes a run or an undo that starts now, for one of this hold's parts.
    pub(crate) fn new_record(&self, part: &Self, id: &RunId) -> Record {
        Record { worktree: self.worktree_of(part).to_owned(), ..Record::new(id.clone()) }
    }

    /// The records of a shared git directory lie among those of the main worktree, and say whose they are.
    pub(crate) fn worktree_of(&self, part: &Self) -> &Path {
        if part.scope() == "" { "".as_ref() } else { self.root() }
    }

    pub(crate) fn try_claim(&self, mode: Mode) -> Result<Option<File>, Error> {
        let path = self.store.path.join("runs/lock");
        let file = store::open_lock(&path).on_path("open", &path)?;
        match if mode == Mode::Live { file.try_lock_shared() } else { file.try_lock() } {
            Err(TryLockError::WouldBlock) => Ok(None),
            locked => Ok(locked.map(|()| Some(file)).on_path("lock", &path)?),
        }
    }

    /// Whether a host file was made or changed during the run.
    pub(crate) fn is_new(&self, stat: &Stat) -> bool {
        let changed = Timestamp::new(stat.st_ctime, stat.st_ctime_nsec as _).unwrap_or(Timestamp::MAX);
        self.run.get().is_some_and(|run| changed >= run.started)
    }
}
