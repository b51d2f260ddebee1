//! What a run did to the workspace, for its receipt.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anteroom_base::OnPath;
use anteroom_base::stored::exact_path;
use anteroom_surfaces::{Kind, Resolved, Surface, Tree, is_git_dir};
use serde::{Deserialize, Serialize};

use crate::folder::parent_of;
use crate::store::{ItemKind, Mark};
use crate::workspace::kind_of;
use crate::{Error, Held, Hold, InGit};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// What reached the host. Git's own files are left out, and build output counts as its folder.
    pub changed: Vec<Changed>,
    /// What changed on the host meanwhile, by other hands. At-exit mode cannot tell.
    pub changed_on_host: Vec<Changed>,
    /// All that waits for review, from this run or an earlier one.
    pub held: Vec<Held>,
    pub flagged: Vec<Flagged>,
    pub in_git: Vec<InGit>,
    /// The absolute paths of all that the run wrote, in the workspace or the store, if all is known.
    #[serde(skip)]
    pub written: Option<Vec<PathBuf>>,
    /// What went wrong without losing anything.
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changed {
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    /// The program that wrote it, where that is known.
    pub author: Option<Arc<str>>,
    /// False for a file that was removed, or lived only for a while.
    pub exists: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flagged {
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    pub consumer: String,
    pub trigger: String,
}

/// Beyond this many, a walk of the workspace costs less than a list of what was written.
const MOST_WRITTEN: usize = 20_000;

impl Report {
    /// Adds the report on a shared git directory.
    pub fn append(&mut self, other: Self) {
        // The first list is moved and not copied, since it may have a million entries.
        if self.changed.is_empty() {
            self.changed = other.changed;
        } else {
            self.changed.extend(other.changed);
        }
        self.changed_on_host.extend(other.changed_on_host);
        self.held.extend(other.held);
        self.flagged.extend(other.flagged);
        self.in_git.extend(other.in_git);
        self.notes.extend(other.notes);
        self.written.get_or_insert_default().extend(other.written.into_iter().flatten());
    }
}

impl Hold {
    /// Ends a run once its processes are gone, given what they and the host wrote.
    pub fn finish(&self, mut written: Vec<Changed>, on_host: Vec<Changed>) -> Result<Report, Error> {
        let close = || {
            self.settle_all()?;
            for item in self.store.items_in(self.scope()) {
                if item.kind == ItemKind::File && !self.store.files.has(&item.path) {
                    self.store.ledger.mark(Mark::Held, &item.path, None)?;
                }
            }
            self.history().close_branches()
        };
        let unsettled = close().on_path("settle the held files of", self.root()).err();
        let unsettled =
            unsettled.map(|error| format!("{error}; they stay held, and `anteroom review` tries again"));
        let notes = unsettled.into_iter().chain(self.limits.reached().cloned()).collect();
        let mut report =
            Report { in_git: self.history().in_git()?, held: self.held()?, notes, ..Report::default() };
        self.store.trashed()?;
        let layers = [&self.host, &self.store.files];
        let copies = |path: &Path| layers.map(|layer| layer.kind(path).map(|_| layer.path().join(path)));
        report.written = Some(match written.len() {
            ..MOST_WRITTEN => written.iter().flat_map(|changed| copies(&changed.path)).flatten().collect(),
            _ => copies(self.scope()).into_iter().flatten().collect(),
        });

        // Classifying waits for the index, which a run that wrote nothing need not do.
        let mut flagged = BTreeMap::new();
        written.retain(|changed| self.store.covering(&changed.path).is_none());
        report.changed = self.summarise(written, &mut flagged);
        report.changed_on_host = self.summarise(on_host, &mut BTreeMap::new());
        report.flagged = flagged.into_values().collect();
        Ok(report)
    }

    /// In place, since a run may have written a million files.
    fn summarise(&self, mut changes: Vec<Changed>, flagged: &mut BTreeMap<PathBuf, Flagged>) -> Vec<Changed> {
        let (tree, mut git_folders) = (self.tree(), HashMap::<PathBuf, bool>::new());
        let mut is_git = |folder: &Path| match git_folders.get(folder) {
            Some(known) => *known,
            None => *git_folders.entry(folder.to_owned()).or_insert(is_git_dir(&tree, folder)),
        };
        changes.retain_mut(|changed| {
            let kind = self.host.kind(&changed.path).map_or(Kind::File, kind_of);
            let surface = self.catalogue.classify(&changed.path, kind, &tree);
            if let Some(unit) = surface.as_ref().and_then(|surface| surface.unit.clone()) {
                (changed.exists, changed.path) = (self.host.has(&unit), unit);
            } else if kind == Kind::Folder {
                return false;
            }
            let flags = |surface: &Surface| surface.is_flagged() || surface.unit.is_some();
            let surface = surface.filter(flags).or_else(|| self.link_out(&changed.path, kind));
            let mut folders = changed.path.ancestors().skip(1).filter(|folder| folder.file_name().is_some());
            let is_gits_own = folders.any(&mut is_git);
            let path = self.display_path(std::mem::take(&mut changed.path));
            if let Some(rule) = surface.filter(|_| changed.exists).map(|surface| surface.rule) {
                let (consumer, trigger) = (rule.consumer.clone(), rule.trigger.clone());
                flagged.insert(path.clone(), Flagged { path: path.clone(), consumer, trigger });
            }
            changed.path = path;
            !is_gits_own
        });
        changes.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        changes.dedup_by(|a, b| a.path == b.path);
        changes
    }

    fn link_out(&self, path: &Path, kind: Kind) -> Option<Surface> {
        let link = (kind == Kind::Link).then(|| self.host.read(path).ok()?)??;
        let is_inside =
            matches!(self.tree().resolve(&parent_of(path).join(link.link_target()?)), Resolved::Inside(_));
        let trigger = "use of a path through it; it leads out of the workspace";
        (!is_inside)
            .then(|| Surface::named("any tool that follows the link".into(), trigger.into(), None, None))
    }
}
