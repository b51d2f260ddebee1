//! `anteroom attest`, and the offer of it at the end of a run.

use std::path::PathBuf;

use anteroom_gate::{Attested, AuthorshipLog, Branch, Draft, Prompting, SigningKey};
use anteroom_hold::Hold;
use anteroom_policy::config::HoldSection;
use anteroom_run::place::{Place, refuse_inside_a_run};
use anyhow::Result;
use jiff::Timestamp;

use super::summary::Summary;
use super::{FormatFlags, text};
use crate::output::Outcome;
use crate::prompt;

#[derive(clap::Args)]
pub struct Args {
    /// The branch that this one is to be merged into [default: the remote's default branch, or main]
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// An SSH private key, or the .pub file of one in your SSH agent [default: git's, or ~/.ssh/id_*]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Also release this surface, or those in this folder, as they are committed
    #[arg(long, value_name = "PATH", requires = "reason")]
    release: Vec<PathBuf>,
    /// Why those surfaces are safe to run
    #[arg(long, value_name = "TEXT", requires = "release")]
    reason: Option<String>,
    #[command(flatten)]
    format: FormatFlags,
}

impl Args {
    pub fn run(self) -> Result<Outcome> {
        refuse_inside_a_run("attest")?;
        let place = Place::here()?;
        let hold = Hold::open(&place.dirs, &place.workspace, &HoldSection::default())?;
        let branch = Branch::in_workspace(&place.workspace, self.base.as_deref())?;
        let key = self
            .key
            .as_deref()
            .map_or_else(|| SigningKey::find(&place.dirs.home), SigningKey::at)?;

        let mut draft = Draft::new(
            &branch,
            &key,
            &hold,
            &AuthorshipLog::of(&place.dirs, &place.workspace),
        )?;
        if let Some(reason) = &self.reason {
            let paths: Vec<_> = self
                .release
                .iter()
                .map(|path| place.cwd.join(path))
                .collect();
            draft.release(&paths, reason, &place.dirs)?;
        }
        let attested = sign(draft)?;
        self.format
            .print(&attested, &Summary::of_attested(&attested))?;
        Ok(Outcome::findings_if(!attested.unreleased.is_empty()))
    }
}

/// Asks to attest a branch whose last commit is newer than `since`. Without a base to compare with or a
/// key to sign with, there is nothing to offer.
pub fn offer(place: &Place, since: Timestamp) -> Result<()> {
    let Ok(key) = SigningKey::find(&place.dirs.home) else {
        return Ok(());
    };
    let hold = Hold::open(&place.dirs, &place.workspace, &HoldSection::default())?;
    let Ok(branch) = Branch::in_workspace(&place.workspace, None) else {
        return Ok(());
    };
    if branch.head_time()? < since.as_second() {
        return Ok(());
    }
    let draft = Draft::new(
        &branch,
        &key,
        &hold,
        &AuthorshipLog::of(&place.dirs, &place.workspace),
    )?;
    let question = format!(
        "The run committed. Sign a statement of this branch (changed files: {}, releases: {})?",
        draft.files.len(),
        draft.releases.len()
    );
    if prompt::confirm(&question)? {
        text::write(
            &mut anstream::stderr(),
            &Summary::of_attested(&sign(draft)?),
        )?;
    }
    Ok(())
}

fn sign(draft: Draft<'_>) -> Result<Attested> {
    Ok(draft.sign(if prompt::is_interactive() {
        Prompting::Allowed
    } else {
        Prompting::Never
    })?)
}
