//! Findings that a person has accepted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anteroom_base::stored::{Stored, exact_path};
use serde::{Deserialize, Serialize};

use crate::{Finding, Fingerprint};

/// An entry accepts one secret in one file, wherever it moves within the file. Paths below `base`,
/// the baseline's own folder, are relative, so a committed baseline works in every checkout.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Baseline {
    accepted: BTreeSet<Accepted>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Accepted {
    #[serde(with = "exact_path")]
    path: PathBuf,
    fingerprint: Fingerprint,
}

impl Stored for Baseline {
    const VERSION: u32 = 1;
}

impl Baseline {
    pub fn accept(&mut self, findings: &[Finding], base: &Path) {
        self.accepted
            .extend(findings.iter().map(|finding| Accepted::of(finding, base)));
    }

    pub fn accepts(&self, finding: &Finding, base: &Path) -> bool {
        self.accepted.contains(&Accepted::of(finding, base))
    }
}

impl Accepted {
    fn of(finding: &Finding, base: &Path) -> Self {
        let path = finding
            .path
            .strip_prefix(base)
            .unwrap_or(&finding.path)
            .to_owned();
        Self {
            path,
            fingerprint: finding.secret.fingerprint,
        }
    }
}
