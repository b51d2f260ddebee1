//! A run's workspace: how it is mounted, and what of its writes is held.

#[cfg(target_os = "linux")]
mod live;
mod report;

use std::os::fd::OwnedFd;
use std::path::Path;

use anteroom_base::Escaped;
use anteroom_hold::{Baseline, GitFolders, Hold, Masking, Review};
use anteroom_policy::config::Mode;
use anteroom_sandbox::Source;
use anyhow::{Result, bail};

#[cfg(target_os = "linux")]
use self::live::Live;
pub use self::report::Report;
use super::Plan;
use crate::commands::review;
use crate::prompt;

pub enum Holding {
    #[cfg(target_os = "linux")]
    Live(Live),
    AtExit(Baseline),
}

/// The view is a mount, so a run without namespaces holds at exit.
pub fn mode(plan: &Plan) -> Mode {
    if plan.is_confined() { plan.config.hold.mode.unwrap_or_default() } else { Mode::AtExit }
}

pub fn plan(plan: &mut Plan) -> Result<()> {
    let workspace = plan.place.workspace.clone();
    // Before the workspace's files are taken for the host's: what a killed run left there is not the person's.
    if !plan.flags.dry_run && Baseline::settle_abandoned(&plan.place.dirs, &workspace, &plan.config.hold)? {
        plan.notes.push(
            "an earlier run was killed, so the surfaces that changed since it began are now held".into(),
        );
    }
    let mode = mode(plan);
    if mode == Mode::AtExit {
        plan.weakened.push(
            "--hold at-exit: the host sees each file until the run ends, authors are unknown, environments are only \
             flagged, and sockets in the workspace are reachable"
                .into(),
        );
    }
    if !plan.is_confined() {
        return Ok(());
    }
    let git = GitFolders::of(&workspace);
    if let Some(folder) = git.unconfirmed.filter(|folder| !plan.layout.shows(folder)) {
        plan.notes.push(format!(
            ".git names {}, which does not name this workspace in return and is not mounted; if it is this \
             workspace's, run `git worktree repair`, set its core.worktree, or show it with --allow-write",
            Escaped::path(&folder)
        ));
    }
    let shared = git.shared.map(|folder| (folder, "the shared git directory"));
    for (folder, reason) in [(workspace, "the workspace")].into_iter().chain(shared) {
        let source = if mode == Mode::Live { Source::View } else { Source::Writable(folder.clone()) };
        plan.layout.add(folder, source, reason);
    }
    // The view refuses writes there by itself.
    for folder in git.foreign_worktrees.into_iter().filter(|_| mode == Mode::AtExit) {
        plan.layout.add(folder.clone(), Source::ReadOnly(folder), "a worktree that is not mounted");
    }
    Ok(())
}

impl Holding {
    pub fn begin(plan: &mut Plan) -> Result<Self> {
        let hold = Hold::open(&plan.place.dirs, &plan.place.workspace, &plan.config.hold)?;
        if plan.is_confined() {
            review::answer_checks(hold.clone(), &plan.scratch.door())?;
        }
        #[cfg(target_os = "linux")]
        if mode(plan) == Mode::Live {
            hold.begin(&plan.id)?;
            return Ok(Self::Live(Live::new(hold)));
        }
        let baseline =
            Baseline::save(&hold, &plan.id, if plan.is_confined() { Masking::On } else { Masking::Off })?;
        for stand_in in baseline.stand_ins() {
            plan.layout.add(
                &stand_in.hidden,
                Source::Writable(stand_in.file.clone()),
                "a hidden file's stand-in",
            );
        }
        Ok(Self::AtExit(baseline))
    }

    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn serve_view(&mut self, path: &Path, device: OwnedFd, init_pid: u32) -> Result<()> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Live(live) => live.serve(path, device, init_pid),
            Self::AtExit(_) => bail!("no view is planned"),
        }
    }

    pub fn settle(self, plan: &mut Plan) -> Result<Report> {
        let mut files = match self {
            #[cfg(target_os = "linux")]
            Self::Live(live) => live.finish(plan)?,
            Self::AtExit(baseline) => baseline.settle()?,
        };
        plan.notes.append(&mut files.notes);
        Ok(Report { hold: mode(plan), files })
    }
}

/// On a terminal, offers to review what this run left held. Declining, or a failure, loses nothing.
pub fn offer_review(plan: &Plan, report: &Report) {
    if !prompt::is_interactive() || !report.files.held.iter().any(|held| held.run.as_ref() == Some(&plan.id))
    {
        return;
    }
    let offer = || {
        let hold = Hold::open(&plan.place.dirs, &plan.place.workspace, &plan.config.hold)?;
        review::offer(&Review::open(hold)?, &plan.place.dirs)
    };
    // The run's exit status stays its command's.
    offer().unwrap_or_else(|error| crate::output::report_error(&error));
}
