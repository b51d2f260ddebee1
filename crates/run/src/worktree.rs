//! Finding a git worktree that an agent left, in a folder that is to be deleted, with work that no commit has.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use anteroom_sandbox::Source;
use anyhow::Result;
use gix::index::entry::Flags;
use ignore::WalkBuilder;
use walkdir::WalkDir;

use super::Plan;

const MAX_DEPTH: usize = 6;

/// The agent chose these files, and one that is a FIFO never finishes being read.
const PATIENCE: Duration = Duration::from_secs(30);

pub fn in_scratch(plan: &Plan) -> Option<PathBuf> {
    let lasting = |source: &Source| matches!(source, Source::View | Source::Writable(_));
    let mounts = plan.layout.mounts().into_iter().filter(|mount| lasting(&mount.source));
    let repositories: Vec<PathBuf> =
        mounts.map(|mount| mount.target).chain([plan.place.workspace.clone()]).collect();
    let lasts = |git_dir: &Path| repositories.iter().any(|repository| git_dir.starts_with(repository));
    with_uncommitted_work(plan.scratch.folder(), lasts)
}

/// A worktree in `folder`, of a repository that `lasts`. What cannot be shown to be committed counts
/// as uncommitted, since the alternative is deleting it.
pub fn with_uncommitted_work(folder: &Path, lasts: impl Fn(&Path) -> bool) -> Option<PathBuf> {
    let gitfiles = WalkDir::new(folder).max_depth(MAX_DEPTH).into_iter().flatten();
    let mut gitfiles = gitfiles.filter(|entry| entry.file_name() == ".git" && entry.file_type().is_file());
    gitfiles.find_map(|gitfile| {
        let git_dir = gix::discover::path::from_gitdir_file(gitfile.path()).ok()?.canonicalize().ok()?;
        let tree = gitfile.path().parent().filter(|_| lasts(&git_dir))?.to_owned();
        let (send, answer) = mpsc::channel();
        // Without a thread the channel closes, and the worktree is kept.
        let _ = anteroom_base::threads::spawn("worktree", {
            let tree = tree.clone();
            move || send.send(is_committed(&tree, &git_dir).unwrap_or(false))
        });
        (!answer.recv_timeout(PATIENCE).unwrap_or(false)).then_some(tree)
    })
}

/// `git status`, without the programs that a repository's config would make it run.
fn is_committed(tree: &Path, git_dir: &Path) -> Result<bool> {
    let repository = gix::open_opts(git_dir, gix::open::Options::isolated().open_path_as_is(true))?;
    let head = repository.index_from_tree(&repository.head_tree_id()?)?;
    let index = repository.open_index()?;
    let listing = |index: &gix::index::File| -> Vec<_> {
        index.entries().iter().map(|entry| (entry.path(index).to_owned(), entry.id, entry.mode)).collect()
    };
    if listing(&head) != listing(&index) {
        return Ok(false);
    }

    let mut tracked = HashSet::new();
    for entry in index.entries() {
        let path = tree.join(std::ffi::OsStr::from_bytes(entry.path(&index)));
        let content = match path.symlink_metadata() {
            _ if entry.mode.is_submodule() || entry.flags.contains(Flags::SKIP_WORKTREE) => continue,
            Ok(found) if found.is_symlink() => path.read_link()?.into_os_string().into_encoded_bytes(),
            Ok(found) if found.is_file() && found.len() == u64::from(entry.stat.size) => fs::read(&path)?,
            _ => return Ok(false),
        };
        if gix::objs::compute_hash(repository.object_hash(), gix::objs::Kind::Blob, &content)? != entry.id {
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
