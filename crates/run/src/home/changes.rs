//! Which of the private home's settings that can name a program a run has changed.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anteroom_policy::environment::Copied;
use cap_std::fs::Dir;
use serde_json::{Map, Value};

use super::Plan;
use super::settings::{Stamp, read_object};
use super::walk::{MAX_DEPTH, MAX_FILES};

/// By path below the private home.
type Snapshots = HashMap<OsString, Snapshot>;

pub(super) struct Settings {
    executable: Vec<Copied>,
    before: Snapshots,
}

/// What is compared before and after a run.
#[derive(PartialEq)]
enum Snapshot {
    Whole(Stamp),
    /// A file that mixes settings with state, without the state.
    Keys(Map<String, Value>),
}

impl Settings {
    pub(super) fn before(plan: &Plan, home: &Dir) -> Self {
        let executable = plan.copies.iter().filter(|copied| copied.executes);
        let executable: Vec<_> = executable.cloned().collect();
        Self {
            before: snapshot(home, &executable),
            executable,
        }
    }

    /// Returns true if a file in one of the folders was there before the run.
    pub(super) fn had(&self, path: &Path) -> bool {
        self.before.contains_key(path.as_os_str())
    }

    pub(super) fn changed(&self, home: &Dir) -> Vec<PathBuf> {
        let differs = |(path, now): &(OsString, Snapshot)| self.before.get(path) != Some(now);
        let changed = snapshot(home, &self.executable).into_iter().filter(differs);
        let mut paths: Vec<_> = changed
            .filter(|(path, _)| !self.is_inert(path.as_ref()))
            .map(|(path, _)| Path::new("~").join(path))
            .collect();
        paths.sort();
        paths
    }

    /// Returns true for a file in a folder that the agent itself rewrites.
    fn is_inert(&self, path: &Path) -> bool {
        self.executable.iter().any(|copied| {
            let folder = copied.path.below_home().unwrap_or_default();
            let mut names = copied.inert.iter().chain(&copied.except);
            names.any(|name| path.starts_with(folder.join(name)))
        })
    }
}

fn snapshot(home: &Dir, executable: &[Copied]) -> Snapshots {
    let mut snapshots = Snapshots::new();
    for copied in executable {
        let Some(path) = copied.path.below_home() else {
            continue;
        };
        let Ok(found) = home.symlink_metadata(&path) else {
            continue;
        };
        if found.is_dir() {
            let room = snapshots.len() + 2 * MAX_FILES;
            if let Ok(folder) = home.open_dir(&path) {
                add_folder(&mut snapshots, &folder, &path, 0, room);
            }
        } else if let Some(mut settings) = parsed(home, &path, copied) {
            let is_taken =
                |key: &String| copied.keys.as_ref().is_none_or(|keys| keys.contains(key));
            let is_empty = |value: &Value| value.as_object().is_some_and(Map::is_empty);
            settings.retain(|key, value| {
                is_taken(key) && !copied.inert.contains(key) && !is_empty(value)
            });
            if !settings.is_empty() {
                snapshots.insert(path.into(), Snapshot::Keys(settings));
            }
        } else {
            snapshots.insert(path.into(), Snapshot::Whole(Stamp::of_copy(&found)));
        }
    }
    snapshots
}

/// Adds the files below a folder, until there are `room` snapshots in all.
fn add_folder(snapshots: &mut Snapshots, folder: &Dir, path: &Path, depth: usize, room: usize) {
    for entry in folder.entries().into_iter().flatten().flatten() {
        if snapshots.len() >= room {
            return;
        }
        let path = path.join(entry.file_name());
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if let Some(inner) = entry.open_dir().ok().filter(|_| depth < MAX_DEPTH) {
                add_folder(snapshots, &inner, &path, depth + 1, room);
            }
        } else if let Ok(found) = entry.metadata() {
            snapshots.insert(path.into(), Snapshot::Whole(Stamp::of_copy(&found)));
        }
    }
}

/// Returns the keys of a file that is compared by key, or `None` for one that is compared whole.
fn parsed(home: &Dir, path: &Path, copied: &Copied) -> Option<Map<String, Value>> {
    (copied.keys.is_some() || !copied.inert.is_empty()).then(|| read_object(home, path))?
}
