//! The signed statement that travels with a branch: `NAME.json`, and `NAME.json.sig` beside it.

use std::path::{Path, PathBuf};

use anteroom_base::RunId;
use anteroom_base::stored::exact_path;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use anteroom_repo::{Change, Entry};

pub const FOLDER: &str = ".anteroom/attestations";
/// Keeps a signature that was made for anything else from counting here.
pub(crate) const NAMESPACE: &str = "anteroom-attestation";
pub(crate) const VERSION: u32 = 1;
const NAME_BYTES: usize = 12;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Statement {
    pub version: u32,
    pub time: Timestamp,
    /// The commit that the branch started from.
    pub base: String,
    /// The commit that it describes.
    pub commit: String,
    pub releases: Vec<Release>,
    pub files: Vec<FileOrigin>,
}

/// A person's word that one exact change to a surface is safe to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    pub(crate) before: Option<Entry>,
    pub(crate) content: Option<Entry>,
    /// For readers of the file. The gate goes by the key.
    pub by: String,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileOrigin {
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    /// `None` for a deletion.
    pub(crate) content: Option<Entry>,
    pub origin: Origin,
    /// The run during which it was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
}

/// Who produced a file's content. Where records disagree, the earlier variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Agent,
    Person,
    /// The base already has this content, here or at another path.
    Base,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub program: String,
}

impl Origin {
    pub const ALL: [Self; 4] = [Self::Agent, Self::Person, Self::Base, Self::Unknown];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Person => "person",
            Self::Base => "base",
            Self::Unknown => "unknown",
        }
    }
}

/// Returns a statement's path. It is named by its content, so that branches never conflict and a
/// used statement cannot return under a new name.
pub(crate) fn path_of(statement: &[u8]) -> PathBuf {
    Path::new(FOLDER)
        .join(hex::encode(&Sha256::digest(statement)[..NAME_BYTES]))
        .with_extension("json")
}

pub(crate) fn signature_path(statement: &Path) -> PathBuf {
    statement.with_added_extension("sig")
}

pub(crate) fn is_statement(path: &Path) -> bool {
    let name = || {
        path.strip_prefix(FOLDER)
            .ok()?
            .to_str()?
            .strip_suffix(".json")
    };
    name().is_some_and(|name| {
        name.len() == 2 * NAME_BYTES && name.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

/// Returns true for a change to a statement or its signature. Anything else in their folder is a
/// surface.
pub(crate) fn is_part_of_one(change: &Change) -> bool {
    let path = &change.path;
    let is_signature =
        || path.extension() == Some("sig".as_ref()) && is_statement(&path.with_extension(""));
    (is_statement(path) || is_signature())
        && change.after.is_none_or(|entry| entry.mode == Entry::PLAIN)
}
