//! One file of the journal.
//!
//! A file that version 0.1.0 wrote may end in zero bytes, which it added as room for more entries.
//! Readers ignore them, and a writer overwrites them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use anteroom_base::{FileError, OnPath, files};

use crate::entry;
use crate::head::HeadFile;
use crate::layout::Layout;

/// An open segment. Whoever changes one holds the head's lock.
pub(crate) struct Segment {
    file: File,
    path: PathBuf,
}

impl Segment {
    pub fn open(layout: &Layout, first: u64) -> Result<Self, FileError> {
        let path = layout.segment(first);
        let open = |create| {
            File::options()
                .read(true)
                .write(true)
                .create(create)
                .mode(0o600)
                .open(&path)
        };
        let file = match open(false) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                files::create_private_dir(&layout.folder)?;
                let file = open(true).on_path("create", &path)?;
                File::open(&layout.folder)
                    .and_then(|folder| folder.sync_all())
                    .on_path("create", &path)?;
                file
            }
            opened => opened.on_path("open", &path)?,
        };
        Ok(Self { file, path })
    }

    /// Returns what follows the line that ends at `length`, or `None` if no line ends there.
    pub fn after(&self, length: u64) -> Result<Option<Vec<u8>>, FileError> {
        let mut bytes = Vec::new();
        (&self.file)
            .seek(SeekFrom::Start(length.saturating_sub(1)))
            .on_path("read", &self.path)?;
        (&self.file)
            .read_to_end(&mut bytes)
            .on_path("read", &self.path)?;
        let rest = if length == 0 {
            Some(&bytes[..])
        } else {
            bytes.strip_prefix(b"\n")
        };
        Ok(rest.map(|rest| without_padding(rest).to_vec()))
    }

    pub fn write(&self, line: &[u8], at: u64) -> Result<(), FileError> {
        self.file
            .write_all_at(line, at)
            .on_path("write", &self.path)
    }

    pub fn sync(&self) -> Result<(), FileError> {
        self.file.sync_data().on_path("write", &self.path)
    }

    pub fn cut(&self, length: u64) -> Result<(), FileError> {
        self.file.set_len(length).on_path("shorten", &self.path)
    }
}

/// Reads a segment's lines. If a writer is in the middle of one, it waits for that.
pub(crate) fn contents(layout: &Layout, first: u64) -> Result<Vec<u8>, FileError> {
    let bytes = contents_now(layout, first)?;
    if bytes.is_empty() || !entry::looks_torn(&bytes) || !layout.head().exists() {
        return Ok(bytes);
    }
    let head = HeadFile::open(&layout.head())?;
    let _writers_wait = head.lock()?;
    contents_now(layout, first)
}

/// Reads a segment without waiting, for a caller that holds the head's lock.
pub(crate) fn contents_now(layout: &Layout, first: u64) -> Result<Vec<u8>, FileError> {
    let mut bytes = files::read_if_present(&layout.segment(first))?.unwrap_or_default();
    bytes.truncate(without_padding(&bytes).len());
    Ok(bytes)
}

fn without_padding(bytes: &[u8]) -> &[u8] {
    let end = bytes
        .iter()
        .rposition(|&byte| byte != 0)
        .map_or(0, |last| last + 1);
    &bytes[..end]
}
