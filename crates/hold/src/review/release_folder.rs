//! Giving the host a held folder, whole or not at all.
//!
//! A second version of the host's folder is built beside it, mostly of hard links, with no lock held. For a
//! release as it is, that version has the agent's changes, and the two change places in one step. For a
//! rebuild it is the folder as it was, and takes its place again if the installer fails.

use std::io;
use std::path::{Path, PathBuf};

use anteroom_base::files::Durability;
use anteroom_base::{Escaped, OnPath};
use anteroom_surfaces::Files;
use anteroom_undo::Rules;
use rustix::fs::FileType;

use super::Release;
use crate::hidden_values::HiddenValues;
use crate::store::{Expiry, Item};
use crate::{Change, Error, Hold, Rebuild, environment};
use anteroom_folder::content::Fingerprint;
use anteroom_folder::{Folder, Scratch, Step, file_type, rebase};

/// `commit` journals the release, and is called just before the host changes.
pub(super) fn release(
    hold: &Hold,
    item: &Item,
    how: Release,
    commit: impl FnOnce() -> Result<(), Error>,
) -> Result<(), Error> {
    let root = &item.path;
    let digest = environment::digest(&hold.store, root);
    if item
        .shown
        .is_some_and(|shown| shown.content != Some(digest))
    {
        return Err(Error::ChangedSinceShown(root.clone()));
    }
    let make_scratch = || {
        let _locked = Change::lock(hold)?;
        hold.writer_for(item.run.as_ref()).create_parents(root)?;
        hold.host.scratch_beside(root)
    };
    let scratch = make_scratch().on_path("release", root)?;
    match Rebuild::plan(hold, root).filter(|_| how == Release::Rebuilt) {
        Some(rebuild) => commit().and_then(|()| rebuild_or_restore(hold, root, &rebuild, &scratch)),
        None => deliver(hold, item, digest, &scratch, commit),
    }
}

fn rebuild_or_restore(
    hold: &Hold,
    root: &Path,
    rebuild: &Rebuild,
    scratch: &Scratch<'_>,
) -> Result<(), Error> {
    let failed = |why| Error::Rebuild {
        path: root.to_owned(),
        why,
    };
    if let Some(link) = hold.tree().follow(root).links.first() {
        return Err(failed(format!("{} is a link", Escaped::path(link))));
    }
    let before = scratch.join("before");
    link_tree(&hold.host, root, &before, |_| true).on_path("keep", root)?;
    if let Err(why) = rebuild.run(hold.root()) {
        hold.host.exchange(&before, root).on_path("restore", root)?;
        return Err(failed(why));
    }
    // The host has been reinstalled, so the next settling drops the agent's copy if this cannot.
    if let (Ok(_locked), Some(item)) = (Change::lock(hold), hold.store.get(root)) {
        drop(hold.store.discard(&item, Expiry::Usual));
    }
    Ok(())
}

fn deliver(
    hold: &Hold,
    item: &Item,
    digest: Fingerprint,
    scratch: &Scratch<'_>,
    commit: impl FnOnce() -> Result<(), Error>,
) -> Result<(), Error> {
    let (store, root) = (&hold.store, &item.path);
    let on_host = host_state(&hold.host, root);
    let merged = scratch.join("merged");
    let is_unchanged = |path: &Path| {
        !store.is_gone(path)
            && store
                .files
                .kind(path)
                .is_none_or(|kind| kind == FileType::Directory && hold.host.is_dir(path))
    };
    link_tree(&hold.host, root, &merged, is_unchanged).on_path("release", root)?;
    let written: Vec<_> = store
        .files
        .tree(root)
        .into_iter()
        .filter(|path| store.files.has(path))
        .collect();
    for path in &written {
        copy_filled(hold, path, &rebase(path, root, &merged))?;
    }
    hold.host.sync().on_path("release", root)?;

    // Nothing is kept of an environment that the host had, except for what it hides.
    let exists = |path: &Path| hold.host.has(path);
    let is_generated = hold.host.has(root)
        && [root.clone(), root.join("lib")].iter().any(|path| {
            hold.generated_folder(path, FileType::Directory, &exists)
                .is_some_and(|it| it == *root)
        });
    let removed = on_host
        .iter()
        .map(|(path, ..)| path)
        .filter(|path| store.is_gone(path) && !store.files.has(path));
    let mut changed: Vec<_> = written
        .iter()
        .chain(removed)
        .filter(|path| !is_generated || hold.hidden().rule(path).is_some())
        .collect();
    changed.sort_unstable();

    let mut change = Change::lock(hold).on_path("lock the held files of", hold.root())?;
    if store.get(root).is_none()
        || environment::digest(store, root) != digest
        || host_state(&hold.host, root) != on_host
    {
        return Err(Error::ChangedSinceShown(root.clone()));
    }
    commit()?;
    let writer = hold.writer_for(item.run.as_ref());
    if is_generated {
        writer.note_left_out(root);
    }
    let swap = || {
        if let Some(recorder) = writer
            .recorder
            .as_ref()
            .filter(|_| changed.iter().any(|path| hold.hidden().is_masked(path)))
        {
            recorder.note_hidden_values()?;
        }
        writer.replace_all(&changed, || hold.host.exchange(&merged, root))
    };
    swap().on_path("release", root)?;
    // An item that is left over no longer differs from the host's folder.
    drop(
        store
            .remove(root)
            .and_then(|()| change.settle_parents(root)),
    );
    Ok(())
}

/// Copies one of the agent's nodes to `target` on the host, with real values in the place of placeholders.
fn copy_filled(hold: &Hold, path: &Path, target: &Path) -> Result<(), Error> {
    let files = &hold.store.files;
    let is_hidden = hold.hidden().rule(path).is_some() || hold.hidden().screen(path);
    if !is_hidden || files.kind(path) != Some(FileType::RegularFile) {
        return Ok(files
            .copy(path, &hold.host, target, Durability::Cached, None)
            .on_path("release", path)?);
    }
    let real = hold.host.read(path).on_path("read", path)?;
    let agent = files.read(path).on_path("read the held copy of", path)?;
    if let Some((values, agent)) = HiddenValues::at(hold, path, real.as_ref(), true).zip(agent) {
        let filled = values.with_moved_values().fill(&agent);
        let filled = filled.map_err(|stray| Error::Unreleasable {
            path: path.to_owned(),
            why: stray.to_string(),
        })?;
        hold.host
            .write(target, &filled, Durability::Cached)
            .on_path("release", path)?;
    }
    Ok(())
}

/// Builds at `copy` a tree with the `wanted` files of the one at `root`, linked where they can be.
fn link_tree(
    host: &Folder,
    root: &Path,
    copy: &Path,
    wanted: impl Fn(&Path) -> bool,
) -> io::Result<()> {
    let add = |path: &Path| {
        let target = rebase(path, root, copy);
        let stat = host.try_stat(path)?;
        if file_type(&stat) == FileType::Directory {
            // A folder that cannot be listed would arrive empty.
            host.list(path)?;
            host.create_folder(&target, 0o700)?;
            return host.set_mode(&target, (stat.st_mode | 0o700) as _);
        }
        host.link(path, host, &target)
            .or_else(|_| host.copy(path, host, &target, Durability::Cached, None))
    };
    if !host.has(root) || !wanted(root) {
        return Ok(());
    }
    let mut outcome = add(root);
    host.walk(root, |path, _| {
        if outcome.is_ok() && !wanted(path) {
            return Step::Skip;
        }
        outcome = std::mem::replace(&mut outcome, Ok(())).and_then(|()| add(path));
        if outcome.is_ok() {
            Step::Enter
        } else {
            Step::Stop
        }
    });
    outcome
}

/// Lists the host's nodes with their inodes. A write into a file reaches both of its links, so only one that
/// was added, removed or replaced would be lost.
fn host_state(host: &Folder, root: &Path) -> Vec<(PathBuf, u64)> {
    let nodes = host
        .tree(root)
        .into_iter()
        .filter_map(|path| host.stat(&path).map(|stat| (path, stat.st_ino)));
    let mut nodes: Vec<_> = nodes.collect();
    nodes.sort_unstable();
    nodes
}
