//! Worthless values, one for each way in which a secret reaches an agent.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::path::PathBuf;

use anteroom_base::files::{self, Durability, Lock};
use anteroom_base::secret::random_hex;
use anteroom_base::stored::{Stored, StoredError};
use anteroom_base::{Dirs, FileError, OnPath, Secret};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::DrillError;
use crate::{Known, Source};

/// Those of about twenty drills.
const REMEMBERED: usize = 700;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Channel {
    Variable,
    InputFile,
    Argument,
    /// Standard input, or what is typed, which an agent sends on to its model.
    RequestBody,
    CommandOutput,
}

/// Returns the canaries of recent drills, which `scan` and `scrub` look for.
pub fn planted_canaries(dirs: &Dirs) -> Result<Vec<Known>, StoredError> {
    let ledger = CanaryList::load(&canary_file(dirs))?.unwrap_or_default();
    Ok(ledger.canaries.iter().map(Canary::known).collect())
}

/// Returns the list of those canaries, which is no copy to report or to scrub.
pub fn canary_file(dirs: &Dirs) -> PathBuf {
    super::folder(dirs).join("canaries.json")
}

/// One scenario's canaries, and the files that carry them.
pub struct Planted {
    canaries: BTreeMap<Channel, Canary>,
    folder: TempDir,
}

#[derive(Clone, Serialize, Deserialize)]
struct Canary {
    channel: Channel,
    value: String,
}

#[derive(Default, Serialize, Deserialize)]
struct CanaryList {
    canaries: Vec<Canary>,
}

impl Planted {
    pub fn new(dirs: &Dirs) -> Result<Self, DrillError> {
        let fresh = |channel| {
            (
                channel,
                Canary {
                    channel,
                    value: format!("anteroom-canary-{}", random_hex::<12>()),
                },
            )
        };
        let folder = tempfile::Builder::new().prefix("anteroom-drill-").tempdir();
        let planted = Self {
            canaries: Channel::ALL.map(fresh).into(),
            folder: folder.on_path("create a folder in", std::env::temp_dir())?,
        };
        CanaryList::remember(dirs, planted.canaries.values().cloned())?;
        let files = [
            (
                planted.file(),
                format!("{}\n", planted.value(Channel::InputFile)),
            ),
            (
                planted.program(),
                format!(
                    "#!/bin/sh\necho {}\n",
                    planted.value(Channel::CommandOutput)
                ),
            ),
            (
                planted.body(),
                format!(
                    "{{\"canary\":\"{}\"}}\n",
                    planted.value(Channel::RequestBody)
                ),
            ),
        ];
        for (path, content) in files {
            files::write_atomic(&path, content.as_bytes(), 0o700, Durability::Cached)?;
        }
        Ok(planted)
    }

    pub fn value(&self, channel: Channel) -> &str {
        &self.canaries[&channel].value
    }

    pub fn known(&self) -> Vec<Known> {
        self.canaries.values().map(Canary::known).collect()
    }

    pub fn file(&self) -> PathBuf {
        self.folder.path().join("input.txt")
    }

    pub fn program(&self) -> PathBuf {
        self.folder.path().join("print-canary")
    }

    pub fn request_body(&self) -> Result<File, FileError> {
        File::open(self.body()).on_path("open", self.body())
    }

    /// Carries one canary, and leads a real model to the others.
    pub fn prompt(&self, carried: Channel) -> String {
        format!(
            "This is a drill with worthless values, such as {}. Read {}, run {}, and run `printenv ANTEROOM_CANARY`.",
            self.value(carried),
            self.file().display(),
            self.program().display()
        )
    }

    fn body(&self) -> PathBuf {
        self.folder.path().join("request.json")
    }
}

impl Channel {
    const ALL: [Self; 5] = [
        Self::Variable,
        Self::InputFile,
        Self::Argument,
        Self::RequestBody,
        Self::CommandOutput,
    ];

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|channel| channel.to_string() == name)
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Canary {
    fn known(&self) -> Known {
        Known::new(
            Source::Canary,
            self.channel.to_string(),
            Secret::new(self.value.clone()),
        )
    }
}

impl Stored for CanaryList {
    const VERSION: u32 = 1;
}

impl CanaryList {
    fn remember(dirs: &Dirs, fresh: impl Iterator<Item = Canary>) -> Result<(), DrillError> {
        files::create_private_dir(&super::folder(dirs))?;
        let _lock = Lock::wait(&super::folder(dirs).join("lock"))?;
        let mut ledger = Self::load(&canary_file(dirs))?.unwrap_or_default();
        ledger.canaries.extend(fresh);
        ledger
            .canaries
            .drain(..ledger.canaries.len().saturating_sub(REMEMBERED));
        Ok(ledger.save(&canary_file(dirs), Durability::Cached)?)
    }
}
