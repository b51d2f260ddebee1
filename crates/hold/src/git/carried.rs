//! Held content that sits in the index or in a commit, where moving the disk's copy does not reach it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anteroom_base::files::{self, Durability};
use anteroom_base::stored::Stored;
use anteroom_folder::Content;
use anteroom_repo::{Entry, ObjectId, Repository};
use anteroom_surfaces::{Kind, Verdict, normalize};
use gix::index::entry::{Flags, Mode, Stat};

use super::{Branches, History, content_of, entries_at, open_repository, tips};
use crate::store::{self, Item, ItemKind, Mark, io_error, load_all};
use crate::{Change, Error, Hold, InGit};

/// The index and the branches as they are now.
pub(crate) struct GitState<'a> {
    hold: &'a Hold,
    repository: Repository,
    index: Option<gix::index::File>,
    tips: Vec<(String, ObjectId)>,
}

impl<'h> History<'h> {
    pub(crate) fn git_state(&self) -> Option<GitState<'h>> {
        // Opened anew, since the agent may have made the repository, or made it unsafe to read.
        let repository = open_repository(self.hold)?;
        let index = repository.index();
        Some(GitState {
            hold: self.hold,
            index,
            tips: tips(&repository),
            repository,
        })
    }

    /// Each path whose held or discarded content is staged, or at the tip of a local branch.
    pub(crate) fn in_git(&self) -> Result<Vec<InGit>, Error> {
        let carried = load_all::<Item>(&self.hold.store.path.join("carried"))?
            .into_iter()
            .map(|(_, item)| item);
        let items: BTreeMap<_, _> = carried
            .chain(self.hold.store.items_in(self.hold.scope()))
            .map(|item| (item.path.clone(), item))
            .collect();
        let Some(git) = (!items.is_empty()).then(|| self.git_state()).flatten() else {
            return Ok(Vec::new());
        };
        let found = items
            .into_values()
            .filter(|item| item.kind != ItemKind::Emptied)
            .map(|item| InGit {
                staged: !git.staged(&item).is_empty(),
                branches: git.branches_with(&item.path),
                path: item.path,
                consumer: item.consumer,
                trigger: item.trigger,
            });
        Ok(found
            .filter(|found| found.staged || !found.branches.is_empty())
            .collect())
    }

    /// Keeps an eye on a path whose held content may outlast its item in git.
    pub(crate) fn watch_in_git(&self, item: &Item) -> io::Result<()> {
        let folder = self.hold.store.path.join("carried");
        files::create_private_dir(&folder).map_err(|error| error.cause)?;
        item.save(
            &folder.join(store::id(&item.path)).with_extension("json"),
            Durability::Cached,
        )
        .map_err(io_error)
    }
}

impl Change<'_> {
    /// Marks as held the surfaces that entered the index or a branch since `before` and would not pass,
    /// so that no later run takes them for the person's own. False where the repository cannot be read.
    pub(crate) fn note_carried(&self, before: &Branches) -> io::Result<bool> {
        let (hold, tree) = (self.hold, self.hold.tree());
        let Some(git) = hold.history().git_state() else {
            return Ok(hold.scope().file_name().is_some() || !hold.host.has(".git".as_ref()));
        };
        let surface_of = |path: &Path, entry: &Entry| {
            let kind = if entry.is_link() {
                Kind::Link
            } else {
                Kind::File
            };
            hold.surfaces()
                .catalogued(path, kind, &tree)
                .filter(|surface| surface.unit.is_none())
        };
        let staged = git
            .index_entries(Path::new(""))
            .filter(|(path, entry)| surface_of(path, entry).is_some());
        let mut entries: BTreeSet<_> = staged.collect();
        let mut is_whole = true;
        for (name, now) in git
            .tips
            .iter()
            .filter(|(_, now)| before.trees().all(|old| old != *now))
        {
            let old = before.tree(name).or(before.tree("HEAD"));
            // Git may have pruned the old tree, and then every file counts as changed.
            match git
                .repository
                .changes(old, *now)
                .or_else(|_| git.repository.changes(None, *now))
            {
                Ok(changes) => entries.extend(
                    changes
                        .into_iter()
                        .filter_map(|it| Some((it.path, it.after?))),
                ),
                Err(_) => is_whole = false,
            }
        }
        for (path, entry) in entries {
            let Some(surface) = surface_of(&path, &entry) else {
                continue;
            };
            if hold
                .history()
                .entries_before(before, &path)
                .contains(&Some(entry))
            {
                continue;
            }
            let (Some(content), Ok(host)) =
                (content_of(&git.repository, entry), hold.host.read(&path))
            else {
                continue;
            };
            let passes = host
                .as_ref()
                .is_some_and(|host| host.fingerprint() == content.fingerprint())
                || self.is_known(&path, &surface, host.as_ref(), Some(&content))
                || self.judge_keys(
                    &path,
                    &surface,
                    host.as_ref(),
                    Some(&content),
                    &hold.history().versions_in_branches(&path),
                ) == Verdict::Pass;
            let version = Content::new(entry.mode, entry.id.as_bytes().into());
            if !passes
                && !hold
                    .store
                    .marks
                    .has(Mark::Committed, &path, Some(version.fingerprint()))
            {
                hold.store
                    .marks
                    .mark(Mark::Held, &path, Some(content.fingerprint()))?;
                // Where commits are held, this can only be an older version from the person's own history.
                if !hold.holds_commits {
                    hold.history()
                        .watch_in_git(&self.new_item(&path, ItemKind::File, &surface))?;
                }
            }
        }
        Ok(is_whole)
    }
}

impl GitState<'_> {
    /// Puts the item's staged paths back to what `HEAD` has, and says whether there were any.
    pub fn unstage(mut self, item: &Item) -> Result<bool, String> {
        let staged = self.staged(item);
        let lock = self
            .index
            .as_ref()
            .map(|index| index.path().with_extension("lock"));
        if !staged.is_empty() && lock.is_some_and(|lock| lock.exists()) {
            return Err("git is using the index; if none is running, remove index.lock".to_owned());
        }
        let Some(mut index) = self.index.take().filter(|_| !staged.is_empty()) else {
            return Ok(false);
        };
        index.remove_entries(|_, path, _| staged.contains_key(Path::new(OsStr::from_bytes(path))));
        for (path, entry) in staged
            .iter()
            .filter_map(|(path, head)| Some((path, (*head)?)))
        {
            let mode = Mode::from_bits_truncate(entry.mode);
            index.dangerously_push_entry(
                Stat::default(),
                entry.id,
                Flags::empty(),
                mode,
                path.as_os_str().as_bytes().into(),
            );
        }
        index.sort_entries();
        index.remove_tree();
        let mut bytes = Vec::new();
        index
            .write_to(&mut bytes, Default::default())
            .map_err(|error| error.to_string())?;
        // This is part of the run whose content is discarded, and is undone with it.
        let mut parts = self
            .hold
            .shared()
            .map(|shared| &**shared)
            .into_iter()
            .chain([self.hold]);
        let place =
            parts.find_map(|part| Some((part, index.path().strip_prefix(part.root()).ok()?)));
        let (part, path) = place.ok_or("the index is outside the workspace")?;
        let write = || {
            let new = Content::new(0o100_644, bytes);
            part.writer_for(item.run.as_ref()).replace_if_unchanged(
                path,
                part.host.read(path)?.as_ref(),
                Some(&new),
            )
        };
        write().map(|()| true).map_err(|error| error.to_string())
    }

    /// The paths at which the index has the item's held content and `HEAD` does not, with what `HEAD` has.
    fn staged(&self, item: &Item) -> BTreeMap<PathBuf, Option<Entry>> {
        let head = self
            .tips
            .iter()
            .find(|(name, _)| name == "HEAD")
            .map(|(_, tree)| *tree);
        let in_head = |path: &Path| {
            entries_at(&self.repository, head.as_slice(), path)
                .pop()
                .flatten()
        };
        let entries: Vec<_> = self.index_entries(&item.path).collect();
        let is_deleted =
            self.hold.store.get(&item.path).is_some() && !self.hold.store.files.has(&item.path);
        if entries.is_empty() && is_deleted && self.index.is_some() {
            return in_head(&item.path)
                .filter(|entry| !entry.is_tree())
                .map(|entry| (item.path.clone(), Some(entry)))
                .into_iter()
                .collect();
        }
        let is_held = |(path, entry): &(PathBuf, Entry)| match item.kind {
            ItemKind::Folder => self.hold.store.files.has(path),
            _ => self.is_held(path, *entry),
        };
        let with_head = entries
            .into_iter()
            .filter(is_held)
            .map(|(path, entry)| (in_head(&path), entry, path));
        with_head
            .filter(|(head, entry, _)| *head != Some(*entry))
            .map(|(head, _, path)| (path, head))
            .collect()
    }

    fn branches_with(&self, path: &Path) -> Vec<String> {
        let has_held = |trees: &[ObjectId]| {
            entries_at(&self.repository, trees, path)
                .into_iter()
                .flatten()
                .any(|entry| self.is_held(path, entry))
        };
        if !has_held(&Vec::from_iter(self.tips.iter().map(|(_, tree)| *tree))) {
            return Vec::new();
        }
        let carrying = self.tips.iter().filter(|(_, tree)| has_held(&[*tree]));
        let mut names: Vec<_> = carrying
            .map(|(name, _)| name.trim_start_matches("refs/heads/").to_owned())
            .collect();
        if names.len() > 1 {
            names.retain(|name| name != "HEAD");
        }
        names
    }

    fn is_held(&self, path: &Path, entry: Entry) -> bool {
        let Some(content) =
            content_of(&self.repository, entry).map(|content| content.fingerprint())
        else {
            return false;
        };
        let host = self.hold.host.read(path).ok().flatten();
        let version = Content::new(entry.mode, entry.id.as_bytes().into()).fingerprint();
        self.hold.store.marks.is_unreleased(path, Some(content))
            && !self
                .hold
                .store
                .marks
                .has(Mark::Committed, path, Some(version))
            && host.is_none_or(|host| host.fingerprint() != content)
    }

    fn index_entries<'b>(&'b self, below: &'b Path) -> impl Iterator<Item = (PathBuf, Entry)> + 'b {
        self.index.iter().flat_map(move |index| {
            let entries = index
                .prefixed_entries(below.as_os_str().as_bytes().into())
                .unwrap_or_default();
            entries.iter().filter_map(move |entry| {
                let path = normalize(OsStr::from_bytes(entry.path(index)).as_ref())
                    .filter(|path| path.starts_with(below))?;
                Some((
                    path,
                    Entry {
                        mode: entry.mode.bits(),
                        id: entry.id,
                    },
                ))
            })
        })
    }
}
