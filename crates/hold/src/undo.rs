//! Undoing a run in a workspace: choosing its record, dropping what it left held, and putting files back.

mod changes;
mod held;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anteroom_base::stored::exact_path;
use anteroom_base::{Dirs, OnPath, RunId};
use anteroom_journal::{Event, Journal};
use anteroom_policy::config::{HoldSection, Mode};
use anteroom_undo::{
    Action, History, Plan, Record, Records, Request, Step, Undo, WAITING_ROOM, Writer,
};
use jiff::Timestamp;
use serde::Serialize;

pub use self::changes::FileChange;
use crate::keeping::Keeping;
use crate::run::try_claim;
use crate::store::{self, Item, StoreLock};
use crate::{Baseline, Change, Error, Hold};

/// One run or undo, chosen to be undone or shown.
pub struct Undoing {
    workspace: Arc<Hold>,
    /// One for the workspace, and one for its shared git directory, where each has a record.
    parts: Vec<Part>,
}

struct Part {
    hold: Arc<Hold>,
    record: Record,
    history: History,
    request: Request,
}

/// What an undo does or did. Paths are as `review list` prints them.
#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub restored: Vec<Restored>,
    pub skipped: Vec<Skipped>,
    /// The build output and environments that the run changed, and of which nothing is kept.
    pub left_out: Vec<String>,
    /// The run's lines of log that could not be read, so that the undo may be incomplete.
    pub damaged_lines: usize,
}

#[derive(Debug, Serialize)]
pub struct Restored {
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    pub effect: Effect,
    #[serde(skip)]
    pub is_folder: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// The version from before the run comes back.
    Restored,
    /// The last version that the person saved during the run comes back.
    RestoredSaved,
    MovedBack,
    /// Only the mode or time comes back.
    Mode,
    Removed,
    Discarded,
    HeldAgain,
}

#[derive(Debug, Serialize)]
pub struct Skipped {
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    pub reason: String,
}

/// A line of `undo --list`.
#[derive(Debug, Serialize)]
pub struct Undoable {
    pub id: RunId,
    pub undoes: Option<RunId>,
    pub started: Timestamp,
    pub bytes: u64,
    /// It may keep the only copy of a hidden value.
    pub has_hidden_values: bool,
    /// Each kept version of the paths that were asked for, oldest first.
    pub versions: Vec<KeptVersion>,
}

#[derive(Debug, Serialize)]
pub struct KeptVersion {
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    /// Where it is kept.
    #[serde(with = "exact_path")]
    pub file: PathBuf,
}

impl Undoing {
    /// Chooses `run`, or else the last run that changed any of `paths`. Once all of that run has been undone,
    /// it chooses that undo instead. No paths stand for all.
    pub fn choose(
        hold: &Arc<Hold>,
        run: Option<&RunId>,
        paths: &[PathBuf],
        force: bool,
    ) -> Result<Option<Self>, Error> {
        if hold.parts().any(|part| Baseline::exists(part)) {
            return Err(Error::UndoneTooEarly(hold.root().to_owned()));
        }
        Self::reverse_interrupted(hold)?;
        if let Some(id) = run {
            return Self::of(hold, id, paths, force)?
                .map(Some)
                .ok_or_else(|| Error::NotKept(id.clone()));
        }
        let mut last_undo = None;
        for record in records_of(hold)? {
            let Some(found) = Self::of(hold, &record.id, paths, force)?.filter(Self::has_changes)
            else {
                continue;
            };
            if record.undoes.is_some() {
                last_undo = last_undo.or(Some(found));
                continue;
            }
            let plan = found.plan();
            let is_undone = plan.restored.is_empty() && plan.skipped.is_empty();
            return Ok(last_undo.filter(|_| is_undone).or(Some(found)));
        }
        match (last_undo, paths.first()) {
            (None, Some(path)) => Err(Error::NotChanged(path.clone())),
            (last_undo, _) => Ok(last_undo),
        }
    }

    /// Reverses each undo that was stopped while nodes were between their two names.
    fn reverse_interrupted(hold: &Arc<Hold>) -> Result<(), Error> {
        for record in records_of(hold)? {
            let room = PathBuf::from(format!("{WAITING_ROOM}{}", record.id));
            let is_stopped =
                |part: &Arc<Hold>| part.host.has(&room) && !part.keeping.records.is_live(&record);
            if record.ended.is_none() && hold.parts().any(is_stopped) {
                Self::of(hold, &record.id, &[], false)?
                    .map(|undo| undo.carry_out())
                    .transpose()?;
            }
        }
        Ok(())
    }

    /// Chooses `run`, or else the last run that changed anything, to show what it changed.
    pub fn to_show(hold: &Arc<Hold>, run: Option<&RunId>) -> Result<Option<Self>, Error> {
        if let Some(id) = run {
            return Self::of(hold, id, &[], false);
        }
        for record in records_of(hold)?
            .iter()
            .filter(|record| record.undoes.is_none())
        {
            if let Some(found) = Self::of(hold, &record.id, &[], false)?.filter(Self::has_changes) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn of(
        workspace: &Arc<Hold>,
        id: &RunId,
        paths: &[PathBuf],
        force: bool,
    ) -> Result<Option<Self>, Error> {
        let mut parts = Vec::new();
        for hold in workspace.parts() {
            let records = &hold.keeping.records;
            let Some(record) = records.get(id)? else {
                continue;
            };
            let inside = |path: &PathBuf| match path.strip_prefix(hold.root()) {
                _ if path.as_os_str().is_empty() => Some(path.clone()),
                Ok(inside) => Some(inside.to_owned()),
                Err(_) => {
                    Some(path.clone()).filter(|path| path.is_relative() && hold.scope() == "")
                }
            };
            let request = Request {
                paths: paths.iter().filter_map(inside).collect(),
                force,
            };
            if paths.is_empty() || !request.paths.is_empty() {
                parts.push(Part {
                    history: records.history(&record, &hold.host)?,
                    hold: hold.clone(),
                    record,
                    request,
                });
            }
        }
        Ok((!parts.is_empty()).then(|| Self {
            workspace: workspace.clone(),
            parts,
        }))
    }

    pub fn record(&self) -> &Record {
        &self.parts[0].record
    }

    fn has_changes(&self) -> bool {
        let has_changes = |part: &Part| {
            part.undo().has_changes(&part.request)
                || !part.items().is_empty()
                || !part.returning().is_empty()
                || part.request.paths.is_empty()
                    && part
                        .hold
                        .keeping
                        .records
                        .held_versions(&part.record)
                        .exists()
        };
        self.parts.iter().any(has_changes)
    }

    pub fn plan(&self) -> Outcome {
        let mut outcome = Outcome::default();
        for part in &self.parts {
            outcome.add(part, part.undo().plan(&part.request));
            outcome.add_held(part, &part.items(), &part.returning());
        }
        outcome
    }

    /// Carries out the plan as it is now. Returns the id by which that is undone in turn.
    pub fn apply(&self, journal: &Journal) -> Result<(RunId, Outcome), Error> {
        let of = self.record().id.clone();
        let forced = self.parts[0].request.force;
        journal.commit(Event::Undo {
            workspace: self.workspace.root().to_owned(),
            of,
            forced,
        })?;
        self.carry_out()
    }

    fn carry_out(&self) -> Result<(RunId, Outcome), Error> {
        let id = RunId::random();
        let mut outcome = Outcome::default();
        for part in &self.parts {
            let hold = &*part.hold;
            let _claim = try_claim(hold, Mode::Live)?
                .ok_or_else(|| Error::UndoneTooEarly(hold.root().to_owned()))?;
            let record = Record {
                undoes: Some(part.record.id.clone()),
                worktree: part.record.worktree.clone(),
                ..Record::new(id.clone())
            };
            let recorder = hold.keeping.recorder(record);
            let writer = Writer {
                recorder: Some(recorder.clone()),
                keeps_generated: true,
                ..hold.writer()
            };
            let applied = recorder
                .start()
                .and_then(|()| part.apply(&writer, &mut outcome));
            recorder.finish();
            store::note_identity(hold);
            applied.on_path("undo the run in", hold.root())?;
        }
        Ok((id, outcome))
    }

    /// Lists the records, newest first, with the versions that they keep at or below `paths`.
    pub fn list(hold: &Arc<Hold>, paths: &[PathBuf]) -> Result<Vec<Undoable>, Error> {
        let mut all = Vec::new();
        for record in records_of(hold)? {
            let Some(found) = Self::of(hold, &record.id, paths, false)?.filter(Self::has_changes)
            else {
                continue;
            };
            let mut line = Undoable {
                id: record.id,
                undoes: record.undoes,
                started: record.started,
                bytes: 0,
                has_hidden_values: false,
                versions: Vec::new(),
            };
            for Part {
                hold,
                record,
                history,
                request,
            } in &found.parts
            {
                let records = &hold.keeping.records;
                line.bytes += records.size(record);
                line.has_hidden_values |= records.has_hidden_values(record);
                for (path, version) in history.versions().filter(|(path, _)| {
                    !paths.is_empty()
                        && (request.names(path)
                            || request
                                .paths
                                .iter()
                                .any(|named| history.origin(named) == **path))
                }) {
                    let kept = records
                        .location(record, version)
                        .map(|location| records.folder().path().join(location));
                    line.versions.extend(kept.map(|file| KeptVersion {
                        path: hold.display_path(path),
                        file,
                    }));
                }
            }
            all.push(line);
        }
        Ok(all)
    }

    /// Deletes the record of `run`, or every record, for good. Returns their ids and how much that freed.
    pub fn purge(hold: &Arc<Hold>, run: Option<&RunId>) -> Result<(Vec<RunId>, u64), Error> {
        let (mut purged, mut bytes) = (Vec::new(), 0);
        for id in records_of(hold)?
            .into_iter()
            .map(|record| record.id)
            .filter(|id| run.is_none_or(|run| run == id))
        {
            for records in hold.parts().map(|part| &part.keeping.records) {
                let Some(record) = records.get(&id)? else {
                    continue;
                };
                let size = records.size(&record);
                if records.remove(&record)? {
                    bytes += size;
                    purged.push(id.clone());
                }
            }
        }
        purged.dedup();
        Ok((purged, bytes))
    }
}

/// Lists the workspace's records, the one that ended last first. A later release does not change that order.
fn records_of(workspace: &Arc<Hold>) -> Result<Vec<Record>, Error> {
    let mut all = Vec::new();
    for part in workspace.parts() {
        let records = &part.keeping.records;
        let own = records
            .list()?
            .into_iter()
            .filter(|record| record.worktree == workspace.worktree_of(part));
        all.extend(own.map(|record| {
            (
                record.ended.unwrap_or_else(|| records.last_change(&record)),
                record,
            )
        }));
    }
    all.sort_by_key(|(changed, _)| std::cmp::Reverse(*changed));
    let mut seen = std::collections::HashSet::new();
    Ok(all
        .into_iter()
        .map(|(_, record)| record)
        .filter(|record| seen.insert(record.id.clone()))
        .collect())
}

impl Part {
    fn undo(&self) -> Undo<'_> {
        let hold = &*self.hold;
        Undo {
            host: &hold.host,
            rules: hold,
            records: &hold.keeping.records,
            record: &self.record,
            history: &self.history,
        }
    }

    fn apply(&self, writer: &Writer<'_>, outcome: &mut Outcome) -> io::Result<()> {
        let hold = &self.hold;
        let locked = Change::lock(hold)?;
        let returning = self.returning();
        let items = self.items();
        self.discard(&items, writer)?;
        drop(locked);

        // A forced undo may replace the only copy of a hidden value.
        let is_hidden = |step: &Step| hold.hidden().is_masked(&step.path);
        if self.request.force && self.undo().plan(&self.request).steps.iter().any(is_hidden) {
            writer
                .recorder
                .iter()
                .try_for_each(|it| it.note_hidden_values())?;
        }
        let lock = || {
            std::thread::sleep(StoreLock::RETRY * 2);
            Change::lock(hold)
        };
        outcome.add(self, self.undo().apply(&self.request, writer, lock)?);

        let _locked = Change::lock(hold)?;
        self.hold_again(&returning, writer)?;
        outcome.add_held(self, &items, &returning);
        Ok(())
    }
}

impl Outcome {
    fn add(&mut self, part: &Part, plan: Plan) {
        self.damaged_lines += part.history.damaged_lines;
        let left_out = part
            .history
            .left_out
            .iter()
            .filter(|folder| part.request.names(folder));
        self.left_out.extend(left_out.map(|folder| {
            part.hold
                .display_path(folder)
                .to_string_lossy()
                .into_owned()
        }));
        for step in plan.steps {
            let effect = match &step.action {
                Action::Restore { version, .. }
                    if version.was_saved_after(part.record.started)
                        && !step.is_about_a_folder() =>
                {
                    Effect::RestoredSaved
                }
                Action::Restore { .. } => Effect::Restored,
                Action::MoveBack { .. } => Effect::MovedBack,
                Action::Attributes(_) => Effect::Mode,
                Action::Remove => Effect::Removed,
            };
            self.restored.push(Restored {
                is_folder: step.is_about_a_folder(),
                path: part.hold.display_path(step.path),
                effect,
            });
        }
        let skipped = plan.skipped.into_iter();
        self.skipped.extend(skipped.map(|it| Skipped {
            path: part.hold.display_path(it.path),
            reason: it.reason,
        }));
    }

    fn add_held(&mut self, part: &Part, leaving: &[Item], returning: &[(PathBuf, Item)]) {
        let leaving = leaving.iter().map(|item| (item, Effect::Discarded));
        let returning = returning.iter().map(|(_, item)| (item, Effect::HeldAgain));
        self.restored
            .extend(leaving.chain(returning).map(|(item, effect)| Restored {
                path: part.hold.display_path(&item.path),
                effect,
                is_folder: part.hold.host.is_dir(&item.path),
            }));
    }
}

/// Opens the records of every workspace that has any, stranded ones included.
fn all_records(dirs: &Dirs) -> impl Iterator<Item = Records> {
    let states = dirs.workspaces().read_dir().into_iter().flatten().flatten();
    let folders = states
        .map(|state| state.path().join("hold/undo"))
        .filter(|folder| Path::is_dir(folder));
    folders.filter_map(|folder| Records::open(&folder).ok())
}

/// Expires what runs have kept, in every workspace. Returns how many records went.
pub fn expire_kept(dirs: &Dirs, section: &HoldSection) -> Result<usize, Error> {
    all_records(dirs)
        .map(|records| Ok(records.expire(Keeping::bounds(section))?))
        .sum()
}

/// Calls `act` with each record of `run`, in whichever workspace it is.
pub fn for_kept_run<T>(
    dirs: &Dirs,
    run: &RunId,
    act: impl Fn(&Records, &Record) -> Result<T, anteroom_base::FileError>,
) -> Result<(), Error> {
    for records in all_records(dirs) {
        records
            .get(run)?
            .map(|record| act(&records, &record))
            .transpose()?;
    }
    Ok(())
}
