//! Reading an open file, which must not show a secret that the person has put there since.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::buffer::spare_capacity;
use rustix::fs::{FileType, Stat, fstat};
use rustix::io::Errno;

use crate::disk::{self, Found};
use crate::nodes::NodeId;
use crate::tree::Tree;
use anteroom_hold::{Hold, Layer};

/// How much around the bytes that the agent asks for is screened with them. No value is longer.
const MARGIN: u64 = 16 * 1024;

/// Stands before an open file of the host's.
pub enum Screen {
    /// The file is hidden by its name, and has had no secret so far.
    Named {
        path: PathBuf,
        cleared: Option<Version>,
    },
    /// Any other file, with the path at which it was opened.
    ByContent(PathBuf),
}

/// Changes with a file's content, but not when it loses its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version {
    inode: u64,
    size: i64,
    modified: (i64, u64),
}

/// A file that is ready for one read, for which the tree need not stay locked.
pub struct Source {
    file: Arc<File>,
    check: Check,
}

/// What shows that the bytes which are read have no secret.
enum Check {
    /// The file is a stand-in, or the agent's own in the store.
    Nothing,
    /// The file must still be in this version afterwards.
    Unchanged(Version),
    /// The file is in a version that was screened, or else the bytes are screened themselves.
    Content(Arc<Hold>, PathBuf),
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
    pub fn before(hold: &Hold, file: &File, path: PathBuf) -> Self {
        if hold.hidden().rule(&path).is_none() {
            return Self::ByContent(path);
        }
        let mut cleared = None;
        // A failure comes again with the first read.
        let _ = clear(hold, &path, file, &mut cleared);
        Self::Named { path, cleared }
    }
}

fn clear(
    hold: &Hold,
    path: &Path,
    file: &File,
    cleared: &mut Option<Version>,
) -> io::Result<Version> {
    let stat = fstat(file)?;
    let version = Version::from(&stat);
    if *cleared != Some(version) && !hold.hidden().has_no_secret(path, &stat) {
        return Err(Errno::STALE.into());
    }
    Ok(*cleared.insert(version))
}

impl Tree {
    pub fn source(&mut self, id: NodeId) -> io::Result<Source> {
        let file = self.reader(id)?;
        if self.nodes.get(id)?.stamp.layer != Layer::Host {
            let check = Check::Nothing;
            return Ok(Source { file, check });
        }
        let open = self.files.open.get_mut(&id);
        let check = match open.and_then(|open| open.screen.as_mut()) {
            Some(Screen::Named { path, cleared }) => {
                Check::Unchanged(clear(&self.hold, path, &file, cleared)?)
            }
            screen => {
                let opened_at = || match screen.as_deref() {
                    Some(Screen::ByContent(path)) => path.clone(),
                    _ => PathBuf::new(),
                };
                let path = self.nodes.path(id).unwrap_or_else(|_| opened_at());
                Check::Content(self.hold.clone(), path)
            }
        };
        Ok(Source { file, check })
    }

    /// Returns what the agent is to be told about a file that it has looked up.
    pub fn glance(&self, path: &Path, found: Found) -> io::Result<Found> {
        if found.layer == Layer::Host && self.hold.hidden().glance(path, &found.stat) {
            disk::find(&self.hold, path)
        } else {
            Ok(found)
        }
    }

    /// Notes a change that the agent has made to a host file. If it could read the file before, it can now.
    pub fn keep_readable(&self, before: &Found, after: &Found) {
        let hidden = self.hold.hidden();
        if before.layer == Layer::Host && hidden.was_cleared(&before.stat) {
            hidden.note_own(&after.stat);
        }
    }
}

/// A host file that the agent may read, and whose names it is about to change. That moves the file's
/// change time, so dropping this notes it as readable again.
pub struct StaysReadable {
    hold: Arc<Hold>,
    /// It keeps the inode from becoming another file's.
    file: OwnedFd,
    before: Stat,
    is_open: bool,
}

impl Tree {
    pub fn stays_readable(&mut self, id: Option<NodeId>) -> Option<StaysReadable> {
        let stamp = self.nodes.get(id?).ok()?.stamp;
        if (stamp.layer, stamp.kind) != (Layer::Host, FileType::RegularFile) {
            return None;
        }
        let file = disk::point_at(&self.hold, Layer::Host, &self.nodes.path(id?).ok()?).ok()?;
        Some(StaysReadable {
            hold: self.hold.clone(),
            before: fstat(&file).ok()?,
            is_open: self.files.is_open(id?),
            file,
        })
    }
}

impl Drop for StaysReadable {
    fn drop(&mut self) {
        let hidden = self.hold.hidden();
        if let Ok(after) = fstat(&self.file)
            && (after.st_nlink > 0 || self.is_open)
            && Version::from(&after) == Version::from(&self.before)
            && hidden.was_cleared(&self.before)
        {
            hidden.note_own(&after);
        }
    }
}

impl Source {
    pub fn read(self, offset: u64, size: usize) -> io::Result<Vec<u8>> {
        let data = self.read_plainly(offset, size)?;
        let (hold, path) = match &self.check {
            Check::Nothing => return Ok(data),
            Check::Unchanged(version) if *version == Version::from(&fstat(&self.file)?) => {
                return Ok(data);
            }
            Check::Unchanged(_) => return Err(Errno::STALE.into()),
            Check::Content(hold, path) => (hold, path),
        };
        if hold.hidden().was_cleared(&fstat(&self.file)?) {
            return Ok(data);
        }
        // The bytes that are screened are the bytes that are sent, however the host changes the file.
        let lead = offset.min(MARGIN);
        let mut piece = self.read_plainly(offset - lead, size + (lead + MARGIN) as usize)?;
        if !hold.hidden().may_read(path, &fstat(&self.file)?, &piece) {
            return Err(Errno::STALE.into());
        }
        piece.drain(..piece.len().min(lead as usize));
        piece.truncate(size);
        Ok(piece)
    }

    /// The kernel takes a short answer for the end of the file.
    fn read_plainly(&self, offset: u64, size: usize) -> io::Result<Vec<u8>> {
        let mut data = Vec::with_capacity(size);
        while data.len() < size {
            let at = offset + data.len() as u64;
            if rustix::io::pread(&self.file, spare_capacity(&mut data), at)? == 0 {
                break;
            }
        }
        data.truncate(size);
        Ok(data)
    }
}
