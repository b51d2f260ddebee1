//! The versions of files that the agent may read as they are.
//!
//! A file is known by its inode, so it stays readable when it is renamed. That gives nothing away, since
//! the agent could read it under its old name.

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, OnceLock};

use anteroom_base::files::Durability;
use anteroom_base::lock;
use anteroom_folder::content::Content;
use anteroom_folder::{Folder, parent_of};
use rustc_hash::FxHashMap;
use rustix::fs::Stat;

/// The file is a cache, so one with another first line counts as empty.
const HEADER: &str = "anteroom readable files 1";
/// This many of the files that runs wrote are remembered for later runs. The newest stay.
const MOST_KEPT: usize = 100_000;
/// With more files on record than this, those that can be screened again are forgotten.
const MOST_READ: usize = 1_000_000;

/// Changes with a file's content, but not with its name or its mode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Version {
    inode: u64,
    size: u64,
    /// In nanoseconds.
    modified: u64,
}

impl From<&Stat> for Version {
    fn from(stat: &Stat) -> Self {
        let seconds = stat.st_mtime.cast_unsigned();
        let nanoseconds: u64 = stat.st_mtime_nsec as _;
        Self {
            inode: stat.st_ino,
            size: stat.st_size.cast_unsigned(),
            modified: seconds
                .wrapping_mul(1_000_000_000)
                .wrapping_add(nanoseconds),
        }
    }
}

pub(super) struct Cleared {
    file: Option<PathBuf>,
    header: String,
    versions: OnceLock<Mutex<Versions>>,
}

#[derive(Default)]
struct Versions {
    /// What was readable with the values that were known then.
    for_now: FxHashMap<u64, Version>,
    /// What a run wrote.
    for_good: FxHashMap<u64, Version>,
    has_news: bool,
}

impl Cleared {
    /// `file` keeps what is cleared for good. What it has counts only if it was saved with the same `tag`.
    pub fn new(file: Option<PathBuf>, tag: &str) -> Self {
        Self {
            file,
            header: format!("{HEADER} {tag}\n"),
            versions: OnceLock::new(),
        }
    }

    pub fn has(&self, stat: &Stat) -> bool {
        let version = Version::from(stat);
        let versions = self.versions();
        [&versions.for_now, &versions.for_good]
            .iter()
            .any(|map| map.get(&version.inode) == Some(&version))
    }

    pub fn has_for_good(&self, stat: &Stat) -> bool {
        self.versions().for_good.get(&stat.st_ino) == Some(&stat.into())
    }

    pub fn add(&self, stat: &Stat) {
        let mut versions = self.versions();
        if versions.for_now.len() >= MOST_READ {
            versions.for_now.clear();
        }
        versions.for_now.insert(stat.st_ino, stat.into());
    }

    pub fn add_for_good(&self, stat: &Stat) {
        let mut versions = self.versions();
        versions.has_news = true;
        versions.for_good.insert(stat.st_ino, stat.into());
    }

    /// To call when a further value is known, which any file that was read may have.
    pub fn forget_what_was_read(&self) {
        self.versions().for_now.clear();
    }

    /// Keeps what runs wrote for later ones. If that fails, they screen those files like any other.
    pub fn save(&self) {
        let Some((file, versions)) = self.file.as_ref().zip(self.versions.get()) else {
            return;
        };
        let versions = lock(versions);
        if !versions.has_news {
            return;
        }
        // Another run may have ended meanwhile.
        let mut all = self.load();
        all.extend(&versions.for_good);
        let mut all: Vec<_> = all.into_values().collect();
        all.sort_unstable_by_key(|version| std::cmp::Reverse(version.modified));
        let numbers = all
            .iter()
            .take(MOST_KEPT)
            .flat_map(|it| [it.inode, it.size, it.modified]);
        let mut bytes = self.header.clone().into_bytes();
        bytes.extend(numbers.flat_map(u64::to_le_bytes));
        if let (Ok(store), Some(name)) = (Folder::open(parent_of(file)), file.file_name()) {
            drop(store.write(
                name.as_ref(),
                &Content::new(0o100_600, bytes),
                Durability::Cached,
            ));
        }
    }

    fn versions(&self) -> MutexGuard<'_, Versions> {
        lock(self.versions.get_or_init(|| {
            Mutex::new(Versions {
                for_good: self.load(),
                ..Versions::default()
            })
        }))
    }

    fn load(&self) -> FxHashMap<u64, Version> {
        let bytes = self.file.as_ref().and_then(|file| fs::read(file).ok());
        let body = bytes
            .as_ref()
            .and_then(|bytes| bytes.strip_prefix(self.header.as_bytes()));
        let (numbers, _) = body.unwrap_or_default().as_chunks::<8>();
        let (records, _) = numbers.as_chunks::<3>();
        let entry = |record: &[[u8; 8]; 3]| {
            let [inode, size, modified] = record.map(u64::from_le_bytes);
            (
                inode,
                Version {
                    inode,
                    size,
                    modified,
                },
            )
        };
        records.iter().map(entry).collect()
    }
}
