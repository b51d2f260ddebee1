//! The only way by which a surface's content reaches the host.

use std::io;
use std::path::Path;

use anteroom_base::files::Durability;
use rustix::fs::FileType;

use super::Change;
use crate::content::{Content, fingerprint};
use crate::store::{Item, Mark};

/// Set-user-id, set-group-id and writable by anyone.
pub(super) const RISKY_MODE: u32 = 0o6002;

/// What the host is to have at a path, with hidden values back in place.
pub(crate) struct Plan {
    old: Option<Content>,
    new: Option<Content>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trust {
    Passed,
    Released,
}

impl Change<'_> {
    /// `None` stands for a deletion. The inner error says why the host may not have the content.
    pub(crate) fn plan(&self, item: &Item, content: Option<&Content>) -> io::Result<Result<Plan, String>> {
        let (hold, path) = (self.hold, &item.path);
        let old = hold.host.read(path)?;
        let Some(mut new) = content.cloned() else { return Ok(Ok(Plan { old, new: None })) };
        if !matches!(new.file_type(), FileType::RegularFile | FileType::Symlink) {
            return Ok(Err("it is neither a file nor a link".to_owned()));
        }
        if path
            .ancestors()
            .skip(1)
            .any(|above| hold.host.kind(above).is_some_and(|kind| kind != FileType::Directory))
        {
            return Ok(Err("the host has a file or link where this path needs a folder".to_owned()));
        }
        if let Some((surface, bytes)) = hold.hiding(path).zip(new.text()) {
            let is_unedited = hold.base_of(item)?.is_some_and(|base| base.text() == Some(bytes));
            let real = old.as_ref().and_then(Content::text).unwrap_or_default();
            let mode = new.mode;
            new = match (
                old.clone().filter(|_| is_unedited),
                surface.unmask(bytes, real, hold.catalogue.revealed()),
            ) {
                (Some(old), _) => old,
                (None, Ok(unmasked)) => new.with_bytes(unmasked),
                (None, Err(stray)) => return Ok(Err(stray.to_string())),
            };
            new.mode = mode;
        }
        Ok(Ok(Plan { old, new: Some(new) }))
    }

    pub(crate) fn carry_out(&mut self, path: &Path, Plan { old, new }: Plan, trust: Trust) -> io::Result<()> {
        let hold = self.hold;
        if trust == Trust::Passed && new.is_none() {
            self.memory.0.extend(
                old.as_ref().and_then(Content::text).map(|bytes| (path.to_owned(), bytes.to_owned())),
            );
        }
        // The agent's `stash pop`, `worktree remove` or switch back may undo what its checkout did.
        if trust == Trust::Passed && hold.is_in_a_branch(path, new.as_ref()) {
            for content in
                [fingerprint(&old)].into_iter().chain(new.as_ref().map(|new| Some(new.fingerprint())))
            {
                hold.store.ledger.mark(Mark::Had, path, content)?;
            }
        }
        let Some(mut new) = new else { return hold.host.remove(path) };
        if trust == Trust::Passed && new.link_target().is_none() {
            new.mode &= !RISKY_MODE | old.as_ref().map_or(0, |old| old.mode);
        }
        let is_same = |old: &Content| (old.fingerprint(), old.mode) == (new.fingerprint(), new.mode);
        if old
            .as_ref()
            .is_some_and(|old| is_same(old) && (new.modified.is_none() || new.modified == old.modified))
        {
            return Ok(());
        }
        if hold.host.is_dir(path) {
            hold.host.remove(path)?;
        }
        hold.host.write(path, &new, Durability::Synced)?;
        hold.learn(path);
        Ok(())
    }
}
