//! What a scan found, and what it could not read. None of it holds a secret.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use anteroom_base::stored::exact_path;
use serde::{Deserialize, Serialize};

use crate::{Exposure, Fingerprint, Identity, Layer, Source};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    /// Matches of a credential format in installed packages. They are not the person's to rotate.
    #[serde(default)]
    pub shipped: Vec<Finding>,
    pub skipped: Vec<Skipped>,
    pub files: u64,
    pub bytes: u64,
}

/// The copies of one secret, in one form, in one file or member of one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    /// A secret in the path itself is replaced by its fingerprint.
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    pub secret: Identity,
    /// Of the first copy, or of the container that holds it.
    pub offset: u64,
    pub line: Option<u64>,
    /// Outermost first; empty for plain text.
    pub layers: Vec<Layer>,
    /// The archive members, table columns and git objects that lead to it.
    pub members: Vec<String>,
    pub copies: u64,
    pub kind: Option<Kind>,
    /// The program that usually writes this place.
    pub writer: Option<String>,
    #[serde(flatten)]
    pub exposure: Exposure,
}

/// What a file is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// What was typed, read or sent: prompts, requests, copies of files.
    Payload,
    /// What a command printed.
    Output,
    /// Logs and crash reports.
    Diagnostic,
    /// Where a program keeps its own credential, on purpose.
    Login,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Skipped {
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    pub members: Vec<String>,
    pub cause: Cause,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Unreadable,
    Encrypted,
    Unsupported,
    Damaged,
    Limit,
    /// Read, but left as it is by a scrub.
    Unchanged,
}

impl Skipped {
    pub fn new(path: impl Into<PathBuf>, cause: Cause, reason: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            members: Vec::new(),
            cause,
            reason: reason.into(),
        }
    }
}

impl Report {
    /// Adds a report on other files.
    pub fn extend(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.shipped.extend(other.shipped);
        self.skipped.extend(other.skipped);
        self.files += other.files;
        self.bytes += other.bytes;
    }

    /// Adds a report on the same files for the vault's values, whose names say more than a rule's.
    pub fn overlay(&mut self, vault: Self) {
        let place = |finding: &Finding| {
            (
                finding.path.clone(),
                finding.offset,
                finding.members.clone(),
            )
        };
        let named: HashSet<_> = vault.findings.iter().map(place).collect();
        self.findings.retain(|finding| {
            finding.secret.source != Source::Rule || !named.contains(&place(finding))
        });
        self.findings.extend(vault.findings);
        self.skipped.extend(vault.skipped);
        self.sort();
    }

    pub fn sort(&mut self) {
        for findings in [&mut self.findings, &mut self.shipped] {
            findings.sort_by(|a, b| {
                (&a.path, a.offset, &a.members, &a.secret)
                    .cmp(&(&b.path, b.offset, &b.members, &b.secret))
            });
        }
        self.skipped.sort();
        self.skipped.dedup();
    }

    /// Returns the findings of each secret, in the order in which to rotate them: the most exposed
    /// first.
    pub fn by_secret(&self) -> Vec<Vec<&Finding>> {
        let mut groups = BTreeMap::<Fingerprint, Vec<&Finding>>::new();
        for finding in &self.findings {
            groups
                .entry(finding.secret.fingerprint)
                .or_default()
                .push(finding);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_cached_key(|group| {
            let spread = group.iter().map(|finding| finding.exposure.spread()).max();
            (std::cmp::Reverse(spread), group[0].secret.clone())
        });
        groups
    }
}
