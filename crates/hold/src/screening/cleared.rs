//! The versions of files that the agent may read as they are.
//!
//! A version includes the file's change time, which nobody can set. Without it an agent could have a file
//! of its own cleared, remove it, and get a file with a secret written to the same inode with the same size
//! and time.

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
/// With more files on record than this, all are forgotten, and screened again when they are next read.
const MOST_READ: usize = 1_000_000;

/// Changes with a file's content, its mode and its names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    /// Both times are in nanoseconds.
    pub changed: u64,
    pub modified: u64,
    pub inode: u64,
    pub size: u64,
}

impl From<&Stat> for Version {
    fn from(stat: &Stat) -> Self {
        Self {
            changed: nanoseconds(stat.st_ctime, stat.st_ctime_nsec as _),
            modified: nanoseconds(stat.st_mtime, stat.st_mtime_nsec as _),
            inode: stat.st_ino,
            size: stat.st_size.cast_unsigned(),
        }
    }
}

impl Version {
    pub(super) fn encode(versions: &[Self]) -> Vec<u8> {
        let numbers = versions
            .iter()
            .flat_map(|it| [it.changed, it.modified, it.inode, it.size]);
        numbers.flat_map(u64::to_le_bytes).collect()
    }

    pub(super) fn decode(bytes: &[u8]) -> impl Iterator<Item = Self> {
        let (numbers, _) = bytes.as_chunks::<8>();
        numbers.as_chunks::<4>().0.iter().map(|record| {
            let [changed, modified, inode, size] = record.map(u64::from_le_bytes);
            Self {
                changed,
                modified,
                inode,
                size,
            }
        })
    }
}

pub(super) fn nanoseconds(seconds: i64, fraction: u64) -> u64 {
    seconds
        .cast_unsigned()
        .wrapping_mul(1_000_000_000)
        .wrapping_add(fraction)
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
        if versions.for_good.len() >= MOST_READ {
            versions.for_good.clear();
        }
        versions.has_news = true;
        versions.for_good.insert(stat.st_ino, stat.into());
    }

    pub fn remove(&self, stat: &Stat) {
        let mut versions = self.versions();
        versions.for_now.remove(&stat.st_ino);
        versions.for_good.remove(&stat.st_ino);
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
        all.sort_unstable_by(|a, b| b.cmp(a));
        all.truncate(MOST_KEPT);
        let bytes = [self.header.as_bytes(), &Version::encode(&all)].concat();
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
        Version::decode(body.unwrap_or_default())
            .map(|version| (version.inode, version))
            .collect()
    }
}
