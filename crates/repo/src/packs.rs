//! New objects, and packs of them. Nothing here writes into the repository: the caller places the files.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::Display;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use gix::ObjectId;
use gix::objs::{self, Kind, WriteTo};
use gix_pack::data::output;

use crate::{Commit, Entry, Error, Repository, unreadable};

/// A pack with its index, as the bytes of `objects/pack/NAME.pack` and `NAME.idx`.
pub struct Pack {
    pub name: String,
    pub data: Vec<u8>,
    pub index: Vec<u8>,
}

/// Objects that no repository has yet.
#[derive(Default)]
pub struct NewObjects(BTreeMap<ObjectId, (Kind, Vec<u8>)>);

impl NewObjects {
    fn add(&mut self, hash: gix::hash::Kind, object: &dyn WriteTo) -> Result<ObjectId, Error> {
        let mut bytes = Vec::new();
        object.write_to(&mut bytes).map_err(unwritable)?;
        let id = objs::compute_hash(hash, object.kind(), &bytes).map_err(unwritable)?;
        self.0.insert(id, (object.kind(), bytes));
        Ok(id)
    }

    /// Returns `None` where there is no object.
    pub fn pack(&self) -> Result<Option<Pack>, Error> {
        let Some(hash) = self.0.keys().next().map(|id| id.kind()) else {
            return Ok(None);
        };
        let entries = self.0.iter().map(|(id, (kind, data))| {
            let object = objs::Data {
                kind: *kind,
                object_hash: hash,
                data,
            };
            let count = output::Count::from_data(*id, None);
            output::Entry::from_data(&count, &object, gix::zlib::Compression::DEFAULT)
                .map(|entry| vec![entry])
        });
        let mut data = Vec::new();
        let version = gix_pack::data::Version::V2;
        for written in output::bytes::FromEntriesIter::new(
            entries,
            &mut data,
            self.0.len() as u32,
            version,
            hash,
        ) {
            written.map_err(unwritable)?;
        }
        let folder = tempfile::tempdir().map_err(unwritable)?;
        let bundle = gix_pack::Bundle::write_to_directory(
            &mut data.as_slice(),
            Some(folder.path()),
            &mut gix::progress::Discard,
            &AtomicBool::new(false),
            None::<objs::find::Never>,
            hash,
            gix_pack::bundle::write::Options {
                thread_limit: Some(1),
                ..Default::default()
            },
        )
        .map_err(unwritable)?;
        let index = fs::read(bundle.index_path.unwrap_or_default()).map_err(unwritable)?;
        Ok(Some(Pack {
            name: format!("pack-{}", bundle.index.data_hash),
            data,
            index,
        }))
    }
}

/// The repository's own packs, each by the path of its index.
pub struct Packs(Vec<(PathBuf, gix_pack::index::File)>);

impl Packs {
    pub fn containing(&self, id: ObjectId) -> impl Iterator<Item = &Path> {
        self.0
            .iter()
            .filter(move |(_, index)| index.lookup(id).is_some())
            .map(|(path, _)| path.as_path())
    }
}

impl Repository {
    pub fn packs(&self) -> Packs {
        let entries = self
            .common_dir()
            .join("objects/pack")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let indexes = files
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|it| it == "idx"));
        let open = |path: PathBuf| {
            gix_pack::index::File::at(&path, self.hash())
                .ok()
                .map(|index| (path, index))
        };
        Packs(indexes.filter_map(open).collect())
    }

    /// Adds a copy of one of the repository's objects to `objects`, and returns its size.
    pub fn copy_object(&self, id: ObjectId, objects: &mut NewObjects) -> Result<usize, Error> {
        let kind = self.kind_of(id)?;
        let bytes = self.whole_object(id, kind)?;
        Ok(objects.0.entry(id).or_insert((kind, bytes)).1.len())
    }

    /// Lists a commit with the trees and blobs that it has and its first parent lacks at the same path.
    pub fn objects_added_by(&self, commit: &Commit) -> Result<HashSet<ObjectId>, Error> {
        let parent = commit
            .parents
            .first()
            .and_then(|parent| self.commit(*parent).ok());
        let mut added = HashSet::from([commit.id]);
        let mut pending = vec![(
            parent.map(|it| Entry::tree(it.tree)),
            Entry::tree(commit.tree),
        )];
        while let Some((old, new)) = pending.pop() {
            if old != Some(new) && !new.is_submodule() && added.insert(new.id) && new.is_tree() {
                let before = self.children(old.filter(Entry::is_tree))?;
                let children = self.children(Some(new))?.into_iter();
                pending.extend(children.map(|(name, child)| (before.get(&name).copied(), child)));
            }
        }
        Ok(added)
    }

    /// Writes `commits` again, parents first, with no change of their own to `paths`. Returns each commit's
    /// new id. One that is left with no change of its own gets its parent's, and signatures are dropped.
    pub fn rewrite(
        &self,
        commits: &[Commit],
        paths: &BTreeSet<PathBuf>,
        objects: &mut NewObjects,
    ) -> Result<HashMap<ObjectId, ObjectId>, Error> {
        let mut ids = HashMap::new();
        let mut trees = HashMap::new();
        let mut versions = HashMap::new();
        for old in commits {
            let entries = paths
                .iter()
                .map(|path| Ok((path.clone(), self.inherited(old, path, &versions)?)));
            let entries: BTreeMap<_, _> = entries.collect::<Result<_, Error>>()?;
            let tree = self.tree_with(old.tree, &entries, objects)?;
            versions.insert(old.id, entries);
            let parents: Vec<_> = old
                .parents
                .iter()
                .map(|id| *ids.get(id).unwrap_or(id))
                .collect();
            let tree_of = |id: &ObjectId| self.commit(*id).ok().map(|commit| commit.tree);
            let id = match (&parents[..], &old.parents[..]) {
                _ if tree == old.tree && parents == old.parents => old.id,
                ([parent], [was])
                    if tree_of(was) != Some(old.tree)
                        && trees.get(parent).copied().or_else(|| tree_of(parent)) == Some(tree) =>
                {
                    *parent
                }
                _ => {
                    let bytes = self.whole_object(old.id, Kind::Commit)?;
                    let commit = objs::CommitRef::from_bytes(&bytes, old.id.kind())
                        .map_err(unreadable(old.id))?;
                    let mut commit = commit.into_owned().map_err(unreadable(old.id))?;
                    commit.tree = tree;
                    commit.parents = parents.into();
                    commit
                        .extra_headers
                        .retain(|(name, _)| !name.starts_with(b"gpgsig"));
                    objects.add(self.hash(), &commit)?
                }
            };
            ids.insert(old.id, id);
            trees.insert(id, tree);
        }
        Ok(ids)
    }

    /// Returns the version of `path` that a commit gets from its parents. `rewritten` has those of the commits
    /// that were written again. A merge takes that of the first side which has changed the file.
    fn inherited(
        &self,
        commit: &Commit,
        path: &Path,
        rewritten: &HashMap<ObjectId, BTreeMap<PathBuf, Option<Entry>>>,
    ) -> Result<Option<Entry>, Error> {
        let version = |id: &ObjectId| match rewritten.get(id) {
            Some(entries) => Ok(entries.get(path).copied().flatten()),
            None => Ok(self
                .entries_at([self.commit(*id)?.tree], path)?
                .pop_first()
                .flatten()),
        };
        let parents = commit.parents.iter().filter(|id| self.has_object(**id));
        let versions: Vec<_> = parents.map(version).collect::<Result<_, Error>>()?;
        let base = match commit.parents[..] {
            [first, second, ..] => self
                .merge_bases(first, second)?
                .first()
                .map(version)
                .transpose()?,
            _ => None,
        };
        let changed = versions.iter().find(|it| Some(**it) != base);
        Ok(changed.or(versions.first()).copied().flatten())
    }

    fn tree_with(
        &self,
        tree: ObjectId,
        paths: &BTreeMap<PathBuf, Option<Entry>>,
        objects: &mut NewObjects,
    ) -> Result<ObjectId, Error> {
        let hash = self.hash();
        let git = self.git();
        let root = git.find_tree(tree).map_err(unreadable(tree))?;
        let root = root.decode().map_err(unreadable(tree))?.into();
        let mut editor = objs::tree::Editor::new(root, &git.objects, hash);
        for (path, entry) in paths {
            let names = path.iter().map(|name| bstr::BStr::new(name.as_bytes()));
            match entry.and_then(|entry| {
                Some((objs::tree::EntryMode::try_from(entry.mode).ok()?, entry.id))
            }) {
                Some((mode, id)) => editor.upsert(names, mode.kind(), id),
                None => editor.remove(names),
            }
            .map_err(unwritable)?;
        }
        editor.write(|tree| objects.add(hash, tree))
    }
}

fn unwritable(cause: impl Display) -> Error {
    Error::Write(cause.to_string())
}
