//! The table of open files. All handles of a node share its descriptors, so they move between layers
//! together.

use std::fs::File;
use std::io;
use std::sync::Arc;

use anteroom_undo::Editing;
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use crate::admission::Writable;
use crate::authors::Author;
use crate::nodes::NodeId;
use crate::reading::Screen;
use anteroom_hold::Pin;

/// One `open` by the agent. The lowest bit says whether it writes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Handle(pub u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// Whether the kernel's pages of a file are still good.
#[derive(PartialEq, Eq)]
pub enum Pages {
    Keep,
    Drop,
}

pub struct OpenFiles {
    pub open: FxHashMap<NodeId, OpenFile>,
    next_handle: u64,
    /// Every process inside has a limit of its own, but they share the supervisor's. With more files
    /// open than this, descriptors are closed in batches, and opened again by path when needed.
    budget: usize,
    over_budget: usize,
}

#[derive(Default)]
pub struct OpenFile {
    pub handles: u32,
    pub reading: Option<Arc<File>>,
    pub writing: Option<Writing>,
    pub screen: Option<Screen>,
}

pub struct Writing {
    pub handles: u32,
    pub file: Option<Writable>,
    pub pin: Option<Pin>,
    pub author: Author,
    pub editing: Editing,
    /// Whether it has changed since it was last judged.
    pub is_unjudged: bool,
    /// The thread whose write is on record.
    pub recorded: Option<u32>,
    /// The hold's generation when the file was last known to be allowed where it is.
    pub admitted_in: u64,
}

impl Handle {
    pub fn access(self) -> Access {
        if self.0 & 1 == 1 {
            Access::Write
        } else {
            Access::Read
        }
    }
}

impl OpenFiles {
    pub fn new() -> Self {
        let limit = getrlimit(Resource::Nofile)
            .current
            .unwrap_or(u64::MAX)
            .min(1 << 20);
        Self {
            open: FxHashMap::default(),
            next_handle: 0,
            budget: limit as usize / 4,
            over_budget: 0,
        }
    }

    pub fn is_open(&self, id: NodeId) -> bool {
        self.open.contains_key(&id)
    }

    pub fn is_written(&self, id: NodeId) -> bool {
        self.open
            .get(&id)
            .is_some_and(|open| open.writing.is_some())
    }

    pub fn descriptor(&self, id: NodeId) -> Option<Arc<File>> {
        let OpenFile {
            reading, writing, ..
        } = self.open.get(&id)?;
        let writable = writing.as_ref().and_then(|writing| writing.file.as_ref());
        writable.map(Writable::file).or(reading.as_ref()).cloned()
    }

    /// Returns whether what is written to the file is judged when it is closed.
    pub fn is_judged(&self, id: NodeId) -> bool {
        let pin = self
            .open
            .get(&id)
            .and_then(|open| open.writing.as_ref()?.pin.as_ref());
        pin.is_some_and(Pin::is_on_an_item)
    }

    pub fn writing(&mut self, id: NodeId) -> io::Result<&mut Writing> {
        self.open
            .get_mut(&id)
            .and_then(|open| open.writing.as_mut())
            .ok_or_else(|| Errno::BADF.into())
    }

    pub fn add_handle(&mut self, id: NodeId, access: Access) -> (Handle, &mut OpenFile) {
        self.next_handle += 2;
        let open = self.open.entry(id).or_default();
        open.handles += 1;
        (
            Handle(self.next_handle | u64::from(access == Access::Write)),
            open,
        )
    }

    /// Only a file that has a name can be opened again.
    pub fn make_room(&mut self, has_name: impl Fn(NodeId) -> bool) {
        self.over_budget += usize::from(self.open.len() > self.budget);
        if self.over_budget <= self.budget / 4 {
            return;
        }
        self.over_budget = 0;
        for (_, file) in self.open.iter_mut().filter(|(id, _)| has_name(**id)) {
            file.reading = None;
            file.writing
                .iter_mut()
                .for_each(|writing| writing.file = None);
        }
    }
}
