//! Folders that are screened once, from end to end: those outside the workspace that a run is shown, and
//! the workspace itself for `--dry-run`.

use std::path::{Path, PathBuf};

use anteroom_base::{Dirs, FileError, lock};
use anteroom_folder::Step;
use anteroom_folder::content::Content;
use anteroom_policy::config::HoldSection;
use rustix::fs::{FileType, Stat};

use super::{Cleared, HiddenFile, Screener, Zone, read_start};
use crate::{Hold, store};

/// The walk stops after this many entries, or once it has read this much.
const MOST_ENTRIES: usize = 200_000;
const MOST_BYTES: i64 = 512 << 20;

/// The files of one folder that have secrets.
#[derive(Default)]
pub struct ShownFolder {
    /// Each with the stand-in that the agent is to read.
    pub hidden: Vec<(HiddenFile, Content)>,
    /// The folder is too large to screen, and some of its files were not read.
    pub is_partial: bool,
}

impl ShownFolder {
    /// Screens a canonical folder outside the workspace of `hold`. The two learn each other's values, and
    /// the paths returned are absolute.
    pub fn beside(
        hold: &Hold,
        folder: &Path,
        section: &HoldSection,
        is_package: fn(&Path) -> bool,
    ) -> Result<Self, FileError> {
        let workspace = &hold.masks.screener;
        let mut screener = Screener {
            placeholders: workspace.placeholders.clone(),
            is_package: Some(is_package),
            ..Screener::new(folder, section, [0; 32], None)?
        };
        workspace.survey();
        let known = lock(&workspace.known).clone();
        screener.add_known(known.values());
        screener.survey();
        // A file that had nothing is not read at the next launch, unless other values are known by then.
        let all_known = lock(&screener.known)
            .values()
            .collect::<Vec<_>>()
            .join(&b'\n');
        let tag = screener
            .placeholders
            .of_value(&[all_known, section.reveal.join("\n").into()].concat());
        let file = hold
            .store
            .path
            .join(format!("readable-{}", store::id(folder)));
        screener.cleared = Cleared::new(Some(file), &tag);
        let shown = screener.screen_folder(folder);
        screener.cleared.save();
        workspace.add_known(lock(&screener.known).values());
        Ok(shown)
    }

    /// Finds what a run would hide in a canonical folder, and changes nothing. `is_package` is given for
    /// a folder outside the workspace.
    pub fn preview(
        dirs: &Dirs,
        folder: &Path,
        section: &HoldSection,
        is_package: Option<fn(&Path) -> bool>,
    ) -> Result<Self, FileError> {
        let is_workspace = is_package.is_none();
        let store = is_workspace.then(|| Hold::store_path(dirs, folder));
        // The ledger names the agent's own values by this key.
        let key = store.as_ref().and_then(|store| {
            std::fs::read(store.join("placeholder-key"))
                .ok()?
                .try_into()
                .ok()
        });
        let screener = Screener {
            is_package,
            ..Screener::new(folder, section, key.unwrap_or_default(), store.as_deref())?
        };
        Ok(screener.screen_folder(if is_workspace { Path::new("") } else { folder }))
    }
}

impl Screener {
    /// Folders are often allowed for their toolchains, whose programs are most of their bytes.
    fn is_large_program(&self, path: &Path, stat: &Stat) -> bool {
        const MAGICS: [&[u8]; 3] = [b"\x7fELF", b"!<arch>\n", b"\xcf\xfa\xed\xfe"];
        let start = || self.open(path).and_then(|file| read_start(&file, 8));
        stat.st_size > 1 << 20
            && start().is_ok_and(|start| MAGICS.iter().any(|it| start.starts_with(it)))
    }

    fn screen_folder(&self, shown_as: &Path) -> ShownFolder {
        let survey = self.survey();
        let mut paths = survey.found.clone();
        let mut entries = 0;
        let mut bytes_left = MOST_BYTES;
        let mut is_partial = false;
        self.root.walk(Path::new(""), |path, kind| {
            entries += 1;
            if entries > MOST_ENTRIES {
                is_partial = true;
                return Step::Stop;
            }
            if kind == FileType::Directory && self.zone_of_folder(path) == Zone::Unscreened {
                return Step::Skip;
            }
            let Some(stat) = (kind == FileType::RegularFile)
                .then(|| self.root.stat(path))
                .flatten()
            else {
                return Step::Enter;
            };
            if self.rule(path).is_some() {
                paths.push(path.to_owned());
            } else if self.needs_screening(path, &stat) && !self.is_large_program(path, &stat) {
                if stat.st_size > bytes_left {
                    is_partial = true;
                    return Step::Enter;
                }
                bytes_left -= stat.st_size;
                match self.has_secret(path, None, &|| true) {
                    Ok(true) => paths.push(path.to_owned()),
                    Ok(false) => self.cleared.add_for_good(&stat),
                    // The run has the same rights, and cannot read it either.
                    Err(_) => {}
                }
            }
            Step::Enter
        });
        paths.sort();
        paths.dedup();
        let hide = |path: PathBuf| {
            let stand_in = self.stand_in(&path, &self.root.read(&path).ok()??)?;
            Some((
                HiddenFile::of(shown_as.join(path), stand_in.text()?),
                stand_in,
            ))
        };
        ShownFolder {
            hidden: paths.into_iter().filter_map(hide).collect(),
            is_partial,
        }
    }
}
