//! Opening the journal for a command that someone is waiting for.

use std::thread::{self, JoinHandle};

use anteroom_base::Dirs;

use crate::keys::WriterKeys;
use crate::layout::Layout;
use crate::writer::Writer;
use crate::{Error, Journal};

/// The public-key work of a first record, about a millisecond of it, going on beside the caller's own.
/// It only reads, so it can be dropped where there turns out to be nothing to record.
pub struct Opening {
    layout: Layout,
    keys: Option<JoinHandle<Option<WriterKeys>>>,
}

impl Opening {
    pub fn begin(dirs: &Dirs) -> Self {
        let layout = Layout::new(dirs);
        let load = move || Some(WriterKeys::load(&layout).ok()??.with_spare());
        Self { layout: Layout::new(dirs), keys: thread::Builder::new().spawn(load).ok() }
    }

    /// The same as [`Journal::open`], which also meets again whatever went wrong meanwhile.
    pub fn finish(self) -> Result<Journal, Error> {
        let keys = self.keys.and_then(|thread| thread.join().ok()?);
        Writer::open(self.layout, keys).map(Journal::with)
    }
}
