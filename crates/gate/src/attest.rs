//! Drawing up a branch's statement from the person's records, and writing it signed.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anteroom_base::files::{self, Durability};
use anteroom_base::stored::exact_path;
use anteroom_base::{Dirs, OnPath};
use anteroom_hold::{Hold, Side, release_reason};
use anteroom_journal::{Event, Journal};
use anteroom_surfaces::normalize;
use jiff::Timestamp;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::statement::{self, Statement, VERSION};
use crate::{
    AuthorshipLog, Branch, Error, FOLDER, FileOrigin, Origin, Prompting, Release, SigningKey,
    SurfaceChange, authorship, evidence, surfaces, verdict,
};
use anteroom_repo::{Change, Entry};

/// A statement that is not signed yet.
pub struct Draft<'a> {
    branch: &'a Branch,
    key: &'a SigningKey,
    workspace: &'a Path,
    /// This key's earlier statements on the branch, which the new one replaces.
    superseded: Vec<PathBuf>,
    pub files: Vec<FileOrigin>,
    pub releases: Vec<Release>,
    /// The changed surfaces that this statement does not release.
    pub unreleased: Vec<SurfaceChange>,
}

#[derive(Debug, Serialize)]
pub struct Attested {
    #[serde(with = "exact_path")]
    pub statement: PathBuf,
    /// The key's name in the base's policy. Without one, the gate does not believe the statement.
    pub signer: Option<String>,
    pub key: String,
    pub releases: Vec<Release>,
    pub unreleased: Vec<SurfaceChange>,
    pub files: Vec<FileOrigin>,
}

impl<'a> Draft<'a> {
    pub fn new(
        branch: &'a Branch,
        key: &'a SigningKey,
        hold: &'a Hold,
        ledger: &AuthorshipLog,
    ) -> Result<Self, Error> {
        let (files, releases, unreleased, superseded) = Default::default();
        let mut draft = Self {
            branch,
            key,
            workspace: hold.root(),
            superseded,
            files,
            releases,
            unreleased,
        };
        let earlier = draft.supersede()?;
        let (recorded, moved) = (recorded_origins(branch, ledger)?, moved_from_base(branch));
        let stated = earlier.iter().flat_map(|statement| &statement.files);
        draft.files = verdict::origins(branch, recorded.iter().chain(stated).chain(&moved));

        for change in surfaces::of(branch)?.held {
            let stated = earlier
                .iter()
                .flat_map(|it| &it.releases)
                .find(|it| change.is_released_by(it));
            let side = |entry: Entry| {
                let bytes = branch
                    .repository
                    .content(entry, AuthorshipLog::MAX_FILE_BYTES)?;
                Ok::<_, Error>(Side {
                    mode: entry.mode,
                    bytes,
                })
            };
            let reviewed = release_reason(hold, &change.path, change.after.map(side).transpose()?);
            match stated.map(|release| release.reason.clone()).or(reviewed) {
                Some(reason) => draft.releases.push(draft.release_of(&change, reason)),
                None => draft.unreleased.push(change),
            }
        }
        Ok(draft)
    }

    /// Releases the committed changes at or below some absolute paths, and records that in the journal.
    pub fn release(&mut self, paths: &[PathBuf], reason: &str, dirs: &Dirs) -> Result<(), Error> {
        let reason = reason.trim();
        if reason.is_empty() {
            return Err(Error::NoReason);
        }
        let mut events = Vec::new();
        for path in paths {
            let inside = path.strip_prefix(self.workspace).ok().and_then(normalize);
            let path = inside.ok_or_else(|| Error::Outside(path.clone()))?;
            let chosen: Vec<_> = self
                .unreleased
                .extract_if(.., |change| change.path.starts_with(&path))
                .collect();
            if chosen.is_empty()
                && !self
                    .releases
                    .iter()
                    .any(|release| release.path.starts_with(&path))
            {
                return Err(Error::NothingToRelease(path));
            }
            for change in chosen {
                self.releases
                    .push(self.release_of(&change, reason.to_owned()));
                events.push(Event::Release {
                    workspace: self.workspace.to_owned(),
                    sha256: change
                        .after
                        .map(|entry| sha256(self.branch, entry))
                        .transpose()?
                        .flatten(),
                    path: change.path,
                    reason: reason.to_owned(),
                });
            }
        }
        if !events.is_empty() {
            Journal::open(dirs)?.commit_all(events)?;
        }
        Ok(())
    }

    /// Writes the statement into the working tree, for the person to commit.
    pub fn sign(self, prompting: Prompting) -> Result<Attested, Error> {
        let signer = self.signer().map(str::to_owned);
        let statement = Statement {
            version: VERSION,
            time: Timestamp::now(),
            base: self.branch.fork.to_string(),
            commit: self.branch.head.to_string(),
            releases: self.releases,
            files: self.files,
        };
        let mut text = serde_json::to_vec_pretty(&statement).on_path("write", FOLDER)?;
        text.push(b'\n');
        let (path, signature) = (
            statement::path_of(&text),
            self.key.sign(&text, self.workspace, prompting)?,
        );

        fs::create_dir_all(self.workspace.join(FOLDER)).on_path("create", FOLDER)?;
        for (path, bytes) in [
            (statement::signature_path(&path), signature),
            (path.clone(), text),
        ] {
            files::write_atomic(
                &self.workspace.join(path),
                &bytes,
                0o644,
                Durability::Synced,
            )?;
        }
        for old in self
            .superseded
            .iter()
            .flat_map(|old| [old.clone(), statement::signature_path(old)])
        {
            fs::remove_file(&old).on_path("remove", &old)?;
        }
        let Statement {
            releases, files, ..
        } = statement;
        let key = self.key.public_line();
        Ok(Attested {
            statement: path,
            signer,
            key,
            releases,
            unreleased: self.unreleased,
            files,
        })
    }

    fn signer(&self) -> Option<&str> {
        self.branch.policy.signer_of(self.key.public.key_data())
    }

    fn release_of(&self, change: &SurfaceChange, reason: String) -> Release {
        let by = self
            .signer()
            .map_or_else(|| self.key.fingerprint(), str::to_owned);
        Release {
            path: change.path.clone(),
            before: change.before,
            content: change.after,
            by,
            reason,
        }
    }

    /// Notes this key's unmerged statements, and returns those that still speak for the branch.
    fn supersede(&mut self) -> Result<Vec<Statement>, Error> {
        let is_other = |part: &&Path| {
            self.workspace
                .join(part)
                .symlink_metadata()
                .is_ok_and(|it| !it.is_dir())
        };
        if let Some(part) = Path::new(FOLDER).ancestors().find(is_other) {
            return Err(Error::NotAFolder(part.to_owned()));
        }
        let (present, mut valid) = (
            authorship::files_in(&self.workspace.join(FOLDER))?,
            Vec::new(),
        );
        for file in &present {
            let (path, signature) = (
                file.strip_prefix(self.workspace).unwrap_or(file),
                statement::signature_path(file),
            );
            let is_new =
                statement::is_statement(path) && self.branch.base_files.get(path).is_none();
            if !is_new || !present.contains(&signature) {
                continue;
            }
            let [text, signature] =
                [file, &signature].map(|file| fs::read(file).on_path("read", file));
            let text = text?;
            if evidence::key_that_signed(&text, &signature?).as_ref()
                == Some(self.key.public.key_data())
            {
                self.superseded.push(file.clone());
                valid.extend(evidence::read_for_branch(self.branch, path, &text)?);
            }
        }
        Ok(valid)
    }
}

/// Returns what the ledger says of the content that the branch has.
fn recorded_origins(branch: &Branch, ledger: &AuthorshipLog) -> Result<Vec<FileOrigin>, Error> {
    let changes: HashMap<_, _> = branch
        .changes
        .iter()
        .map(|change| (&change.path, change.after))
        .collect();
    let (mut hashes, mut origins) = (HashMap::new(), Vec::new());
    for record in ledger.records()? {
        let record = record?;
        for written in record.files {
            let Some(&content) = changes.get(&written.path) else {
                continue;
            };
            if let Some(entry) = content.filter(|entry| !hashes.contains_key(&entry.id)) {
                hashes.insert(entry.id, sha256(branch, entry)?);
            }
            if content.map(|entry| hashes[&entry.id].as_ref()) == written.sha256.as_ref().map(Some)
            {
                let run = Some(record.run.clone());
                origins.push(FileOrigin {
                    path: written.path,
                    content,
                    origin: written.origin,
                    run,
                });
            }
        }
    }
    Ok(origins)
}

/// Returns the files that are moved or copied from the base.
fn moved_from_base(branch: &Branch) -> Vec<FileOrigin> {
    let ids = branch
        .base_files
        .below("".as_ref())
        .map(|(_, entry)| entry.id);
    let known: HashSet<_> = ids.filter(|id| !id.is_empty_blob()).collect();
    let moved = branch
        .changes
        .iter()
        .filter(|it| it.after.is_some_and(|entry| known.contains(&entry.id)));
    let origin = |it: &Change| FileOrigin {
        path: it.path.clone(),
        content: it.after,
        origin: Origin::Base,
        run: None,
    };
    moved.map(origin).collect()
}

fn sha256(branch: &Branch, entry: Entry) -> Result<Option<String>, Error> {
    let content = branch
        .repository
        .content(entry, AuthorshipLog::MAX_FILE_BYTES)?;
    Ok(content.map(|bytes| hex::encode(Sha256::digest(bytes))))
}
