//! Refs in the reftable format. All are in one stack of tables, so they pass together or wait together.

use std::collections::BTreeMap;
use std::io;

use anteroom_base::files::Durability;
use anteroom_folder::{Content, Folder};
use anteroom_repo::{Error, ObjectId, Stack, TABLES_LIST, Target};

use super::settle::{MODE, Settling, ref_file};
use super::{Judge, Role, StateFile, bytes_at, keep};
use crate::store::ItemKind;

impl StateFile {
    pub(crate) fn table(&self, name: &str) -> std::path::PathBuf {
        self.own.join("reftable").join(name)
    }

    /// Returns whether the list of tables in `layer` names this table.
    pub(crate) fn is_listed(&self, layer: &Folder) -> bool {
        let list = bytes_at(layer, &self.table(TABLES_LIST)).unwrap_or_default();
        Stack::names(&list).any(|name| self.name.strip_prefix("reftable/") == Some(name))
    }
}

impl Judge<'_> {
    /// Copies the tables that the agent's `list` names.
    pub(crate) fn stack(&self, list: &[u8]) -> Result<Stack, Error> {
        Stack::new(self.repository(), list, |name| {
            let path = self.file.table(name);
            bytes_at(self.hold.layer(self.hold.locate(&path)), &path)
        })
    }

    /// Lists the refs of the agent's stack that wait, each with its commit. The stash may occur several times.
    pub(super) fn waiting_in_tables(&self, list: &[u8]) -> Result<Vec<(String, ObjectId)>, Error> {
        let stack = self.stack(list)?;
        let refs = stack.refs()?;
        let mut waiting = Vec::new();
        for (name, target) in &refs {
            let resolved = match target {
                Target::Symbolic(branch) => refs.get(branch).unwrap_or(target),
                Target::Id(_) => target,
            };
            let is_unchanged = self.on_host(name).as_ref() == Some(target);
            // What only notes where git has been must not keep all refs waiting for good.
            let is_note = name != "HEAD" && !name.starts_with("refs/");
            if !is_unchanged && !is_note && name != "refs/stash" && !self.passes_ref(name, resolved)
            {
                let id = self.repository().resolve(resolved.clone());
                waiting.push((name.clone(), id.unwrap_or(self.repository().hash().null())));
            }
        }
        if refs.contains_key("refs/stash") {
            let entries = stack
                .stash()?
                .into_iter()
                .chain(self.repository().resolve(refs["refs/stash"].clone()));
            waiting.extend(
                entries
                    .filter(|id| !self.is_clean(*id))
                    .map(|id| ("refs/stash".to_owned(), id)),
            );
        }
        Ok(waiting)
    }

    pub(super) fn passes_tables(&self, list: &[u8]) -> bool {
        list.is_empty()
            || self
                .waiting_in_tables(list)
                .is_ok_and(|waiting| waiting.is_empty())
    }
}

impl Settling<'_, '_> {
    /// A table stays in the store while the agent's list names it, since the host's git removes those that its
    /// own list does not. One that the host's list names never changes there.
    pub(super) fn settle_table(&mut self) -> io::Result<()> {
        let is_list_held = !self.hold.is_unheld(&self.file.table(TABLES_LIST));
        if is_list_held && self.file.is_listed(&self.hold.store.files) {
            self.wait()
        } else if !self.file.is_listed(&self.hold.host) {
            self.pass()
        } else if is_list_held {
            self.wait()
        } else {
            self.close()
        }
    }

    pub(super) fn settle_tables(&mut self, judge: &Judge<'_>, list: &[u8]) -> io::Result<()> {
        let hold = self.hold;
        let waiting = judge.waiting_in_tables(list);
        self.item.conflict = self.has_host_changed();
        if waiting.as_ref().is_ok_and(Vec::is_empty) {
            let stack = if self.item.conflict {
                self.joined(judge, list)
            } else {
                judge.stack(list)
            };
            self.publish_stack(&stack.map_err(io::Error::other)?)?;
            self.close()?;
        } else {
            for path in Stack::names(list).map(|name| self.file.table(name)) {
                if let Some(table) = hold.host.read(&path)?.filter(|_| hold.is_unheld(&path)) {
                    let item = self
                        .change
                        .new_item(&path, ItemKind::File, &StateFile::surface());
                    self.change.put(item, Some(&table), Some(&table))?;
                }
            }
            for (_, id) in waiting.unwrap_or_default() {
                keep::commits(judge, &self.writer(), id)?;
            }
            self.wait()?;
        }
        let tables = hold
            .store
            .items_in(&self.file.table(""))
            .into_iter()
            .filter(|it| it.path != self.item.path);
        tables
            .collect::<Vec<_>>()
            .iter()
            .try_for_each(|table| self.change.settle_item(&table.path))
    }

    /// Returns the host's stack, which the person has changed too, with the agent's branches and tags added.
    fn joined(&self, judge: &Judge<'_>, list: &[u8]) -> Result<Stack, Error> {
        let host = &self.hold.host;
        let theirs = bytes_at(host, &self.item.path).unwrap_or_default();
        let stack = Stack::new(judge.repository(), &theirs, |name| {
            bytes_at(host, &self.file.table(name))
        })?;
        let ours: BTreeMap<_, _> = judge.stack(list)?.refs()?;
        let repository = judge.repository();
        for (name, target) in ours.iter().filter(|(name, _)| name.starts_with("refs/")) {
            let Target::Id(id) = *target else { continue };
            let is_branch = name.starts_with("refs/heads/");
            match repository.id_of(name) {
                None => stack.set(name, id)?,
                Some(old) if !is_branch || repository.is_ancestor(id, old)? => {}
                Some(old) if repository.is_ancestor(old, id)? => stack.set(name, id)?,
                Some(_) => stack.set(&judge.spare_name(name), id)?,
            }
        }
        Ok(stack)
    }

    fn publish_stack(&mut self, stack: &Stack) -> io::Result<()> {
        let list = stack.file(TABLES_LIST)?;
        for name in Stack::names(&list) {
            let path = self.file.table(name);
            if !self.hold.host.has(&path) {
                self.writer().replace_if_unchanged(
                    &path,
                    None,
                    Some(&Content::new(MODE, stack.file(name)?)),
                )?;
            }
        }
        self.publish(Some(Content::new(MODE, list)))
    }
}

impl Judge<'_> {
    /// Points one of the agent's waiting refs at another commit. This judge's file is the ref's, or its list of tables.
    pub(crate) fn repoint(&self, name: &str, id: ObjectId) -> io::Result<()> {
        if self.file.role == Role::TableList {
            return self.edit_tables(|stack| stack.set(name, id));
        }
        self.hold
            .store
            .files
            .write(&self.file.path_of(name), &ref_file(id), Durability::Synced)
    }

    /// Gives one ref in the agent's tables the value that the host has. Of the stash, it drops what waits.
    pub(crate) fn reset_in_tables(&self, name: &str) -> io::Result<()> {
        self.edit_tables(|stack| match self.repository().id_of(name) {
            _ if name == "refs/stash" => stack.drop_stashes(|id| !self.is_clean(id)),
            Some(id) => stack.set(name, id),
            None => stack.delete(name),
        })
    }

    fn edit_tables(&self, edit: impl FnOnce(&Stack) -> Result<(), Error>) -> io::Result<()> {
        let (hold, path) = (self.hold, self.file.table(TABLES_LIST));
        let stack = self.stack(&bytes_at(&hold.store.files, &path).unwrap_or_default());
        let stack = stack
            .and_then(|stack| edit(&stack).map(|()| stack))
            .map_err(io::Error::other)?;
        let list = stack.file(TABLES_LIST)?;
        for name in Stack::names(&list).filter(|name| hold.stat(&self.file.table(name)).is_none()) {
            hold.writer().replace_if_unchanged(
                &self.file.table(name),
                None,
                Some(&Content::new(MODE, stack.file(name)?)),
            )?;
        }
        hold.store
            .files
            .write(&path, &Content::new(MODE, list), Durability::Synced)
    }
}
