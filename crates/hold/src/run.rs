//! A run's claim on a workspace.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anteroom_base::{OnPath, RunId};
use anteroom_policy::config::Mode;
use anteroom_repo::{Ref, Repository};
use anteroom_undo::{Record, Recorder};
use jiff::Timestamp;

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
        self.refs.get_or_init(|| {
            Repository::open(&self.workspace)
                .and_then(|git| git.refs())
                .unwrap_or_default()
        });
    }
}

impl Run {
    /// Takes the workspace for a run: alone in at-exit mode, and beside other live runs in live mode.
    pub fn start(hold: &Arc<Hold>, id: &RunId, mode: Mode) -> Result<(), Error> {
        let refs_before = Arc::new(RefsBefore {
            workspace: hold.root().to_owned(),
            refs: OnceLock::new(),
        });
        for part in hold.parts() {
            let claim = try_claim(part, mode)?.filter(|_| !Baseline::exists(part));
            let claim = claim.ok_or_else(|| Error::Busy(part.root().join(part.scope())))?;
            part.masks.screener.begin_run();
            let record = Record {
                worktree: hold.worktree_of(part).to_owned(),
                ..Record::new(id.clone())
            };
            let started = record.started;
            let recorder = (part.keeping.bounds.days > 0).then(|| part.keeping.recorder(record));
            let refs_before = refs_before.clone();
            part.run.get_or_init(|| Self {
                id: id.clone(),
                started,
                recorder,
                refs_before,
                _claim: claim,
            });
        }
        Ok(())
    }
}

/// Locks the workspace against runs that cannot share it with one in `mode`. Returns `None` if one has it.
pub(crate) fn try_claim(hold: &Hold, mode: Mode) -> Result<Option<File>, Error> {
    let path = hold.store.path.join("runs/lock");
    let file = store::open_lock(&path).on_path("open", &path)?;
    match if mode == Mode::Live {
        file.try_lock_shared()
    } else {
        file.try_lock()
    } {
        Err(TryLockError::WouldBlock) => Ok(None),
        locked => Ok(locked.map(|()| Some(file)).on_path("lock", &path)?),
    }
}
