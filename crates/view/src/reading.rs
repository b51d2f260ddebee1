//! Reading an open file, which must not show a secret that the person has put there since.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::buffer::spare_capacity;
use rustix::fs::{Stat, fstat};
use rustix::io::Errno;

use crate::nodes::NodeId;
use crate::tree::Tree;
use anteroom_hold::{Hold, Layer};

/// Stands before an open file of the host's that would be hidden if it had a secret.
pub struct Screen {
    path: PathBuf,
    cleared: Option<Version>,
}

/// Changes with a file's content, but not when it loses its name.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Version {
    inode: u64,
    size: i64,
    modified: (i64, u64),
}

/// A file that is ready for one read, for which the tree need not stay locked.
pub struct Source {
    file: Arc<File>,
    cleared: Option<Version>,
}

impl From<&Stat> for Version {
    fn from(stat: &Stat) -> Self {
        Self {
            inode: stat.st_ino,
            size: stat.st_size,
            modified: (stat.st_mtime, stat.st_mtime_nsec as _),
        }
    }
}

impl Screen {
    /// `None` where no rule hides `path`.
    pub fn before(hold: &Hold, file: &File, path: PathBuf) -> Option<Self> {
        hold.hidden().rule(&path)?;
        let mut screen = Self {
            path,
            cleared: None,
        };
        // A failure comes again with the first read.
        let _ = screen.clear(hold, file);
        Some(screen)
    }

    fn clear(&mut self, hold: &Hold, file: &File) -> io::Result<Version> {
        let stat = fstat(file)?;
        let version = Version::from(&stat);
        if self.cleared != Some(version) && !hold.hidden().has_no_secret(&self.path, &stat) {
            return Err(Errno::STALE.into());
        }
        Ok(*self.cleared.insert(version))
    }
}

impl Tree {
    pub fn source(&mut self, id: NodeId) -> io::Result<Source> {
        let file = self.reader(id)?;
        let is_hosts = self.nodes.get(id)?.stamp.layer == Layer::Host;
        let screen = self
            .files
            .open
            .get_mut(&id)
            .and_then(|open| open.screen.as_mut())
            .filter(|_| is_hosts);
        let cleared = screen
            .map(|screen| screen.clear(&self.hold, &file))
            .transpose()?;
        Ok(Source { file, cleared })
    }
}

impl Source {
    /// The kernel takes a short answer for the end of the file.
    pub fn read(self, offset: u64, size: usize) -> io::Result<Vec<u8>> {
        let mut data = Vec::with_capacity(size);
        while data.len() < size {
            let at = offset + data.len() as u64;
            if rustix::io::pread(&self.file, spare_capacity(&mut data), at)? == 0 {
                break;
            }
        }
        data.truncate(size);
        match self.cleared {
            Some(cleared) if cleared != Version::from(&fstat(&self.file)?) => {
                Err(Errno::STALE.into())
            }
            _ => Ok(data),
        }
    }
}
