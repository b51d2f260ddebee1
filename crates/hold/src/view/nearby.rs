//! The host's folders in which the agent has just been reading.
//!
//! A walk asks about one name after another in the same few folders, and resolving the whole path
//! for each costs three times what the answer does. Changes never start from here.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use super::disk;
use super::nodes::{Name, NodeId};
use crate::{Hold, Layer};

/// Git reads with up to 20 threads, each in a folder of its own.
const MOST: usize = 24;
/// A descriptor follows a folder that the person moves away, so none is used for longer than this.
const LIFETIME: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Nearby(Vec<Folder>);

struct Folder {
    id: NodeId,
    opened: Instant,
    descriptor: OwnedFd,
}

impl Nearby {
    /// The folder that holds the name `at`, whose path is `path`, if the host has both.
    pub fn around(&mut self, hold: &Hold, layer: Layer, at: &Name, path: &Path) -> Option<BorrowedFd<'_>> {
        if layer != Layer::Host {
            return None;
        }
        let (id, now) = (at.folder, Instant::now());
        let known = self.0.iter().position(|folder| folder.id == id && now - folder.opened < LIFETIME);
        if known.is_none() {
            self.0.retain(|folder| now - folder.opened < LIFETIME);
            self.0.truncate(MOST - 1);
            let descriptor = disk::open_folder(hold, path.parent()?).ok()?;
            self.0.insert(0, Folder { id, opened: now, descriptor });
        }
        Some(self.0[known.unwrap_or(0)].descriptor.as_fd())
    }

    /// Call it when a folder's node may have come to stand for another folder.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}
