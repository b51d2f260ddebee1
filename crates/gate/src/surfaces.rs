//! Which of a branch's changes need a release: those that a run would hold.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anteroom_base::stored::exact_path;
use anteroom_policy::config::Disposition;
use anteroom_surfaces::{Catalogue, Finding, Judge, Kind, Proposal, Surface, Verdict, is_git_dir, is_venv};
use serde::Serialize;

use crate::named::Named;
use crate::snapshot::{Snapshot, kind_of};
use crate::{Branch, ChangeKind, Error};
use anteroom_repo::{Change, Entry};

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
pub(crate) struct Surfaces {
    pub held: Vec<SurfaceChange>,
    /// These pass, and the summary names them.
    pub flagged: Vec<SurfaceChange>,
}

/// One state of the repository. A path is a surface if it is one before the merge or after it.
struct Side<'a> {
    files: &'a Snapshot,
    named: Named,
}

type Listed<'a> = HashMap<&'a Path, Surface>;

pub(crate) fn of(branch: &Branch) -> Result<Surfaces, Error> {
    let mut surfaces = Surfaces::default();
    if branch.is_empty() {
        return Ok(surfaces);
    }
    let (base, catalogue) = (&branch.base_files, &branch.policy.catalogue);
    let merged = base.clone().with(&branch.changes);
    let [listed_before, listed_after] = std::thread::scope(|scope| {
        let before = anteroom_base::threads::spawn_in(scope, || list(catalogue, base));
        let after = list(catalogue, &merged);
        [
            before.map_or_else(
                |_| list(catalogue, base),
                |thread| thread.join().expect("classifying does not panic"),
            ),
            after,
        ]
    });
    let sides = [Side::read(branch, &merged, &listed_after)?, Side::read(branch, base, &listed_before)?];
    let called = sides.iter().flat_map(|side| side.named.called_scripts()).collect();
    let armed = armed_folders(branch, &merged);

    for change in branch.changes.iter().filter(|change| !branch.base_has(change)) {
        let path = change.path.as_path();
        let listed = || [&listed_after, &listed_before].into_iter().filter_map(|listed| listed.get(path));
        let named = sides.iter().filter_map(|side| {
            side.named.surface(catalogue, side.files, path, kind_of(side.files.get(path)?))
        });
        let mut held = None;
        for surface in listed().filter(|it| it.is_held()).cloned().chain(named).chain(opaque(change, &armed))
        {
            if let Some(findings) = judge(branch, change, &surface, &called, &merged)? {
                held = Some(describe(change, &surface, findings));
                break;
            }
        }
        match (held, listed().find(|surface| surface.is_flagged())) {
            (Some(held), _) => surfaces.held.push(held),
            (None, Some(flagged)) => surfaces.flagged.push(describe(change, flagged, Vec::new())),
            (None, None) => {}
        }
    }
    Ok(surfaces)
}

impl<'a> Side<'a> {
    fn read(branch: &Branch, files: &'a Snapshot, listed: &Listed<'_>) -> Result<Self, Error> {
        let held = listed.iter().filter(|(_, surface)| surface.is_held() && surface.unit.is_none());
        let mut held: Vec<_> = held.map(|(path, surface)| (path.to_path_buf(), surface.clone())).collect();
        held.sort_by(|a, b| b.0.cmp(&a.0));
        Ok(Self { files, named: Named::read(&branch.repository, &branch.policy.catalogue, files, held)? })
    }
}

fn list<'a>(catalogue: &Catalogue, files: &'a Snapshot) -> Listed<'a> {
    let all = files.below("".as_ref());
    all.filter_map(|(path, entry)| Some((path, catalogue.classify(path, kind_of(entry), files)?))).collect()
}

/// `None` where the change passes by its keys.
fn judge(
    branch: &Branch,
    change: &Change,
    surface: &Surface,
    called_scripts: &BTreeSet<String>,
    tree: &Snapshot,
) -> Result<Option<Vec<Finding>>, Error> {
    let modes_differ = change.before.zip(change.after).is_some_and(|(old, new)| old.mode != new.mode);
    let Some(judge) = surface.judge().filter(|_| !modes_differ) else { return Ok(Some(Vec::new())) };
    let mut contents = [None, None];
    for (content, entry) in contents.iter_mut().zip([change.before, change.after]) {
        let Some(entry) = entry else { continue };
        *content =
            branch.repository.content(entry, Judge::MAX_BYTES)?.filter(|_| kind_of(entry) == Kind::File);
        if content.is_none() {
            return Ok(Some(Vec::new()));
        }
    }
    let [host, proposed] = contents.each_ref().map(Option::as_deref);
    Ok(
        match judge.judge(&Proposal { path: &change.path, host, proposed, known: &[], called_scripts, tree })
        {
            Verdict::Pass => None,
            Verdict::Hold { .. } if surface.disposition == Disposition::Hide => Some(Vec::new()),
            Verdict::Hold { findings, .. } => Some(findings),
        },
    )
}

/// The folders that the branch turns into a git directory or an environment, which wakes what they hold.
fn armed_folders<'a>(branch: &'a Branch, merged: &Snapshot) -> HashSet<&'a Path> {
    let added = branch.changes.iter().filter(|change| change.before.is_none());
    let mut folders: HashSet<_> = added.flat_map(|change| change.path.ancestors().skip(1)).collect();
    let has_shape = |files: &Snapshot, folder: &Path| is_git_dir(files, folder) || is_venv(files, folder);
    folders.retain(|folder| has_shape(merged, folder) && !has_shape(&branch.base_files, folder));
    folders
}

/// The surface of a change whose effect no name or key shows.
fn opaque(change: &Change, armed: &HashSet<&Path>) -> Option<Surface> {
    let named = |consumer: &str, trigger: &str| Surface::named(consumer.into(), trigger.into(), None, None);
    if change.after.is_some_and(|entry| entry.is_submodule()) {
        return Some(named(
            "whatever runs a submodule's files",
            "submodule update; the gate cannot see inside",
        ));
    }
    (!armed.is_empty() && change.path.ancestors().any(|folder| armed.contains(folder))).then(|| {
        named("git or Python", "use of that folder, which becomes a git directory or an environment")
    })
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
