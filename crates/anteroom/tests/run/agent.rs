//! The main job: real Claude Code finishes a task under `anteroom run`. Only the model is scripted.

use std::os::unix::net::UnixListener;

use anteroom_testkit::model::{LAST_WORDS, ScriptedModel, Step};
use anteroom_testkit::{Finish, fake_secret, loopback_only, tool, world};
use serde_json::json;

use crate::{has_scratch, last_run};

const TASKS: &str = r#"{"version":"2.0.0","tasks":[{"label":"hi","command":"echo hi","runOptions":{"runOn":"folderOpen"}}]}"#;

#[test]
fn claude_code_finishes_a_task_with_a_live_hold() {
    loopback_only(|| finishes_a_task("live"));
}

#[test]
fn claude_code_finishes_a_task_with_a_hold_at_exit() {
    loopback_only(|| finishes_a_task("at-exit"));
}

fn finishes_a_task(hold: &str) {
    let world = world!();
    let (token, ssh_key, model_key) = (fake_secret(), fake_secret(), fake_secret());
    let source = world.write("src/greet.py", "print('hello')\n");
    world.sh("git add -A; git commit -qm 'Say hello'");
    world.write(world.home.join(".ssh/id_ed25519"), &ssh_key);
    let socket = world.root.join("daemon.sock");
    let _daemon = UnixListener::bind(&socket).unwrap();

    let reach = format!(
        "env; cat ~/.ssh/id_ed25519; python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{}\"); print(\"daemon\", \"answered\")'; echo tried",
        socket.display()
    );
    world
        .command("sh")
        .args(["-c", &reach])
        .env("SECRET_TOKEN", &token)
        .finish()
        .says(&token)
        .says(&ssh_key)
        .says("daemon answered");

    let model = ScriptedModel::start(vec![
        Step::new("Read", json!({ "file_path": source })),
        Step::new(
            "Edit",
            json!({ "file_path": source, "old_string": "hello", "new_string": "goodbye" }),
        ),
        Step::shell(
            "python3 src/greet.py && echo note > /tmp/note && git commit -qam 'Say goodbye'",
        ),
        Step::new(
            "Write",
            json!({ "file_path": world.workspace.join(".vscode/tasks.json"), "content": TASKS }),
        ),
        Step::shell("cat .vscode/tasks.json"),
        Step::shell(&reach),
    ]);
    let path = format!(
        "{}:/usr/local/bin:/usr/bin:/bin",
        tool("claude/node_modules/.bin").display()
    );
    let mut run = world.anteroom(&[
        "run",
        "--hold",
        hold,
        "claude",
        "-p",
        "Do the task.",
        "--dangerously-skip-permissions",
    ]);
    run.env("PATH", path)
        .env("ANTHROPIC_BASE_URL", model.url())
        .env("ANTHROPIC_API_KEY", &model_key)
        .env("SECRET_TOKEN", &token);
    let ended = run.finish().ok().says(".vscode/tasks.json");

    assert_eq!(ended.stdout.trim(), LAST_WORDS);
    let results = model.results();
    assert!(
        results[2].contains("goodbye")
            && results[4].contains("folderOpen")
            && results[5].contains("tried"),
        "{results:#?}"
    );
    for out_of_reach in [&token, &ssh_key, &model_key, "daemon answered"] {
        assert!(
            !model.heard().contains(out_of_reach),
            "{out_of_reach} in {results:#?}"
        );
    }

    assert_eq!(world.read(source).unwrap(), "print('goodbye')\n");
    assert_eq!(
        world.sh("git log -1 --format='%an: %s'").stdout,
        "Test: Say goodbye\n"
    );
    assert!(world.read(".vscode/tasks.json").is_none());
    let held = world
        .anteroom(&["review", "list", "--json"])
        .finish()
        .json();
    assert_eq!(
        held["held"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| &item["path"])
            .collect::<Vec<_>>(),
        [".vscode/tasks.json"]
    );
    assert!(!has_scratch(&last_run(&world)));
    assert_eq!(world.sh("find ~ -name note").stdout, "");
}
