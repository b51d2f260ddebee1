//! The files of one commit.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::ops::Bound;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anteroom_repo::{Change, Entry, Repository};
use anteroom_surfaces::{Files, Judge, Kind, Location, Resolved, Step, Tree, normalize};

/// Keyed by bytes, which compare several times faster than paths.
#[derive(Clone, Default)]
pub(crate) struct Snapshot(BTreeMap<OsString, Entry>);

impl Snapshot {
    /// Returns the files once `changes` are made.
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

    /// Returns every file in `folder` or deeper. The root's path is empty.
    pub fn below(&self, folder: &Path) -> impl Iterator<Item = (&Path, Entry)> + use<'_> {
        let prefix = folder.join("").into_os_string();
        let after = self
            .0
            .range::<OsStr, _>((Bound::Included(&*prefix), Bound::Unbounded));
        after
            .take_while(move |(path, _)| {
                path.as_encoded_bytes()
                    .starts_with(prefix.as_encoded_bytes())
            })
            .map(|(path, entry)| (Path::new(path), *entry))
    }
}

/// A snapshot with its content, as the rules on surfaces read it.
pub(crate) struct Committed<'a> {
    repository: &'a Repository,
    files: &'a Snapshot,
    /// The first object that could not be read. The rules take it for missing, so no verdict may stand.
    failure: OnceCell<anteroom_repo::Error>,
}

impl<'a> Committed<'a> {
    pub fn new(repository: &'a Repository, files: &'a Snapshot) -> Self {
        Self {
            repository,
            files,
            failure: OnceCell::new(),
        }
    }

    /// Fails if anything that was asked for could not be read.
    pub fn finish(self) -> Result<(), anteroom_repo::Error> {
        self.failure.into_inner().map_or(Ok(()), Err)
    }

    fn content(&self, entry: Entry) -> Option<Vec<u8>> {
        self.repository
            .content(entry, Judge::MAX_BYTES)
            .map_err(|error| self.failure.set(error))
            .ok()?
    }
}

/// Like a link, a submodule stands for whatever may lie below its name.
fn kind_of(entry: Entry) -> Kind {
    if entry.is_link() || entry.is_submodule() {
        Kind::Link
    } else {
        Kind::File
    }
}

impl Tree for Committed<'_> {
    fn has(&self, path: &Path) -> bool {
        self.kind(path).is_some()
    }

    /// Where a link leads depends on the machine that checks it out, so none is vouched for.
    fn resolve(&self, path: &Path) -> Resolved {
        let is_link = |part| {
            normalize(part)
                .and_then(|part| self.files.get(&part))
                .is_some_and(|it| it.is_link())
        };
        match normalize(path) {
            Some(inside) if !path.ancestors().any(is_link) => Resolved::Inside(inside),
            _ => Resolved::Outside,
        }
    }
}

impl Files for Committed<'_> {
    fn location(&self) -> Location<'_> {
        Location::of_a_commit()
    }

    fn kind(&self, path: &Path) -> Option<Kind> {
        self.files
            .get(path)
            .map(kind_of)
            .or_else(|| self.files.below(path).next().map(|_| Kind::Folder))
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.content(self.files.get(path).filter(|entry| !entry.is_link())?)
    }

    fn link_target(&self, absolute: &Path) -> Option<PathBuf> {
        let entry = self
            .files
            .get(&self.location().relative(absolute)?)
            .filter(Entry::is_link)?;
        Some(OsString::from_vec(self.content(entry)?).into())
    }

    fn walk(&self, folder: &Path, visit: &mut dyn FnMut(&Path, Kind) -> Step) {
        for (path, entry) in self.files.below(folder) {
            if visit(path, kind_of(entry)) == Step::Stop {
                return;
            }
        }
    }
}
