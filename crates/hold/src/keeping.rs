//! How a workspace's changes are kept for undo, and what undo is told about its files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use anteroom_base::{FileError, RunId};
use anteroom_policy::config::HoldSection;
use anteroom_repo::{ObjectId, Repository, Staging};
use anteroom_surfaces::{Resolved, Tree};
use anteroom_undo::{Bounds, Exists, Record, Recorder, Records, Rules};
use rustix::fs::FileType;

use crate::Hold;
use crate::workspace::kind_of;
use anteroom_folder::content::Content;

const DAYS: u16 = 14;
const MIB: u32 = 10 * 1024;

pub(crate) struct Keeping {
    pub records: Arc<Records>,
    pub bounds: Bounds,
    /// Passed before this process first changes the workspace.
    pub killed_are_closed: Once,
    /// Whether git tracks files in each folder that looks like build output.
    tracked: parking_lot::Mutex<HashMap<PathBuf, bool>>,
}

impl Keeping {
    pub fn open(store: &Path, section: &HoldSection) -> Result<Self, FileError> {
        Ok(Self {
            records: Arc::new(Records::open(&store.join("undo"))?),
            bounds: Self::bounds(section),
            killed_are_closed: Once::new(),
            tracked: Default::default(),
        })
    }

    pub fn bounds(section: &HoldSection) -> Bounds {
        let mib = section.undo_mib.map_or(MIB, u32::from);
        Bounds {
            days: section.undo_days.unwrap_or(DAYS),
            bytes: u64::from(mib) << 20,
        }
    }

    pub fn recorder(&self, record: Record) -> Arc<Recorder> {
        Arc::new(Recorder::new(self.records.clone(), record))
    }

    /// Returns a recorder that adds to the record of `run`, which may have ended or expired.
    pub fn resume(&self, run: Option<&RunId>) -> Arc<Recorder> {
        let id = run.cloned().unwrap_or_else(RunId::random);
        self.recorder(
            self.records
                .get(&id)
                .ok()
                .flatten()
                .unwrap_or_else(|| Record::new(id)),
        )
    }
}

/// Returns whether git tracks files in `folder`. People edit such a `vendor` or `dist` by hand, so it is kept.
fn is_tracked(hold: &Hold, folder: &Path) -> bool {
    let mut tracked = hold.keeping.tracked.lock();
    if let Some(known) = tracked.get(folder) {
        return *known;
    }
    *tracked
        .entry(folder.to_owned())
        .or_insert(hold.history().tracks(folder))
}

/// The workspace with the paths that `exists` says it has.
struct Supposed<'a> {
    hold: &'a Hold,
    exists: Exists<'a>,
}

impl Tree for Supposed<'_> {
    fn has(&self, path: &Path) -> bool {
        (self.exists)(path)
    }

    fn resolve(&self, path: &Path) -> Resolved {
        self.hold.tree().resolve(path)
    }

    fn is_named_git_dir(&self, folder: &Path) -> bool {
        self.hold.tree().is_named_git_dir(folder)
    }
}

impl Rules for Hold {
    fn generated_folder(
        &self,
        path: &Path,
        file_type: FileType,
        exists: Exists<'_>,
    ) -> Option<PathBuf> {
        let folder = self
            .catalogue
            .classify(path, kind_of(file_type), &Supposed { hold: self, exists })?
            .unit?;
        Some(folder).filter(|folder| {
            !crate::environment::shares_its_folder(self, folder) && !is_tracked(self, folder)
        })
    }

    fn is_surface(&self, path: &Path, file_type: FileType, exists: Exists<'_>) -> bool {
        let surface =
            self.surfaces()
                .catalogued(path, kind_of(file_type), &Supposed { hold: self, exists });
        surface.is_some() && file_type != FileType::Directory
    }

    fn armed_by(&self, path: &Path, content: Option<&Content>) -> Vec<PathBuf> {
        let named = content.and_then(|content| {
            let surface =
                self.surfaces()
                    .catalogued(path, kind_of(content.file_type()), &self.tree())?;
            Some(self.surfaces().armed_by(path, &surface, content))
        });
        let mut armed = named.unwrap_or_default();
        if self.surfaces().arms(path) {
            let exists = |other: &Path| other == path || self.host.has(other);
            self.host
                .walk(anteroom_folder::parent_of(path), |inner, kind| {
                    if Rules::is_surface(self, inner, kind, &exists)
                        && !Rules::is_surface(self, inner, kind, &|it| self.host.has(it))
                    {
                        armed.push(inner.to_owned());
                    }
                    anteroom_folder::Step::Enter
                });
        }
        armed
    }

    fn lacks_an_object(&self, git_dir: &Path, ids: &[&str]) -> bool {
        let mut ids = ids.iter().filter_map(|id| id.parse::<ObjectId>().ok());
        Repository::open_git_dir(&self.root().join(git_dir))
            .is_ok_and(|repository| ids.any(|id| !id.is_null() && !repository.has_object(id)))
    }

    fn stage_the_same(&self, first: &Content, second: &Content) -> bool {
        let read = |index: &Content| {
            let mut bytes = Vec::new();
            index.write_to(&mut bytes).ok()?;
            let hash = self
                .repository()
                .map_or_else(Default::default, Repository::hash);
            Staging::read(&bytes, hash, &self.root().join(".git")).ok()
        };
        read(first)
            .zip(read(second))
            .is_some_and(|(first, second)| first.stages_the_same(&second))
    }
}
