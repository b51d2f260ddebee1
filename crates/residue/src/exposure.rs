//! How far a file may have spread, and who can read it.

use std::fmt;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::places;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exposure {
    pub readable_by: Readers,
    /// In octal.
    pub mode: String,
    pub modified: Timestamp,
    pub in_repository: bool,
    /// The service that copies this folder elsewhere.
    pub synced_by: Option<String>,
}

/// By the modes of the file and of every folder above it. Access control lists are not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Readers {
    Owner,
    Group,
    Everyone,
}

impl Exposure {
    pub fn of(path: &Path, metadata: &Metadata) -> Self {
        let parent = path
            .parent()
            .filter(|parent| !parent.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let folder = parent.canonicalize().unwrap_or_else(|_| parent.to_owned());
        let may_enter = folder
            .ancestors()
            .filter_map(|folder| folder.metadata().ok());
        let may_read = Readers::with(metadata.mode() >> 2);
        Self {
            readable_by: may_enter
                .map(|folder| Readers::with(folder.mode()))
                .fold(may_read, Ord::min),
            mode: format!("{:04o}", metadata.mode() & 0o7777),
            modified: Timestamp::from_second(metadata.mtime()).unwrap_or_default(),
            in_repository: folder
                .ancestors()
                .any(|folder| folder.join(".git").exists()),
            synced_by: folder
                .ancestors()
                .find_map(places::sync_service)
                .map(str::to_owned),
        }
    }

    /// Orders files by how likely their content is to be somewhere else already.
    pub(crate) fn spread(&self) -> (bool, bool, Readers) {
        (
            self.synced_by.is_some(),
            self.in_repository,
            self.readable_by,
        )
    }
}

impl Readers {
    /// Returns the widest class of users whose lowest permission bit is set in `mode`.
    fn with(mode: u32) -> Self {
        match (mode & 0o001 != 0, mode & 0o010 != 0) {
            (true, _) => Self::Everyone,
            (_, true) => Self::Group,
            _ => Self::Owner,
        }
    }
}

impl fmt::Display for Readers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
