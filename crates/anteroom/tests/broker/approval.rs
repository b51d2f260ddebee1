use std::os::unix::fs::PermissionsExt;

use anteroom_testkit::{Finish, Terminal, wait_for};
use serde_json::json;

use crate::rig::{Mcp, Nginx, Rig, finish, spawn};

fn served(flags: &str) -> (Rig, Nginx) {
    let rig = Rig::unlocked();
    let nginx = Nginx::start(&rig);
    rig.add(&format!("api --host {} {flags}", nginx.host), &rig.token);
    (rig, nginx)
}

#[test]
fn a_caller_is_approved_once_until_it_is_revoked_or_exits() {
    let (rig, nginx) = served("");
    let notify = rig.world.write(
        rig.path("bin/notify-send"),
        format!("#!/bin/sh\necho \"$@\" >{}", rig.path("notified")),
    );
    std::fs::set_permissions(notify, PermissionsExt::from_mode(0o755)).unwrap();
    let (mut agent, get) = (Mcp::alone(&rig), json!({ "url": nginx.url("/a") }));
    agent.begin("http_request", get.clone());
    let question = rig.question();
    assert_eq!(question["caller"]["pid"], agent.client.id());
    assert!(
        question["caller"]["executable"]
            .as_str()
            .unwrap()
            .contains("node")
    );
    wait_for("a notification", || {
        rig.world
            .read(rig.path("notified"))
            .filter(|text| text.contains("wants api"))
    });

    let wrong = rig.world.write(rig.path("wrong"), "wrong");
    rig.ask("approve --all").exits(2).says("--passphrase-file");
    rig.ask(&format!(
        "approve --all --passphrase-file {}",
        wrong.display()
    ))
    .exits(2)
    .says("wrong passphrase");
    rig.ask("approve").exits(1).says("until it exits");
    assert_eq!(nginx.seen(0).len(), 0);
    rig.approve();
    assert_eq!(agent.answer().unwrap()["status"], 200);
    assert_eq!(agent.ok("http_request", get.clone())["status"], 200);

    let mut other = Mcp::alone(&rig);
    other.begin("http_request", get.clone());
    rig.ask(&format!("approve --deny {}", rig.question()["id"]))
        .ok();
    other.failed("denied");

    rig.ask(&format!(
        "approve --revoke {}",
        rig.queue()["approved"][0]["id"]
    ))
    .ok();
    agent.begin("http_request", get);
    rig.approve();
    agent.answer().unwrap();
    drop(agent);
    wait_for("the approval to end", || {
        (rig.queue()["approved"] == json!([])).then_some(())
    });
    let answers: Vec<_> = rig
        .journalled("approval", |_| true)
        .iter()
        .map(|record| record["answer"].clone())
        .collect();
    assert_eq!(answers, ["approved", "denied", "revoked", "approved"]);
    assert_eq!(nginx.seen(3).len(), 3);
}

#[test]
fn locking_refuses_and_ends_a_grant_and_no_answer_means_no() {
    let (rig, nginx) = served("");
    let (mut agent, get) = (
        Mcp::in_run(&rig, &rig.grant("api")),
        json!({ "url": nginx.url("/a") }),
    );
    assert_eq!(agent.ok("http_request", get.clone())["status"], 200);
    rig.ask("vault lock").ok();
    agent.fails("http_request", get.clone(), "anteroom vault unlock");
    rig.run(&rig.grant("api"), "true")
        .finish()
        .exits(125)
        .says("locked");
    rig.proven("vault unlock --approval-timeout 0.2s").ok();
    agent.fails("http_request", get, "nobody approved");
    assert!(
        agent
            .close()
            .contains("refused: nobody approved api, the vault was locked")
    );
    assert_eq!(nginx.seen(1).len(), 1);
    let refused = rig.journalled("refused", |records| records.len() == 2);
    assert_eq!(
        [&refused[0]["reason"], &refused[1]["reason"]],
        ["locked", "not_approved"]
    );
}

#[test]
fn a_grant_needs_the_passphrase_and_a_run_cannot_approve_itself() {
    let (rig, _nginx) = served("");
    rig.run("--grant api", "echo ran")
        .finish()
        .exits(125)
        .says("--passphrase-file")
        .never_says("ran\n");
    rig.run(&rig.grant("absent"), "true")
        .finish()
        .exits(125)
        .says("no credential named absent");
    let script = format!(
        "anteroom approve --all || env -u ANTEROOM_RUN anteroom approve --all || ls {}",
        rig.world.state().join("broker.sock").display()
    );
    rig.run("", &script)
        .finish()
        .exits(2)
        .says("outside the sandbox")
        .says("nothing waits")
        .says("No such file");
    rig.world.write(rig.path("passphrase"), "wrong");
    rig.run(&rig.grant("api"), "true")
        .finish()
        .exits(125)
        .says("wrong passphrase");
}

#[test]
fn a_marked_credential_shows_each_exact_action_in_one_sitting() {
    let (rig, nginx) = served("--ask-every-use");
    let terminal = Terminal::open(&rig.world);
    terminal.enter("anteroom approve --watch");
    terminal.expect("Vault passphrase:");
    terminal.enter(&rig.world.read(rig.path("passphrase")).unwrap());
    terminal.expect("waiting for questions");

    let url = nginx.url("/pay");
    let script =
        format!("curl -sS '{url}?to=one' -d 'sum=1\u{1b}[2J'; curl -sS '{url}?to=two' -d sum=2");
    let run = spawn(rig.run(&rig.grant("api"), &script));
    terminal.expect(r"sum=1\u{1b}[2J");
    terminal.enter("y");
    assert!(terminal.expect("sum=2").contains("/pay?to=two"));
    terminal.enter("");
    finish(run).ok().says("login").says("denied");
    assert_eq!(
        nginx.seen(1),
        [format!("POST /pay?to=one Bearer {}", rig.token)]
    );
}

#[test]
fn an_agent_can_list_bindings_and_ask_for_a_credential() {
    let (rig, nginx) = served("");
    let mut agent = Mcp::alone(&rig);
    assert_eq!(
        agent.ok("list_credentials", json!({}))["credentials"][0]["hosts"],
        json!([nginx.host])
    );
    let wish = json!({ "name": "ci", "host": "ci.test", "reason": "to read\u{1b}[2J logs" });
    assert_eq!(
        agent.ok("request_credential", wish)["command"],
        "anteroom vault add ci --host 'ci.test'"
    );
    agent.fails(
        "request_credential",
        json!({ "name": "ci; id", "host": "ci.test" }),
        "bad name",
    );
    rig.ask("approve").ok().says(r"to read\u{1b}[2J logs");
    rig.add("ci --host ci.test", "value");
    assert_eq!(rig.queue()["wishes"], json!([]));
    assert!(!agent.close().contains(&rig.token));
}

#[test]
fn a_notification_never_comes_from_a_program_that_the_agent_wrote() {
    let rig = Rig::without_vault();
    let notifier = |mark: &str| format!("#!/bin/sh\ntouch {}\n", rig.path(mark));
    let own = rig
        .world
        .write(rig.path("bin/notify-send"), notifier("notified"));
    std::fs::set_permissions(own, PermissionsExt::from_mode(0o755)).unwrap();
    rig.world.write("notifier", notifier("planted"));
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "t", "version": "1" } });
    let wish =
        json!({ "name": "request_credential", "arguments": { "name": "ci", "host": "ci.test" } });
    let call = |id: u8, method, params| json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
    rig.world.write(
        "calls",
        format!(
            "{}\n{}\n",
            call(1, "initialize", hello),
            call(2, "tools/call", wish)
        ),
    );

    let script = "mkdir bin; install notifier bin/notify-send
        { cat calls; until grep -qs 'vault add' replies; do sleep 0.1; done; } | anteroom mcp > replies";
    let path = format!(
        "{}/bin:{}:/usr/bin:/bin",
        rig.world.workspace.display(),
        rig.path("bin")
    );
    rig.run("", script).env("PATH", path).finish().ok();
    wait_for("a notification", || rig.world.read(rig.path("notified")));
    assert!(
        rig.world.read("bin/notify-send").is_some()
            && rig.world.read(rig.path("planted")).is_none()
    );
}
