//! Looking at the disk without changing it, within bounds and without blocking.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anteroom_surfaces::{Judge, Resolved, Tree};
use walkdir::WalkDir;

pub(crate) const MAX_WALKED: usize = 20_000;

/// The files below a root, as the catalogue asks about them.
pub(crate) struct Disk<'a>(pub &'a Path);

impl Tree for Disk<'_> {
    fn has(&self, path: &Path) -> bool {
        self.0.join(path).symlink_metadata().is_ok()
    }

    fn resolve(&self, path: &Path) -> Resolved {
        follow(&self.0.join(path))
            .strip_prefix(self.0)
            .map_or(Resolved::Outside, |inside| Resolved::Inside(inside.into()))
    }
}

/// Returns where a write to an absolute path lands. Unlike `canonicalize`, it follows a dangling
/// link.
pub(crate) fn follow(path: &Path) -> PathBuf {
    anteroom_surfaces::follow(path, |link| fs::read_link(link).ok()).end
}

/// Returns the content of a plain file that is small enough to judge.
pub(crate) fn read_small(path: &Path) -> Option<Vec<u8>> {
    let size = path.metadata().ok().filter(fs::Metadata::is_file)?.len();
    let limit = Judge::MAX_BYTES as u64;
    if size > limit {
        return None;
    }
    let mut content = Vec::new();
    File::open(path)
        .ok()?
        .take(limit)
        .read_to_end(&mut content)
        .ok()?;
    Some(content)
}

/// Returns the files and links below a folder, relative to it, or `None` where there are too many.
pub(crate) fn walk(folder: &Path) -> Option<Vec<PathBuf>> {
    let files = WalkDir::new(folder)
        .into_iter()
        .flatten()
        .filter(|entry| !entry.file_type().is_dir());
    let below = files.filter_map(|entry| Some(entry.path().strip_prefix(folder).ok()?.to_owned()));
    Some(below.take(MAX_WALKED + 1).collect::<Vec<_>>()).filter(|files| files.len() <= MAX_WALKED)
}
