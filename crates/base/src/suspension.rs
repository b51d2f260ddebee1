//! Keeping Ctrl-Z from stopping this process while it holds a lock that other processes wait for.
//!
//! A stop halts every thread at once, wherever it is, so this state belongs to the whole process.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

/// A stop waits at most this long for the locks to be given up.
const PATIENCE: Duration = Duration::from_secs(2);

static STATE: Mutex<State> = Mutex::new(State {
    busy: 0,
    is_stopping: false,
});
static CHANGED: Condvar = Condvar::new();

struct State {
    busy: usize,
    is_stopping: bool,
}

/// While one lives, [`when_idle`] waits. Make it before taking the lock, and drop it after.
#[derive(Debug)]
pub struct Busy(());

impl Busy {
    pub fn begin() -> Self {
        // A thread that is busy already may need a second lock before it can give up the first.
        let is_kept_out = |state: &mut State| state.is_stopping && state.busy == 0;
        let mut state = CHANGED
            .wait_while(crate::lock(&STATE), is_kept_out)
            .unwrap_or_else(PoisonError::into_inner);
        state.busy += 1;
        Self(())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = crate::lock(&STATE);
        state.busy -= 1;
        if state.is_stopping {
            CHANGED.notify_all();
        }
    }
}

/// Calls `stop` once no thread is [`Busy`], and lets none become so until it has returned.
pub fn when_idle(stop: impl FnOnce()) {
    let mut state = crate::lock(&STATE);
    state.is_stopping = true;
    let waited = CHANGED.wait_timeout_while(state, PATIENCE, |state| state.busy > 0);
    let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
    stop();
    state.is_stopping = false;
    CHANGED.notify_all();
}
