//! Finding a git worktree that an agent left, in a folder that is to be deleted, with work that no commit has.

use std::path::{Path, PathBuf};

use anteroom_sandbox::Source;
use walkdir::WalkDir;

use super::Plan;

const MAX_DEPTH: usize = 6;

pub fn in_scratch(plan: &Plan) -> Option<PathBuf> {
    let lasting = |source: &Source| matches!(source, Source::View | Source::Writable(_));
    let mounts = plan
        .layout
        .mounts()
        .into_iter()
        .filter(|mount| lasting(&mount.source));
    let repositories: Vec<PathBuf> = mounts
        .map(|mount| mount.target)
        .chain([plan.place.workspace.clone()])
        .collect();
    let lasts = |git_dir: &Path| {
        repositories
            .iter()
            .any(|repository| git_dir.starts_with(repository))
    };
    with_uncommitted_work(plan.scratch.folder(), lasts)
}

/// Returns a worktree in `folder` that has uncommitted work, and whose repository `lasts`. What
/// cannot be shown to be committed counts as uncommitted, since the alternative is deleting it.
pub fn with_uncommitted_work(folder: &Path, lasts: impl Fn(&Path) -> bool) -> Option<PathBuf> {
    let gitfiles = WalkDir::new(folder)
        .max_depth(MAX_DEPTH)
        .into_iter()
        .flatten();
    let mut gitfiles =
        gitfiles.filter(|entry| entry.file_name() == ".git" && entry.file_type().is_file());
    gitfiles.find_map(|gitfile| {
        let git_dir = gix::discover::path::from_gitdir_file(gitfile.path())
            .ok()?
            .canonicalize()
            .ok()?;
        let tree = gitfile
            .path()
            .parent()
            .filter(|_| lasts(&git_dir))?
            .to_owned();
        (!anteroom_repo::is_committed(&tree, &git_dir)).then_some(tree)
    })
}
