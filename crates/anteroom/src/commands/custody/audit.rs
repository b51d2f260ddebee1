//! `anteroom audit`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anteroom_base::stored::Versioned;
use anteroom_base::without_bom;
use anteroom_base::{Dirs, Escaped, OnPath, RunId};
use anteroom_broker::Vault;
use anteroom_journal::{self as journal, Anchor, Exported, ReaderKey, Record};
use anteroom_run::place::refuse_inside_a_run;
use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{Access, Passphrase, timeline};
use crate::output::{self, BAD, GOOD, JSON_VERSION, JsonFlag, Outcome, WARN};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    passphrase: Passphrase,
    #[command(flatten)]
    format: JsonFlag,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check that nothing was edited, reordered, removed or cut; needs no key
    Verify {
        /// An earlier export, or an anchor from one, to detect a whole rewrite; can be repeated
        #[arg(long, value_name = "FILE|ANCHOR")]
        anchor: Vec<String>,
    },
    /// List the runs and MCP clients, with what each one reached
    Sessions,
    /// Show what happened, oldest first
    Activity {
        /// Only this run
        #[arg(long, value_name = "ID")]
        run: Option<RunId>,
        /// Only what concerns this credential
        #[arg(long, value_name = "NAME")]
        credential: Option<String>,
        /// Only the last stretch of time, such as 2h
        #[arg(long, value_name = "TIME", value_parser = super::vault::duration)]
        since: Option<std::time::Duration>,
        /// Only the newest so many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Write every record as JSON Lines, for a log collector
    Export {
        /// Only what follows this earlier export or anchor
        #[arg(long, value_name = "FILE|ANCHOR")]
        after: Option<String>,
    },
    /// Print the journal's folder
    Path,
}

impl Arguments {
    pub fn run(self) -> Result<Outcome> {
        refuse_inside_a_run("audit")?;
        let Self {
            action,
            passphrase,
            format,
        } = self;
        let dirs = Dirs::from_env()?;
        match action {
            Action::Verify { anchor } => verify(
                &dirs,
                &anchor
                    .iter()
                    .map(|text| anchor_of(text))
                    .collect::<Result<Vec<_>>>()?,
                format,
            ),
            Action::Sessions => with_records(&dirs, &passphrase, |records| {
                let sessions = journal::sessions(records.map(|exported| exported.record));
                if format.json {
                    output::print_json(&json!({ "sessions": sessions }))
                } else {
                    timeline::sessions(&sessions)
                }
            }),
            Action::Activity {
                run,
                credential,
                since,
                limit,
            } => with_records(&dirs, &passphrase, |records| {
                let since = since.map_or(Timestamp::MIN, |since| Timestamp::now() - since);
                let wanted = |record: &Record| {
                    record.time >= since
                        && (run.is_none() || record.run == run)
                        && (credential.is_none()
                            || record.event.credential() == credential.as_deref())
                };
                let activity = journal::activity(
                    records.map(|exported| exported.record),
                    wanted,
                    limit.unwrap_or(usize::MAX),
                );
                if format.json {
                    output::print_json(&json!({ "activity": activity }))
                } else {
                    timeline::activity(&activity)
                }
            }),
            Action::Export { after } => {
                let after = after
                    .as_deref()
                    .map(anchor_of)
                    .transpose()?
                    .unwrap_or_default();
                with_records(&dirs, &passphrase, |records| {
                    let mut out = BufWriter::new(io::stdout().lock());
                    for body in records.filter(|exported| exported.anchor.entry > after.entry) {
                        serde_json::to_writer(
                            &mut out,
                            &Versioned {
                                version: JSON_VERSION,
                                body,
                            },
                        )?;
                        writeln!(out)?;
                    }
                    out.flush()
                })
            }
            Action::Path => {
                let folder = journal::folder(&dirs);
                if format.json {
                    output::print_json(&json!({ "path": folder.to_string_lossy() }))?;
                } else {
                    io::stdout().write_all(&[folder.as_os_str().as_bytes(), b"\n"].concat())?;
                }
                Ok(Outcome::Clean)
            }
        }
    }
}

fn verify(dirs: &Dirs, anchors: &[Anchor], format: JsonFlag) -> Result<Outcome> {
    let verdict = journal::verify(dirs, anchors)?;
    let intact = verdict.problems.is_empty();
    if format.json {
        let mut report = serde_json::to_value(&verdict)?;
        report["intact"] = intact.into();
        output::print_json(&report)?;
        return Ok(Outcome::findings_if(!intact));
    }
    let mut out = output::stdout();
    for problem in &verdict.problems {
        writeln!(out, "{BAD}tampered:{BAD:#} {problem}")?;
    }
    if verdict.torn_tail {
        writeln!(
            out,
            "{WARN}torn:{WARN:#} a crash cut the last entry short; no action waited on it"
        )?;
    }
    match verdict.anchor {
        Some(anchor) if intact => writeln!(
            out,
            "{GOOD}intact:{GOOD:#} {} entries, up to anchor {anchor}",
            verdict.entries
        )?,
        None if intact => writeln!(out, "the journal is empty")?,
        _ => {}
    }
    Ok(Outcome::findings_if(!intact))
}

/// An anchor as it is typed, or the last one in a file that `export` wrote.
fn anchor_of(text: &str) -> Result<Anchor> {
    #[derive(Deserialize)]
    struct Line {
        anchor: Anchor,
    }
    if let Ok(anchor) = text.parse() {
        return Ok(anchor);
    }
    let path = Path::new(text);
    let mut last = None;
    for line in BufReader::new(File::open(path).on_path("read an anchor from", path)?).lines() {
        let line = line.on_path("read", path)?;
        let line = str::from_utf8(without_bom(line.as_bytes()))?;
        last = serde_json::from_str(line)
            .map(|Line { anchor }| anchor)
            .ok()
            .or(line.parse().ok())
            .or(last);
    }
    last.with_context(|| {
        format!(
            "{} holds no anchor; give what `anteroom audit export` wrote",
            Escaped::path(path)
        )
    })
}

/// Shows what can be read. If the rest cannot, or the chain is broken, it says so and is incomplete.
fn with_records(
    dirs: &Dirs,
    passphrase: &Passphrase,
    show: impl FnOnce(&mut dyn Iterator<Item = Exported>) -> io::Result<()>,
) -> Result<Outcome> {
    type Records = Box<dyn Iterator<Item = Result<Exported>>>;
    let with_key = |key| {
        anyhow::Ok::<Records>(Box::new(
            journal::read(dirs, &key)?.map(|record| Ok(record?)),
        ))
    };
    let records: Records = match ReaderKey::load(dirs)? {
        Some(key) => with_key(key)?,
        None if !Vault::exists(dirs) && !journal::folder(dirs).exists() => {
            Box::new(std::iter::empty())
        }
        None => {
            match Access::open(dirs, passphrase).context("the journal's key is in the vault")? {
                Access::Broker(control) => Box::new(control.records()?.map(|record| Ok(record?))),
                Access::Direct(vault) => with_key(vault.journal_key()?)?,
            }
        }
    };
    let mut failure = None;
    show(&mut records.filter_map(|record| record.map_err(|error| failure = Some(error)).ok()))?;
    if let Some(problem) = journal::verify(dirs, &[])?.problems.first() {
        anyhow::bail!(
            "this may not be all that happened, because {problem}; see `anteroom audit verify`"
        );
    }
    failure.map_or(Ok(Outcome::Clean), Err)
}
