//! Looking at the disk without changing it, within bounds and without blocking.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anteroom_base::Resolving;
use anteroom_surfaces::{Judge, Resolved, Tree};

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

/// Where a write to an absolute path lands. Unlike `canonicalize`, it follows a dangling link.
pub(crate) fn follow(path: &Path) -> PathBuf {
    let mut resolving = Resolving::new("".as_ref(), path);
    while resolving.advance() {
        // What these lead to depends on who asks.
        let is_own = resolving.end.starts_with("/proc") || resolving.end.starts_with("/dev");
        if let Some(target) = fs::read_link(&resolving.end).ok().filter(|_| !is_own) {
            // The kernel would refuse the write.
            let _ = resolving.follow(&target);
        }
    }
    resolving.end
}

/// The content of a plain file that is small enough to judge.
pub(crate) fn read_small(path: &Path) -> Option<Vec<u8>> {
    let size = path.metadata().ok().filter(fs::Metadata::is_file)?.len();
    let (limit, mut content) = (Judge::MAX_BYTES as u64, Vec::new());
    (size <= limit).then(|| File::open(path).ok()?.take(limit).read_to_end(&mut content).ok())??;
    Some(content)
}

/// The files and links below a folder, relative to it, or `None` where there are too many.
pub(crate) fn walk(folder: &Path) -> Option<Vec<PathBuf>> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    let below = files.filter_map(|entry| Some(entry.path().strip_prefix(folder).ok()?.to_owned()));
    Some(below.take(MAX_WALKED + 1).collect::<Vec<_>>()).filter(|files| files.len() <= MAX_WALKED)
}
