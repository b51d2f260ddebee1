//! Putting an outcome in the kernel's terms.

use std::{io, thread};

use fuser::{FopenFlags, Generation, INodeNo, ReplyAttr, ReplyEmpty, ReplyEntry};

use super::handles::Pages;
use super::server::Server;
use super::tree::{Entry, Tree};

/// A node's id is not reused while the kernel knows it, so generations are not needed.
pub const GENERATION: Generation = Generation(0);

impl Server {
    /// The tree stays locked until the kernel has the answer, which no notice may overtake.
    pub fn answer_entry(&self, reply: ReplyEntry, act: impl FnOnce(&mut Tree) -> io::Result<Entry>) {
        let mut tree = self.tree.lock();
        match act(&mut tree) {
            Ok(entry) => send_entry(&tree, &entry, reply),
            Err(error) => reply.error(error.into()),
        }
    }

    pub fn answer_stat(&self, reply: ReplyAttr, act: impl FnOnce(&mut Tree) -> io::Result<Entry>) {
        let mut tree = self.tree.lock();
        match act(&mut tree) {
            Ok(Entry { found, stat_lifetime, .. }) => {
                reply.attr(&stat_lifetime, &tree.describe(&found, INodeNo(found.stat.st_ino)));
            }
            Err(error) => reply.error(error.into()),
        }
    }
}

pub fn send_entry(tree: &Tree, entry: &Entry, reply: ReplyEntry) {
    let stat = tree.describe(&entry.found, entry.id);
    reply.entry_with_ttls(&entry.stat_lifetime, &entry.name_lifetime, &stat, GENERATION);
}

pub fn finish(reply: ReplyEmpty, outcome: io::Result<()>) {
    match outcome {
        Ok(()) => reply.ok(),
        Err(error) => reply.error(error.into()),
    }
}

/// For what waits on the disk. If no thread can be had, the dropped reply answers `EIO`.
pub fn in_background(reply: ReplyEmpty, work: impl FnOnce() -> io::Result<()> + Send + 'static) {
    let _ = thread::Builder::new().spawn(|| finish(reply, work()));
}

pub fn caching(open_flags: i32, pages: Pages) -> FopenFlags {
    let mut flags = FopenFlags::empty();
    flags.set(FopenFlags::FOPEN_KEEP_CACHE, pages == Pages::Keep);
    // Writes are never buffered, so each `close` matters only to memory maps and `fcntl` locks. Those
    // of a file that is open one way end with its last descriptor instead, which saves a round trip.
    flags.set(FopenFlags::FOPEN_NOFLUSH, open_flags & libc::O_ACCMODE != libc::O_RDWR);
    flags
}
