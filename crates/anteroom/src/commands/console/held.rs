//! The held files of every workspace, and the person's decisions on them.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anteroom_base::{Dirs, Escaped, RunId};
use anteroom_hold::{DiffLine, Held, HeldChange, Hold, InGit, Release, Review, Side, Sides};
use anteroom_journal::Journal;
use anteroom_run::config;
use anteroom_run::hold::place_in_git;
use anteroom_run::place::Place;
use anteroom_surfaces::Finding;
use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::reply::shown;
use super::{diff, lock};

/// Opening a workspace walks it, merges the host's edits and reads git, which is too much work for every poll.
const REOPEN_AFTER: Duration = Duration::from_secs(60);
const MAX_FILES_NAMED: usize = 500;

#[derive(Default)]
pub struct Workspaces(Mutex<BTreeMap<PathBuf, Arc<Opened>>>);

struct Opened {
    review: Review,
    in_git: Vec<InGit>,
    at: Instant,
}

#[derive(Serialize)]
pub struct Entry {
    /// The workspace's digest and then the path's, since a path need not be text.
    id: String,
    workspace: String,
    path: String,
    change: HeldChange,
    consumer: String,
    trigger: String,
    findings: Vec<Finding>,
    conflict: bool,
    author: Option<String>,
    run: Option<RunId>,
    since: Timestamp,
    sha256: Option<String>,
    real_target: Option<String>,
}

#[derive(Serialize)]
pub struct Detail {
    entry: Entry,
    in_git: Option<String>,
    /// A digest of all that is shown, which a release must name.
    seen: String,
    body: Body,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Body {
    File {
        host_mode: Option<String>,
        held_mode: Option<String>,
        hunks: Vec<Vec<diff::Row>>,
        not_shown: Option<String>,
        arms: Vec<String>,
        committed: Vec<String>,
    },
    Commits {
        committed: Vec<String>,
    },
    Folder {
        count: usize,
        files: Vec<String>,
        rebuild: Option<Vec<String>>,
    },
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Decision {
    Release { seen: String, reason: String },
    Discard,
    Undo,
}

impl Workspaces {
    pub fn list(&self, dirs: &Dirs, notices: &mut Vec<String>) -> Vec<Entry> {
        lock(&self.0).retain(|_, opened| opened.at.elapsed() < REOPEN_AFTER);
        let mut entries = Vec::new();
        for root in anteroom_hold::known_workspaces(dirs) {
            match self
                .opened(dirs, &root)
                .and_then(|opened| Ok((opened.review.list()?, opened)))
            {
                Ok((held, opened)) => {
                    let alone = opened
                        .in_git
                        .iter()
                        .filter(|found| held.iter().all(|held| held.path != found.path));
                    notices.extend(alone.map(|found| {
                        let path = shown(dirs, &root.join(&found.path));
                        let place = place_in_git(found);
                        format!("{path} has unreleased content that is {place}; a checkout or push can bring it out")
                    }));
                    entries.extend(held.into_iter().map(|held| Entry::new(dirs, &root, held)));
                }
                Err(error) => notices.push(format!(
                    "cannot list what is held in {}: {error:#}",
                    shown(dirs, &root)
                )),
            }
        }
        entries
    }

    pub fn show(&self, dirs: &Dirs, id: &str) -> Result<Detail> {
        let root = root_of(dirs, id)?;
        let review = &self.opened(dirs, &root)?.review;
        let held = find(review, &root, id)?;
        let sides = review.show(&held)?;
        let in_git = review
            .in_git()?
            .iter()
            .find(|found| found.path == held.path)
            .map(place_in_git);
        Ok(Detail {
            seen: seen(&held, &sides),
            body: Body::from(sides),
            entry: Entry::new(dirs, &root, held),
            in_git,
        })
    }

    /// Acts on the workspace as it is now, and has the page see it so afterwards.
    pub fn decide(&self, dirs: &Dirs, id: &str, decision: Decision) -> Result<()> {
        let root = root_of(dirs, id)?;
        let decided = decision.carry_out(dirs, &root, id);
        lock(&self.0).remove(&root);
        decided
    }

    fn opened(&self, dirs: &Dirs, root: &Path) -> Result<Arc<Opened>> {
        let mut all = lock(&self.0);
        if !all.contains_key(root) {
            let review = open(dirs, root)?;
            all.insert(
                root.to_owned(),
                Arc::new(Opened {
                    in_git: review.in_git()?,
                    review,
                    at: Instant::now(),
                }),
            );
        }
        Ok(all[root].clone())
    }
}

impl Decision {
    fn carry_out(self, dirs: &Dirs, root: &Path, id: &str) -> Result<()> {
        let review = open(dirs, root)?;
        match self {
            Self::Release {
                seen: shown,
                reason,
            } => {
                ensure!(!reason.trim().is_empty(), "say why the file is safe to run");
                let held = find(&review, root, id)?;
                ensure!(
                    seen(&held, &review.show(&held)?) == shown,
                    "it changed after it was shown; look at it again"
                );
                review.release(
                    &held,
                    Release::Rebuilt,
                    reason.trim(),
                    &Journal::open(dirs)?,
                )?;
            }
            Self::Discard => review.discard(&find(&review, root, id)?, &Journal::open(dirs)?)?,
            Self::Undo => {
                let found = review
                    .discarded()?
                    .into_iter()
                    .find(|discard| id_of(root, &discard.path) == id);
                review.undo(&found.context("that discard can no longer be undone")?.path)?;
            }
        }
        Ok(())
    }
}

fn open(dirs: &Dirs, root: &Path) -> Result<Review> {
    let place = Place {
        dirs: dirs.clone(),
        cwd: root.to_owned(),
        workspace: root.to_owned(),
    };
    Ok(Review::open(Hold::open(
        dirs,
        root,
        &config::load(&place)?.hold,
    )?)?)
}

fn root_of(dirs: &Dirs, id: &str) -> Result<PathBuf> {
    anteroom_hold::known_workspaces(dirs)
        .into_iter()
        .find(|root| id.starts_with(&digest(root)))
        .context("that workspace is gone")
}

fn find(review: &Review, root: &Path, id: &str) -> Result<Held> {
    review
        .list()?
        .into_iter()
        .find(|held| id_of(root, &held.path) == id)
        .context("that is no longer held")
}

fn id_of(root: &Path, path: &Path) -> String {
    digest(root) + &digest(path)
}

fn digest(path: &Path) -> String {
    hex::encode(&Sha256::digest(path.as_os_str().as_bytes())[..16])
}

/// The held bytes count by their hash, because those that are shown may be masked or left out.
fn seen(held: &Held, sides: &Sides) -> String {
    let facts = match sides {
        Sides::Commits(lines) => format!("{lines:?}"),
        Sides::File {
            host,
            held,
            arms,
            committed,
        } => {
            let sides = [host, held].map(|side| {
                side.as_ref()
                    .map(|side| (side.mode, side.bytes.as_ref().map(Sha256::digest)))
            });
            format!("{sides:?} {arms:?} {committed:?}")
        }
        Sides::Folder { files, rebuild } => format!("{files:?} {rebuild:?}"),
    };
    hex::encode(Sha256::digest(format!("{:?} {facts}", held.sha256)))
}

impl Entry {
    fn new(dirs: &Dirs, root: &Path, held: Held) -> Self {
        Self {
            id: id_of(root, &held.path),
            workspace: shown(dirs, root),
            path: Escaped::path(&held.path).to_string(),
            change: held.change,
            consumer: held.consumer,
            trigger: held.trigger,
            findings: held.findings,
            conflict: held.conflict,
            author: held.author,
            run: held.run,
            since: held.since,
            sha256: held.sha256,
            real_target: held.real_target,
        }
    }
}

impl From<Sides> for Body {
    fn from(sides: Sides) -> Self {
        let names = |paths: &[PathBuf]| {
            paths
                .iter()
                .take(MAX_FILES_NAMED)
                .map(|path| Escaped::path(path).to_string())
                .collect()
        };
        let text = |lines: Vec<DiffLine>| lines.into_iter().map(|line| line.text).collect();
        match sides {
            Sides::Commits(lines) => Self::Commits {
                committed: text(lines),
            },
            Sides::File {
                host,
                held,
                arms,
                committed,
            } => {
                let hunks = Side::comparable(host.as_ref(), held.as_ref())
                    .and_then(|lines| diff::hunks(&lines));
                Self::File {
                    host_mode: host.as_ref().map(Side::describe_mode),
                    held_mode: held.as_ref().map(Side::describe_mode),
                    not_shown: hunks.as_ref().err().cloned(),
                    hunks: hunks.unwrap_or_default(),
                    arms: names(&arms),
                    committed: text(committed),
                }
            }
            Sides::Folder { files, rebuild } => {
                let line = |words: &Vec<std::ffi::OsString>| {
                    Escaped::path(&words.join(" ".as_ref())).to_string()
                };
                let rebuild = rebuild.map(|rebuild| rebuild.commands.iter().map(line).collect());
                Self::Folder {
                    count: files.len(),
                    files: names(&files),
                    rebuild,
                }
            }
        }
    }
}
