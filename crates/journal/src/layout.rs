//! Where the journal's files are. The head and the keys lie outside its folder, so that replacing
//! the folder with an older copy does not replace them.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anteroom_base::{Dirs, FileError, OnPath};

/// Returns the folder of the journal's segments.
pub fn folder(dirs: &Dirs) -> PathBuf {
    dirs.state.join("journal")
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub folder: PathBuf,
    pub keys: PathBuf,
}

impl Layout {
    pub fn new(dirs: &Dirs) -> Self {
        Self {
            folder: folder(dirs),
            keys: dirs.state.join("keys"),
        }
    }

    pub fn head(&self) -> PathBuf {
        self.keys.join("journal-head.json")
    }

    pub fn writer_keys(&self) -> PathBuf {
        self.keys.join("journal-writer.json")
    }

    pub fn reader_key(&self) -> PathBuf {
        self.keys.join("journal-reader.txt")
    }

    /// Returns the path of the segment whose first entry has this number.
    pub fn segment(&self, first: u64) -> PathBuf {
        self.folder.join(format!("{first:016}.jsonl"))
    }

    /// Returns the segments that exist, oldest first.
    pub fn segments(&self) -> Result<Vec<u64>, FileError> {
        let listing = match fs::read_dir(&self.folder) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing.on_path("list", &self.folder)?,
        };
        let mut segments = Vec::new();
        for file in listing {
            let path = file.on_path("list", &self.folder)?.path();
            let first = path
                .file_stem()
                .and_then(|stem| stem.to_str()?.parse().ok());
            segments.extend(first.filter(|&first| self.segment(first) == path));
        }
        segments.sort_unstable();
        Ok(segments)
    }
}
