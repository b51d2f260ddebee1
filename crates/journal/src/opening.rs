//! Opening the journal for a command that someone is waiting for.

use std::thread::{self, JoinHandle};

use anteroom_base::Dirs;

use crate::keys::WriterKeys;
use crate::layout::Layout;
use crate::writer::Writer;
use crate::{Error, Journal};

/// The public-key work of a first record, about a millisecond of it, going on beside the caller's own.
/// It starts no journal, so it can be dropped where there turns out to be nothing to record.
pub struct Opening {
    layout: Layout,
    writer: Option<JoinHandle<Option<Writer>>>,
}

impl Opening {
    pub fn begin(dirs: &Dirs) -> Self {
        let layout = Layout::new(dirs);
        let open = move || {
            let keys = WriterKeys::load(&layout).ok()??.with_spare();
            Writer::with(layout, keys).ok()
        };
        Self { layout: Layout::new(dirs), writer: thread::Builder::new().spawn(open).ok() }
    }

    /// The same as [`Journal::open`], which also meets again whatever went wrong meanwhile.
    pub fn finish(self) -> Result<Journal, Error> {
        let writer = self.writer.and_then(|thread| thread.join().ok()?);
        writer.map_or_else(|| Writer::open(self.layout), Ok).map(Journal::with)
    }
}
