//! The person's own MCP servers that need the host. Those with brokered secrets are in the whole day.

use std::process::Command;

use anteroom_testkit::model::{Agent, ScriptedModel, Step};
use anteroom_testkit::{Finish, World, fake_secret, loopback_only, wait_for, world};
use serde_json::{Value, json};

use crate::{install_server, run};

const APPROVED: &str = "[mcp.desk]\noutside = true\n";

/// A shell under Claude Code's name, with `server` as its MCP server `desk`.
fn as_claude(world: &World, server: Value, script: &str) -> Command {
    world.write(
        world.home.join(".claude.json"),
        json!({ "mcpServers": { "desk": server } }).to_string(),
    );
    let program = world.write(
        world.root.join("bin/claude"),
        "#!/bin/sh\nfor last; do :; done\nexec sh -c \"$last\"\n",
    );
    world.sh(&format!("chmod +x {}", program.display()));
    world.anteroom(&["run", program.to_str().unwrap(), script])
}

fn journal(world: &World) -> String {
    world.anteroom(&["audit", "export"]).finish().ok().stdout
}

#[test]
fn codex_uses_a_server_outside_through_the_bridge() {
    loopback_only(|| {
        let (world, token) = (world!(), fake_secret());
        let (script, note) = (
            install_server(&world),
            world.write(world.home.join("note"), "on the host"),
        );
        let settings = format!(
            "[mcp_servers.desk]\ncommand = 'node'\nargs = ['{script}']\nrequired = true\n\
             env = {{ NOTE_FILE = '{}' }}\nenv_vars = ['SERVICE_TOKEN']\n",
            note.display()
        );
        world.write(world.home.join(".codex/config.toml"), settings);
        world.write_user_config(APPROVED);
        let model = ScriptedModel::start(vec![
            Step::mcp("desk", "read", json!({})),
            Step::shell("cat ~/.codex/config.toml"),
        ]);
        run(Agent::Codex, &world, &model, "Go on.")
            .env("SERVICE_TOKEN", &token)
            .finish()
            .ok()
            .says("desk runs outside");

        let results = model.results();
        assert!(
            results[0].contains("on the host") && results[1].contains("mcp-bridge"),
            "{results:#?}"
        );
        assert!(!model.heard().contains(&token));
        assert!(
            journal(&world)
                .lines()
                .any(|record| record.contains("tools/call") && record.contains(r#""read""#))
        );
        let pid: String = results[0]
            .split(" as ")
            .nth(1)
            .unwrap()
            .chars()
            .take_while(char::is_ascii_digit)
            .collect();
        let is_alive = || {
            world
                .read(format!("/proc/{pid}/stat"))
                .is_some_and(|stat| !stat.contains(") Z "))
        };
        wait_for("the server to end with its run", || {
            (!is_alive()).then_some(())
        });
    });
}

#[test]
fn without_approval_a_server_with_an_unbound_secret_is_left_out_and_init_offers_it() {
    let (world, token) = (world!(), fake_secret());
    let server = json!({ "command": "cat", "env": { "DESK_TOKEN": token } });
    let ask = r#"cat ~/.claude.json; echo '{"method":"ping"}' | anteroom mcp-bridge desk"#;
    as_claude(&world, server.clone(), ask)
        .finish()
        .exits(2)
        .says("desk is left out")
        .never_says(&token);

    let path = format!("{}:/usr/bin:/bin", world.root.join("bin").display());
    world
        .anteroom(&["init", "--yes"])
        .env("PATH", &path)
        .finish()
        .ok()
        .says("(--outside desk)");
    world
        .anteroom(&["init", "--outside", "dsek"])
        .env("PATH", &path)
        .finish()
        .exits(2)
        .says("dsek");
    world
        .anteroom(&["init", "--outside", "desk"])
        .env("PATH", &path)
        .finish()
        .ok();
    as_claude(&world, server, ask)
        .finish()
        .ok()
        .says(r#"{"method":"ping"}"#)
        .never_says(&token);
}

#[test]
fn code_that_the_agent_can_write_is_never_run_outside() {
    let world = world!();
    let [elsewhere, allowed] = ["elsewhere", "allowed"].map(|name| world.home.join(name));
    std::fs::create_dir(&allowed).unwrap();
    world.write_user_config(format!("sandbox.allow_write = ['~/allowed']\n{APPROVED}"));
    let ask = "echo '{}' | anteroom mcp-bridge desk";
    for (folder, runs) in [
        (elsewhere, true),
        (world.workspace.clone(), false),
        (allowed, false),
    ] {
        let script = world.write(folder.join("server.sh"), "touch \"$0.ran\"; cat");
        let ended = as_claude(&world, json!({ "command": "sh", "args": [script] }), ask).finish();
        assert_eq!(folder.join("server.sh.ran").exists(), runs, "{ended:?}");
        assert_eq!(ended.stderr.contains("the agent can write that"), !runs);
    }
}

#[test]
fn the_bridge_passes_only_what_it_can_journal() {
    let world = world!();
    world.write_user_config(APPROVED);
    let ask = r#"echo '[{"method":"hidden"}]' | anteroom mcp-bridge desk
                 head -c 17000000 /dev/zero | anteroom mcp-bridge desk
                 echo '{"method":"other"}' | anteroom mcp-bridge unknown
                 echo '{"method":"first","method":"last"}' | anteroom mcp-bridge desk"#;
    let ended = as_claude(&world, json!({ "command": "cat" }), ask)
        .finish()
        .ok();
    assert_eq!(ended.stdout, "{\"method\":\"last\"}\n");
    ended
        .says("other than one JSON-RPC message")
        .says("over 16 MiB")
        .says("not approved");
    assert!(journal(&world).contains(r#""method":"last""#));
}

#[test]
fn a_denied_path_stays_hidden_in_the_folder_of_a_server() {
    let (world, secret) = (world!(), fake_secret());
    let [_, script, key] = ["package.json", "src/index.js", "src/keys/key"]
        .map(|file| world.write(world.home.join("srv").join(file), &secret));
    let server = json!({ "command": "node", "args": [script] });
    let read = format!(
        "test -e {} && cat {}; true",
        script.display(),
        key.display()
    );
    as_claude(&world, server.clone(), &read)
        .finish()
        .ok()
        .says(&secret);
    world.write_user_config("sandbox.deny_paths = ['~/srv/src/keys']");
    as_claude(&world, server, &read)
        .finish()
        .ok()
        .says("No such file")
        .never_says(&secret);
}

#[test]
fn settings_that_are_too_large_to_amend_are_left_whole() {
    let (world, server) = (world!(), json!({ "command": "cat" }));
    let grow = r#"printf '{"history": "%09000000d"}' 0 > ~/.claude.json"#;
    as_claude(&world, server.clone(), grow).finish().ok();
    as_claude(&world, server, "wc -c < ~/.claude.json")
        .finish()
        .ok()
        .says("9000015")
        .says("8 MiB");
}
