//! A run's claim on a workspace.

use std::fs::{File, TryLockError};
use std::sync::Arc;
use std::thread;

use anteroom_base::{OnPath, RunId};
use anteroom_policy::config::Mode;
use rustix::fs::Stat;
use rustix::time::{ClockId, Timespec, clock_gettime};

use crate::{Baseline, Error, Hold, store};

pub(crate) struct Run {
    pub id: RunId,
    started: Timespec,
    _claim: File,
}

impl Hold {
    /// Starts a live run. It ends with [`finish`](Self::finish).
    pub fn begin(self: &Arc<Self>, run: &RunId) -> Result<(), Error> {
        self.parts().try_for_each(|part| part.claim(run, Mode::Live))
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
    pub(crate) fn claim(&self, run: &RunId, mode: Mode) -> Result<(), Error> {
        let claim = self
            .try_claim(mode)?
            .filter(|_| !Baseline::exists(self))
            .ok_or_else(|| Error::Busy(self.root().join(self.scope())))?;
        // On Linux, file times come from the coarse clock.
        #[cfg(target_os = "linux")]
        let started = clock_gettime(ClockId::RealtimeCoarse);
        #[cfg(not(target_os = "linux"))]
        let started = clock_gettime(ClockId::Realtime);
        self.run.get_or_init(|| Run { id: run.clone(), started, _claim: claim });
        Ok(())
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
        let changed = Timespec { tv_sec: stat.st_ctime, tv_nsec: stat.st_ctime_nsec as _ };
        self.run.get().is_some_and(|run| changed >= run.started)
    }
}
