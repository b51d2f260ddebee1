//! What git holds of a folder's files. The agent can read that from git, so it is not hidden.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anteroom_base::lock;
use anteroom_folder::content::Content;
use anteroom_repo::{Entry, Repository};
use bstr::ByteSlice;
use gix::index::File as Index;
use rustix::fs::Stat;

use super::cleared::{Version, nanoseconds};
use crate::git::has_filters;

const FIRST_INDEX: &str = "first-index-1";

pub(super) struct Committed {
    root: PathBuf,
    store: Option<PathBuf>,
    /// The sorted versions that the index had before the first run. An agent can write an index that calls
    /// any file unchanged, so only these spare a file its screening.
    first: OnceLock<Vec<Version>>,
    top: OnceLock<Option<Arc<Checkout>>>,
    /// Submodules and other repositories within the root, by their folders.
    nested: Mutex<HashMap<PathBuf, Option<Arc<Checkout>>>>,
}

struct Checkout {
    repository: Repository,
    index: Option<Index>,
}

impl Checkout {
    fn open(folder: &Path) -> Option<Arc<Self>> {
        let repository = Repository::open(folder).ok()?;
        let index = repository.index();
        Some(Arc::new(Self { repository, index }))
    }
}

impl Committed {
    pub fn new(root: &Path, store: Option<&Path>) -> Self {
        Self {
            root: root.to_owned(),
            store: store.map(Path::to_owned),
            first: OnceLock::new(),
            top: OnceLock::new(),
            nested: Mutex::default(),
        }
    }

    /// Notes the index in the store, unless an earlier run has. Where that fails, every file is screened.
    pub fn keep_first_index(&self) {
        if let Some(Ok(mut file)) = self.first_index().map(File::create_new) {
            let versions = self.first.get_or_init(|| self.versions_now());
            drop(file.write_all(&Version::encode(versions)));
        }
    }

    fn first_index(&self) -> Option<PathBuf> {
        Some(self.store.as_ref()?.join(FIRST_INDEX))
    }

    fn versions_now(&self) -> Vec<Version> {
        let Some(index) = self.index() else {
            return Vec::new();
        };
        let mut versions: Vec<_> = index
            .entries()
            .iter()
            .filter_map(|entry| noted(index, entry))
            .collect();
        versions.sort_unstable();
        versions
    }

    /// Returns true if git holds the file as `stat` has it.
    pub fn is_unchanged(&self, stat: &Stat) -> bool {
        let first = self
            .first
            .get_or_init(|| match self.first_index().filter(|it| it.exists()) {
                Some(file) => Version::decode(&fs::read(file).unwrap_or_default()).collect(),
                None => self.versions_now(),
            });
        first.binary_search(&as_git_notes(stat)).is_ok()
    }

    /// Like [`is_unchanged`](Self::is_unchanged), by the word of an index that an agent may have written.
    pub fn seems_unchanged(&self, path: &Path, stat: &Stat) -> bool {
        let version = self
            .index()
            .and_then(|index| noted(index, entry_at(index, path)?));
        version == Some(as_git_notes(stat))
    }

    pub fn is_tracked(&self, path: &Path) -> bool {
        self.index()
            .is_some_and(|index| entry_at(index, path).is_some())
    }

    /// Returns the staged content of `path`.
    pub fn version_of(&self, path: &Path) -> Option<Vec<u8>> {
        let (checkout, inside) = self.checkout_of(path)?;
        let entry = Entry {
            mode: Entry::PLAIN,
            id: entry_at(checkout.index.as_ref()?, inside)?.id,
        };
        checkout
            .repository
            .content(entry, Content::MAX_BYTES)
            .ok()?
    }

    /// Returns true if the repository that `path` lies in has a file with these bytes.
    pub fn has_blob(&self, path: &Path, bytes: &[u8]) -> bool {
        let Some((checkout, inside)) = self.checkout_of(path) else {
            return false;
        };
        // A filter such as git-crypt's or LFS gives git other bytes, from which it makes these again.
        let is_filtered = || {
            let stat = rustix::fs::lstat(self.root.join(path))
                .ok()
                .filter(|it| it.st_size == bytes.len() as i64);
            let entry = checkout
                .index
                .as_ref()
                .and_then(|index| entry_at(index, inside));
            entry
                .zip(stat)
                .is_some_and(|(entry, stat)| version_in(entry) == as_git_notes(&stat))
                && has_filters(&self.root, path)
        };
        let with_lf =
            || bytes.contains(&b'\r') && checkout.repository.has_blob(&bytes.replace("\r\n", "\n"));
        checkout.repository.has_blob(bytes) || with_lf() || is_filtered()
    }

    fn top(&self) -> Option<&Arc<Checkout>> {
        self.top.get_or_init(|| Checkout::open(&self.root)).as_ref()
    }

    fn index(&self) -> Option<&Index> {
        self.top()?.index.as_ref()
    }

    /// Returns the innermost repository around `path`, and the path within it.
    fn checkout_of<'a>(&self, path: &'a Path) -> Option<(Arc<Checkout>, &'a Path)> {
        let mut folders = path
            .ancestors()
            .skip(1)
            .filter(|it| it.file_name().is_some());
        let Some(folder) =
            folders.find(|it| self.root.join(it).join(".git").symlink_metadata().is_ok())
        else {
            return Some((self.top()?.clone(), path));
        };
        let mut nested = lock(&self.nested);
        let open = || Checkout::open(&self.root.join(folder));
        let checkout = nested
            .entry(folder.to_owned())
            .or_insert_with(open)
            .clone()?;
        Some((checkout, path.strip_prefix(folder).ok()?))
    }
}

fn entry_at<'a>(index: &'a Index, path: &Path) -> Option<&'a gix::index::Entry> {
    index.entry_by_path(path.as_os_str().as_bytes().into())
}

/// Returns the version of the file that git stored for an entry.
fn version_in(entry: &gix::index::Entry) -> Version {
    let time =
        |time: gix::index::entry::stat::Time| nanoseconds(time.secs.into(), time.nsecs.into());
    Version {
        changed: time(entry.stat.ctime),
        modified: time(entry.stat.mtime),
        inode: entry.stat.ino.into(),
        size: entry.stat.size.into(),
    }
}

/// Returns that version if the entry is sure of it.
fn noted(index: &Index, entry: &gix::index::Entry) -> Option<Version> {
    let version = version_in(entry);
    // A file that is as new as the index may have changed again within the same tick of the clock.
    let written = index.timestamp();
    (version.modified < nanoseconds(written.unix_seconds(), written.nanoseconds().into()))
        .then_some(version)
}

/// An index has room for 32 bits of an inode's number.
fn as_git_notes(stat: &Stat) -> Version {
    Version {
        inode: stat.st_ino & u64::from(u32::MAX),
        ..stat.into()
    }
}
