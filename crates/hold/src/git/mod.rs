//! What the workspace's repository says about held content.

mod branches;
mod carried;

use std::path::Path;

use anteroom_folder::Folder;
use anteroom_repo::{Entry, MAX_OBJECT_BYTES, ObjectId, Repository};
use bstr::ByteSlice;
use rustix::fs::FileType;

pub(crate) use self::branches::Branches;
use crate::Hold;
use anteroom_folder::content::Content;

/// A workspace's git history as a hold needs it: what the branches had before the run, and which held
/// content has since entered the index or a commit.
pub(crate) struct History<'a> {
    pub hold: &'a Hold,
}

/// Returns `None` where the workspace is no repository, or none that can be read safely.
pub(crate) fn open_repository(hold: &Hold) -> Option<Repository> {
    let is_whole_workspace = hold.scope() == Path::new("");
    // The agent may have pointed `.git` at another repository since the run began.
    if !is_whole_workspace
        || anteroom_repo::GitFolders::of(hold.root()).shared != hold.shared_git_dir
    {
        return None;
    }
    Repository::open(hold.root()).ok()
}

/// Returns the root tree of each local branch and of `HEAD`, by name.
fn tips(repository: &Repository) -> Vec<(String, ObjectId)> {
    let branches = repository.branches().into_iter();
    branches
        .filter_map(|branch| Some((branch.name, repository.commit(branch.commit).ok()?.tree)))
        .collect()
}

/// Returns the entry that git would make of `content`.
fn entry_of(repository: &Repository, content: &Content) -> Option<Entry> {
    let mode = match content.file_type() {
        FileType::Symlink => Entry::LINK,
        FileType::RegularFile if content.mode & 0o111 == 0 => Entry::PLAIN,
        FileType::RegularFile => Entry::EXECUTABLE,
        _ => return None,
    };
    Some(Entry {
        mode,
        id: repository.blob_id(content.bytes()?)?,
    })
}

pub(crate) fn content_of(repository: &Repository, entry: Entry) -> Option<Content> {
    Some(Content::new(
        entry.mode,
        repository.content(entry, MAX_OBJECT_BYTES).ok()??,
    ))
}

/// Returns the distinct entries at `path` in some root trees, with `None` for those that lack it. A tree
/// that cannot be read has no say.
pub(crate) fn entries_at(
    repository: &Repository,
    trees: &[ObjectId],
    path: &Path,
) -> Vec<Option<Entry>> {
    let read = |trees: &[ObjectId]| repository.entries_at(trees.iter().copied(), path);
    let entries =
        read(trees).unwrap_or_else(|_| trees.chunks(1).flat_map(read).flatten().collect());
    entries.into_iter().collect()
}

/// Returns whether any `.gitattributes` over `path` names a filter.
pub(crate) fn has_filters(root: &Path, path: &Path) -> bool {
    let Ok(root) = Folder::open(root) else {
        return false;
    };
    let files = path
        .ancestors()
        .skip(1)
        .map(|folder| folder.join(".gitattributes"));
    let mut contents = files.filter_map(|file| root.read(&file).ok()?);
    contents.any(|content| {
        content
            .text()
            .is_some_and(|text| text.contains_str("filter="))
    })
}
