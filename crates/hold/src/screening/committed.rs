//! What git holds of a folder's files. The agent can read that from git, so it is not hidden.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anteroom_base::lock;
use anteroom_folder::content::Content;
use anteroom_repo::{Entry, GitFolders, Repository};
use gix::index::File as Index;
use rustix::fs::Stat;

const FIRST_INDEX: &str = "first-index";

pub(super) struct Committed {
    root: PathBuf,
    store: Option<PathBuf>,
    /// The index from before the first run. An agent can write one that calls any file unchanged, so
    /// only this one spares a file its screening.
    first: OnceLock<Option<Index>>,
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

    /// Copies the index to the store, unless an earlier run has. Where that fails, every file is screened.
    pub fn keep_first_index(&self) {
        let Some(Ok(mut copy)) = self
            .store
            .as_ref()
            .map(|it| File::create_new(it.join(FIRST_INDEX)))
        else {
            return;
        };
        if let Some(index) = self
            .top()
            .and_then(|top| top.index.as_ref())
            .filter(|_| !self.has_filters())
        {
            let copied = File::open(index.path()).and_then(|mut original| {
                io::copy(&mut original, &mut copy)?;
                copy.set_modified(original.metadata()?.modified()?)
            });
            if copied.is_err() {
                drop(copy.set_len(0));
            }
        }
    }

    /// A filter such as git-crypt's gives git other bytes than the file has.
    fn has_filters(&self) -> bool {
        let Some(config) = GitFolders::of(&self.root).config() else {
            return true;
        };
        let mut filters = config.sections_by_name("filter").into_iter().flatten();
        filters.any(|section| section.header().subsection_name() != Some("lfs".into()))
    }

    /// Returns true if git holds the file as `stat` has it.
    pub fn is_unchanged(&self, path: &Path, stat: &Stat) -> bool {
        let first =
            self.first.get_or_init(
                || match self.store.as_ref().map(|it| it.join(FIRST_INDEX)) {
                    Some(copy) if copy.exists() => {
                        // The shortest index has a header and a checksum.
                        fs::metadata(&copy).ok().filter(|it| it.len() >= 32)?;
                        Index::at(copy, gix::hash::Kind::Sha1, true, Default::default()).ok()
                    }
                    _ => self.top()?.index.clone().filter(|_| !self.has_filters()),
                },
            );
        first
            .as_ref()
            .is_some_and(|index| is_as_noted(index, path, stat))
    }

    /// Like [`is_unchanged`](Self::is_unchanged), by the word of an index that an agent may have written.
    pub fn seems_unchanged(&self, path: &Path, stat: &Stat) -> bool {
        self.index()
            .is_some_and(|index| is_as_noted(index, path, stat))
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
        let checkout = self.checkout_of(path);
        checkout.is_some_and(|(checkout, _)| checkout.repository.has_blob(bytes))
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

fn is_as_noted(index: &Index, path: &Path, stat: &Stat) -> bool {
    let Some(noted) = entry_at(index, path).map(|entry| entry.stat) else {
        return false;
    };
    let time = |time: gix::index::entry::stat::Time| (i64::from(time.secs), i64::from(time.nsecs));
    let modified: (i64, i64) = (stat.st_mtime, stat.st_mtime_nsec as _);
    let changed: (i64, i64) = (stat.st_ctime, stat.st_ctime_nsec as _);
    // A file that is as new as the index may have changed again within the same tick of the clock.
    let written = index.timestamp();
    modified < (written.unix_seconds(), written.nanoseconds().into())
        && (time(noted.mtime), time(noted.ctime)) == (modified, changed)
        && i64::from(noted.size) == stat.st_size
}
