//! The lasting record of who wrote what during a run, which `attest` reads.

use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anteroom_base::OnPath;
use anteroom_gate::{AuthorshipLog, Origin, Run, Written};
use anteroom_hold::Changed;
use anteroom_policy::config::Mode;
use anteroom_repo::Repository;
use anyhow::Result;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use sha2::{Digest, Sha256};

use super::Plan;
use super::hold::Report;
use crate::Remarks;

/// In a run that changed more files, all count as its own, wherever their content came from.
const MAX_COMPARED: usize = 50_000;

/// Records who wrote each file that changed. A failure costs the run nothing but a note: what has
/// no record is attested as unknown.
pub fn record(plan: &Plan, remarks: &mut Remarks, report: &Report) {
    if let Err(error) = try_record(plan, report) {
        remarks.notes.push(format!(
            "who wrote this run's files is not recorded: {error}"
        ));
    }
}

fn try_record(plan: &Plan, Report { hold, files, .. }: &Report) -> Result<()> {
    let workspace = &plan.place.workspace;
    let mut held = files
        .held
        .iter()
        .filter(|held| held.run.as_ref() == Some(&plan.id))
        .peekable();
    let is_idle =
        files.changed.is_empty() && files.changed_on_host.is_empty() && held.peek().is_none();
    if is_idle || !workspace.join(".git").exists() {
        return Ok(());
    }
    // At-exit mode cannot tell the agent's writes from the person's.
    let inside = if *hold == Mode::Live {
        Origin::Agent
    } else {
        Origin::Unknown
    };
    let root = Dir::open_ambient_dir(workspace, cap_std::ambient_authority())
        .on_path("open", workspace)?;
    // A rebase or a checkout writes files whose content the person already had.
    let repository = Repository::open(workspace)
        .ok()
        .filter(|_| files.changed.len() <= MAX_COMPARED);
    let is_from_git = |changed: &Changed| {
        let bytes = changed
            .exists
            .then(|| content(&root, &changed.path))
            .flatten();
        repository
            .as_ref()
            .zip(bytes)
            .is_some_and(|(repository, bytes)| {
                let id = repository
                    .blob_id(&bytes)
                    .filter(|id| repository.has_object(*id));
                let before =
                    || repository.entries_at(files.trees_before.iter().copied(), &changed.path);
                id.is_some()
                    && before()
                        .is_ok_and(|entries| entries.iter().flatten().any(|it| Some(it.id) == id))
            })
    };
    let by_run = files
        .changed
        .iter()
        .filter(|changed| !is_from_git(changed))
        .map(|changed| (changed, inside));
    let by_person = files
        .changed_on_host
        .iter()
        .map(|changed| (changed, Origin::Person));
    let passed = by_run.chain(by_person).filter_map(|(changed, origin)| {
        let sha256 = if changed.exists {
            Some(hex::encode(Sha256::digest(content(&root, &changed.path)?)))
        } else {
            None
        };
        Some(Written {
            path: changed.path.clone(),
            sha256,
            origin,
        })
    });
    let held = held.map(|held| Written {
        path: held.path.clone(),
        sha256: held.sha256.clone(),
        origin: inside,
    });
    let program = plan
        .program()
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let run = Run {
        id: plan.id.clone(),
        program,
    };
    Ok(AuthorshipLog::of(&plan.place.dirs, workspace).record(run, passed.chain(held))?)
}

/// Reads what git would store. Returns `None` for a folder, a special file or one above the limit.
fn content(root: &Dir, path: &Path) -> Option<Vec<u8>> {
    let metadata = root.symlink_metadata(path).ok()?;
    if metadata.is_symlink() {
        return Some(
            root.read_link_contents(path)
                .ok()?
                .as_os_str()
                .as_bytes()
                .into(),
        );
    }
    let limit = AuthorshipLog::MAX_FILE_BYTES as u64;
    let mut bytes = Vec::new();
    (metadata.is_file() && metadata.len() <= limit).then_some(())?;
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let file = root
        .open_with(path, OpenOptions::new().read(true).custom_flags(flags))
        .ok()?;
    file.take(limit).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
