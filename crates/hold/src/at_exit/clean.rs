//! The files that git can bring back, and that therefore need no copy before a run.

use std::cell::OnceCell;
use std::path::Path;

use anteroom_repo::{Entry, MAX_OBJECT_BYTES, Repository, UnchangedFiles};
use anteroom_undo::GitObjects;
use rustix::fs::Stat;

use crate::Hold;

pub(super) struct CleanFiles<'a> {
    hold: &'a Hold,
    unchanged: OnceCell<Option<UnchangedFiles>>,
    /// The repository as it was saved, and as it is.
    sources: OnceCell<Vec<Repository>>,
}

impl<'a> CleanFiles<'a> {
    pub fn of(hold: &'a Hold) -> Self {
        Self {
            hold,
            unchanged: OnceCell::new(),
            sources: OnceCell::new(),
        }
    }
}

impl GitObjects for CleanFiles<'_> {
    fn blob_of(&self, path: &Path, stat: &Stat) -> Option<String> {
        let open = || {
            Repository::open(self.hold.root())
                .ok()
                .filter(|_| self.hold.scope() == "")?
                .into_unchanged_files()
        };
        Some(
            self.unchanged
                .get_or_init(open)
                .as_ref()?
                .blob_of(path, stat)?
                .to_string(),
        )
    }

    fn read(&self, saved: &Path, id: &str) -> Option<Vec<u8>> {
        let open = || {
            [saved, self.hold.root()]
                .into_iter()
                .filter_map(|root| Repository::open(&root.canonicalize().ok()?).ok())
                .collect()
        };
        let entry = Entry {
            mode: Entry::PLAIN,
            id: id.parse().ok()?,
        };
        self.sources
            .get_or_init(open)
            .iter()
            .find_map(|source| source.content(entry, MAX_OBJECT_BYTES).ok()?)
    }
}
