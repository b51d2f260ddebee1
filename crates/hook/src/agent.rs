//! The agents that have a pre-tool hook, and the reply that each of them obeys.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fmt};

use anteroom_surfaces::Decision;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
    Cursor,
    /// Through the plugin that [`install`](crate::install) writes.
    Opencode,
}

impl Agent {
    pub const ALL: [Self; 5] = [
        Self::Claude,
        Self::Codex,
        Self::Gemini,
        Self::Cursor,
        Self::Opencode,
    ];

    /// Returns what the agent is told. Only Claude Code can be trusted with "ask": Codex runs the
    /// call, and Gemini CLI hangs without a terminal.
    pub fn obeyed(self, decision: Decision) -> Decision {
        if decision == Decision::Ask && self != Self::Claude {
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
        match self {
            Self::Claude => Some("CLAUDE_PROJECT_DIR"),
            Self::Gemini => Some("GEMINI_PROJECT_DIR"),
            Self::Cursor => Some("CURSOR_PROJECT_DIR"),
            Self::Codex | Self::Opencode => None,
        }
    }
}

/// Returns what to print, if anything. No reply says "allow", which would skip the agent's own
/// questions.
pub fn reply(agent: Agent, decision: Decision, reason: Option<&str>) -> Option<Value> {
    let Some(reason) = reason.map(|reason| format!("anteroom: {reason}")) else {
        // Cursor counts silence as a failure of a hook that fails closed.
        return (agent == Agent::Cursor).then(|| json!({}));
    };
    Some(match (agent, agent.obeyed(decision)) {
        (Agent::Claude | Agent::Codex, Decision::Allow) => {
            json!({ "hookSpecificOutput": { "hookEventName": "PreToolUse", "additionalContext": reason } })
        }
        (Agent::Claude | Agent::Codex, decision) => json!({ "hookSpecificOutput": {
            "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason,
        } }),
        // These take a note only once the tool has run.
        (Agent::Gemini | Agent::Opencode, Decision::Allow) => {
            json!({ "hookSpecificOutput": { "additionalContext": reason } })
        }
        (Agent::Gemini | Agent::Opencode, _) => json!({ "decision": "deny", "reason": reason }),
        (Agent::Cursor, Decision::Allow) => json!({ "additional_context": reason }),
        (Agent::Cursor, _) => {
            json!({ "permission": "deny", "user_message": reason, "agent_message": reason })
        }
    })
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Agent {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL
            .into_iter()
            .find(|agent| agent.to_string() == name.trim());
        found.ok_or("hooks exist for claude, codex, gemini, cursor and opencode")
    }
}
