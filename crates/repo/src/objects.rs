//! Trees and blobs. An agent can rewrite any object's file, so each is checked against its id.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::objs::{self, TreeRefIter};
use serde::{Deserialize, Serialize};

use crate::{Error, Repository, unreadable};

/// What a tree or the index has at one name. It is stored as git prints it: `100644 <id>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Entry {
    pub mode: u32,
    pub id: ObjectId,
}

/// One file that differs between two trees. `None` stands for its absence.
#[derive(Clone, Debug)]
pub struct Change {
    pub path: PathBuf,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

/// A larger commit or tree is an error.
pub const MAX_OBJECT_BYTES: usize = 64 << 20;
/// A few trees that name each other many times can stand for billions of files.
const MAX_ENTRIES: usize = 2_000_000;
const MAX_PATH_BYTES: usize = 4096;

impl Repository {
    /// Returns the files that differ between two trees, in the order of their paths. Without a first
    /// tree, that is every file.
    pub fn changes(&self, from: Option<ObjectId>, to: ObjectId) -> Result<Vec<Change>, Error> {
        let root = Change {
            path: PathBuf::new(),
            before: from.map(Entry::tree),
            after: Some(Entry::tree(to)),
        };
        let mut pending = vec![root];
        let mut changes = Vec::new();
        let mut visited = 0;
        while let Some(Change {
            path,
            before,
            after,
        }) = pending.pop()
        {
            let old = self.children(before)?;
            let new = self.children(after)?;
            visited += old.len().max(new.len());
            if visited > MAX_ENTRIES {
                return Err(Error::TooLarge(MAX_ENTRIES, "files in one commit"));
            } else if path.as_os_str().len() > MAX_PATH_BYTES {
                return Err(Error::TooLarge(MAX_PATH_BYTES, "bytes in one path"));
            }
            for name in new
                .keys()
                .chain(old.keys().filter(|name| !new.contains_key(*name)))
            {
                let sides = [&old, &new].map(|side| side.get(name).copied());
                for (is_tree, list) in [(true, &mut pending), (false, &mut changes)] {
                    let [before, after] =
                        sides.map(|side| side.filter(|entry| entry.is_tree() == is_tree));
                    if before != after {
                        list.push(Change {
                            path: path.join(name),
                            before,
                            after,
                        });
                    }
                }
            }
        }
        changes.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        Ok(changes)
    }

    /// Returns the distinct entries that some trees have at `path`, with `None` for those that lack it.
    /// Each folder that the trees share is read once.
    pub fn entries_at(
        &self,
        trees: impl IntoIterator<Item = ObjectId>,
        path: &Path,
    ) -> Result<BTreeSet<Option<Entry>>, Error> {
        let mut level: BTreeSet<_> = trees.into_iter().map(|id| Some(Entry::tree(id))).collect();
        for name in path {
            let step = |entry: Option<Entry>| {
                Ok(self.children(entry.filter(Entry::is_tree))?.remove(name))
            };
            level = level.into_iter().map(step).collect::<Result<_, Error>>()?;
        }
        Ok(level)
    }

    /// Returns the id that git gives a file with these bytes.
    pub fn blob_id(&self, bytes: &[u8]) -> Option<ObjectId> {
        let hash = self.git().object_hash();
        objs::compute_hash(hash, objs::Kind::Blob, bytes).ok()
    }

    pub fn has_object(&self, id: ObjectId) -> bool {
        self.git().has_object(id)
    }

    pub fn has_blob(&self, bytes: &[u8]) -> bool {
        self.blob_id(bytes)
            .is_some_and(|id| self.git().has_object(id))
    }

    /// Returns a file's bytes or a link's target, or `None` for a submodule or more than `limit` bytes.
    pub fn content(&self, entry: Entry, limit: usize) -> Result<Option<Vec<u8>>, Error> {
        if entry.is_submodule() {
            Ok(None)
        } else {
            self.object(entry.id, objs::Kind::Blob, limit)
        }
    }

    /// A name that is doubled or is no single name would let a checkout differ from what was judged.
    pub(crate) fn children(&self, tree: Option<Entry>) -> Result<BTreeMap<OsString, Entry>, Error> {
        let mut children = BTreeMap::new();
        let Some(Entry { id, .. }) = tree.filter(|tree| !tree.id.is_empty_tree()) else {
            return Ok(children);
        };
        let bytes = self.whole_object(id, objs::Kind::Tree)?;
        for child in TreeRefIter::from_bytes(&bytes, id.kind()) {
            let child = child.map_err(unreadable(id))?;
            let name = OsStr::from_bytes(child.filename);
            let entry = Entry {
                mode: child.mode.kind() as u32,
                id: child.oid.to_owned(),
            };
            if Path::new(name).file_name() != Some(name)
                || children.insert(name.to_owned(), entry).is_some()
            {
                return Err(unreadable(id)("the tree has a malformed or repeated name"));
            }
        }
        Ok(children)
    }

    pub(crate) fn kind_of(&self, id: ObjectId) -> Result<objs::Kind, Error> {
        Ok(self.git().find_header(id).map_err(unreadable(id))?.kind())
    }

    pub(crate) fn whole_object(&self, id: ObjectId, kind: objs::Kind) -> Result<Vec<u8>, Error> {
        self.object(id, kind, MAX_OBJECT_BYTES)?
            .ok_or(Error::TooLarge(MAX_OBJECT_BYTES, "bytes in one object"))
    }

    fn object(
        &self,
        id: ObjectId,
        kind: objs::Kind,
        limit: usize,
    ) -> Result<Option<Vec<u8>>, Error> {
        let git = self.git();
        if git.find_header(id).map_err(unreadable(id))?.size() > limit as u64 {
            return Ok(None);
        }
        let bytes = git.find_object(id).map_err(unreadable(id))?.detach().data;
        match objs::compute_hash(id.kind(), kind, &bytes) {
            Ok(actual) if actual == id => Ok(Some(bytes)),
            _ => Err(unreadable(id)("its content does not match its id")),
        }
    }
}

impl Entry {
    const TREE: u32 = 0o40_000;
    pub const PLAIN: u32 = 0o100_644;
    pub const EXECUTABLE: u32 = 0o100_755;
    pub const LINK: u32 = 0o120_000;
    const SUBMODULE: u32 = 0o160_000;

    pub fn tree(id: ObjectId) -> Self {
        Self {
            mode: Self::TREE,
            id,
        }
    }

    pub fn is_tree(&self) -> bool {
        self.mode == Self::TREE
    }

    pub fn is_link(&self) -> bool {
        self.mode == Self::LINK
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == Self::SUBMODULE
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
            Some(Self {
                mode: u32::from_str_radix(mode, 8).ok()?,
                id: id.parse().ok()?,
            })
        };
        text.split_once(' ')
            .and_then(parse)
            .ok_or("expected a mode and an object id")
    }
}
