//! The paths that the workspace's surfaces name, remembered between calls. Finding them takes a walk
//! of the whole workspace, which a hook cannot afford each time.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anteroom_base::files::{self, Durability};
use anteroom_base::stored::Stored;
use anteroom_surfaces::folded;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Site;

/// No stamp notices a new surface in a deep folder that had none.
const FRESH_FOR: SignedDuration = SignedDuration::from_mins(1);

#[derive(Serialize, Deserialize)]
pub(super) struct Named {
    made: Timestamp,
    /// Case-folded, and relative to the workspace.
    paths: Vec<PathBuf>,
    /// The same, and relative to any repository in it.
    hook_folders: Vec<PathBuf>,
    called_scripts: BTreeSet<String>,
    /// What was read, and the folders in which more could appear.
    stamps: Vec<Stamp>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    path: PathBuf,
    changed: Option<(i64, i64)>,
}

impl Stored for Named {
    const VERSION: u32 = 1;
}

impl Named {
    pub fn of(site: &Site) -> Self {
        let folder = site.dirs.workspace(&site.workspace);
        let file = folder.join("named.json");
        // The file only saves work, so a damaged one is as good as none, and so is a failure to save it.
        if let Some(named) = Self::load(&file).ok().flatten().filter(Self::is_fresh) {
            return named;
        }
        let made = Timestamp::now();
        let index = site.index();
        // Git changes its own folder with every command.
        let folders = index
            .sources()
            .flat_map(|source| source.ancestors())
            .filter(|path| *path != ".git");
        let always = ["", ".git/hooks", "anteroom.toml"].map(Path::new);
        let inside = folders.chain(always).map(|path| site.workspace.join(path));
        let outside = site
            .dirs
            .git_configs()
            .into_iter()
            .chain([site.dirs.config.join("config.toml")]);
        let stamps = inside
            .chain(outside)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(Stamp::of)
            .collect();
        let named = Self {
            made,
            paths: index.named_paths().cloned().collect(),
            hook_folders: index.hook_folders().cloned().collect(),
            called_scripts: index.called_scripts(),
            stamps,
        };
        if files::create_private_dir(&folder).is_ok() {
            let _ = named.save(&file, Durability::Cached);
        }
        named
    }

    /// Returns true if the index could change the verdict on a write to `path`.
    pub fn bears_on(&self, path: &Path) -> bool {
        let path = folded(path);
        let may_arm_hooks = anteroom_surfaces::may_arm(&path);
        self.paths
            .iter()
            .any(|named| path.starts_with(named) || named.starts_with(&path))
            || self
                .hook_folders
                .iter()
                .any(|hooks| may_arm_hooks || path.ancestors().any(|above| above.ends_with(hooks)))
            || path.ends_with("package.json") && !self.called_scripts.is_empty()
    }

    fn is_fresh(&self) -> bool {
        (SignedDuration::ZERO..FRESH_FOR).contains(&Timestamp::now().duration_since(self.made))
            && self
                .stamps
                .iter()
                .all(|stamp| *stamp == Stamp::of(stamp.path.clone()))
    }
}

impl Stamp {
    fn of(path: PathBuf) -> Self {
        Self {
            changed: path
                .metadata()
                .ok()
                .map(|found| (found.ctime(), found.ctime_nsec())),
            path,
        }
    }
}
