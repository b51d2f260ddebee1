//! Signals as readable events, so that none ends the supervisor before it has cleaned up.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, ptr};

use libc::{
    SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2,
    SIGWINCH,
};
use signal_hook::iterator::{backend::SignalDelivery, exfiltrator::SignalOnly};

use crate::Error;
use crate::error::During;

const ENDING: [c_int; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

/// While it lives, signals queue up for the command. Once it is dropped they act as they normally do.
pub struct Signals {
    delivery: SignalDelivery<UnixStream, SignalOnly>,
    released: Arc<AtomicBool>,
}

impl Signals {
    pub fn catch() -> Result<Self, Error> {
        // A signal that `nohup` or a shell set to be ignored stays so, and the command inherits that.
        let stopping = || {
            ENDING
                .into_iter()
                .chain([SIGTSTP])
                .filter(|&signal| !is_ignored(signal))
        };
        let signals = Self::only(stopping().chain([SIGCONT, SIGWINCH])).during("catch signals")?;
        for signal in stopping() {
            signal_hook::flag::register_conditional_default(signal, signals.released.clone())
                .during("catch signals")?;
        }
        Ok(signals)
    }

    /// Catches the signals that init needs. Init leads the terminal's session, so it gets the
    /// hang-up, and must outlive that to end the run.
    pub(crate) fn for_init() -> io::Result<Self> {
        unblock(SIGCHLD);
        Self::only(
            [SIGHUP]
                .into_iter()
                .filter(|&signal| !is_ignored(signal))
                .chain([SIGCHLD]),
        )
    }

    fn only(signals: impl IntoIterator<Item = c_int>) -> io::Result<Self> {
        let (read, write) = UnixStream::pair()?;
        Ok(Self {
            delivery: SignalDelivery::with_pipe(read, write, SignalOnly, signals)?,
            released: Arc::default(),
        })
    }

    /// Returns a signal that would have ended the launcher by now, so that the command is not
    /// started after it.
    pub fn interruption(&mut self) -> Option<u8> {
        self.pending()
            .into_iter()
            .find(|signal| ENDING.contains(signal))
            .map(|signal| signal as u8)
    }

    pub(crate) fn pending(&mut self) -> Vec<c_int> {
        self.delivery.pending().collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.delivery.get_read().as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.released.store(true, Ordering::SeqCst);
    }
}

/// Unblocks a signal. Whoever started the launcher may have blocked it, and a mask survives `exec`.
fn unblock(signal: c_int) {
    let mut set = MaybeUninit::<libc::sigset_t>::zeroed();
    // SAFETY: the set is made empty before it is used, and a null old mask is not written.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        libc::sigaddset(set.as_mut_ptr(), signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, set.as_ptr(), ptr::null_mut());
    }
}

fn is_ignored(signal: c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: a null new action only queries, and zeroes are a valid `sigaction` if that fails.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Stops this process, or its whole job, by the default action of `signal`, and returns when continued.
/// The shell then reports the same reason that it would without anteroom.
pub(crate) fn stop(signal: c_int, scope: StopScope) {
    let mut handler = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: zeroes are the `sigaction` for SIG_DFL, and the handler that is saved is put back unchanged.
    unsafe {
        let default = MaybeUninit::<libc::sigaction>::zeroed();
        let replaced = libc::sigaction(signal, default.as_ptr(), handler.as_mut_ptr()) == 0;
        libc::kill(
            if scope == StopScope::Job {
                0
            } else {
                libc::getpid()
            },
            signal,
        );
        if replaced {
            libc::sigaction(signal, handler.as_ptr(), ptr::null_mut());
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StopScope {
    Process,
    Job,
}
