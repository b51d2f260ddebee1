//! `git status`, without the programs that a repository's config would make it run.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use gix::index::entry::Flags;
use ignore::WalkBuilder;

use crate::Repository;

/// The agent chose these files, and one that is a pipe never finishes being read.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Returns true only if it can be shown that the worktree `tree` has nothing that its `HEAD` lacks.
pub fn is_committed(tree: &Path, git_dir: &Path) -> bool {
    let tree = tree.to_owned();
    let git_dir = git_dir.to_owned();
    let (send, answer) = mpsc::channel();
    // Without a thread the channel closes, and the work counts as uncommitted.
    let _ = anteroom_base::threads::spawn("worktree", move || {
        send.send(compare(&tree, &git_dir).unwrap_or(false))
    });
    answer.recv_timeout(TIMEOUT).unwrap_or(false)
}

fn compare(tree: &Path, git_dir: &Path) -> Result<bool, Box<dyn std::error::Error>> {
    let opened = Repository::open_at(git_dir, true)?;
    let repository = opened.git();
    let head = repository.index_from_tree(&repository.head_tree_id()?)?;
    let index = repository.open_index()?;
    let listing = |index: &gix::index::File| -> Vec<_> {
        index
            .entries()
            .iter()
            .map(|entry| (entry.path(index).to_owned(), entry.id, entry.mode))
            .collect()
    };
    if listing(&head) != listing(&index) {
        return Ok(false);
    }

    let mut tracked = HashSet::new();
    for entry in index.entries() {
        let path = tree.join(std::ffi::OsStr::from_bytes(entry.path(&index)));
        let content = match path.symlink_metadata() {
            _ if entry.mode.is_submodule() || entry.flags.contains(Flags::SKIP_WORKTREE) => {
                continue;
            }
            Ok(found) if found.is_symlink() => {
                path.read_link()?.into_os_string().into_encoded_bytes()
            }
            Ok(found) if found.is_file() && found.len() == u64::from(entry.stat.size) => {
                fs::read(&path)?
            }
            _ => return Ok(false),
        };
        if gix::objs::compute_hash(repository.object_hash(), gix::objs::Kind::Blob, &content)?
            != entry.id
        {
            return Ok(false);
        }
        tracked.insert(path);
    }

    let mut walk = WalkBuilder::new(tree);
    walk.standard_filters(false)
        .git_ignore(true)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git");
    for entry in walk.build() {
        let entry = entry?;
        if entry.file_type().is_some_and(|kind| !kind.is_dir()) && !tracked.contains(entry.path()) {
            return Ok(false);
        }
    }
    Ok(true)
}
