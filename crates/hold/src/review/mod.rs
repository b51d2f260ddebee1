//! A person's decisions on held files.

mod diff;
mod discard;
mod held;
mod release;
mod release_folder;
mod sides;

use std::io;
use std::path::Path;
use std::sync::Arc;

use anteroom_base::OnPath;

pub use self::diff::{DiffKind, DiffLine};
pub use self::discard::Discarded;
pub use self::held::{Held, HeldChange, InGit};
pub use self::release::{Release, Released, release_reason};
pub use self::sides::{Side, Sides};
use crate::change::settle_all;
use crate::store::Item;
use crate::{Change, Error, Hold};

/// Works during a run as well as after one. Paths are as [`Held::path`] gives them.
pub struct Review(Arc<Hold>);

impl Review {
    /// First settles what a killed run left, and merges the host's newer edits.
    pub fn open(hold: Arc<Hold>) -> Result<Self, Error> {
        for part in hold.parts() {
            // An item that cannot be settled is still listed, and its release says what is wrong.
            drop(settle_all(part));
            if part
                .store
                .path
                .join("runs")
                .read_dir()
                .is_ok_and(|entries| entries.count() > 1)
            {
                // The holder of the lock may be stopped, and what is held can be listed without it.
                let Ok(change) = Change::lock_within(part, Change::BRIEFLY * 20) else {
                    continue;
                };
                part.history()
                    .settle_dead_runs(&change)
                    .on_path("settle the runs of", part.root())?;
            }
        }
        Ok(Self(hold))
    }

    pub fn list(&self) -> Result<Vec<Held>, Error> {
        let mut all = Vec::new();
        for part in self.0.parts() {
            part.store.catch_up().on_path("read", &part.store.path)?;
            all.extend(Held::all(part)?);
        }
        Ok(all)
    }

    pub fn in_git(&self) -> Result<Vec<InGit>, Error> {
        self.0.history().in_git()
    }

    fn locked_item(&self, path: &Path) -> Result<(Change<'_>, Item), Error> {
        let (hold, inside) = self
            .part_of(path)
            .ok_or_else(|| Error::NotHeld(path.to_owned()))?;
        let change = Change::lock(hold).on_path("lock the held files of", hold.root())?;
        Ok((
            change,
            hold.store
                .get(inside)
                .ok_or_else(|| Error::NotHeld(path.to_owned()))?,
        ))
    }

    fn part_of<'a>(&self, path: &'a Path) -> Option<(&Hold, &'a Path)> {
        if path.is_relative() {
            return Some((&self.0, path));
        }
        self.0
            .shared()
            .and_then(|shared| Some((&**shared, path.strip_prefix(shared.root()).ok()?)))
    }
}

impl Change<'_> {
    /// Removes the folders that the host kept only for a held deletion.
    fn settle_parents(&mut self, path: &Path) -> io::Result<()> {
        path.ancestors()
            .skip(1)
            .try_for_each(|above| self.settle_item(above))
    }
}
