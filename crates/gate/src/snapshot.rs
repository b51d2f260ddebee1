//! The files of one commit, as the catalogue sees them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::ops::Bound;
use std::path::Path;

use anteroom_surfaces::{Kind, Resolved, Tree, normalize};

use anteroom_repo::{Change, Entry};

/// Keyed by bytes, which compare several times faster than paths.
#[derive(Clone, Default)]
pub(crate) struct Snapshot(BTreeMap<OsString, Entry>);

impl Snapshot {
    /// The files once `changes` are made.
    pub fn with(mut self, changes: &[Change]) -> Self {
        for Change { path, after, .. } in changes {
            match after {
                Some(entry) => self.0.insert(path.into(), *entry),
                None => self.0.remove(path.as_os_str()),
            };
        }
        self
    }

    pub fn get(&self, path: &Path) -> Option<Entry> {
        self.0.get(path.as_os_str()).copied()
    }

    /// Every file in `folder` or deeper. The root's path is empty.
    pub fn below(&self, folder: &Path) -> impl Iterator<Item = (&Path, Entry)> + use<'_> {
        let prefix = folder.join("").into_os_string();
        let after = self.0.range::<OsStr, _>((Bound::Included(&*prefix), Bound::Unbounded));
        after
            .take_while(move |(path, _)| path.as_encoded_bytes().starts_with(prefix.as_encoded_bytes()))
            .map(|(path, entry)| (Path::new(path), *entry))
    }
}

/// Like a link, a submodule stands for whatever may lie below its name.
pub(crate) fn kind_of(entry: Entry) -> Kind {
    if entry.is_link() || entry.is_submodule() { Kind::Link } else { Kind::File }
}

impl Tree for Snapshot {
    fn has(&self, path: &Path) -> bool {
        self.get(path).is_some() || self.below(path).next().is_some()
    }

    /// Where a link leads depends on the machine that checks it out, so none is vouched for.
    fn resolve(&self, path: &Path) -> Resolved {
        let is_link = |part| normalize(part).and_then(|part| self.get(&part)).is_some_and(|it| it.is_link());
        normalize(path).filter(|_| !path.ancestors().any(is_link)).map_or(Resolved::Outside, Resolved::Inside)
    }
}
