//! Whether one version of one path may enter the host's index or history.

use std::path::{Path, PathBuf};

use anteroom_folder::Content;
use anteroom_folder::content::Fingerprint;
use anteroom_repo::{Change, Entry, Error, GitFolders, ObjectId, Repository};
use anteroom_surfaces::{
    self as surfaces, Kind, Resolved, Surface, Tree, Verdict, is_git_dir, may_arm, placeholders_in,
};
use bstr::ByteSlice;

use super::{Judge, StateFile};
use crate::Hold;
use crate::git::{content_of, entries_at, has_filters};
use crate::store::Mark;
use crate::workspace::node_of;

/// So many of the host's newest commits are searched for a version that a rebase has carried along.
const RECENT_COMMITS: usize = 2000;

/// A version for which a commit or the index waits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Blocker {
    /// As git spells it.
    pub path: PathBuf,
    pub in_workspace: PathBuf,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    /// It has a placeholder where the host has a real value, so no release lets it in.
    pub is_placeholder: bool,
}

impl Blocker {
    /// Stands for this version among the marks, without the object having to be read.
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        self.after
            .map(|entry| Content::new(entry.mode, entry.id.as_bytes().into()).fingerprint())
    }

    pub fn key(&self) -> String {
        format!(
            "{} {}",
            self.after.map(String::from).unwrap_or_default(),
            self.path.display()
        )
    }
}

/// How near a version is to being checked out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nearness {
    /// It is in the index or in the commit that is checked out, where a plain `git stash` finds it.
    Current,
    /// It is in some commit. Whatever the host's own history has at that path is no worse.
    InHistory,
}

/// The paths of a commit or an index, from its top.
pub(super) type Paths<'a> = &'a dyn Fn(&Path) -> bool;

/// The workspace with what a commit or an index would add to it at `top`.
struct CheckedOut<'a> {
    disk: Option<&'a dyn Tree>,
    top: &'a Path,
    paths: Paths<'a>,
}

impl Tree for CheckedOut<'_> {
    fn has(&self, path: &Path) -> bool {
        self.disk.is_some_and(|disk| disk.has(path))
            || path
                .strip_prefix(self.top)
                .is_ok_and(|inside| (self.paths)(inside))
    }

    fn resolve(&self, path: &Path) -> Resolved {
        self.disk
            .map_or(Resolved::Outside, |disk| disk.resolve(path))
    }
}

impl Judge<'_> {
    /// Returns the changes that may not pass. `old` and `new` are the paths before and after them all.
    pub(super) fn blockers(
        &self,
        changes: impl IntoIterator<Item = Change>,
        [old, new]: [Paths<'_>; 2],
        nearness: Nearness,
    ) -> Vec<Blocker> {
        let blocked = |change: Change| {
            let is_placeholder = self.hides_a_value(&change);
            let passes = !is_placeholder
                && !completes_a_git_dir(&change, old, new)
                && self.passes(&change, new, nearness);
            let Change {
                path,
                before,
                after,
            } = change;
            let blocker = (!passes).then(|| Blocker {
                in_workspace: self.in_workspace(&path),
                path,
                before,
                after,
                is_placeholder,
            })?;
            let is_released =
                self.hold
                    .store
                    .marks
                    .has(Mark::Committed, &blocker.path, blocker.fingerprint());
            (is_placeholder || !is_released).then_some(blocker)
        };
        changes.into_iter().filter_map(blocked).collect()
    }

    /// Returns where the workspace has `path`, preferring the worktree in which it is held.
    fn in_workspace(&self, path: &Path) -> PathBuf {
        let mut places = self.tops.iter().map(|top| top.join(path));
        let held = places.find(|place| !self.workspace().is_unheld(place));
        held.unwrap_or_else(|| self.tops[0].join(path))
    }

    fn passes(&self, change: &Change, new: Paths<'_>, nearness: Nearness) -> bool {
        let workspace = self.workspace();
        let is_opaque = |entry: &Entry| entry.is_link() || entry.is_submodule();
        let kind = if [change.before, change.after]
            .iter()
            .flatten()
            .any(is_opaque)
        {
            Kind::Link
        } else {
            Kind::File
        };
        if change.after.is_some_and(|entry| {
            entry.is_submodule() && !self.passes_submodule(&change.path, entry.id)
        }) {
            return false;
        }
        self.tops.iter().all(|top| {
            let path = top.join(&change.path);
            let disk = workspace.tree();
            let tree = CheckedOut {
                disk: Some(&disk),
                top,
                paths: new,
            };
            let astray = || {
                let link = content_of(self.repository(), change.after.filter(Entry::is_link)?)?;
                workspace
                    .surfaces()
                    .unjudged_link(&path, link.link_target()?)
            };
            let surface = workspace
                .surfaces()
                .catalogued(&path, kind, &tree)
                .or_else(astray);
            surface.is_none_or(|surface| {
                self.is_known(change, nearness) || self.passes_by_key(change, &path, &surface)
            })
        })
    }

    /// Returns whether the person already has this version, on their disk, by a release, or in git.
    fn is_known(&self, change: &Change, nearness: Nearness) -> bool {
        let workspace = self.workspace();
        let marks = &workspace.store.marks;
        let places = || self.tops.iter().map(|top| top.join(&change.path));
        let is_in = |trees: &[ObjectId]| {
            entries_at(self.repository(), trees, &change.path).contains(&change.after)
        };
        if is_in(self.head_tree().as_slice()) && change.after.is_some() {
            return true;
        }
        let is_in_history = || nearness == Nearness::InHistory && self.was_in_history(change);
        let Some(entry) = change.after else {
            let is_held =
                places().any(|place| !workspace.is_unheld(&place) && workspace.host.has(&place));
            return !is_held
                && (places().any(|place| !workspace.host.has(&place))
                    || is_in(self.trusted_trees()));
        };
        let Some(content) = content_of(self.repository(), entry) else {
            return is_in(self.trusted_trees()) || is_in_history();
        };
        // A checkout may turn line endings into CRLF.
        let with_crlf = content
            .text()
            .map(|text| content.with_bytes(text.replace("\n", "\r\n")));
        let spellings: Vec<_> = [content]
            .into_iter()
            .chain(with_crlf)
            .map(|it| Some(it.fingerprint()))
            .collect();
        let is_the_persons = |place: PathBuf| {
            let on_host = workspace
                .host
                .read(&place)
                .ok()
                .flatten()
                .map(|it| it.fingerprint());
            spellings
                .iter()
                .any(|it| *it == on_host || marks.has(Mark::Released, &place, *it))
        };
        let was_held =
            || places().any(|place| spellings.iter().any(|it| marks.is_unreleased(&place, *it)));
        places().any(is_the_persons)
            || !was_held() && is_in(self.trusted_trees())
            || is_in_history()
    }

    fn passes_by_key(&self, change: &Change, path: &Path, surface: &Surface) -> bool {
        let workspace = self.workspace();
        let read = |entry: Option<Entry>| entry.map(|entry| content_of(self.repository(), entry));
        let (before, after) = (read(change.before), read(change.after));
        if surface.judge().is_none()
            || [&before, &after]
                .iter()
                .any(|side| matches!(side, Some(None)))
        {
            return false;
        }
        let trusted = entries_at(self.repository(), self.trusted_trees(), &change.path).into_iter();
        let trusted = trusted.filter_map(|entry| read(entry)?);
        let trusted = trusted.filter(|it| {
            !workspace
                .store
                .marks
                .is_unreleased(path, Some(it.fingerprint()))
        });
        let versions = trusted.chain(workspace.host.read(path).ok().flatten());
        let known: Vec<_> = versions
            .filter_map(|it| it.text().map(<[u8]>::to_owned))
            .collect();
        let (before, after) = (before.flatten(), after.flatten());
        let change = surfaces::Change {
            path,
            before: before.as_ref().map(node_of),
            after: after.as_ref().map(node_of),
            known: &known,
        };
        workspace.surfaces().ask(|now| now.judge(surface, &change)) == Verdict::Pass
    }

    /// `git submodule update` checks out whatever commit the entry names, also one that waits in the submodule.
    fn passes_submodule(&self, path: &Path, commit: ObjectId) -> bool {
        let workspace = self.workspace();
        self.tops.iter().all(|top| {
            let folders = GitFolders::of(&workspace.root().join(top).join(path));
            let Some(git_dir) = folders.common() else {
                return true;
            };
            let mut parts = [workspace]
                .into_iter()
                .chain(workspace.shared().map(|it| &**it));
            let head = parts.find_map(|part| {
                Some((
                    part,
                    StateFile::at(part, &git_dir.strip_prefix(part.root()).ok()?.join("HEAD"))?,
                ))
            });
            head.is_none_or(|(part, head)| {
                // A commit that is not here yet will come from the submodule's own remote.
                Judge::of(part, &head).is_ok_and(|judge| {
                    !judge.repository().has_object(commit) || judge.is_clean(commit)
                })
            })
        })
    }

    /// Returns whether the new version has a placeholder in the place of a real value.
    fn hides_a_value(&self, change: &Change) -> bool {
        let workspace = self.workspace();
        let hidden = workspace.hidden();
        let Some(entry) = change.after.filter(|entry| !entry.is_submodule()) else {
            return false;
        };
        let has_placeholder = || {
            let [old, new] =
                [change.before, Some(entry)].map(|entry| content_of(self.repository(), entry?));
            let [old, new] =
                [&old, &new].map(|it| it.as_ref().and_then(Content::bytes).unwrap_or_default());
            placeholders_in(new).any(|placeholder| !old.contains_str(placeholder))
        };
        self.tops.iter().any(|top| {
            let path = top.join(&change.path);
            // Only the process that screened a file knows of it, but the stand-in is there for all to see.
            let is_masked = workspace.store.masks.has(&path) && hidden.screen(&path);
            let may_have_one =
                is_masked || hidden.rule(&path).is_some() || !workspace.is_unheld(&path);
            // A clean filter stores a stand-in in a form in which no placeholder shows.
            let is_filtered = || is_masked && has_filters(workspace.root(), &path);
            (may_have_one && has_placeholder() || is_filtered())
                && !self.is_known(change, Nearness::InHistory)
        })
    }

    fn was_in_history(&self, change: &Change) -> bool {
        let repository = self.repository();
        let trees = self
            .recent
            .get_or_init(|| repository.recent_trees(self.known().iter().copied(), RECENT_COMMITS));
        let mut history = self.history.borrow_mut();
        let versions = history
            .entry(change.path.clone())
            .or_insert_with(|| entries_at(repository, trees, &change.path));
        versions.contains(&change.after)
    }

    /// Lists the changes from one tree to another, which both lie at `folder`.
    pub(super) fn changes_in(
        &self,
        folder: &Path,
        from: Option<ObjectId>,
        to: ObjectId,
    ) -> Result<Vec<Change>, Error> {
        let changes = self.repository().changes(from, to)?.into_iter();
        Ok(changes
            .map(|change| Change {
                path: folder.join(&change.path),
                ..change
            })
            .collect())
    }
}

/// Returns whether the change makes a git directory of a folder, whose other files nobody has judged as git's.
fn completes_a_git_dir(change: &Change, old: Paths<'_>, new: Paths<'_>) -> bool {
    let [old, new] = [old, new].map(|paths| CheckedOut {
        disk: None,
        top: "".as_ref(),
        paths,
    });
    let mut folders = change.path.ancestors().skip(1);
    change.after.is_some()
        && may_arm(&change.path)
        && folders.any(|it| is_git_dir(&new, it) && !is_git_dir(&old, it))
}

/// Lists the commits that the host's own git fetched for a local branch's upstream or a remote's default branch.
pub(crate) fn trusted_upstreams(hold: &Hold, repository: &Repository) -> Vec<ObjectId> {
    if !hold.holds_commits {
        return Vec::new();
    }
    let parts = || [hold].into_iter().chain(hold.shared().map(|it| &**it));
    let is_the_agents =
        |name: &str| parts().any(|part| part.store.marks.has(Mark::Held, name.as_ref(), None));
    let followed = repository
        .upstreams()
        .into_iter()
        .filter(|name| !is_the_agents(name));
    followed
        .chain(repository.default_branches())
        .filter_map(|name| repository.id_of(&name))
        .collect()
}
