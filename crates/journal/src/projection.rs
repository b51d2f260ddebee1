//! The journal as a person asks about it: who was here, and what was done with which credential.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::path::PathBuf;

use anteroom_base::RunId;
use anteroom_base::stored::exact_path;
use jiff::Timestamp;
use serde::Serialize;

use crate::{Action, Caller, ConnectionStatus, Event, Record, RequestId, Status};

/// One run, or one MCP client outside a run.
#[derive(Debug, Serialize)]
pub struct Session {
    pub caller: Caller,
    #[serde(with = "exact_path")]
    pub workspace: PathBuf,
    pub started: Timestamp,
    pub last_seen: Timestamp,
    /// `None` for a run that is going on or was abandoned, and for a client.
    pub exit_code: Option<i32>,
    pub hosts: BTreeSet<String>,
    pub denied_hosts: BTreeSet<String>,
    pub credentials: BTreeSet<String>,
    pub actions: u64,
    pub refusals: u64,
}

/// Groups records into sessions, oldest first.
pub fn sessions(records: impl IntoIterator<Item = Record>) -> Vec<Session> {
    #[derive(PartialEq, Eq, Hash)]
    enum Key {
        Run(RunId),
        Client(Caller),
    }
    let mut sessions = Vec::<Session>::new();
    let mut places = HashMap::new();
    for Record { time, run, event } in records {
        let caller = match (&event, &run) {
            (Event::RunStarted { program, .. }, Some(id)) => Some(Caller::Run {
                id: id.clone(),
                program: program.clone(),
            }),
            (Event::Intent { caller, .. } | Event::Refused { caller, .. }, _) => {
                Some(caller.clone())
            }
            _ => None,
        };
        let Some(key) = run
            .map(Key::Run)
            .or_else(|| caller.clone().map(Key::Client))
        else {
            continue;
        };
        let place = match (places.get(&key), caller) {
            (Some(&place), _) => place,
            (None, None) => continue,
            (None, Some(caller)) => {
                sessions.push(Session::new(caller, time));
                *places.entry(key).or_insert(sessions.len() - 1)
            }
        };
        sessions[place].add(time, event);
    }
    sessions
}

impl Session {
    fn new(caller: Caller, time: Timestamp) -> Self {
        Self {
            caller,
            workspace: PathBuf::new(),
            started: time,
            last_seen: time,
            exit_code: None,
            hosts: BTreeSet::new(),
            denied_hosts: BTreeSet::new(),
            credentials: BTreeSet::new(),
            actions: 0,
            refusals: 0,
        }
    }

    fn add(&mut self, time: Timestamp, event: Event) {
        self.last_seen = self.last_seen.max(time);
        match event {
            Event::RunStarted { workspace, .. } => self.workspace = workspace,
            Event::RunEnded { exit_code, .. } => self.exit_code = Some(exit_code),
            Event::Connection {
                host,
                status: ConnectionStatus::Denied,
                ..
            } => {
                self.denied_hosts.insert(host);
            }
            Event::Connection { host, .. } => {
                self.hosts.insert(host);
            }
            Event::Intent {
                credential, action, ..
            } => {
                self.actions += 1;
                if let Action::Http { host, .. } | Action::Ssh { host, .. } = action {
                    self.hosts.insert(host);
                }
                self.credentials.extend(credential);
            }
            Event::Refused { .. } => self.refusals += 1,
            _ => {}
        }
    }
}

/// A record, with an intent and its result as one.
#[derive(Debug, Serialize)]
pub struct Activity {
    #[serde(flatten)]
    pub record: Record,
    /// An intent without one may or may not have been acted on.
    #[serde(flatten)]
    pub ending: Option<Ending>,
}

#[derive(Debug, Serialize)]
pub struct Ending {
    pub status: Status,
    pub size: u64,
    pub duration_ms: u64,
}

/// Returns the newest `limit` records that are `wanted`, oldest first.
pub fn activity(
    records: impl IntoIterator<Item = Record>,
    wanted: impl Fn(&Record) -> bool,
    limit: usize,
) -> Vec<Activity> {
    let mut kept = VecDeque::<Activity>::new();
    let mut dropped = 0;
    let mut open = HashMap::<RequestId, usize>::new();
    for record in records {
        match &record.event {
            &Event::Result {
                ref request,
                status,
                size,
                duration_ms,
            } => {
                if let Some(place) = open
                    .remove(request)
                    .and_then(|place| place.checked_sub(dropped))
                {
                    kept[place].ending = Some(Ending {
                        status,
                        size,
                        duration_ms,
                    });
                }
                continue;
            }
            _ if !wanted(&record) => continue,
            Event::Intent { request, .. } => {
                open.insert(request.clone(), dropped + kept.len());
            }
            _ => {}
        }
        kept.push_back(Activity {
            record,
            ending: None,
        });
        if kept.len() > limit {
            kept.pop_front();
            dropped += 1;
        }
    }
    kept.into()
}
