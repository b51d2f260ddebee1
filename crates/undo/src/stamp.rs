//! Telling one version of a file from another without reading it.

use std::hash::{Hash, Hasher};

use jiff::Timestamp;
use rustix::fs::{FileType, Stat, Timespec};
use serde::{Deserialize, Serialize};

/// Two stamps are equal if they have the same mode, size and modification time. A rename, a copy or an
/// undo keeps all three, so a version is still known after any of them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stamp {
    /// Type and permissions, as in `st_mode`.
    pub mode: u32,
    /// Zero for a folder, like `modified`, since both change with its entries.
    pub size: u64,
    pub modified: (i64, u32),
    pub inode: u64,
}

impl Stamp {
    pub fn of(stat: &Stat) -> Self {
        let bare = Self {
            mode: stat.st_mode as _,
            size: 0,
            modified: (0, 0),
            inode: stat.st_ino,
        };
        if bare.is_folder() {
            return bare;
        }
        Self {
            size: stat.st_size.cast_unsigned(),
            modified: (stat.st_mtime, stat.st_mtime_nsec as _),
            ..bare
        }
    }

    pub fn file_type(&self) -> FileType {
        FileType::from_raw_mode(self.mode as _)
    }

    pub fn is_folder(&self) -> bool {
        self.file_type() == FileType::Directory
    }

    /// Returns whether this is `left`, or the folder `left` after an undo has opened it to its owner.
    pub fn is_or_opens(&self, left: &Self) -> bool {
        self == left || left.is_folder() && self.mode == left.mode | 0o700
    }

    /// Returns whether the content was written at `time` or later.
    pub fn is_after(&self, time: Timestamp) -> bool {
        let (seconds, nanoseconds) = self.modified;
        Timestamp::new(seconds, nanoseconds.cast_signed()).is_ok_and(|modified| modified >= time)
    }

    pub fn modified(&self) -> Timespec {
        Timespec {
            tv_sec: self.modified.0,
            tv_nsec: self.modified.1.into(),
        }
    }
}

impl PartialEq for Stamp {
    fn eq(&self, other: &Self) -> bool {
        (self.mode, self.size, self.modified) == (other.mode, other.size, other.modified)
    }
}

impl Eq for Stamp {}

impl Hash for Stamp {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.mode, self.size, self.modified).hash(hasher);
    }
}

/// Returns when a node last changed in any way. Unlike its modification time, no program can set this.
pub fn change_time(stat: &Stat) -> Timestamp {
    Timestamp::new(stat.st_ctime, stat.st_ctime_nsec as _).unwrap_or(Timestamp::MAX)
}
