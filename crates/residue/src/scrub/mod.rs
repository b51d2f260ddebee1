//! Removing what a scan found: first a [`Plan`], then its changes.

mod database;
mod in_use;
mod mask;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{ffi::OsStr, io};

use anteroom_base::stored::exact_path;
use serde::{Deserialize, Serialize};

use crate::containers::sqlite;
use crate::scan::open_regular;
use crate::{Cause, Finding, Fingerprint, Kind, Layer, Scanner, Skipped, places};
use in_use::OpenFiles;

const DRAFT_PREFIX: &str = ".anteroom-scrub-";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// The files in which copies stay, and why.
    pub left: BTreeSet<Skipped>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    pub method: Method,
    pub copies: u64,
    pub secrets: BTreeSet<Fingerprint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Write a masked copy, and rename it over the file.
    Rewrite,
    /// Update the rows in one transaction, rebuild the file and empty its log.
    Database,
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("is kept as evidence; `anteroom runs keep --undo` lets it be changed")]
    Kept,
    #[error("is a login that its program needs; log out to remove it")]
    Login,
    #[error("has the secret in its path; rename or delete it")]
    InPath,
    #[error("is in use by process {0}; end that and scrub again")]
    InUse(u32),
    #[error("may be in use, since the open files cannot be listed: {0}")]
    MaybeInUse(String),
    #[error("has other hard links, which would keep the old content; delete all but one")]
    Linked,
    #[error("is binary, and a change could break it; delete it if you can")]
    Binary,
    #[error("has a copy under {0}, which cannot be rewritten safely; delete or recreate it")]
    Form(Layer),
    #[error("changed while it was being scrubbed; scrub again")]
    Changed,
    #[error("cannot be changed: {0}")]
    Io(#[from] io::Error),
    #[error("cannot be changed: {0}")]
    Sqlite(#[from] rusqlite::Error),
}

impl Plan {
    /// Decides for each finding, and changes nothing. Nothing below a folder of `evidence` is planned.
    pub fn new(findings: &[Finding], evidence: &[PathBuf]) -> Self {
        let open = OpenFiles::now();
        let mut changes = BTreeMap::new();
        let mut left = BTreeSet::new();
        for finding in findings {
            match judge(finding, evidence, &open) {
                Ok((path, method)) => {
                    let new = || Change {
                        path: path.clone(),
                        method,
                        copies: 0,
                        secrets: BTreeSet::new(),
                    };
                    let change = changes.entry(path.clone()).or_insert_with(new);
                    change.copies += finding.copies;
                    change.secrets.insert(finding.secret.fingerprint);
                }
                Err(refusal) => {
                    left.insert(Skipped::new(
                        &finding.path,
                        Cause::Unchanged,
                        refusal.to_string(),
                    ));
                }
            }
        }
        Self {
            changes: changes.into_values().collect(),
            left,
        }
    }

    /// Makes the changes. One that fails leaves its file whole, and moves to `left`.
    pub fn apply(&mut self, scanner: &Scanner) {
        // A person may have looked at the plan for a long time.
        let open = OpenFiles::now();
        let folders: BTreeSet<_> = self
            .changes
            .iter()
            .filter_map(|change| change.path.parent())
            .collect();
        folders
            .into_iter()
            .for_each(|folder| remove_abandoned_drafts(folder, &open));
        self.changes.retain(|change| {
            let done =
                open_unused(&change.path, &open).and_then(|(file, metadata)| match change.method {
                    Method::Rewrite => text::rewrite(scanner, change, &file, &metadata),
                    Method::Database => database::clean(scanner, change),
                });
            let Err(refusal) = done else { return true };
            let reason = scanner
                .matcher
                .conceal(refusal.to_string().as_bytes())
                .into_owned();
            self.left.insert(Skipped::new(
                &change.path,
                Cause::Unchanged,
                String::from_utf8_lossy(&reason),
            ));
            false
        });
    }
}

/// Creates a private file beside `path`, for its new content.
fn draft(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .tempfile_in(path.parent().unwrap_or(Path::new(".")))
}

/// Removes the drafts of scrubs that were killed. A live scrub holds its draft open.
fn remove_abandoned_drafts(folder: &Path, open: &io::Result<OpenFiles>) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_draft = entry
            .file_name()
            .as_bytes()
            .starts_with(DRAFT_PREFIX.as_bytes());
        if is_draft && open_unused(&entry.path(), open).is_ok() {
            // One that stays is reported by the scan that follows.
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// Returns the file to change for a finding, and how.
fn judge(
    finding: &Finding,
    evidence: &[PathBuf],
    open: &io::Result<OpenFiles>,
) -> Result<(PathBuf, Method), Refusal> {
    if evidence
        .iter()
        .any(|folder| finding.path.starts_with(folder))
    {
        return Err(Refusal::Kept);
    }
    if places::of(&finding.path).is_some_and(|place| place.kind == Some(Kind::Login)) {
        return Err(Refusal::Login);
    }
    if finding.layers == [Layer::Name] || finding.path.to_string_lossy().contains("[redacted:") {
        return Err(Refusal::InPath);
    }
    let path = database_of(&finding.path).unwrap_or_else(|| finding.path.clone());
    let (file, metadata) = open_unused(&path, open)?;
    let mut head = [0; 8192];
    let length = file.read_at(&mut head, 0)?;
    let unmaskable =
        |layers| mask::obstacle(layers).map_or(Ok(()), |layer| Err(Refusal::Form(layer)));
    if sqlite::is_database(&head) {
        // Whatever is in no row goes with the rebuild, in any form.
        if let [Layer::SqliteRow, inner @ ..] = &finding.layers[..] {
            unmaskable(inner)?;
        }
        return Ok((path, Method::Database));
    }
    unmaskable(&finding.layers)?;
    if head[..length].contains(&0) && finding.layers.first() != Some(&Layer::Utf16) {
        return Err(Refusal::Binary);
    }
    if metadata.nlink() > 1 {
        Err(Refusal::Linked)
    } else {
        Ok((path, Method::Rewrite))
    }
}

fn open_unused(
    path: &Path,
    open: &io::Result<OpenFiles>,
) -> Result<(std::fs::File, std::fs::Metadata), Refusal> {
    let open = open
        .as_ref()
        .map_err(|cause| Refusal::MaybeInUse(cause.to_string()))?;
    let (file, metadata) = open_regular(path)?;
    open.user(&metadata)
        .map_or(Ok((file, metadata)), |pid| Err(Refusal::InUse(pid)))
}

/// Returns the database that a log or a journal belongs to.
fn database_of(path: &Path) -> Option<PathBuf> {
    let name = path.as_os_str().as_bytes();
    let database = Path::new(OsStr::from_bytes(
        name.strip_suffix(b"-wal")
            .or(name.strip_suffix(b"-journal"))?,
    ));
    let mut head = [0; 32];
    open_regular(database).ok()?.0.read_at(&mut head, 0).ok()?;
    sqlite::is_database(&head).then(|| database.to_owned())
}
