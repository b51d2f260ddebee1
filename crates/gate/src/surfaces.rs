//! Which of a branch's changes need a release: those that a run would hold.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anteroom_base::stored::exact_path;
use anteroom_policy::config::Disposition;
use anteroom_repo::{Change, Entry};
use anteroom_surfaces::{self as rules, Finding, Index, Judge, Node, Outcome, Surface, Surfaces};
use serde::Serialize;

use crate::snapshot::{Committed, Snapshot};
use crate::{Branch, ChangeKind, Error};

#[derive(Clone, Debug, Serialize)]
pub struct SurfaceChange {
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    pub change: ChangeKind,
    pub consumer: String,
    pub trigger: String,
    /// The keys or lines that need the release. Empty where any change does, or they may be secret.
    pub findings: Vec<Finding>,
    pub(crate) before: Option<Entry>,
    #[serde(rename = "content")]
    pub(crate) after: Option<Entry>,
}

#[derive(Default)]
pub(crate) struct SurfaceChanges {
    pub held: Vec<SurfaceChange>,
    /// These pass, and the summary names them.
    pub flagged: Vec<SurfaceChange>,
}

/// Sorts a branch's changes by what a run would do with them. The state before is the base, and the state
/// after is the base with the branch merged in.
pub(crate) fn of(branch: &Branch) -> Result<SurfaceChanges, Error> {
    let mut found = SurfaceChanges::default();
    if branch.is_empty() {
        return Ok(found);
    }
    let catalogue = &branch.policy.catalogue;
    let merged = branch.base_files.clone().with(&branch.changes);
    let (base_index, merged_index) = std::thread::scope(|scope| {
        let index_base = || index_of(branch, &branch.base_files);
        let thread = anteroom_base::threads::spawn_in(scope, index_base);
        let merged = index_of(branch, &merged);
        (
            thread.map_or_else(
                |_| index_base(),
                |thread| thread.join().expect("indexing does not panic"),
            ),
            merged,
        )
    });
    let base_files = Committed::new(&branch.repository, &branch.base_files);
    let merged_files = Committed::new(&branch.repository, &merged);
    let before = Surfaces {
        catalogue,
        index: &base_index?,
        files: &base_files,
    };
    let after = Surfaces {
        catalogue,
        index: &merged_index?,
        files: &merged_files,
    };

    for change in branch
        .changes
        .iter()
        .filter(|change| !branch.base_has(change))
    {
        match decide(branch, &before, &after, change)? {
            Outcome::Pass => {}
            Outcome::Flag(surface) => found.flagged.push(describe(change, &surface, Vec::new())),
            Outcome::Hold(surface, findings) => {
                let may_be_secret = surface.disposition == Disposition::Hide;
                found.held.push(describe(
                    change,
                    &surface,
                    if may_be_secret { Vec::new() } else { findings },
                ));
            }
        }
    }
    base_files.finish()?;
    merged_files.finish()?;
    Ok(found)
}

fn index_of(branch: &Branch, snapshot: &Snapshot) -> Result<Index, Error> {
    let files = Committed::new(&branch.repository, snapshot);
    let index = Index::build(&branch.policy.catalogue, &files, Path::new(""));
    files.finish()?;
    Ok(index)
}

fn decide(
    branch: &Branch,
    before: &Surfaces<'_>,
    after: &Surfaces<'_>,
    change: &Change,
) -> Result<Outcome, Error> {
    let path = &change.path;
    // Most changes are to ordinary files, whose content need not be read.
    let is_judged = [before, after]
        .iter()
        .any(|state| state.held(path, rules::Kind::File).is_some());
    let read = |entry: Option<Entry>| match entry {
        Some(entry) if is_judged || entry.is_link() => {
            branch.repository.content(entry, Judge::MAX_BYTES)
        }
        _ => Ok(None),
    };
    let old = read(change.before)?;
    let new = read(change.after)?;
    let proposed = rules::Change {
        path,
        before: change.before.map(|entry| node_of(entry, old.as_deref())),
        after: change.after.map(|entry| node_of(entry, new.as_deref())),
        known: &[],
    };
    let outcome = rules::decide(before, after, &proposed);
    if change.after.is_some_and(|entry| entry.is_submodule())
        && !matches!(outcome, Outcome::Hold(..))
    {
        let consumer = "whatever runs a submodule's files";
        let trigger = "submodule update; the gate cannot see inside";
        return Ok(Outcome::Hold(
            Surface::named(consumer.into(), trigger.into(), None, None),
            Vec::new(),
        ));
    }
    Ok(outcome)
}

fn node_of(entry: Entry, bytes: Option<&[u8]>) -> Node<'_> {
    match (entry.mode, bytes) {
        (Entry::PLAIN | Entry::EXECUTABLE, _) => Node::File {
            bytes,
            is_executable: entry.mode == Entry::EXECUTABLE,
        },
        (Entry::LINK, Some(target)) => Node::Link(OsStr::from_bytes(target).as_ref()),
        _ => Node::Opaque,
    }
}

fn describe(change: &Change, surface: &Surface, findings: Vec<Finding>) -> SurfaceChange {
    SurfaceChange {
        path: change.path.clone(),
        change: ChangeKind::of(change),
        consumer: surface.rule.consumer.clone(),
        trigger: surface.rule.trigger.clone(),
        findings,
        before: change.before,
        after: change.after,
    }
}

impl SurfaceChange {
    pub(crate) fn is_released_by(&self, release: &crate::Release) -> bool {
        (&release.path, release.before, release.content) == (&self.path, self.before, self.after)
    }
}
