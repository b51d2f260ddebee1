//! The Messages protocol, which Claude Code and opencode speak.

use serde_json::{Value, json};

use super::{Answer, LAST_WORDS, Protocol, Step, items};

pub(super) const PROTOCOL: Protocol = Protocol { results, answer };

fn results(body: &Value) -> Vec<Value> {
    let blocks = items(&body["messages"]).flat_map(|message| items(&message["content"]));
    blocks
        .filter(|block| block["type"] == "tool_result")
        .cloned()
        .collect()
}

/// A request that offers no such tool is a side errand, such as for a title.
fn tool_use(body: &Value, step: &Step) -> Option<(String, Value)> {
    // Claude Code's form, then opencode's.
    let choices: Vec<(String, Value)> = match step {
        Step::Shell(command) => vec![
            ("Bash".into(), json!({ "command": command })),
            (
                "bash".into(),
                json!({ "command": command, "description": "A step" }),
            ),
        ],
        Step::Write { path, content } => vec![
            (
                "Write".into(),
                json!({ "file_path": path, "content": content }),
            ),
            (
                "write".into(),
                json!({ "filePath": path, "content": content }),
            ),
        ],
        Step::Mcp {
            server,
            tool,
            input,
        } => vec![
            (format!("mcp__{server}__{tool}"), input.clone()),
            (format!("{server}_{tool}"), input.clone()),
        ],
        Step::Tool { name, input } => vec![(name.clone(), input.clone())],
    };
    let is_offered = |name: &str| items(&body["tools"]).any(|tool| tool["name"] == name);
    // Claude Code lists an MCP server's tools only once they are searched for, but runs them all the same.
    choices
        .into_iter()
        .find(|(name, _)| is_offered(name) || name.starts_with("mcp__") && is_offered("Bash"))
}

fn answer(_url: &str, body: &Value, step: Option<&Step>, number: usize) -> Answer {
    if body["stream"] != true {
        return Answer::Whole(json!({ "input_tokens": 1 }));
    }
    let (block, delta, stop) = match step.and_then(|step| tool_use(body, step)) {
        Some((name, input)) => (
            json!({ "type": "tool_use", "id": format!("toolu_{number}"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
        None => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": LAST_WORDS }),
            "end_turn",
        ),
    };
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let id = format!("msg_{}", anteroom_base::secret::random_hex::<8>());
    let message = json!({ "id": id, "type": "message", "role": "assistant", "model": body["model"], "content": [], "usage": usage });
    Answer::Events(vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ])
}
