//! Copies of the agent's and the tools' settings, made again whenever the person's own have changed.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use anteroom_base::Escaped;
use anteroom_base::files::Durability;
use anteroom_base::stored::Stored;
use anteroom_policy::environment::{Copied, Format, HOST, without_secrets};
use anyhow::{Result, ensure};
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{MAX_FILE_BYTES, Plan, read, write};
use crate::{Draft, Remarks};

/// For each entry of a profile's `copy`.
pub(super) const MAX_FILES: usize = 5000;
pub(super) const MAX_DEPTH: usize = 12;

/// What the person's files looked like when they were last copied, by their path below the home.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Copies {
    files: BTreeMap<String, Stamp>,
}

impl Stored for Copies {
    const VERSION: u32 = 1;
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub size: u64,
    pub changed: (i64, i64),
}

/// Returns the files and folders that a run of this plan gets a copy of.
pub(super) fn wanted(plan: &Plan) -> Vec<Copied> {
    let agents = plan.agent.iter().flat_map(|agent| &agent.profile.copy);
    HOST.needs
        .iter()
        .flat_map(|need| &need.copy)
        .chain(agents)
        .flat_map(|copied| {
            let paths = copied.path.matches(&plan.inherited, &plan.place.dirs.home);
            paths.into_iter().map(|path| Copied {
                path,
                ..copied.clone()
            })
        })
        .collect()
}

/// Copies whatever has changed since the last run. `state` is where the record of earlier copies is
/// kept; an ephemeral home has none.
pub(super) fn copy(
    plan: &Plan,
    remarks: &mut Remarks,
    home: &Dir,
    state: Option<&Path>,
) -> Result<()> {
    let record = state.map(|state| state.join("home.json"));
    // It only saves work, so a damaged one is as good as none.
    let earlier = record
        .as_deref()
        .and_then(|record| Copies::load(record).ok()?)
        .unwrap_or_default();
    let mut copies = earlier.clone();
    for copied in &wanted(plan) {
        copy_entry(plan, remarks, home, copied, &mut copies);
    }
    if copies != earlier
        && let Some(record) = record
    {
        copies.save(&record, Durability::Cached)?;
    }
    Ok(())
}

fn copy_entry(
    plan: &Plan,
    remarks: &mut Remarks,
    home: &Dir,
    copied: &Copied,
    copies: &mut Copies,
) {
    let source = copied.path.expand(&plan.inherited, &plan.place.dirs.home);
    let (Some(source), Some(target)) = (source, copied.path.below_home()) else {
        return;
    };
    let key = |path: &Path| path.to_string_lossy().into_owned();
    let mut gone: Vec<String> = copies
        .files
        .keys()
        .filter(|path| Path::new(path).starts_with(&target))
        .cloned()
        .collect();
    for (count, (file, found)) in persons_files(&source, &plan.place.workspace).enumerate() {
        if count == MAX_FILES {
            remarks.notes.push(format!(
                "only {MAX_FILES} files of {} were copied in",
                Escaped::path(&source)
            ));
            break;
        }
        let below = file.strip_prefix(&source).unwrap_or(&file);
        let target: PathBuf = target.components().chain(below.components()).collect();
        gone.retain(|path| *path != key(&target));
        let stamp = Stamp {
            size: found.len(),
            changed: (found.ctime(), found.ctime_nsec()),
        };
        if copies.files.get(&key(&target)) == Some(&stamp) && home.symlink_metadata(&target).is_ok()
        {
            continue;
        }
        match copy_file(plan, &file, &found, home, &target, copied) {
            Ok(()) => _ = copies.files.insert(key(&target), stamp),
            Err(error) => remarks.notes.push(format!(
                "{} was not copied in: {error}",
                Escaped::path(&file)
            )),
        }
    }
    // A mixed file holds the agent's own state by now, so it stays.
    if copied.keys.is_some() {
        return;
    }
    for path in gone {
        let _ = home.remove_file(&path);
        copies.files.remove(&path);
    }
}

/// Links are followed, as dotfile managers need, but none that lies in the workspace.
fn persons_files(
    source: &Path,
    workspace: &Path,
) -> impl Iterator<Item = (PathBuf, Metadata)> + use<> {
    let workspace = workspace.to_owned();
    let wanted = move |entry: &ignore::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let agents_link = || {
            entry
                .path()
                .parent()
                .and_then(|folder| folder.canonicalize().ok())
                .is_none_or(|real| real.starts_with(&workspace))
        };
        !(name == ".git" || name.starts_with(".env") || entry.path_is_symlink() && agents_link())
    };
    let walk = source.exists().then(|| {
        let mut walk = ignore::WalkBuilder::new(source);
        walk.standard_filters(false)
            .follow_links(true)
            .max_depth(Some(MAX_DEPTH))
            .filter_entry(wanted)
            .build()
    });
    walk.into_iter().flatten().flatten().filter_map(|entry| {
        let found = fs::metadata(entry.path()).ok().filter(Metadata::is_file)?;
        Some((entry.into_path(), found))
    })
}

fn copy_file(
    plan: &Plan,
    file: &Path,
    found: &Metadata,
    home: &Dir,
    target: &Path,
    copied: &Copied,
) -> Result<()> {
    ensure!(
        found.len() <= MAX_FILE_BYTES * 8,
        "it is larger than 64 MiB"
    );
    let harmless = |name: &str, value: &str| may_stay(plan, name, value);
    let content = without_secrets(file, &fs::read(file)?, copied.keys.as_deref(), &harmless)?;
    let mut content = anteroom_secrets::redact(&content).into_owned();
    if copied.keys.is_some()
        && Format::of(target) == Some(Format::Json)
        && super::read_to_amend(home, target)?.is_some()
        && let (Some(mut state), Ok(settings)) = (
            read_object(home, target),
            serde_json::from_slice::<Map<_, _>>(&content),
        )
    {
        state.extend(settings);
        content = serde_json::to_vec_pretty(&state)?;
    }
    Ok(write(home, target, &content, found.mode() & 0o700 | 0o600)?)
}

/// Returns true if a variable or a header may stay in a copy of settings.
pub(crate) fn may_stay(draft: &Draft, name: &str, value: &str) -> bool {
    let is_run_s = HOST.run_decides.iter().any(|it| it.matches(name));
    let is_setting = draft.agent.iter().any(|agent| {
        agent.profile.wants(name) && !agent.profile.header_variables.iter().any(|it| it == name)
    });
    !is_run_s && (is_setting || !anteroom_secrets::is_secret(name, value))
}

pub(super) fn read_object(home: &Dir, path: &Path) -> Option<Map<String, Value>> {
    serde_json::from_value(Format::of(path)?.parse(&read(home, path)?).ok()?).ok()
}
