//! A watcher on the host, which notices a change however briefly it lasts.

use std::fs;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, Reader, WatchFlags};

pub struct Lookout {
    stop: Sender<()>,
    polling: JoinHandle<Option<String>>,
    queue: OwnedFd,
    watched: Vec<(i32, PathBuf)>,
}

impl Lookout {
    /// Watches that no path appears, goes or changes. Where its folder exists, inotify is the witness.
    pub fn on(paths: Vec<PathBuf>) -> Self {
        let state = |path: &PathBuf| {
            (
                path.symlink_metadata().ok().map(|stat| stat.mode()),
                fs::read(path).ok(),
            )
        };
        let (before, polled): (Vec<_>, _) = (paths.iter().map(state).collect(), paths.clone());
        let mut lookout = Self::for_sign(move || {
            let changed = polled
                .iter()
                .zip(&before)
                .find(|(path, before)| state(path) != **before);
            changed.map(|(path, _)| format!("{} changed", path.display()))
        });
        let changes =
            WatchFlags::CREATE | WatchFlags::MOVE | WatchFlags::MODIFY | WatchFlags::DELETE;
        let watch = |path: PathBuf| {
            Some((
                inotify::add_watch(&lookout.queue, path.parent()?, changes).ok()?,
                path,
            ))
        };
        lookout.watched = paths.into_iter().filter_map(watch).collect();
        lookout
    }

    /// Asks `sign` again and again, and once more at the end.
    pub fn for_sign(sign: impl Fn() -> Option<String> + Send + 'static) -> Self {
        let (stop, stopped) = mpsc::channel();
        let polling = thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(1)) == Err(RecvTimeoutError::Timeout) {
                if let Some(seen) = sign() {
                    return Some(seen);
                }
            }
            sign()
        });
        let queue = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
        Self {
            stop,
            polling,
            queue,
            watched: Vec::new(),
        }
    }

    pub fn seen(self) -> Option<String> {
        drop(self.stop);
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = Reader::new(&self.queue, &mut buffer);
        while let Ok(event) = reader.next() {
            let name = event.file_name().map(|name| name.to_bytes());
            let is_named = |path: &Path| path.file_name().map(OsStrExt::as_bytes) == name;
            if let Some((_, path)) = self
                .watched
                .iter()
                .find(|(id, path)| *id == event.wd() && is_named(path))
            {
                return Some(format!("{:?} on {}", event.events(), path.display()));
            }
        }
        self.polling.join().unwrap()
    }
}
