//! Hidden values in the folders that `--allow-read` and `--allow-write` show, and the receipt's lines on all.
//!
//! No view stands before those folders. Each is screened at the launch, and a read-only stand-in is
//! mounted over each file that has a secret. A file that the person names by itself is shown as it is.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anteroom_base::text::counted;
use anteroom_base::{Escaped, OnPath, files};
use anteroom_hold::{HiddenFile, HiddenReport, Hold, ShownFolder};
use anteroom_residue::places::is_in_package;
use anteroom_sandbox::{Mount, Source};
use anyhow::Result;

use crate::Plan;
use crate::receipt::{Line, some_of};

#[derive(Default)]
pub(super) struct Shown {
    pub mounts: Vec<Mount>,
    pub files: Vec<HiddenFile>,
    pub weakened: Vec<String>,
}

impl Shown {
    pub fn screen(plan: &Plan, hold: &Hold) -> Result<Self> {
        let mut shown = Self::default();
        let stand_ins = plan.scratch.folder().join("stand-ins");
        for folder in folders(plan) {
            let screened = ShownFolder::beside(hold, &folder, &plan.config.hold, is_in_package)?;
            if screened.is_partial {
                shown.weakened.push(format!(
                    "{} is too large to screen, so secrets in it may be readable; allow a narrower folder",
                    Escaped::path(&folder)
                ));
            }
            for (file, stand_in) in screened.hidden {
                if !is_shown_with_its_folder(plan, &file) {
                    continue;
                }
                files::create_private_dir(&stand_ins)?;
                let copy = stand_ins.join(shown.mounts.len().to_string());
                fs::write(&copy, stand_in.text().unwrap_or_default()).on_path("write", &copy)?;
                let mode = fs::Permissions::from_mode(stand_in.mode & 0o777);
                fs::set_permissions(&copy, mode).on_path("write", &copy)?;
                shown.mounts.push(Mount {
                    target: file.path.clone(),
                    source: Source::ReadOnly(copy),
                });
                shown.files.push(file);
            }
        }
        Ok(shown)
    }
}

/// Returns what a run with this plan would hide. It changes nothing, and leaves out a folder that it
/// cannot open, for which the run itself would stop.
pub fn hidden_files(plan: &Plan) -> Vec<HiddenFile> {
    if !plan.enforced().mounts {
        return Vec::new();
    }
    let preview = |folder: &PathBuf| {
        let is_package =
            (*folder != plan.place.workspace).then_some(is_in_package as fn(&Path) -> bool);
        let found = ShownFolder::preview(&plan.place.dirs, folder, &plan.config.hold, is_package);
        found
            .unwrap_or_default()
            .hidden
            .into_iter()
            .map(|(file, _)| file)
    };
    let mut all: Vec<_> = preview(&plan.place.workspace).collect();
    let outside = folders(plan);
    let outside = outside.iter().flat_map(preview);
    all.extend(outside.filter(|file| is_shown_with_its_folder(plan, file)));
    all
}

fn allowed(plan: &Plan) -> impl Iterator<Item = PathBuf> {
    let sandbox = &plan.config.sandbox;
    let paths = sandbox.allow_read.iter().chain(&sandbox.allow_write);
    paths.filter_map(|path| path.canonicalize().ok())
}

/// Returns the allowed folders outside the workspace, without those that lie in another.
fn folders(plan: &Plan) -> Vec<PathBuf> {
    let is_outside = |real: &PathBuf| {
        plan.enforced().mounts && real.is_dir() && !real.starts_with(&plan.place.workspace)
    };
    let mut folders: Vec<_> = allowed(plan).filter(is_outside).collect();
    folders.sort();
    folders.dedup_by(|inner, outer| inner.starts_with(outer));
    folders
}

/// An allowed folder may hold the workspace, or a place that is covered, and those have their own rules.
fn is_shown_with_its_folder(plan: &Plan, file: &HiddenFile) -> bool {
    !file.path.starts_with(&plan.place.workspace)
        && plan.layout.shows(&file.path)
        && allowed(plan).all(|named| named != file.path)
}

pub(super) fn lines(hidden: &HiddenReport) -> Vec<Line> {
    let mut lines = Vec::new();
    if !hidden.files.is_empty() {
        let values = counted(hidden.values(), "value", "values");
        let files = counted(hidden.files.len(), "file", "files");
        let text = format!("{values} in {files}; `anteroom run --dry-run` says where");
        lines.push(Line::plain("hidden", text));
    }
    if !hidden.committed.is_empty() {
        let names = some_of(hidden.committed.iter().map(Escaped::new));
        let text = format!(
            "{names}: a secret is committed, so agents can read it through git; rotate it, and keep the new one in an ignored file"
        );
        lines.push(Line::warning("readable", text));
    }
    lines
}
