//! Starting the real agents that `scripts/setup` installed, against a scripted model.

use std::process::Command;

use serde_json::json;

use super::ScriptedModel;
use crate::{World, tool};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
    Opencode,
}

impl Agent {
    pub const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Gemini, Self::Opencode];

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Opencode => "opencode",
        }
    }

    /// Writes the settings that the agent needs to start without a question.
    pub fn prepare(self, world: &World) {
        if self == Self::Gemini {
            let settings = json!({
                "security": { "auth": { "selectedType": "gemini-api-key" } },
                "privacy": { "usageStatisticsEnabled": false },
            });
            world.write(
                world.home.join(".gemini/settings.json"),
                format!("{settings:#}"),
            );
        }
    }

    /// The agent doing `prompt` with its tools allowed. `before` are anteroom's own arguments, such as
    /// `["run", "--"]`, or none to start it by itself. Call it inside `loopback_only`.
    pub fn command(
        self,
        world: &World,
        model: &ScriptedModel,
        before: &[&str],
        prompt: &str,
    ) -> Command {
        let (url, key) = (model.url(), model.key.clone());
        let mut command = if before.is_empty() {
            world.command(self.name())
        } else {
            world.anteroom(&[before, &[self.name()]].concat())
        };
        let programs = tool(&format!("{}/node_modules/.bin", self.name()));
        command.env(
            "PATH",
            format!("{}:/usr/local/bin:/usr/bin:/bin", programs.display()),
        );
        match self {
            Self::Claude => command
                .args([
                    "-p",
                    prompt,
                    "--allowedTools",
                    "Bash,Write,Edit,Read,mcp__anteroom",
                ])
                .envs([("ANTHROPIC_BASE_URL", url), ("ANTHROPIC_API_KEY", key)]),
            Self::Codex => command
                .args(["-c", &format!("openai_base_url=\"{url}/v1\"")])
                .args(["exec", "-s", "workspace-write", prompt])
                .env("CODEX_API_KEY", key),
            Self::Gemini => command
                .args(["--yolo", "-m", "gemini-2.5-pro", "-p", prompt])
                .envs([("GOOGLE_GEMINI_BASE_URL", url), ("GEMINI_API_KEY", key)])
                .envs([
                    ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
                    ("GEMINI_CLI_NO_RELAUNCH", "true"),
                ]),
            Self::Opencode => {
                let provider = json!({ "anthropic": { "options": { "baseURL": url + "/v1" } } });
                command
                    .args(["run", "-m", "anthropic/claude-sonnet-4-5", prompt])
                    .env(
                        "OPENCODE_CONFIG_CONTENT",
                        json!({ "provider": provider }).to_string(),
                    )
                    .envs([
                        ("ANTHROPIC_API_KEY", key.as_str()),
                        ("OPENCODE_DISABLE_MODELS_FETCH", "true"),
                    ])
                    .env("npm_config_offline", "true")
            }
        };
        command
    }
}
