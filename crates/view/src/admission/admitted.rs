//! A name at which the admission has allowed a change.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use anteroom_base::files::by_descriptor;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::writable::{NewAttributes, Writable, without_privilege};
use crate::disk::Found;
use anteroom_hold::Layer;

const SAFELY: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

pub struct Admitted {
    layer: Layer,
    folder: OwnedFd,
    name: OsString,
}

impl Admitted {
    pub(super) fn new(layer: Layer, folder: OwnedFd, name: OsString) -> Self {
        Self {
            layer,
            folder,
            name,
        }
    }

    pub fn layer(&self) -> Layer {
        self.layer
    }

    pub fn found(&self) -> io::Result<Found> {
        Found::within(&self.folder, &self.name, self.layer)
    }

    /// The descriptor reads and writes whatever the mode is, as git needs for its 0444 objects.
    pub(super) fn create_file(&self, mode: Mode) -> io::Result<Writable> {
        let (flags, mode) = (
            OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | SAFELY,
            without_privilege(mode),
        );
        let file = fs::openat(&self.folder, &self.name, flags, mode)?;
        if Found::of(&file, self.layer)?.mode() != mode {
            // The agent's umask has been applied already, and the supervisor's must not be.
            let _ = fs::fchmod(&file, mode);
        }
        Ok(Writable::new(file.into()))
    }

    pub fn create_folder(&self, mode: Mode) -> io::Result<()> {
        fs::mkdirat(&self.folder, &self.name, mode)?;
        self.undo_umask(mode)
    }

    /// An empty file, a FIFO or a socket. The kernel connects the last two only among those who
    /// reach them through the view.
    pub fn create_node(&self, kind: FileType, mode: Mode) -> io::Result<()> {
        fs::mknodat(&self.folder, &self.name, kind, without_privilege(mode), 0)?;
        self.undo_umask(without_privilege(mode))
    }

    pub fn create_link(&self, text: &Path) -> io::Result<()> {
        Ok(fs::symlinkat(text, &self.folder, &self.name)?)
    }

    pub(super) fn link_to(&self, folder: OwnedFd, name: &OsStr) -> io::Result<()> {
        Ok(fs::linkat(
            folder,
            name,
            &self.folder,
            &self.name,
            AtFlags::empty(),
        )?)
    }

    pub fn open(&self) -> io::Result<Writable> {
        Writable::reopen(&self.point()?)
    }

    /// Sets the mode and times.
    pub fn set(&self, new: &NewAttributes) -> io::Result<()> {
        let file = self.point()?;
        if let Some(mode) = new.mode {
            let mode = match Found::of(&file, self.layer)?.kind() {
                FileType::Symlink => return Err(Errno::OPNOTSUPP.into()),
                FileType::Directory => mode,
                _ => without_privilege(mode),
            };
            fs::chmod(by_descriptor(&file), mode)?;
        }
        if let Some(times) = &new.times {
            fs::utimensat(CWD, by_descriptor(&file), times, AtFlags::empty())?;
        }
        Ok(())
    }

    fn undo_umask(&self, mode: Mode) -> io::Result<()> {
        let made = self.found()?.mode();
        if !made.contains(mode & (Mode::RWXU | Mode::RWXG | Mode::RWXO)) {
            let _ = self.set(&NewAttributes {
                mode: Some(made | mode),
                ..NewAttributes::default()
            });
        }
        Ok(())
    }

    fn point(&self) -> io::Result<File> {
        Ok(fs::openat(
            &self.folder,
            &self.name,
            OFlags::PATH | SAFELY,
            Mode::empty(),
        )?
        .into())
    }
}
