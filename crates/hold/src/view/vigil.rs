//! Staying awake for the request that is about to come.
//!
//! A program that walks or unpacks a tree sends its next request microseconds after each reply.
//! Waking a core that has gone to sleep in between costs more than answering does.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::thread::sched_getaffinity;

/// About what one sleep and one wake-up cost, and so the most that a request can waste.
const LENGTH: Duration = Duration::from_micros(50);

pub struct Vigil {
    /// `None` on a single core, where the caller cannot go on until this thread sleeps.
    device: Option<OwnedFd>,
}

/// Waits for the next request when it is dropped.
pub struct Awake<'a>(&'a Vigil);

impl Vigil {
    pub fn new(device: &OwnedFd) -> io::Result<Self> {
        let has_company = sched_getaffinity(None)?.count() > 1;
        Ok(Self { device: has_company.then(|| device.try_clone()).transpose()? })
    }

    /// Bind this before any lock, so that the wait follows both the reply and the unlocking.
    pub fn after_this_request(&self) -> Awake<'_> {
        Awake(self)
    }
}

impl Drop for Awake<'_> {
    fn drop(&mut self) {
        let Some(device) = &self.0.device else { return };
        let (started, mut device) = (Instant::now(), [PollFd::new(device, PollFlags::IN)]);
        while started.elapsed() < LENGTH && poll(&mut device, Some(&Timespec::default())) == Ok(0) {}
    }
}
