//! Staying awake for the request that is about to come.
//!
//! A program that walks or unpacks a tree sends its next request microseconds after each reply.
//! Waking a core that has gone to sleep in between costs more than answering does.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::thread::sched_getaffinity;

/// About what one sleep and one wake-up cost, and so the most that a request can waste.
const LENGTH: Duration = Duration::from_micros(50);
/// Where more requests than this were waiting one after another, it looks only once for each so many.
/// Git's threads keep the queue full, and every look is a system call.
const BUSY: u32 = 16;

pub struct BusyPoll {
    /// `None` on a single core, where the caller cannot go on until this thread sleeps.
    device: Option<OwnedFd>,
    /// The requests since it last found none waiting.
    backlog: AtomicU32,
}

/// Waits for the next request when it is dropped.
pub struct Awake<'a>(&'a BusyPoll);

impl BusyPoll {
    pub fn new(device: &OwnedFd) -> io::Result<Self> {
        let has_company = sched_getaffinity(None)?.count() > 1;
        Ok(Self {
            device: has_company.then(|| device.try_clone()).transpose()?,
            backlog: AtomicU32::new(0),
        })
    }

    /// Bind this before any lock, so that the wait follows both the reply and the unlocking.
    pub fn after_this_request(&self) -> Awake<'_> {
        Awake(self)
    }
}

impl Drop for Awake<'_> {
    fn drop(&mut self) {
        let Some(device) = &self.0.device else { return };
        let backlog = self.0.backlog.fetch_add(1, Relaxed);
        if backlog > BUSY && !backlog.is_multiple_of(BUSY) {
            return;
        }
        let (started, mut device) = (Instant::now(), [PollFd::new(device, PollFlags::IN)]);
        while poll(&mut device, Some(&Timespec::default())) == Ok(0) && started.elapsed() < LENGTH {
            self.0.backlog.store(0, Relaxed);
        }
    }
}
