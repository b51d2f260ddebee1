//! Where the journal ends, kept outside its folder. The file is also the writers' lock.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anteroom_base::suspension::Busy;
use anteroom_base::{FileError, OnPath, process};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::entry::{self, Anchor};

/// The head is rewritten in place and fills one disk sector, which a power cut does not tear.
const SIZE: usize = 512;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Head {
    version: u32,
    pub segment: u64,
    pub segment_started: Timestamp,
    /// The end of what was handed to the kernel, which holds only until the machine stops.
    pub written: End,
    /// The end of what is on the disk.
    pub synced: End,
    boot: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct End {
    pub anchor: Anchor,
    /// The length of the current segment up to that entry.
    pub length: u64,
}

pub(crate) struct HeadFile {
    file: File,
    path: PathBuf,
    boot: String,
}

/// The head, while no other process can write.
pub(crate) struct LockedHead<'a>(
    &'a HeadFile,
    #[allow(dead_code, reason = "it is only dropped")] Busy,
);

impl HeadFile {
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(path);
        let boot = process::boot().on_path("identify this boot for", path)?;
        Ok(Self {
            file: file.on_path("open", path)?,
            path: path.to_owned(),
            boot,
        })
    }

    pub fn lock(&self) -> Result<LockedHead<'_>, FileError> {
        let busy = Busy::begin();
        self.file.lock().on_path("lock", &self.path)?;
        Ok(LockedHead(self, busy))
    }
}

impl LockedHead<'_> {
    /// Reads the head, or returns `None` if it is missing or damaged. Its `written` end is one that
    /// must exist, so after a reboot it is only what had been synced.
    pub fn read(&self) -> Result<Option<Head>, Error> {
        let mut bytes = [0; SIZE];
        let length = self
            .0
            .file
            .read_at(&mut bytes, 0)
            .on_path("read", &self.0.path)?;
        let Ok(mut head) = serde_json::from_slice::<Head>(&bytes[..length]) else {
            return Ok(None);
        };
        if head.version > entry::VERSION {
            return Err(Error::Newer(self.0.path.clone()));
        }
        if head.boot != self.0.boot {
            (head.written, head.boot) = (head.synced, self.0.boot.clone());
        }
        Ok(Some(head))
    }

    pub fn write(&self, head: &Head) -> Result<(), FileError> {
        let mut bytes = entry::to_json(head);
        bytes.resize(SIZE, b' ');
        self.0
            .file
            .write_all_at(&bytes, 0)
            .on_path("write", &self.0.path)
    }

    /// Durably points the head at an empty segment that follows `last`.
    pub fn start_segment(&self, last: Anchor) -> Result<Head, FileError> {
        let end = End {
            anchor: last,
            length: 0,
        };
        let head = Head {
            version: entry::VERSION,
            segment: last.entry.saturating_add(1),
            segment_started: Timestamp::now(),
            written: end,
            synced: end,
            boot: self.0.boot.clone(),
        };
        self.write(&head)?;
        self.0.file.sync_data().on_path("write", &self.0.path)?;
        Ok(head)
    }
}

impl Drop for LockedHead<'_> {
    fn drop(&mut self) {
        // Unlocking an open file does not fail, and the lock ends with the process in any case.
        let _ = self.0.file.unlock();
    }
}
