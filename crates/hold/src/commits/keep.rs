//! Keeping waiting commits safe from `git gc`, although no ref of the host's reaches them.
//!
//! Git leaves alone a pack that has a `.keep` file beside it. So the loose objects of waiting commits are
//! copied to such a pack, and a pack that already has one of them gets such a file.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::Path;

use anteroom_folder::Content;
use anteroom_repo::{Commit, NewObjects, ObjectId, Pack, Packs, Peeled};
use anteroom_undo::Writer;

use super::{Blocker, Judge, Role, StateFile, bytes_at};
use crate::Hold;

/// The content of our `.keep` files, by which they are known again.
const REASON: &[u8] = b"anteroom: these objects wait for `anteroom review`\n";
/// A pack is written once its objects have this size together.
const PACK_BYTES: usize = 64 << 20;

pub(super) fn commits(judge: &Judge<'_>, writer: &Writer<'_>, tip: ObjectId) -> io::Result<()> {
    let repository = judge.repository();
    let is_kept = |id: &ObjectId| judge.opened.kept.lock().contains(id);
    let peeled = repository.peel(tip);
    if !matches!(peeled, Ok(Peeled::Commit(commit)) if commit == tip) && !is_kept(&tip) {
        objects(judge, writer, &repository.packs(), HashSet::from([tip]))?;
    }
    let Ok(Peeled::Commit(tip)) = peeled else {
        return Ok(());
    };
    let commits = match repository.commit(tip) {
        _ if is_kept(&tip) => return Ok(()),
        Ok(commit) if commit.parents.iter().all(is_kept) => vec![commit],
        commit => judge
            .new_commits(tip)
            .unwrap_or_else(|_| commit.into_iter().collect()),
    };
    of_commits(judge, writer, &commits)
}

/// Also keeps the person's line of a branch, which the agent's `git gc` does not see.
pub(super) fn both_lines(
    judge: &Judge<'_>,
    writer: &Writer<'_>,
    ours: ObjectId,
    theirs: Option<ObjectId>,
) -> io::Result<()> {
    commits(judge, writer, ours)?;
    let theirs = theirs.and_then(|tip| judge.repository().commits_beyond(tip, [ours], 0).ok());
    of_commits(judge, writer, &theirs.unwrap_or_default())
}

pub(super) fn staged(
    judge: &Judge<'_>,
    writer: &Writer<'_>,
    blockers: &[Blocker],
) -> io::Result<()> {
    let ids = blockers.iter().filter_map(|it| Some(it.after?.id));
    let ids: HashSet<_> = ids
        .filter(|id| !judge.opened.kept.lock().contains(id))
        .collect();
    objects(judge, writer, &judge.repository().packs(), ids.clone())?;
    judge.opened.kept.lock().extend(ids);
    Ok(())
}

fn of_commits(judge: &Judge<'_>, writer: &Writer<'_>, commits: &[Commit]) -> io::Result<()> {
    let packs = judge.repository().packs();
    let mut ids = HashSet::new();
    for commit in commits
        .iter()
        .filter(|commit| !judge.opened.kept.lock().contains(&commit.id))
    {
        ids.insert(commit.id);
        // A fetch or a `git gc` puts a commit in one pack with its files.
        if packs.containing(commit.id).next().is_none() {
            ids.extend(
                judge
                    .repository()
                    .objects_added_by(commit)
                    .unwrap_or_default(),
            );
        }
    }
    objects(judge, writer, &packs, ids)?;
    judge
        .opened
        .kept
        .lock()
        .extend(commits.iter().map(|commit| commit.id));
    Ok(())
}

fn objects(
    judge: &Judge<'_>,
    writer: &Writer<'_>,
    packs: &Packs,
    ids: HashSet<ObjectId>,
) -> io::Result<()> {
    let folder = judge.file.git_dir.join("objects/pack");
    let marker = |index: &Path| {
        folder
            .join(index.file_name().unwrap_or_default())
            .with_extension("keep")
    };
    let mut markers = BTreeSet::new();
    let mut loose = NewObjects::default();
    let mut size = 0;
    for id in ids {
        let mut found: Vec<_> = packs.containing(id).map(marker).collect();
        found.sort_by_key(|marker| !writer.host.has(marker));
        match found.into_iter().next() {
            Some(marker) => drop(markers.insert(marker)),
            // What is missing or too large is left to git's own grace of two weeks.
            None => size += judge.repository().copy_object(id, &mut loose).unwrap_or(0),
        }
        if size > PACK_BYTES {
            add_pack(judge, writer, &std::mem::take(&mut loose))?;
            size = 0;
        }
    }
    add_pack(judge, writer, &loose)?;
    markers
        .iter()
        .try_for_each(|marker| add_file(writer, marker, REASON.into()))
}

/// Gives the repository new objects, which are kept until nothing waits any more.
pub(crate) fn add_pack(
    judge: &Judge<'_>,
    writer: &Writer<'_>,
    objects: &NewObjects,
) -> io::Result<()> {
    let Some(Pack { name, data, index }) = objects.pack().map_err(io::Error::other)? else {
        return Ok(());
    };
    let path = judge.file.git_dir.join("objects/pack").join(name);
    // Git finds a pack by its index, so that comes last.
    for (extension, bytes) in [("keep", REASON.into()), ("pack", data), ("idx", index)] {
        add_file(writer, &path.with_extension(extension), bytes)?;
    }
    Ok(())
}

fn add_file(writer: &Writer<'_>, path: &Path, bytes: Vec<u8>) -> io::Result<()> {
    if writer.host.has(path) {
        return Ok(());
    }
    writer.replace_if_unchanged(path, None, Some(&Content::new(0o100_444, bytes)))
}

/// Leaves the packs to git once nothing of their repository waits.
pub(super) fn release_if_idle(hold: &Hold, file: &StateFile) -> io::Result<()> {
    let is_waiting = |path: &Path| {
        StateFile::at(hold, path)
            .is_some_and(|it| it.git_dir == file.git_dir && it.role != Role::Table)
    };
    if hold
        .store
        .items_in(&file.git_dir)
        .iter()
        .any(|item| is_waiting(&item.path))
    {
        return Ok(());
    }
    let folder = file.git_dir.join("objects/pack");
    for (name, _) in hold.host.list(&folder)? {
        let path = folder.join(name);
        if path.extension().is_some_and(|it| it == "keep")
            && bytes_at(&hold.host, &path).is_some_and(|it| it == REASON)
        {
            hold.writer().remove(&path, false)?;
            hold.repositories.forget();
        }
    }
    Ok(())
}
