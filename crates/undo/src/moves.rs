//! Where the nodes that a run renamed were before it.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use anteroom_folder::rebase;

use crate::stamp::Stamp;

/// The renamed nodes by their present paths. What is in a renamed folder needs no entry of its own.
#[derive(Debug, Default)]
pub struct Moves(pub BTreeMap<PathBuf, Move>);

#[derive(Debug)]
pub struct Move {
    pub origin: PathBuf,
    pub stamp: Stamp,
    /// The position of the rename in the log.
    pub order: usize,
}

impl Moves {
    /// Returns the path that the node now at `path` had before the run.
    pub fn origin(&self, path: &Path) -> PathBuf {
        let moved = path
            .ancestors()
            .find_map(|above| Some((above, self.0.get(above)?)));
        moved.map_or_else(
            || path.to_owned(),
            |(above, moved)| rebase(path, above, &moved.origin),
        )
    }

    /// Notes a rename. A file that the run wrote itself has no origin worth knowing.
    pub fn rename(&mut self, from: &Path, to: &Path, stamp: Stamp, own: bool, order: usize) {
        let origin = self.origin(from);
        self.0.remove(from);
        self.0.remove(to);
        rename_keys(&mut self.0, from, to);
        if (stamp.is_folder() || !own) && self.origin(to) != origin {
            self.0.insert(
                to.to_owned(),
                Move {
                    origin,
                    stamp,
                    order,
                },
            );
        }
    }
}

/// Lists the entries at and below `folder`, parents first.
pub fn below<'a, T>(
    map: &'a BTreeMap<PathBuf, T>,
    folder: &'a Path,
) -> impl Iterator<Item = (&'a PathBuf, &'a T)> {
    let from_here = map.range::<Path, _>((Bound::Included(folder), Bound::Unbounded));
    from_here.take_while(move |(path, _)| path.starts_with(folder))
}

/// Moves the entries at and below `from` to their paths under `to`.
pub fn rename_keys<T>(map: &mut BTreeMap<PathBuf, T>, from: &Path, to: &Path) {
    let paths: Vec<_> = below(map, from).map(|(path, _)| path.clone()).collect();
    for path in paths {
        if let Some(value) = map.remove(&path) {
            map.insert(rebase(&path, from, to), value);
        }
    }
}
