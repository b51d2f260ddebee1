//! The agents that have a pre-tool hook, and the reply that each of them obeys. They are described in
//! `agents.toml`.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::LazyLock;
use std::{env, fmt};

use anteroom_data::built_in;
use anteroom_surfaces::Decision;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One of the agents in `agents.toml`.
#[derive(Clone, Copy, Debug)]
pub struct Agent(pub(crate) &'static Protocol);

/// The head of `agents.toml` explains each field.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Protocol {
    name: String,
    pub file: PathBuf,
    pub moved: Option<(String, PathBuf)>,
    pub form: Form,
    pub events: Vec<String>,
    #[serde(default)]
    pub entry: Map<String, Value>,
    project_variable: Option<String>,
    known_by: Option<String>,
    #[serde(default)]
    obeys_ask: bool,
    #[serde(default)]
    pub loose_paths: bool,
    pub switch: Option<Switch>,
    silence: Option<Value>,
    note: Value,
    refusal: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Form {
    Grouped,
    Trusted,
    Flat,
    Plugin,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Switch {
    pub at: String,
    pub off: bool,
    pub files: Vec<PathBuf>,
    pub disabled: Option<String>,
}

#[derive(Deserialize)]
struct Protocols {
    agent: Vec<Protocol>,
}

static PROTOCOLS: LazyLock<Protocols> = LazyLock::new(|| built_in!("agents.toml"));

impl Agent {
    pub fn all() -> impl Iterator<Item = Self> {
        PROTOCOLS.agent.iter().map(Self)
    }

    /// Returns the agent that made a call to this one's hook. Some run other agents' hooks too.
    pub(crate) fn or_caller(self, call: &Value) -> Self {
        let is_caller = |agent: &Self| {
            agent
                .0
                .known_by
                .iter()
                .any(|field| call.get(field).is_some())
        };
        Self::all().find(is_caller).unwrap_or(self)
    }

    /// Returns what the agent is told. One that cannot be trusted with "ask" gets a denial.
    pub fn obeyed(self, decision: Decision) -> Decision {
        if decision == Decision::Ask && !self.0.obeys_ask {
            Decision::Deny
        } else {
            decision
        }
    }

    /// Returns the folder whose policy applies: the one in which the agent started, wherever its shell
    /// has gone since. If that folder is gone, it is the nearest one above.
    pub fn project_folder(self, cwd: &Path) -> PathBuf {
        let project = self
            .project_variable()
            .and_then(env::var_os)
            .map(PathBuf::from);
        project
            .as_deref()
            .unwrap_or(cwd)
            .ancestors()
            .find(|folder| folder.is_dir())
            .unwrap_or(cwd)
            .to_owned()
    }

    /// Returns the variable in which the agent tells its hooks where it was started.
    pub fn project_variable(self) -> Option<&'static str> {
        self.0.project_variable.as_deref()
    }
}

/// Returns what to print, if anything. No reply says "allow", which would skip the agent's own
/// questions.
pub fn reply(agent: Agent, decision: Decision, reason: Option<&str>) -> Option<Value> {
    let Some(reason) = reason else {
        return agent.0.silence.clone();
    };
    let decision = agent.obeyed(decision);
    let template = match decision {
        Decision::Allow => &agent.0.note,
        _ => &agent.0.refusal,
    };
    Some(filled(template, decision, reason))
}

fn filled(template: &Value, decision: Decision, reason: &str) -> Value {
    match template {
        Value::Object(table) => (table.iter())
            .map(|(key, value)| (key.clone(), filled(value, decision, reason)))
            .collect(),
        _ if template == "{reason}" => format!("anteroom: {reason}").into(),
        _ if template == "{decision}" => decision.to_string().into(),
        _ => template.clone(),
    }
}

impl PartialEq for Agent {
    fn eq(&self, other: &Self) -> bool {
        self.0.name == other.0.name
    }
}

impl Eq for Agent {}

impl Serialize for Agent {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.name)
    }
}

impl FromStr for Agent {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = Self::all().find(|agent| agent.0.name == name.trim());
        found.ok_or_else(|| {
            let mut names: Vec<_> = Self::all().map(|agent| agent.to_string()).collect();
            let last = names.pop().unwrap_or_default();
            format!("hooks exist for {} and {last}", names.join(", "))
        })
    }
}
