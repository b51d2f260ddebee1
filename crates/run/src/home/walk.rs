//! Listing the person's files that a copy is made of.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use anteroom_base::{Resolving, canonical_so_far};

use crate::Draft;

/// For each entry of a profile's `copy`.
pub(super) const MAX_FILES: usize = 50_000;
pub(super) const MAX_DEPTH: usize = 32;

/// One of the person's files.
pub(super) struct Found {
    /// Its path below the entry's own. It is empty if the entry is a single file.
    pub below: PathBuf,
    pub metadata: Metadata,
}

/// The files of one entry, and whether a bound cut the list short.
#[derive(Default)]
pub(super) struct Listing {
    pub files: Vec<Found>,
    pub is_partial: bool,
}

struct Walk<'a> {
    workspace: &'a Path,
    denied: Vec<PathBuf>,
    except: &'a [String],
    /// The device and inode of each folder above the current one, by which a loop of links is known.
    above: Vec<(u64, u64)>,
    listing: Listing,
}

/// Lists the files at or below `source`. Links are followed, as dotfile managers need, but none that a
/// run could have made. `.env` files, the entries in `except` and whatever the person has denied are
/// left out.
pub(super) fn list(draft: &Draft, source: &Path, except: &[String]) -> Listing {
    // Most entries are of things that the person does not have, and one call tells that.
    if !source.exists() {
        return Listing::default();
    }
    let denied = draft.config.sandbox.deny_paths.iter();
    let mut walk = Walk {
        workspace: &draft.place.workspace,
        denied: denied.map(|path| canonical_so_far(path)).collect(),
        except,
        above: Vec::new(),
        listing: Listing::default(),
    };
    walk.follow(source, PathBuf::new());
    walk.listing
}

/// Returns where `path` leads, or `None` if a link in the workspace has a say in that.
pub(super) fn resolve(path: &Path, workspace: &Path) -> Option<PathBuf> {
    let mut way = Resolving::new(Path::new("/"), path);
    while way.advance() {
        if let Ok(target) = way.end.read_link()
            && (way.end.starts_with(workspace) || !way.follow(&target))
        {
            return None;
        }
    }
    Some(way.end)
}

impl Walk<'_> {
    fn follow(&mut self, path: &Path, below: PathBuf) {
        if let Some(real) = resolve(path, self.workspace)
            && let Ok(metadata) = real.symlink_metadata()
        {
            self.visit(&real, below, metadata);
        }
    }

    fn visit(&mut self, real: &Path, below: PathBuf, metadata: Metadata) {
        let name = real.file_name().unwrap_or_default().as_encoded_bytes();
        let is_denied = self.denied.iter().any(|denied| real.starts_with(denied));
        let is_excepted = self
            .except
            .iter()
            .any(|it| below.as_os_str() == it.as_str());
        if is_excepted || name == b".git" || name.starts_with(b".env") || is_denied {
            return;
        }
        let identity = (metadata.dev(), metadata.ino());
        if self.listing.files.len() == MAX_FILES || self.above.len() > MAX_DEPTH {
            self.listing.is_partial = true;
        } else if metadata.is_file() {
            self.listing.files.push(Found { below, metadata });
        } else if metadata.is_dir() && !self.above.contains(&identity) {
            self.above.push(identity);
            for entry in fs::read_dir(real).into_iter().flatten().flatten() {
                let below = below.join(entry.file_name());
                match entry.metadata() {
                    Ok(found) if found.is_symlink() => self.follow(&entry.path(), below),
                    Ok(found) => self.visit(&entry.path(), below, found),
                    Err(_) => {}
                }
            }
            self.above.pop();
        }
    }
}

impl Found {
    /// Returns the file's path, when the entry is at `entry`.
    pub fn at(&self, entry: &Path) -> PathBuf {
        if self.below.as_os_str().is_empty() {
            entry.to_owned()
        } else {
            entry.join(&self.below)
        }
    }
}
