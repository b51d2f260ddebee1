//! The steps of one run, one JSON object a line. Paths are as they were at the time of each step.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anteroom_base::stored::exact_path;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::stamp::Stamp;

/// A path that survives being stored, whatever its bytes.
#[derive(Debug)]
pub struct Name<'a>(Cow<'a, Path>);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry<'a> {
    /// A version that the run did not write is about to be removed or overwritten.
    Kept {
        path: Name<'a>,
        stamp: Stamp,
        /// Its name among the record's versions. A folder has none, nor has a file that was too large.
        file: Option<String>,
        /// The host had it as a surface, so it may have it as one again.
        surface: bool,
        /// It was saved after the run had started.
        recent: bool,
    },
    /// The run is about to make or write `path`. A `Wrote` follows, unless the run is killed.
    Writing {
        path: Name<'a>,
        at: Timestamp,
    },
    Wrote {
        path: Name<'a>,
        stamp: Stamp,
    },
    /// The run is about to write a file that has several names, which changes it under all of them.
    Shared {
        inode: u64,
    },
    /// The run removed its own version.
    Removed {
        path: Name<'a>,
    },
    /// The run is about to rename a node, which is `own` if the run wrote it.
    Moved {
        from: Name<'a>,
        to: Name<'a>,
        stamp: Stamp,
        own: bool,
    },
    /// The run changed the mode or time of a node, and not its content.
    Attributes {
        path: Name<'a>,
        before: Stamp,
        after: Stamp,
    },
    /// The step before this one failed, and changed nothing.
    Failed,
    /// The run changed build output or an environment, of which nothing is kept.
    LeftOut {
        path: Name<'a>,
    },
    /// An undo held an item at `path` again.
    Held {
        path: Name<'a>,
    },
    /// An undo dropped the held item at `path`.
    Discarded {
        path: Name<'a>,
    },
}

/// Adds one line in a single write, so that several processes can share the log. The line starts with
/// its line break, so that one which a full disk cut short does not spoil the next.
pub fn append(mut log: &File, entry: &impl Serialize) -> io::Result<()> {
    let mut line = Vec::with_capacity(256);
    line.push(b'\n');
    serde_json::to_writer(&mut line, entry)?;
    log.write_all(&line)
}

/// Gives `take` each entry in turn, and returns how many lines were damaged.
pub fn read<T: DeserializeOwned>(log: File, mut take: impl FnMut(T)) -> io::Result<usize> {
    let mut damaged = 0;
    for line in BufReader::new(log).split(b'\n') {
        let line = line?;
        match serde_json::from_slice(&line) {
            Ok(entry) => take(entry),
            Err(_) => damaged += usize::from(!line.is_empty()),
        }
    }
    Ok(damaged)
}

impl<'a> From<&'a Path> for Name<'a> {
    fn from(path: &'a Path) -> Self {
        Self(path.into())
    }
}

impl Name<'_> {
    pub fn as_path(&self) -> &Path {
        &self.0
    }

    pub fn into_path(self) -> PathBuf {
        self.0.into_owned()
    }
}

impl Serialize for Name<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        exact_path::serialize(&self.0, serializer)
    }
}

impl<'de> Deserialize<'de> for Name<'_> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        exact_path::deserialize(deserializer).map(|path| Self(path.into()))
    }
}
