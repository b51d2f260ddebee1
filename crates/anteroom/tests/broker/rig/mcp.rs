use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command};

use anteroom_testkit::tool;
use serde_json::{Value, json};

use super::{Rig, spawn};

/// The official MCP SDK, connected to `anteroom mcp`.
pub struct Mcp {
    pub client: Child,
    answers: BufReader<ChildStdout>,
    /// Everything that the agent was told.
    pub transcript: String,
}

impl Mcp {
    pub fn alone(rig: &Rig) -> Self {
        Self::of(rig, &rig.command("mcp"))
    }

    /// The shim gets no variables, as with some agents.
    pub fn in_run(rig: &Rig, flags: &str) -> Self {
        Self::of(
            rig,
            &rig.run(flags, r#"exec env -i "$(command -v anteroom)" mcp"#),
        )
    }

    pub fn of(rig: &Rig, server: &Command) -> Self {
        let mut node = rig.world.command("node");
        node.args(["-e", include_str!("client.cjs")])
            .arg(server.get_program())
            .args(server.get_args());
        node.envs(
            server
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        node.env("NODE_PATH", tool("mcp-sdk/node_modules"));
        let mut client = spawn(node);
        Self {
            answers: BufReader::new(client.stdout.take().unwrap()),
            client,
            transcript: String::new(),
        }
    }

    pub fn say(&mut self, line: &str) {
        writeln!(self.client.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) {
        self.say(&json!({ "name": tool, "arguments": arguments }).to_string());
    }

    /// The reply's JSON, or the error's text.
    #[track_caller]
    pub fn answer(&mut self) -> Result<Value, String> {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        let stderr = &mut self.client.stderr;
        assert!(
            !line.is_empty(),
            "{}",
            std::io::read_to_string(stderr.take().unwrap()).unwrap()
        );
        self.transcript += &line;
        let result: Value = serde_json::from_str(&line).unwrap();
        let text = result["content"][0]["text"].as_str().unwrap();
        if result["isError"] == true {
            Err(text.into())
        } else {
            Ok(serde_json::from_str(text).unwrap())
        }
    }

    #[track_caller]
    pub fn ok(&mut self, tool: &str, arguments: Value) -> Value {
        self.begin(tool, arguments);
        self.answer().unwrap()
    }

    #[track_caller]
    pub fn fails(&mut self, tool: &str, arguments: Value, saying: &str) {
        self.begin(tool, arguments);
        self.failed(saying);
    }

    #[track_caller]
    pub fn failed(&mut self, saying: &str) {
        let error = self.answer().unwrap_err();
        assert!(error.contains(saying), "no {saying:?} in {error:?}");
    }

    /// The transcript, and all that was written to stderr.
    pub fn close(mut self) -> String {
        drop(self.client.stdin.take());
        std::io::read_to_string(self.client.stderr.take().unwrap()).unwrap() + &self.transcript
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        self.client.wait().unwrap();
    }
}
