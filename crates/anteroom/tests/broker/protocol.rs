use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::rig::{Mcp, Rig, finish, spawn};

#[test]
fn the_sdk_finds_four_tools_and_bad_arguments_are_explained() {
    let rig = Rig::without_vault();
    let mut agent = Mcp::alone(&rig);
    agent.say("list");
    let tools = agent.answer().unwrap();
    let names: Vec<_> = tools
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].clone())
        .collect();
    assert_eq!(
        names,
        [
            "http_request",
            "ssh_exec",
            "list_credentials",
            "request_credential"
        ]
    );
    let unbound = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", unbound.local_addr().unwrap());
    for (arguments, why) in [
        (json!({}), "missing field `url`"),
        (json!({ "url": "nonsense" }), "bad url"),
        (
            json!({ "url": url, "headers": { "a": "b\r\nc: d" } }),
            "headers",
        ),
        (json!({ "url": url, "timeout_seconds": 0 }), "from 1 to 600"),
        (json!({ "url": url }), "no credential is bound"),
    ] {
        agent.fails("http_request", arguments, why);
    }
    agent.fails("reveal", json!({}), "no such tool");
    assert_eq!(
        agent.ok("list_credentials", json!({})),
        json!({ "credentials": [] })
    );
}

#[test]
fn a_malformed_or_oversized_frame_gets_an_error_and_the_server_goes_on() {
    let rig = Rig::without_vault();
    for server in [rig.command("mcp"), rig.run("", "anteroom mcp")] {
        let mut server = spawn(server);
        let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut exchange = |frame: String| -> Value {
            writeln!(server.stdin.as_ref().unwrap(), "{frame}").unwrap();
            let answer = answers.next().unwrap().unwrap();
            assert!(!answer.contains(&rig.token));
            serde_json::from_str(&answer).unwrap()
        };
        let request = |method, params| {
            json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
        };
        let client = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "t", "version": "1" } });
        assert!(exchange("not json".into())["error"].is_object());
        assert!(exchange(request("server/discover", json!({})))["id"] == 1);
        assert_eq!(
            exchange(request("initialize", client))["result"]["protocolVersion"],
            "2025-06-18"
        );
        for frame in [
            format!("{{\"jsonrpc\": \"{}", rig.token),
            json!({ "token": rig.token }).to_string(),
            "[".repeat(100_000),
            request("tools/call", json!({ "name": "x".repeat(9 << 20) })),
        ] {
            assert!(exchange(frame)["error"]["message"].is_string());
        }
        assert!(exchange(request("tools/list", json!({})))["result"]["tools"].is_array());
        finish(server).ok().never_says(&rig.token);
    }
}
