//! The verdict on a branch.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anteroom_base::stored::exact_path;
use serde::Serialize;

use crate::evidence::{self, Examined};
use crate::forge::Authors;
use crate::{
    Branch, Error, FileOrigin, Forge, Origin, Release, Standing, SurfaceChange, Uncounted, surfaces,
};

#[derive(Debug, Serialize)]
pub struct Report {
    pub passed: bool,
    pub base: String,
    pub head: String,
    /// The changes that need a release.
    pub surfaces: Vec<GatedSurface>,
    /// Changes that need none, but that a deliberate build or the next agent acts on.
    pub flagged: Vec<SurfaceChange>,
    pub statements: Vec<StatementReport>,
    pub approvals: Vec<ApprovalReport>,
    pub files: Vec<FileOrigin>,
}

#[derive(Debug, Serialize)]
pub struct GatedSurface {
    #[serde(flatten)]
    pub change: SurfaceChange,
    pub release: Option<Clearance>,
    /// Why a statement's release of this path does not count, where nothing else releases it.
    pub uncounted: Option<Uncounted>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "via", rename_all = "lowercase")]
pub enum Clearance {
    Statement { by: String, reason: String },
    Approval { by: String },
}

#[derive(Debug, Serialize)]
pub struct StatementReport {
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    pub signer: Option<String>,
    pub standing: Standing,
}

#[derive(Debug, Serialize)]
pub struct ApprovalReport {
    pub by: String,
    pub commit: String,
    pub uncounted: Option<Uncounted>,
}

/// Judges a branch. A branch passes if each changed surface is released and no statement is bad, or
/// if it is approved.
pub fn gate(branch: &Branch, forge: &Forge) -> Result<Report, Error> {
    let (surfaces, examined) = (surfaces::of(branch)?, evidence::committed(branch)?);
    let statements: Vec<_> = examined.iter().map(StatementReport::of).collect();
    let authors = Authors::of(branch, forge)?;
    let approvals = forge.approvals.iter().map(|approval| ApprovalReport {
        by: approval.name.clone(),
        commit: approval.commit.to_string(),
        uncounted: approval.fault(branch, &authors),
    });
    let approvals: Vec<_> = approvals.collect();
    let approval = approvals
        .iter()
        .find(|approval| approval.uncounted.is_none());
    let approval = approval.map(|approval| Clearance::Approval {
        by: approval.by.clone(),
    });

    let mut releases = HashMap::<&Path, Vec<_>>::new();
    for Examined {
        signer, statement, ..
    } in &examined
    {
        let (Some(signer), Ok(statement)) = (signer, statement) else {
            continue;
        };
        for release in &statement.releases {
            releases
                .entry(&release.path)
                .or_default()
                .push((signer.as_str(), release));
        }
    }
    let decide = |change: SurfaceChange| {
        let offered = releases.get(change.path.as_path()).into_iter().flatten();
        let weighed: Vec<_> = offered
            .map(|(by, release)| weigh(&change, by, release, &authors))
            .collect();
        let release = weighed.iter().flatten().chain(&approval).next().cloned();
        let uncounted = weighed
            .into_iter()
            .find_map(Result::err)
            .filter(|_| release.is_none());
        GatedSurface {
            change,
            release,
            uncounted,
        }
    };
    let gated: Vec<_> = surfaces.held.into_iter().map(decide).collect();
    let is_clean = gated.iter().all(|surface| surface.release.is_some())
        && !statements
            .iter()
            .any(|statement| statement.standing.fails_the_gate());
    Ok(Report {
        passed: is_clean || approval.is_some(),
        base: branch.base.to_string(),
        head: branch.head.to_string(),
        surfaces: gated,
        flagged: surfaces.flagged,
        statements,
        approvals,
        files: origins(
            branch,
            examined
                .iter()
                .flat_map(|it| &it.statement)
                .flat_map(|it| &it.files),
        ),
    })
}

impl Report {
    pub fn waiting(&self) -> impl Iterator<Item = &GatedSurface> {
        self.surfaces
            .iter()
            .filter(|surface| surface.release.is_none())
    }

    pub fn bad_statements(&self) -> impl Iterator<Item = &StatementReport> {
        self.statements
            .iter()
            .filter(|statement| statement.standing.fails_the_gate())
    }
}

impl StatementReport {
    fn of(
        Examined {
            path,
            signer,
            statement,
        }: &Examined,
    ) -> Self {
        let standing = statement
            .as_ref()
            .map_or_else(|standing| *standing, |_| Standing::Valid);
        Self {
            path: path.clone(),
            signer: signer.clone(),
            standing,
        }
    }
}

fn weigh(
    change: &SurfaceChange,
    by: &str,
    release: &Release,
    authors: &Authors,
) -> Result<Clearance, Uncounted> {
    if !change.is_released_by(release) {
        Err(Uncounted::OtherContent)
    } else if authors.include(by) {
        Err(Uncounted::ByAuthor)
    } else {
        Ok(Clearance::Statement {
            by: by.to_owned(),
            reason: release.reason.clone(),
        })
    }
}

/// Returns each changed file's origin. A claim counts only for the content that the file has now.
pub(crate) fn origins<'a>(
    branch: &Branch,
    claims: impl Iterator<Item = &'a FileOrigin>,
) -> Vec<FileOrigin> {
    let mut by_path = HashMap::<_, Vec<_>>::new();
    claims.for_each(|claim| {
        by_path
            .entry(claim.path.as_os_str())
            .or_default()
            .push(claim)
    });
    let origin = |change: &anteroom_repo::Change| {
        let plain = |origin| FileOrigin {
            path: change.path.clone(),
            content: change.after,
            origin,
            run: None,
        };
        if branch.base_has(change) {
            return plain(Origin::Base);
        }
        let claims = by_path.get(change.path.as_os_str()).into_iter().flatten();
        let current = claims.filter(|claim| claim.content == change.after);
        let best = current.min_by_key(|claim| (claim.origin, claim.run.is_none()));
        best.map_or_else(|| plain(Origin::Unknown), |&claim| claim.clone())
    };
    branch.changes.iter().map(origin).collect()
}
