//! The journal, followed as it grows: its sessions, its activity and the state of its chain.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use anteroom_base::{Dirs, RunId};
use anteroom_broker::Control;
use anteroom_journal::{
    self as journal, Activity, Anchor, Answer, Caller, ConnectionStatus, Event, Exported,
    ReaderKey, Record, VaultChange,
};
use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::lock;
use super::reply::shown;
use crate::commands::custody::describe;

/// The newest records are kept in memory. `anteroom audit` reads them all.
const MAX_RECORDS: usize = 100_000;
const MAX_LINES: usize = 500;
const MAX_SESSIONS: usize = 200;

#[derive(Default)]
pub struct History {
    followed: Mutex<Followed>,
    checked: Mutex<Option<Checked>>,
}

#[derive(Default)]
struct Followed {
    records: VecDeque<Record>,
    last_entry: u64,
    stamp: Stamp,
}

struct Checked {
    chain: Chain,
    stamp: Stamp,
    /// A long chain is not checked more than a tenth of the time.
    rest_until: Instant,
}

/// The size and time of each file of the journal, which tell that it may have changed.
#[derive(Default, PartialEq)]
struct Stamp(BTreeSet<(u64, Option<SystemTime>)>);

#[derive(Deserialize)]
pub struct Filter {
    run: Option<RunId>,
    credential: Option<String>,
    kind: Option<Kind>,
    #[serde(default)]
    refused: bool,
    /// In seconds before now.
    within: Option<u32>,
    #[serde(default)]
    text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Network,
    Credentials,
    Files,
    Runs,
}

#[derive(Serialize)]
pub struct Lines {
    /// Newest first.
    lines: Vec<Line>,
    more: bool,
    credentials: BTreeSet<String>,
}

#[derive(Serialize)]
struct Line {
    time: Timestamp,
    run: Option<RunId>,
    kind: Kind,
    refused: bool,
    text: String,
}

#[derive(Serialize)]
pub struct Session {
    caller: String,
    run: Option<RunId>,
    workspace: String,
    started: Timestamp,
    exit_code: Option<i32>,
    hosts: BTreeSet<String>,
    denied_hosts: BTreeSet<String>,
    credentials: BTreeSet<String>,
    actions: u64,
    refusals: u64,
}

#[derive(Clone, Serialize)]
pub struct Chain {
    entries: u64,
    anchor: Option<Anchor>,
    torn_tail: bool,
    problems: Vec<String>,
}

impl History {
    /// Newest first.
    pub fn sessions(&self, dirs: &Dirs) -> Result<Vec<Session>> {
        let sessions = journal::sessions(lock(&self.followed).catch_up(dirs)?.iter().cloned());
        Ok(sessions
            .into_iter()
            .rev()
            .take(MAX_SESSIONS)
            .map(|session| Session::new(dirs, session))
            .collect())
    }

    pub fn activity(&self, dirs: &Dirs, filter: &Filter) -> Result<Lines> {
        let mut followed = lock(&self.followed);
        let records = followed.catch_up(dirs)?;
        let since = filter.within.map_or(Timestamp::MIN, |seconds| {
            Timestamp::now() - Duration::from_secs(seconds.into())
        });
        let wanted = |record: &Record| record.time >= since && filter.admits(record);
        // A line's text has its result in it, so a search has to look at whole lines.
        let text = filter.text.trim().to_lowercase();
        let limit = if text.is_empty() {
            MAX_LINES + 1
        } else {
            usize::MAX
        };
        let relevant = records
            .iter()
            .filter(|record| matches!(record.event, Event::Result { .. }) || wanted(record));
        let lines = journal::activity(relevant.cloned(), |_| true, limit)
            .into_iter()
            .rev()
            .map(Line::from);
        let mut lines = lines.filter(|line| line.text.to_lowercase().contains(&text));
        let credentials: BTreeSet<_> = records
            .iter()
            .filter_map(|record| record.event.credential())
            .collect();
        Ok(Lines {
            lines: lines.by_ref().take(MAX_LINES).collect(),
            more: lines.next().is_some(),
            credentials: credentials.into_iter().map(String::from).collect(),
        })
    }

    pub fn chain(&self, dirs: &Dirs) -> Result<Chain> {
        let mut checked = lock(&self.checked);
        let stamp = Stamp::of(dirs);
        let began = Instant::now();
        if let Some(known) = checked
            .as_ref()
            .filter(|known| known.stamp == stamp || began < known.rest_until)
        {
            return Ok(known.chain.clone());
        }
        let verdict = journal::verify(dirs, &[])?;
        let problems = verdict.problems.iter().map(ToString::to_string).collect();
        let chain = Chain {
            entries: verdict.entries,
            anchor: verdict.anchor,
            torn_tail: verdict.torn_tail,
            problems,
        };
        *checked = Some(Checked {
            chain: chain.clone(),
            stamp,
            rest_until: began + began.elapsed() * 10,
        });
        Ok(chain)
    }
}

impl Followed {
    /// Forgets all that it has read once the vault is locked.
    fn catch_up(&mut self, dirs: &Dirs) -> Result<&VecDeque<Record>> {
        let stamp = Stamp::of(dirs);
        if stamp.0.is_empty() {
            *self = Self::default();
        } else if let Some(key) = ReaderKey::load(dirs)? {
            if stamp != self.stamp {
                self.add(journal::read_after(dirs, &key, self.last_entry)?)?;
            }
        } else {
            let control = Control::connect(dirs)?.or_else(|| {
                *self = Self::default();
                None
            });
            let control = control
                .context("the journal's key is in the vault; `anteroom vault unlock` opens it")?;
            if stamp != self.stamp {
                self.add(control.records_after(self.last_entry)?)?;
            }
        }
        self.stamp = stamp;
        Ok(&self.records)
    }

    /// An entry that does not open is an error once, and the entries around it are kept.
    fn add<E>(&mut self, records: impl Iterator<Item = Result<Exported, E>>) -> Result<(), E> {
        let mut outcome = Ok(());
        for Exported { anchor, record } in
            records.filter_map(|read| read.map_err(|error| outcome = Err(error)).ok())
        {
            self.last_entry = self.last_entry.max(anchor.entry);
            self.records.push_back(record);
            self.records
                .drain(..self.records.len().saturating_sub(MAX_RECORDS));
        }
        outcome
    }
}

impl Stamp {
    fn of(dirs: &Dirs) -> Self {
        let files = fs::read_dir(journal::folder(dirs))
            .into_iter()
            .flatten()
            .flatten();
        Self(
            files
                .filter_map(|file| file.metadata().ok())
                .map(|file| (file.len(), file.modified().ok()))
                .collect(),
        )
    }
}

impl Filter {
    fn admits(&self, Record { run, event, .. }: &Record) -> bool {
        (self.run.is_none() || *run == self.run)
            && (self.credential.is_none() || event.credential() == self.credential.as_deref())
            && self.kind.is_none_or(|kind| kind == Kind::of(event))
            && (!self.refused || is_refusal(event))
    }
}

impl Kind {
    fn of(event: &Event) -> Self {
        match event {
            Event::Connection { .. } | Event::HostAllowed { .. } => Self::Network,
            Event::Approval { .. }
            | Event::Intent { .. }
            | Event::Refused { .. }
            | Event::Vault { .. }
            | Event::Bridged { .. } => Self::Credentials,
            Event::Release { .. }
            | Event::Discard { .. }
            | Event::Undo { .. }
            | Event::Trusted { .. } => Self::Files,
            _ => Self::Runs,
        }
    }
}

fn is_refusal(event: &Event) -> bool {
    matches!(
        event,
        Event::Connection {
            status: ConnectionStatus::Denied,
            ..
        } | Event::Approval {
            answer: Answer::Denied | Answer::Unanswered,
            ..
        } | Event::Vault {
            change: VaultChange::WrongPassphrase,
            ..
        } | Event::Preflight { passed: false, .. }
            | Event::Refused { .. }
            | Event::Stopped { .. }
    )
}

impl From<Activity> for Line {
    fn from(
        Activity {
            record: Record { time, run, event },
            ending,
        }: Activity,
    ) -> Self {
        Self {
            time,
            run,
            kind: Kind::of(&event),
            refused: is_refusal(&event),
            text: describe(&event, ending.as_ref()),
        }
    }
}

impl Session {
    fn new(dirs: &Dirs, session: journal::Session) -> Self {
        Self {
            caller: session.caller.to_string(),
            run: if let Caller::Run { id, .. } = session.caller {
                Some(id)
            } else {
                None
            },
            workspace: shown(dirs, &session.workspace),
            started: session.started,
            exit_code: session.exit_code,
            hosts: session.hosts,
            denied_hosts: session.denied_hosts,
            credentials: session.credentials,
            actions: session.actions,
            refusals: session.refusals,
        }
    }
}
