//! The `generateContent` protocol, which Gemini CLI speaks.

use serde_json::{Value, json};

use super::{Answer, LAST_WORDS, Protocol, Step, items};

pub(super) const PROTOCOL: Protocol = Protocol { results, answer };

fn results(body: &Value) -> Vec<Value> {
    let parts = items(&body["contents"]).flat_map(|content| items(&content["parts"]));
    parts
        .filter_map(|part| part.get("functionResponse"))
        .cloned()
        .collect()
}

fn answer(url: &str, _body: &Value, step: Option<&Step>, _number: usize) -> Answer {
    let reply = |part: Value| {
        let candidate =
            json!({ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" });
        json!({ "candidates": [candidate], "usageMetadata": { "promptTokenCount": 1, "totalTokenCount": 2 } })
    };
    if !url.contains(":streamGenerateContent") {
        // A side errand: choosing a model, or who speaks next.
        let verdict = json!({ "complexity_reasoning": "", "complexity_score": 1, "reasoning": "", "model_choice": "flash", "next_speaker": "user" });
        return Answer::Whole(reply(json!({ "text": verdict.to_string() })));
    }
    let call = |name: &str, args: Value| json!({ "functionCall": { "name": name, "args": args } });
    Answer::Events(vec![reply(match step {
        Some(Step::Shell(command)) => call("run_shell_command", json!({ "command": command })),
        Some(Step::Write { path, content }) => call(
            "write_file",
            json!({ "file_path": path, "content": content }),
        ),
        Some(Step::Mcp {
            server,
            tool,
            input,
        }) => call(&format!("mcp_{server}_{tool}"), input.clone()),
        Some(Step::Tool { name, input }) => call(name, input.clone()),
        None => json!({ "text": LAST_WORDS }),
    })])
}
