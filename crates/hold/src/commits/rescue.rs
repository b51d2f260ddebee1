//! Work that waits while the person's git moves on, and that git itself would not have dropped.

use std::io;

use anteroom_base::files::Durability;
use anteroom_folder::Content;
use anteroom_repo::{Change as Difference, ObjectId, Target};
use anteroom_surfaces::Kind;
use anteroom_undo::Writer;
use bstr::ByteSlice;
use jiff::Timestamp;

use super::settle::{MODE, ref_file};
use super::{Judge, StateFile, bytes_at};
use crate::Change;
use crate::git::content_of;
use crate::store::{Expiry, Item, ItemKind};

impl Change<'_> {
    /// Drops an item of a rebase or a cherry-pick that the person has ended. Work that it had put aside
    /// becomes an entry of the agent's stash.
    pub(crate) fn end_operation(&mut self, item: &Item) -> io::Result<()> {
        let hold = self.hold;
        let file = StateFile::at(hold, &item.path).filter(StateFile::is_autostash);
        let id = bytes_at(&hold.store.files, &item.path)
            .and_then(|bytes| ObjectId::from_hex(bytes.trim()).ok());
        if let Some((file, id)) = file.zip(id) {
            let path = file.path_of("logs/refs/stash");
            let mut log = bytes_at(hold.layer(hold.locate(&path)), &path).unwrap_or_default();
            let now = Timestamp::now().as_second();
            log.extend(
                format!(
                    "{} {id} anteroom <> {now} +0000\tautostash\n",
                    id.kind().null()
                )
                .bytes(),
            );
            self.hold_for(item, &path, &Content::new(MODE, log))?;
            self.hold_for(item, &file.path_of("refs/stash"), &ref_file(id))?;
        }
        hold.store.discard(item, Expiry::Usual)
    }

    /// Gives a branch to the waiting commits of a detached `HEAD` that the person has switched away from.
    pub(super) fn keep_detached(
        &mut self,
        judge: &Judge<'_>,
        head: &Item,
        tip: ObjectId,
    ) -> io::Result<()> {
        let hold = self.hold;
        let log = bytes_at(&hold.host, &judge.file.own.join("logs/HEAD")).unwrap_or_default();
        let was_aborted = log
            .lines()
            .next_back()
            .is_some_and(|line| line.contains_str("(abort)"));
        let is_on_it = |branch: &Item| match bytes_at(&hold.store.files, &branch.path)
            .and_then(|it| Target::parse(&it))
        {
            Some(Target::Id(id)) => judge.repository().is_ancestor(tip, id).unwrap_or(false),
            _ => false,
        };
        if was_aborted
            || hold
                .store
                .items_in(&judge.file.path_of("refs/heads"))
                .iter()
                .any(is_on_it)
        {
            return Ok(());
        }
        let name = format!("refs/heads/detached-{}", tip.to_hex_with_len(7));
        self.hold_for(head, &judge.file.path_of(&name), &ref_file(tip))
    }

    /// Makes `content` the agent's version of the git file at `path`, as work of the same run as `cause`.
    fn hold_for(
        &mut self,
        cause: &Item,
        path: &std::path::Path,
        content: &Content,
    ) -> io::Result<()> {
        let hold = self.hold;
        if hold.store.get(path).is_some() {
            hold.store.files.write(path, content, Durability::Synced)?;
        } else {
            let item = Item {
                run: cause.run.clone(),
                ..Item::new(path, ItemKind::File, &StateFile::surface())
            };
            self.put(item, hold.host.read(path)?.as_ref(), Some(content))?;
        }
        self.settle_item(path)
    }
}

/// Brings the index and the files along with a branch that has just moved from `old` to `new`.
///
/// The ordinary edits of waiting commits look like staged ones, and the person's stash or reset takes them
/// away. Left so, the next commit would revert them.
pub(super) fn forward(
    judge: &Judge<'_>,
    writer: &Writer<'_>,
    old: ObjectId,
    new: ObjectId,
) -> io::Result<()> {
    let (hold, workspace, repository) = (judge.hold, judge.workspace(), judge.repository());
    let items = hold.store.items_in(&judge.file.git_dir).into_iter();
    for item in items.filter(|item| !item.restaged.is_empty()) {
        let Some(file) =
            StateFile::at(hold, &item.path).filter(|it| it.git_dir == judge.file.git_dir)
        else {
            continue;
        };
        let judge = Judge::of(hold, &file).map_err(io::Error::other)?;
        if judge
            .on_host("HEAD")
            .and_then(|head| repository.resolve(head))
            != Some(new)
        {
            continue;
        }
        let real = hold.host.read(&item.path)?;
        let taken_away = || {
            let index = judge.staging(bytes_at(&hold.host, &item.path).as_deref())?;
            let mut changes = repository.changes(
                Some(repository.commit(old)?.tree),
                repository.commit(new)?.tree,
            )?;
            changes.retain(|it| {
                item.restaged.contains(&*it.path.to_string_lossy())
                    && index.entry(&it.path) == it.before
            });
            index
                .after(&changes)
                .to_bytes()
                .map(|bytes| (changes, bytes))
        };
        let (changes, index) = taken_away().map_err(io::Error::other)?;
        if changes.is_empty() {
            continue;
        }
        writer.replace_if_unchanged(&item.path, real.as_ref(), Some(&Content::new(MODE, index)))?;
        let files = workspace.writer_for(item.run.as_ref());
        for Difference {
            path,
            before,
            after,
        } in changes
        {
            let path = judge.tops[0].join(path);
            let [before, after] =
                [before, after].map(|entry| entry.map(|entry| content_of(repository, entry)));
            let on_host = workspace.host.read(&path)?;
            let is_plain = |side: &Option<Option<Content>>| {
                side.as_ref()
                    .is_none_or(|it| it.as_ref().is_some_and(|it| it.link_target().is_none()))
            };
            let is_ordinary = is_plain(&before)
                && is_plain(&after)
                && workspace
                    .surfaces()
                    .held(&path, Kind::File, &workspace.tree())
                    .is_none()
                && !anteroom_surfaces::may_arm(&path);
            // Any other file stays as the person has it, and shows as changed.
            if is_ordinary
                && on_host.as_ref().map(Content::fingerprint)
                    == before.flatten().map(|it| it.fingerprint())
            {
                files.replace_if_unchanged(&path, on_host.as_ref(), after.flatten().as_ref())?;
            }
        }
    }
    Ok(())
}
