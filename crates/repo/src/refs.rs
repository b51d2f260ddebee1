//! Refs by name and value, in either of git's two formats.

use std::collections::BTreeMap;
use std::sync::Arc;

use bstr::ByteSlice;
use gix::ObjectId;
use gix::objs::{Kind, TagRefIter};

use crate::history::bad_refs;
use crate::{Error, Repository, Stack, unreadable};

/// Git follows at most this many symbolic refs, and tags are nested no deeper in practice.
const MAX_DEPTH: usize = 10;

/// What a ref holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Id(ObjectId),
    /// The full name of another ref.
    Symbolic(String),
}

/// What an id stands for, once tags are followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peeled {
    Commit(ObjectId),
    Tree(ObjectId),
    Blob,
}

impl Target {
    /// Reads the file of a loose ref.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        match bytes.strip_prefix(b"ref:") {
            Some(name) => Some(Self::Symbolic(name.trim().to_str().ok()?.to_owned())),
            None => ObjectId::from_hex(bytes.fields().next()?)
                .ok()
                .map(Self::Id),
        }
    }
}

impl Repository {
    /// Returns what the ref with this full name holds.
    pub fn target(&self, name: &str) -> Option<Target> {
        if let Some(refs) = self.table_refs().ok()? {
            return refs.get(name).cloned();
        }
        let found = self.git().refs.try_find(name).ok()??;
        (found.name.as_bstr() == name).then(|| match found.target {
            gix::refs::Target::Object(id) => Target::Id(id),
            gix::refs::Target::Symbolic(name) => Target::Symbolic(name.as_bstr().to_string()),
        })
    }

    /// Follows symbolic refs. Returns `None` for a branch that has no commit yet.
    pub fn resolve(&self, mut target: Target) -> Option<ObjectId> {
        for _ in 0..MAX_DEPTH {
            match target {
                Target::Id(id) => return Some(id),
                Target::Symbolic(name) => target = self.target(&name)?,
            }
        }
        None
    }

    pub fn id_of(&self, name: &str) -> Option<ObjectId> {
        self.resolve(self.target(name)?)
    }

    /// Lists the refs in a folder such as `refs/heads/`, without the symbolic ones.
    pub fn refs_in(&self, folder: &str) -> Result<Vec<(String, ObjectId)>, Error> {
        if let Some(refs) = self.table_refs()? {
            let inside = refs.iter().filter(|(name, _)| name.starts_with(folder));
            let direct = inside.filter_map(|(name, target)| match target {
                Target::Id(id) => Some((name.clone(), *id)),
                Target::Symbolic(_) => None,
            });
            return Ok(direct.collect());
        }
        let git = self.git();
        let references = git.references().map_err(bad_refs)?;
        // Git skips a damaged ref too.
        let found = references.prefixed(folder).map_err(bad_refs)?.flatten();
        Ok(found
            .filter_map(|it| Some((it.name().as_bstr().to_string(), it.try_id()?.detach())))
            .collect())
    }

    /// Lists the remote-tracking refs that local branches follow.
    pub fn upstreams(&self) -> Vec<String> {
        let config = self.git().config_snapshot().plumbing().clone();
        upstreams_in(&config)
    }

    /// Lists the ref of each remote's default branch. Only a clone notes which that is.
    pub fn default_branches(&self) -> Vec<String> {
        let remotes: Vec<_> = self
            .git()
            .remote_names()
            .iter()
            .map(ToString::to_string)
            .collect();
        let default = |remote: &String| {
            let mut names = ["HEAD", "main", "master"]
                .map(|name| format!("refs/remotes/{remote}/{name}"))
                .into_iter();
            names.find(|name| self.id_of(name).is_some())
        };
        remotes.iter().filter_map(default).collect()
    }

    pub fn peel(&self, mut id: ObjectId) -> Result<Peeled, Error> {
        for _ in 0..MAX_DEPTH {
            match self.kind_of(id)? {
                Kind::Commit => return Ok(Peeled::Commit(id)),
                Kind::Tree => return Ok(Peeled::Tree(id)),
                Kind::Blob => return Ok(Peeled::Blob),
                Kind::Tag => {
                    let tag = self.whole_object(id, Kind::Tag)?;
                    id = TagRefIter::from_bytes(&tag, id.kind())
                        .target_id()
                        .map_err(unreadable(id))?;
                }
            }
        }
        Err(Error::TooLarge(MAX_DEPTH, "tags within each other"))
    }

    /// Returns every ref of a repository that keeps them in a reftable, and `None` for any other.
    pub(crate) fn table_refs(&self) -> Result<Option<Arc<BTreeMap<String, Target>>>, Error> {
        let (own, common) = (self.git_dir(), self.common_dir());
        if !common.join("reftable").is_dir() {
            return Ok(None);
        }
        let stacks = [Stack::list_in(&common)?, Stack::list_in(&own)?];
        let mut cache = anteroom_base::lock(&self.tables);
        if let Some((_, refs)) = cache.as_ref().filter(|(seen, _)| *seen == stacks) {
            return Ok(Some(refs.clone()));
        }
        let mut refs = Stack::in_git_dir(self, &common)?.refs()?;
        // A linked worktree has a stack of its own for its `HEAD`.
        if own != common {
            refs.extend(Stack::in_git_dir(self, &own)?.refs()?);
        }
        Ok(Some(cache.insert((stacks, Arc::new(refs))).1.clone()))
    }
}

/// Lists the remote-tracking refs that the branches of a config file follow.
pub fn upstreams_in(config: &gix::config::File) -> Vec<String> {
    let branches = config.sections_by_name("branch").into_iter().flatten();
    let upstreams = branches.filter_map(|branch| {
        let (remote, merge) = (branch.value("remote")?, branch.value("merge")?);
        Some(format!(
            "refs/remotes/{remote}/{}",
            merge.strip_prefix(b"refs/heads/")?.as_bstr()
        ))
    });
    upstreams.collect()
}

/// Reads a `packed-refs` file.
pub fn packed_refs(bytes: &[u8], hash: gix::hash::Kind) -> Result<Vec<(String, ObjectId)>, Error> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let packed = gix::refs::packed::Buffer::from_bytes(bytes, hash).map_err(bad_refs)?;
    let refs = packed.iter().map_err(bad_refs)?;
    refs.map(|it| {
        it.map(|it| (it.name.as_bstr().to_string(), it.target()))
            .map_err(bad_refs)
    })
    .collect()
}
