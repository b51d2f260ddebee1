//! What was ever held or released at a path, kept for good as the names of files.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use anteroom_folder::content::Fingerprint;

#[derive(Clone, Debug)]
pub(crate) struct Marks(pub PathBuf);

#[derive(Clone, Copy)]
pub(crate) enum Mark {
    Held,
    Released,
    /// The host had it before or after a checkout or stash of the agent's.
    Had,
    /// The person has let git have it. The content is named by its object, and the path is from the top of that repository.
    Committed,
    /// The agent wrote this value there itself, so it is not hidden.
    Own,
    /// The person has been told that this value is committed.
    Told,
}

impl Marks {
    /// `None` stands for the file's absence.
    pub fn mark(&self, mark: Mark, path: &Path, content: Option<Fingerprint>) -> io::Result<()> {
        File::create(self.file(mark, path, content)).map(drop)
    }

    /// The mark of a release holds its reason.
    pub fn release(
        &self,
        path: &Path,
        content: Option<Fingerprint>,
        reason: &str,
    ) -> io::Result<()> {
        fs::write(self.file(Mark::Released, path, content), reason)
    }

    pub fn reason(&self, path: &Path, content: Option<Fingerprint>) -> Option<String> {
        fs::read_to_string(self.file(Mark::Released, path, content)).ok()
    }

    pub fn unmark(&self, mark: Mark, path: &Path, content: Option<Fingerprint>) {
        drop(fs::remove_file(self.file(mark, path, content)));
    }

    pub fn has(&self, mark: Mark, path: &Path, content: Option<Fingerprint>) -> bool {
        self.file(mark, path, content).exists()
    }

    pub fn is_unreleased(&self, path: &Path, content: Option<Fingerprint>) -> bool {
        self.has(Mark::Held, path, content) && !self.has(Mark::Released, path, content)
    }

    fn file(&self, mark: Mark, path: &Path, content: Option<Fingerprint>) -> PathBuf {
        let (form, sha256) =
            content.map_or((0, [0; 32]), |content| (content.form as u8, content.sha256));
        let digest = Sha256::digest([&[form], &sha256[..], path.as_os_str().as_bytes()].concat());
        let extension = match mark {
            Mark::Held => "held",
            Mark::Released => "released",
            Mark::Had => "had",
            Mark::Committed => "committed",
            Mark::Own => "own",
            Mark::Told => "told",
        };
        self.0.join(hex::encode(digest)).with_extension(extension)
    }
}
