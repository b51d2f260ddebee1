//! The lock that lets one process at a time change a workspace's store.

use std::fs::TryLockError;
use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anteroom_base::suspension::Busy;

use super::Store;

/// Excludes other processes while it lives. Whoever takes it excludes other threads.
pub(crate) struct StoreLock<'a> {
    store: &'a Store,
    busy: Option<Busy>,
}

impl StoreLock<'_> {
    /// Nobody holds the lock for long, so after this its holder has been stopped.
    pub const PATIENCE: Duration = Duration::from_secs(30);
    /// How often a process that waits tries again. One that takes the lock many times over leaves gaps
    /// that are longer than this.
    pub const RETRY: Duration = Duration::from_micros(400);

    pub fn timed_out() -> io::Error {
        let cause = "another anteroom process is stopped while it changes them; continue that job, or end it";
        io::Error::new(io::ErrorKind::TimedOut, cause)
    }
}

impl Store {
    pub fn lock(&self, patience: Duration) -> io::Result<StoreLock<'_>> {
        let started = Instant::now();
        loop {
            let busy = Busy::begin();
            match self.lock.try_lock() {
                Ok(()) => {
                    let lock = StoreLock {
                        store: self,
                        busy: Some(busy),
                    };
                    return self.catch_up().map(|()| lock);
                }
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if started.elapsed() >= patience => {
                    return Err(StoreLock::timed_out());
                }
                Err(TryLockError::WouldBlock) => drop(busy),
            }
            sleep(StoreLock::RETRY.max(started.elapsed() / 500));
        }
    }
}

impl Drop for StoreLock<'_> {
    fn drop(&mut self) {
        drop(self.store.lock.unlock());
        self.busy = None;
        for folder in std::mem::take(&mut *anteroom_base::lock(&self.store.spent)) {
            drop(self.store.top.remove_tree(&folder));
        }
    }
}
