//! Commits, trees and blobs, read without running git or anything that it configures.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anteroom_surfaces::Kind;
use gix::ObjectId;
use gix::objs::{self, CommitRefIter, TreeRefIter};
use serde::{Deserialize, Serialize};

use super::Error;

/// An agent can rewrite any object's file, so content is checked against its id before it is believed.
pub(super) struct Repository(gix::Repository);

/// What a tree has at one name. It is stored as git prints it: `100644 <id>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Entry {
    pub(super) mode: u32,
    pub(super) id: ObjectId,
}

/// One file that differs between two commits. `None` stands for its absence.
#[derive(Clone, Debug)]
pub(super) struct Change {
    pub path: PathBuf,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

pub(super) const MAX_OBJECT_BYTES: usize = 64 << 20;
/// A few trees that name each other many times can stand for billions of files.
const MAX_ENTRIES: usize = 2_000_000;
const MAX_PATH_BYTES: usize = 4096;

impl Repository {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let options = gix::open::Options::isolated()
            .config_overrides(["core.useReplaceRefs=false", "core.commitGraph=false"]);
        let failed = |cause: String| Error::NoRepository { folder: folder.to_owned(), cause };
        let repository = options.open(folder).map_err(|cause| failed(cause.to_string()))?;
        match repository.is_shallow().map_err(|cause| failed(cause.to_string()))? {
            true => Err(Error::Shallow),
            false => Ok(Self(repository)),
        }
    }

    pub fn commit_named(&self, revision: &str) -> Option<ObjectId> {
        let object = self.0.rev_parse_single(revision.trim()).ok()?.object().ok()?;
        Some(object.peel_to_commit().ok()?.id)
    }

    pub fn current_branch(&self) -> Option<String> {
        Some(self.0.head_name().ok()??.as_bstr().to_string())
    }

    pub fn merge_bases(&self, one: ObjectId, other: ObjectId) -> Result<Vec<ObjectId>, Error> {
        let bases = self.0.merge_bases_many(one, &[other]).map_err(unreadable(one))?;
        Ok(bases.into_iter().map(gix::Id::detach).collect())
    }

    /// False too where the clone has no such commit.
    pub fn is_ancestor(&self, older: ObjectId, newer: ObjectId) -> Result<bool, Error> {
        Ok(self.0.find_commit(older).is_ok() && self.merge_bases(older, newer)?.contains(&older))
    }

    /// The commits of `git log from..to`.
    pub fn commits(&self, from: ObjectId, to: ObjectId) -> Result<Vec<ObjectId>, Error> {
        let walk = self.0.rev_walk([to]).with_hidden([from]).all().map_err(unreadable(to))?;
        walk.map(|info| Ok(info.map_err(unreadable(to))?.id)).collect()
    }

    pub fn commit(&self, id: ObjectId) -> Result<gix::Commit<'_>, Error> {
        self.0.find_commit(id).map_err(unreadable(id))
    }

    /// The files that differ, in the order of their paths. From no commit, that is every file.
    pub fn changes(&self, from: Option<ObjectId>, to: ObjectId) -> Result<Vec<Change>, Error> {
        let before = from.map(|commit| self.root_of(commit)).transpose()?;
        let mut pending = vec![Change { path: PathBuf::new(), before, after: Some(self.root_of(to)?) }];
        let (mut changes, mut visited) = (Vec::new(), 0);
        while let Some(Change { path, before, after }) = pending.pop() {
            let (old, new) = (self.children(before)?, self.children(after)?);
            visited += old.len().max(new.len());
            if visited > MAX_ENTRIES {
                return Err(Error::TooLarge(MAX_ENTRIES, "files"));
            } else if path.as_os_str().len() > MAX_PATH_BYTES {
                return Err(Error::TooLarge(MAX_PATH_BYTES, "bytes in one path"));
            }
            for name in new.keys().chain(old.keys().filter(|name| !new.contains_key(*name))) {
                let sides = [&old, &new].map(|side| side.get(name).copied());
                for (is_tree, list) in [(true, &mut pending), (false, &mut changes)] {
                    let [before, after] = sides.map(|side| side.filter(|entry| entry.is_tree() == is_tree));
                    if before != after {
                        list.push(Change { path: path.join(name), before, after });
                    }
                }
            }
        }
        changes.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        Ok(changes)
    }

    pub fn entry_at(&self, commit: ObjectId, path: &Path) -> Result<Option<Entry>, Error> {
        let step = |entry: Option<Entry>, name| Ok(self.children(entry.filter(Entry::is_tree))?.remove(name));
        path.iter().try_fold(Some(self.root_of(commit)?), step)
    }

    /// A file's bytes or a link's target. `None` for a submodule, and above `limit`.
    pub fn content(&self, entry: Entry, limit: usize) -> Result<Option<Vec<u8>>, Error> {
        if entry.is_submodule() { Ok(None) } else { self.object(entry.id, objs::Kind::Blob, limit) }
    }

    fn root_of(&self, commit: ObjectId) -> Result<Entry, Error> {
        let bytes = self.whole_object(commit, objs::Kind::Commit)?;
        let id = CommitRefIter::from_bytes(&bytes, commit.kind()).tree_id().map_err(unreadable(commit))?;
        Ok(Entry { mode: Entry::TREE, id })
    }

    /// A name that is doubled or is no single name would let a checkout differ from what was judged.
    fn children(&self, tree: Option<Entry>) -> Result<BTreeMap<OsString, Entry>, Error> {
        let mut children = BTreeMap::new();
        let Some(Entry { id, .. }) = tree.filter(|tree| !tree.id.is_empty_tree()) else {
            return Ok(children);
        };
        let bytes = self.whole_object(id, objs::Kind::Tree)?;
        for child in TreeRefIter::from_bytes(&bytes, id.kind()) {
            let child = child.map_err(unreadable(id))?;
            let name = OsStr::from_bytes(child.filename);
            let entry = Entry { mode: child.mode.kind() as u32, id: child.oid.to_owned() };
            if Path::new(name).file_name() != Some(name) || children.insert(name.to_owned(), entry).is_some()
            {
                return Err(unreadable(id)("the tree has a malformed or repeated name"));
            }
        }
        Ok(children)
    }

    fn whole_object(&self, id: ObjectId, kind: objs::Kind) -> Result<Vec<u8>, Error> {
        self.object(id, kind, MAX_OBJECT_BYTES)?.ok_or(Error::TooLarge(MAX_OBJECT_BYTES, "bytes in one tree"))
    }

    fn object(&self, id: ObjectId, kind: objs::Kind, limit: usize) -> Result<Option<Vec<u8>>, Error> {
        if self.0.find_header(id).map_err(unreadable(id))?.size() > limit as u64 {
            return Ok(None);
        }
        let bytes = self.0.find_object(id).map_err(unreadable(id))?.detach().data;
        match objs::compute_hash(id.kind(), kind, &bytes) {
            Ok(actual) if actual == id => Ok(Some(bytes)),
            _ => Err(unreadable(id)("its content does not match its id")),
        }
    }
}

pub(super) fn unreadable<E: Display>(id: ObjectId) -> impl Fn(E) -> Error {
    move |cause| Error::Object { id, cause: cause.to_string() }
}

impl Entry {
    const TREE: u32 = 0o40_000;
    pub(super) const PLAIN: u32 = 0o100_644;
    const LINK: u32 = 0o120_000;
    const SUBMODULE: u32 = 0o160_000;

    fn is_tree(&self) -> bool {
        self.mode == Self::TREE
    }

    pub(super) fn is_link(&self) -> bool {
        self.mode == Self::LINK
    }

    pub(super) fn is_submodule(&self) -> bool {
        self.mode == Self::SUBMODULE
    }

    /// Like a link, a submodule stands for whatever may lie below its name.
    pub(super) fn kind(&self) -> Kind {
        if self.is_link() || self.is_submodule() { Kind::Link } else { Kind::File }
    }
}

impl From<Entry> for String {
    fn from(entry: Entry) -> Self {
        format!("{:o} {}", entry.mode, entry.id)
    }
}

impl TryFrom<String> for Entry {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = |(mode, id): (&str, &str)| {
            Some(Self { mode: u32::from_str_radix(mode, 8).ok()?, id: id.parse().ok()? })
        };
        text.split_once(' ').and_then(parse).ok_or("expected a mode and an object id")
    }
}
