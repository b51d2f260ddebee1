//! A run's entries in the manifest and the journal, from its start to its end.

use anteroom_base::{Escaped, ProcessId};
use anteroom_journal::{Event, Journal, Program};
use anteroom_sandbox::runs::{Manifest, Preflight, Runs, State};
use anyhow::{Context, Result, anyhow};
use jiff::{SignedDuration, Timestamp};

use super::receipt::{Receipt, ScratchFate};
use super::{Plan, REFUSED, hold, preflight, worktree};

const PROXY_CHECK: &str = "proxy";

pub struct Record {
    journal: Journal,
}

impl Record {
    /// Writes the manifest, makes the scratch, and journals the start.
    pub fn begin(plan: &Plan, preflight: Preflight) -> Result<Self> {
        let dirs = &plan.place.dirs;
        let record = Self {
            journal: Journal::open(dirs)?.for_run(&plan.id),
        };
        let started = Timestamp::now();
        let subjects = [&preflight.proxy_variables[..], &preflight.ca_variables].concat();
        Runs::new(dirs).begin(&Manifest {
            id: plan.id.clone(),
            state: State::Running,
            folder: plan.scratch.folder().to_owned(),
            workspace: plan.place.workspace.clone(),
            program: plan
                .program()
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            owner: ProcessId::current()
                .context("cannot identify this process; is /proc mounted?")?,
            started,
            expires: started
                + SignedDuration::from_hours(24 * i64::from(plan.config.retention.run_days)),
            preflight,
            ended: None,
            status: None,
            kept_because: None,
        })?;
        let checked = Event::Preflight {
            check: PROXY_CHECK.into(),
            passed: true,
            subjects,
        };
        let started = Event::RunStarted {
            program: Program::named(plan.program()),
            workspace: plan.place.workspace.clone(),
            isolation: plan.config.sandbox.isolation.to_string(),
            hold: hold::mode(plan).to_string(),
            network: plan.config.network.mode.to_string(),
        };
        record
            .journal
            .append_all([checked, started])
            .map_err(|error| record.fail(plan, error.into()))?;
        Ok(record)
    }

    /// Journals a preflight that stopped the run, which then has no manifest. `error` is what explains.
    pub fn stop(plan: &Plan, error: anyhow::Error) -> anyhow::Error {
        let subjects = preflight::names(&plan.proxy_variables.unapproved);
        let failed = Event::Preflight {
            check: PROXY_CHECK.into(),
            passed: false,
            subjects,
        };
        match Journal::open(&plan.place.dirs).and_then(|journal| journal.append(failed)) {
            Ok(()) => error,
            Err(unrecorded) => anyhow!("{error:#}\nThat is not in the journal: {unrecorded}"),
        }
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Removes the scratch, unless it holds work or was kept. Then saves the receipt, and journals the end.
    pub fn complete(self, plan: &Plan, receipt: &mut Receipt) -> Result<()> {
        receipt.scratch = close_scratch(plan, receipt.status);
        let saved = receipt.save(&plan.place.dirs);
        self.journal.append(Event::RunEnded {
            exit_code: receipt.status.into(),
            duration_ms: receipt.duration_ms,
            held: receipt.files.held_count(),
            flagged: receipt.files.flagged_count(),
            residue: receipt.residue.count(),
        })?;
        self.journal.flush()?;
        self.journal.retain(plan.config.journal_keep_days)?;
        saved
    }

    /// Cleans up as far as it can. The first error is the one that explains.
    pub fn fail(&self, plan: &Plan, error: anyhow::Error) -> anyhow::Error {
        close_scratch(plan, REFUSED);
        let ended = Event::RunEnded {
            exit_code: REFUSED.into(),
            duration_ms: 0,
            held: 0,
            flagged: 0,
            residue: 0,
        };
        let _ = self
            .journal
            .append(ended)
            .and_then(|()| self.journal.flush());
        error
    }
}

fn close_scratch(plan: &Plan, status: u8) -> ScratchFate {
    let runs = Runs::new(&plan.place.dirs);
    let id = &plan.id;
    let close = || {
        if let Some(tree) = worktree::in_scratch(plan) {
            let reason = format!(
                "the worktree {} has uncommitted work",
                tree.to_string_lossy()
            );
            runs.keep(id, Some(reason))?;
        }
        runs.complete(id, status)
    };
    let reason = match close() {
        Ok(manifest) if manifest.state == State::Completed => None,
        Ok(manifest) => Some(format!(
            "{}; when done, `anteroom runs keep --undo {id}` and `anteroom runs remove {id}`",
            Escaped::new(
                manifest
                    .kept_because
                    .as_deref()
                    .unwrap_or("you asked for it")
            )
        )),
        Err(error) => Some(format!("{error}; try `anteroom runs remove {id}`")),
    };
    let folder = plan.scratch.folder();
    ScratchFate {
        removed: !folder.exists(),
        folder: folder.to_string_lossy().into_owned(),
        reason: if folder.exists() { reason } else { None },
    }
}
