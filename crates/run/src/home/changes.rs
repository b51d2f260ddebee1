//! Which of the private home's settings that can name a program a run has changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anteroom_policy::environment::Copied;
use cap_std::fs::{Dir, MetadataExt as _};
use serde_json::{Map, Value};

use super::Plan;
use super::settings::{MAX_DEPTH, MAX_FILES, Stamp, read_object, wanted};

pub(super) struct Settings {
    executable: Vec<Copied>,
    before: BTreeMap<PathBuf, Snapshot>,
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
        let executable: Vec<_> = wanted(plan)
            .into_iter()
            .filter(|copied| copied.executes)
            .collect();
        Self {
            before: snapshot(home, &executable),
            executable,
        }
    }

    pub(super) fn changed(&self, home: &Dir) -> Vec<PathBuf> {
        let differs = |(path, now): &(PathBuf, Snapshot)| self.before.get(path) != Some(now);
        let changed = snapshot(home, &self.executable).into_iter().filter(differs);
        changed.map(|(path, _)| Path::new("~").join(path)).collect()
    }
}

fn snapshot(home: &Dir, executable: &[Copied]) -> BTreeMap<PathBuf, Snapshot> {
    let mut snapshots = BTreeMap::new();
    for copied in executable {
        let mut pending = Vec::from_iter(copied.path.below_home());
        while snapshots.len() < MAX_FILES * executable.len()
            && let Some(path) = pending.pop()
        {
            let Ok(found) = home.symlink_metadata(&path) else {
                continue;
            };
            if found.is_dir() {
                let entries = home.read_dir(&path).into_iter().flatten().flatten();
                pending.extend(
                    entries
                        .map(|entry| path.join(entry.file_name()))
                        .filter(|path| path.iter().count() <= MAX_DEPTH),
                );
            } else if let Some(mut settings) = parsed(home, &path, copied) {
                let is_taken =
                    |key: &String| copied.keys.as_ref().is_none_or(|keys| keys.contains(key));
                let is_empty = |value: &Value| value.as_object().is_some_and(Map::is_empty);
                settings.retain(|key, value| {
                    is_taken(key) && !copied.inert.contains(key) && !is_empty(value)
                });
                snapshots
                    .extend((!settings.is_empty()).then_some((path, Snapshot::Keys(settings))));
            } else {
                snapshots.insert(
                    path,
                    Snapshot::Whole(Stamp {
                        size: found.len(),
                        changed: (found.ctime(), found.ctime_nsec()),
                    }),
                );
            }
        }
    }
    snapshots
}

/// Returns the keys of a file that is compared by key, or `None` for one that is compared whole.
fn parsed(home: &Dir, path: &Path, copied: &Copied) -> Option<Map<String, Value>> {
    (copied.keys.is_some() || !copied.inert.is_empty()).then(|| read_object(home, path))?
}
