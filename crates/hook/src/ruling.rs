//! What policy says of one tool call, and why.

use std::fmt;
use std::path::PathBuf;

use anteroom_base::Escaped;
use anteroom_journal::{Event, Journal, Program};
use anteroom_surfaces::Decision;
use serde::Serialize;

use crate::{Agent, Setting, Site};

/// A longer reason is noise to a model and to a person.
const MAX_SHOWN: usize = 5;
const MAX_CONCERNS: usize = 100;

/// Without a concern, the call is left to the agent's own permissions.
#[derive(Clone, Debug, Default)]
pub struct Ruling {
    concerns: Vec<Concern>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Concern {
    pub decision: Decision,
    pub kind: ConcernKind,
    /// What would happen, and the way forward. It never quotes a credential.
    pub reason: String,
    /// The name of the program, without its folder.
    pub program: Option<String>,
    /// Relative where it lies in the workspace.
    pub path: Option<String>,
    pub consumer: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConcernKind {
    /// A write to a file that the host runs.
    Surface,
    /// The same inside a run, where the write goes ahead and waits for review.
    Held,
    Daemon,
    /// A decision that is the person's to make.
    Trust,
    /// An option, variable or setting that makes a program run another.
    Runs,
    Credential,
    Trace,
    Unresolved,
    /// Input that does not parse, or is over a limit.
    Unreadable,
}

impl Ruling {
    pub fn decision(&self) -> Decision {
        self.concerns
            .first()
            .map_or(Decision::Allow, |concern| concern.decision)
    }

    /// Returns the concerns, with the strictest first.
    pub fn concerns(&self) -> &[Concern] {
        &self.concerns
    }

    /// Writes what was stopped to the journal. A confined run cannot reach that, and has its own receipt.
    pub fn record(&self, site: &Site, agent: Agent) -> Result<(), anteroom_journal::Error> {
        if site.setting == Setting::ConfinedRun || self.decision() == Decision::Allow {
            return Ok(());
        }
        let stopped = self
            .concerns
            .iter()
            .filter(|concern| concern.kind != ConcernKind::Held);
        Journal::open(&site.dirs)?.append_all(stopped.map(|concern| Event::Stopped {
            agent: agent.to_string(),
            workspace: site.workspace.clone(),
            decision: agent.obeyed(concern.decision).to_string(),
            concern: concern.kind.to_string(),
            path: concern.path.clone(),
            program: concern.program.as_ref().map(Program::named),
        }))
    }

    /// Returns the reasons behind the decision, or `None` where there is nothing to say.
    pub fn reason(&self) -> Option<String> {
        let deciding = self
            .concerns
            .iter()
            .filter(|concern| concern.decision == self.decision());
        let reasons: Vec<_> = deciding.map(|concern| concern.reason.as_str()).collect();
        let mut text = reasons[..reasons.len().min(MAX_SHOWN)].join(" ");
        if reasons.len() > MAX_SHOWN {
            text += &format!(
                " There are {} more such reasons.",
                reasons.len() - MAX_SHOWN
            );
        }
        (!text.is_empty()).then_some(text)
    }
}

impl Extend<Concern> for Ruling {
    fn extend<I: IntoIterator<Item = Concern>>(&mut self, concerns: I) {
        for concern in concerns {
            if !self.concerns.contains(&concern) {
                let at = self
                    .concerns
                    .partition_point(|other| other.decision >= concern.decision);
                self.concerns.insert(at, concern);
                self.concerns.truncate(MAX_CONCERNS);
            }
        }
    }
}

impl FromIterator<Concern> for Ruling {
    fn from_iter<I: IntoIterator<Item = Concern>>(concerns: I) -> Self {
        let mut ruling = Self::default();
        ruling.extend(concerns);
        ruling
    }
}

impl Concern {
    pub(crate) fn new(decision: Decision, kind: ConcernKind, reason: String) -> Self {
        Self {
            decision,
            kind,
            reason: for_display(&reason),
            program: None,
            path: None,
            consumer: None,
        }
    }

    pub(crate) fn at(self, path: PathBuf, consumer: &str) -> Self {
        Self {
            path: Some(for_display(&path.to_string_lossy())),
            consumer: Some(consumer.to_owned()),
            ..self
        }
    }
}

/// Redacts and escapes text for display. Names come from the agent, so they may hold a token or a
/// terminal's escapes.
fn for_display(text: &str) -> String {
    Escaped::new(&anteroom_secrets::redact(text.as_bytes())).to_string()
}

impl fmt::Display for ConcernKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
