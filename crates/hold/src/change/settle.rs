//! Judging an item: merging the host's newer edit into it, publishing what passes, keeping the rest.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use anteroom_base::files::Durability;
use anteroom_surfaces::{Finding, Judge, Kind, Surface, Tree};
use similar::TextMerge;

use super::ruling::Ruling;
use super::{Change, Trust};
use crate::content::{Content, fingerprint};
use crate::folder::{is_staged, parent_of};
use crate::store::{Expiry, Item, ItemKind, Mark};
use crate::workspace::kind_of;
use crate::{Hold, environment};

impl Hold {
    /// Settles every item, as after a crash or edits on the host while no run was watching.
    pub(crate) fn settle_all(&self) -> io::Result<()> {
        self.store.catch_up()?;
        if !self.store.has_items_in(self.scope()) {
            return Ok(());
        }
        let mut change = self.lock()?;
        let items = self.store.items_in(self.scope());
        let folders: BTreeSet<_> = items.iter().map(|item| parent_of(&item.path)).collect();
        folders.into_iter().for_each(|folder| change.remove_staged(folder));
        let settled: Vec<_> = items.iter().rev().map(|item| change.settle_item(&item.path)).collect();
        settled.into_iter().collect()
    }
}

impl Change<'_> {
    /// Judges the store's content at `path` and publishes what passes. If that is all of it and no
    /// [`Pin`](crate::Pin) is on it, the path lives on the host again.
    pub fn settle(&mut self, path: &Path) -> io::Result<()> {
        match self.hold.store.covering(path) {
            Some((item, _)) if item == path => self.settle_item(path),
            _ => Ok(()),
        }
    }

    /// Under the lock nobody is writing one, so each is from a publication that a kill cut short.
    fn remove_staged(&self, folder: &Path) {
        let paths =
            self.hold.host.list(folder).unwrap_or_default().into_iter().map(|(name, _)| folder.join(name));
        paths.filter(|path| is_staged(path)).for_each(|path| drop(self.hold.host.remove(&path)));
    }

    pub(crate) fn settle_item(&mut self, path: &Path) -> io::Result<()> {
        self.settle_as(path, &self.hold.tree())
    }

    pub(super) fn settle_as(&mut self, path: &Path, tree: &dyn Tree) -> io::Result<()> {
        let (hold, store) = (self.hold, &self.hold.store);
        let Some(item) = store.get(path) else { return Ok(()) };
        match item.kind {
            ItemKind::File => self.settle_file(item, tree)?,
            ItemKind::Folder if !store.files.has(path) && !store.gone.has(path) => store.remove(path)?,
            ItemKind::Folder if !store.files.has(path) && !hold.host.has(path) => store.remove(path)?,
            ItemKind::Folder if environment::was_reinstalled(&hold.host, &item) => {
                store.discard(&item, Expiry::Usual)?
            }
            ItemKind::Folder => {}
            // The agent made the folder again.
            ItemKind::Emptied if store.files.has(path) => store.remove(path)?,
            ItemKind::Emptied if store.items_in(path).len() == 1 => {
                // It stays where a deletion in it was discarded.
                drop(hold.host.remove(path));
                store.remove(path)?;
            }
            ItemKind::Emptied => {}
        }
        Ok(())
    }

    fn settle_file(&mut self, mut item: Item, tree: &dyn Tree) -> io::Result<()> {
        let (hold, store, saved) = (self.hold, &self.hold.store, item.clone());
        let (path, pinned) = (&saved.path, store.is_pinned(&saved.path));
        let (mut agent, mut host) = (store.files.read(path)?, hold.base_of(&item)?);
        // A writer that has only just truncated the file has not said anything yet.
        if pinned && agent.as_ref().and_then(Content::text).is_some_and(<[u8]>::is_empty) {
            return Ok(());
        }
        let kinds = [&agent, &host].into_iter().flatten().map(|content| kind_of(content.file_type()));
        let kind = if kinds.into_iter().any(|kind| kind == Kind::Link) { Kind::Link } else { Kind::File };
        let surface = hold.held_surface(path, kind, tree).filter(|_| !item.forced);

        item.conflict = false;
        if fingerprint(&host) != item.base && fingerprint(&host) != fingerprint(&agent) {
            if fingerprint(&agent) == item.base && !pinned {
                return store.remove(path);
            }
            match self.merge(&item, surface.as_ref(), agent.as_ref(), host.as_ref()).filter(|_| !pinned) {
                Some(merged) => {
                    store.files.write(path, &merged, Durability::Synced)?;
                    agent = Some(merged);
                }
                None => item.conflict = true,
            }
        }
        if !item.conflict {
            let ruling = self.rule(path, surface.as_ref(), host.as_ref(), agent.as_ref());
            let wholly = matches!(ruling, Ruling::Pass);
            let plan = match ruling {
                Ruling::Pass => {
                    item.findings.clear();
                    Some(self.plan(&item, agent.as_ref())?)
                }
                Ruling::Hold { findings, passing } => {
                    item.findings = findings;
                    passing.map(|passing| self.plan(&item, Some(&passing))).transpose()?
                }
            };
            match plan {
                Some(Ok(plan)) => {
                    self.carry_out(path, plan, Trust::Passed)?;
                    if wholly && !pinned {
                        return store.remove(path);
                    }
                    host = hold.base_of(&item)?;
                }
                Some(Err(why)) => item.findings.push(Finding { key: why, value: None }),
                None => {}
            }
            if fingerprint(&host) != item.base {
                store.set_base(&mut item, host.as_ref())?;
            }
        }
        // A held deletion is noted only when the run ends: a checkout removes each file that it writes.
        if !pinned && agent.is_some() && fingerprint(&agent) != fingerprint(&host) {
            store.ledger.mark(Mark::Held, path, fingerprint(&agent))?;
        }
        if self.author.is_some() {
            (item.author, item.run) = (self.author.clone(), hold.run.get().map(|run| run.id.clone()));
        }
        if item == saved { Ok(()) } else { store.save(&item, Durability::Synced) }
    }

    /// The agent's change on top of the host's newer content.
    fn merge(
        &self,
        item: &Item,
        surface: Option<&Surface>,
        agent: Option<&Content>,
        host: Option<&Content>,
    ) -> Option<Content> {
        let base = if item.base.is_some() { Some(self.hold.store.base_bytes(item)?) } else { None };
        let (agent, ours, theirs) = (agent?, agent?.text()?, host?.text()?);
        let by_line = || {
            let [base, ours, theirs] =
                [base.as_deref()?, ours, theirs].map(|bytes| str::from_utf8(bytes).ok());
            let (merge, mut merged) = (TextMerge::from_lines(base?, ours?, theirs?), Vec::new());
            (!merge.is_conflicted() && merge.to_writer(&mut merged).is_ok()).then_some(merged)
        };
        let by_key = |judge: &Judge| judge.merge(base.as_deref(), ours, theirs);
        let mut merged =
            agent.with_bytes(surface.and_then(Surface::judge).and_then(by_key).or_else(by_line)?);
        if item.base.is_some_and(|base| base.form == agent.fingerprint().form) {
            merged.mode = host?.mode;
        }
        Some(merged)
    }
}

impl Hold {
    /// The host's content in the form in which the item compares with it.
    pub(crate) fn base_of(&self, item: &Item) -> io::Result<Option<Content>> {
        if item.concealed { self.host.read(&item.path) } else { self.read_masked(&item.path) }
    }
}
