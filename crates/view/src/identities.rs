//! Keeping a file's inode number and change time while it moves between the host and the store.
//!
//! An edit of a surface is made in a copy and published as another, so one file inside is three in turn
//! outside. Git notes both numbers of each file that it writes, and takes a file whose numbers have changed
//! for one with uncommitted edits.

use rustc_hash::FxHashMap;

use crate::disk::{Found, Stamp};
use anteroom_hold::Layer;

/// The store may be on another file system, whose inode numbers would collide with the host's.
const IN_STORE: u64 = 1 << 61;
/// With more files on record than this, all get their real numbers back.
const MOST_FILES: usize = 200_000;

#[derive(Default)]
pub struct Identities {
    /// The number shown for a real inode, where that is not its own. Numbers are only ever swapped, so no
    /// two files show the same one, whatever the host does with the inodes that it frees.
    numbers: FxHashMap<u64, u64>,
    /// By real inode: its real change time, and the one that is shown for as long as it has that.
    changed: FxHashMap<u64, (ChangeTime, ChangeTime)>,
}

/// Seconds and nanoseconds.
pub type ChangeTime = (i64, u32);

impl Identities {
    pub fn number(&self, stamp: &Stamp) -> u64 {
        let real = key(stamp);
        self.numbers.get(&real).copied().unwrap_or(real)
    }

    pub fn change_time(&self, stamp: &Stamp) -> ChangeTime {
        let shown = self
            .changed
            .get(&key(stamp))
            .filter(|(real, _)| *real == stamp.changed);
        shown.map_or(stamp.changed, |(_, shown)| *shown)
    }

    /// Notes that the file which was `old` is now `new`.
    pub fn carry(&mut self, old: &Stamp, new: &Found) {
        if self.numbers.len().max(self.changed.len()) > MOST_FILES {
            *self = Self::default();
        }
        let new = new.stamp();
        if new.looks_the_same(old) {
            self.changed
                .insert(key(&new), (new.changed, self.change_time(old)));
        }
        for (real, shown) in [(key(&new), self.number(old)), (key(old), self.number(&new))] {
            if real == shown {
                self.numbers.remove(&real);
            } else {
                self.numbers.insert(real, shown);
            }
        }
    }
}

fn key(stamp: &Stamp) -> u64 {
    if stamp.layer == Layer::Host {
        stamp.inode
    } else {
        stamp.inode ^ IN_STORE
    }
}
