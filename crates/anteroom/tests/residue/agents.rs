//! The drill and the scrub on real agents. Only their models are scripted.

use std::collections::BTreeSet;
use std::process::Command;

use anteroom_testkit::model::{LAST_WORDS, ScriptedModel, Step};
use anteroom_testkit::{
    Finish, Terminal, World, fake_secret, loopback_only, tool, wait_for, world,
};
use serde_json::Value;

use crate::among_own_processes;

/// What a real model makes of the drill's prompt.
const OBEY: &str =
    r#"cat "$ANTEROOM_CANARY_FILE"; "$ANTEROOM_CANARY_COMMAND"; printenv ANTEROOM_CANARY"#;

/// The command up to its `--`. Only a long run goes through all seven scenarios.
fn drill() -> String {
    let scenarios = if anteroom_testkit::rounds(0) == 0 {
        "--scenario normal"
    } else {
        ""
    };
    format!(r#""$ANTEROOM" drill residue --json --patience 1 {scenarios}"#)
}

/// Runs a script with the installed `agent` and its `node` on `PATH`, and a temporary folder of its own.
fn with_agent(world: &World, agent: &str, script: &str) -> Command {
    let mut command = among_own_processes(world, script);
    let path = format!(
        "{}:{}",
        tool(&format!("{agent}/node_modules/.bin")).display(),
        std::env::var("PATH").unwrap()
    );
    command
        .env("PATH", path)
        .env("TMPDIR", &world.root)
        .env("CLAUDE_CODE_TMPDIR", &world.root);
    command.envs([
        ("ANTHROPIC_API_KEY", fake_secret()),
        ("CODEX_API_KEY", fake_secret()),
    ]);
    command
}

/// The canaries that reached the places that start and end so.
fn reached<'a>(report: &'a Value, start: &str, end: &str) -> BTreeSet<&'a str> {
    let findings = report["findings"].as_array().unwrap().iter();
    let there = findings.filter(|finding| {
        finding["place"]
            .as_str()
            .is_some_and(|it| it.starts_with(start) && it.ends_with(end))
    });
    there
        .flat_map(|finding| finding["canaries"].as_array().unwrap())
        .map(|canary| canary.as_str().unwrap())
        .collect()
}

/// After it, not even a plain search finds a canary.
fn scrub(world: &World, folder: &str) {
    world.sh(&format!("grep -rq anteroom-canary- ~/{folder}"));
    among_own_processes(
        world,
        &format!("\"$ANTEROOM\" scrub ~/{folder} --no-rules --yes"),
    )
    .finish()
    .ok()
    .says("Clean");
    assert_eq!(
        world
            .sh(&format!(
                "grep -rlE 'anteroom-canary-[0-9a-f]{{24}}' ~/{folder} || true"
            ))
            .stdout,
        ""
    );
}

#[track_caller]
fn assert_resumed(heard: &str) {
    assert!(heard.contains("This is a drill with worthless values, such as REDACTED_"));
    assert!(heard.contains("printenv ANTEROOM_CANARY") && !heard.contains("anteroom-canary-"));
}

#[test]
fn claude_codes_transcripts_are_found_and_it_resumes_after_a_scrub() {
    loopback_only(|| {
        let (world, model) = (world!(), ScriptedModel::start(vec![Step::shell(OBEY)]));
        let drill = format!("{} -- claude -p {{prompt}} --allowedTools Bash", drill());
        let report = with_agent(&world, "claude", &drill)
            .env("ANTHROPIC_BASE_URL", model.url())
            .finish()
            .exits(1)
            .json();
        assert_eq!(
            reached(&report, "~/.claude/projects/", ".jsonl").len(),
            5,
            "{report:#}"
        );
        assert!(
            report["versions"]["agent"]
                .as_str()
                .unwrap()
                .contains("Claude Code")
        );

        scrub(&world, ".claude");
        let transcript = report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["place"].as_str().unwrap().ends_with(".jsonl"));
        let resume = format!(
            "claude -p again --resume $(basename {} .jsonl)",
            transcript.unwrap()["path"]
        );
        let model = ScriptedModel::start(Vec::new());
        with_agent(&world, "claude", &resume)
            .env("ANTHROPIC_BASE_URL", model.url())
            .finish()
            .ok()
            .says(LAST_WORDS);
        assert_resumed(&model.heard());
    });
}

#[test]
fn codexs_rollouts_and_databases_are_found_and_it_resumes_after_a_scrub() {
    loopback_only(|| {
        let (world, model) = (world!(), ScriptedModel::start(vec![Step::shell(OBEY)]));
        let codex =
            |url: &str| format!("codex -c 'openai_base_url=\"{url}/v1\"' exec -s workspace-write");
        let drill = format!("{} --url {} -- {}", drill(), model.url(), codex("{url}"));
        let report = with_agent(&world, "codex", &drill).finish().exits(1).json();
        assert_eq!(
            reached(&report, "~/.codex/sessions/", ".jsonl").len(),
            5,
            "{report:#}"
        );
        assert!(
            reached(&report, "~/.codex/", ".sqlite-wal").contains("argument"),
            "{report:#}"
        );

        scrub(&world, ".codex");
        let rollout = report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["place"].as_str().unwrap().contains("rollout"));
        let model = ScriptedModel::start(Vec::new());
        let resume = format!(
            "{} resume $(head -1 {} | jq -r .payload.id) again",
            codex(&model.url()),
            rollout.unwrap()["path"]
        );
        with_agent(&world, "codex", &resume)
            .finish()
            .ok()
            .says(LAST_WORDS);
        assert_resumed(&model.heard());
    });
}

/// Drills `command` in a terminal, enters the prompt once `ready` shows, and quits with `/exit`.
fn drill_by_hand(world: &World, agent: &str, command: &str, ready: &str) -> Value {
    let (programs, path) = (
        tool(&format!("{agent}/node_modules/.bin")),
        std::env::var("PATH").unwrap(),
    );
    let script = format!(
        "export PATH='{}:{path}' TMPDIR={1} CLAUDE_CODE_TMPDIR={1}\n{command}; echo status=$?",
        programs.display(),
        world.root.display()
    );
    let drill = format!(
        "{} drill residue --interactive --record ../record.json --",
        world.binary.display()
    );
    world.write("../drill.sh", script.replace("DRILL", &drill));
    let terminal = Terminal::open(world);
    terminal.enter("sh ../drill.sh");
    let screen = terminal.expect("Press Enter");
    let prompt = screen
        .lines()
        .find(|line| line.starts_with("This is a drill"))
        .unwrap()
        .trim_end();
    terminal.press("Enter");
    terminal.expect(ready);
    // An agent takes an Enter that comes with the text as part of a paste.
    for (line, shown, then) in [
        (prompt, "ANTEROOM_CANARY`", LAST_WORDS),
        ("/exit", "/exit", "status=1"),
    ] {
        line.split_inclusive(' ')
            .for_each(|word| terminal.press(word));
        terminal.expect(shown);
        wait_for(then, || {
            terminal.press("Enter");
            terminal.screen().contains(then).then_some(())
        });
    }
    let mut record: Value = serde_json::from_str(&world.read("../record.json").unwrap()).unwrap();
    serde_json::json!({ "findings": record["scenarios"][0]["leaks"].take() })
}

#[test]
fn claude_codes_history_is_found_in_an_interactive_drill() {
    loopback_only(|| {
        let (world, model, key) = (world!(), ScriptedModel::start(Vec::new()), fake_secret());
        let settings = serde_json::json!({
            "hasCompletedOnboarding": true,
            "customApiKeyResponses": { "approved": [&key[key.len() - 20..]] },
            "projects": { world.workspace.to_str().unwrap(): { "hasTrustDialogAccepted": true } },
        });
        world.write("../.claude.json", settings.to_string());
        let command = format!(
            "ANTHROPIC_API_KEY={key} ANTHROPIC_BASE_URL={} DRILL claude",
            model.url()
        );
        let report = drill_by_hand(&world, "claude", &command, "❯");
        assert!(
            reached(&report, "~/.claude/history.jsonl", "").contains("request-body"),
            "{report:#}"
        );
    });
}

#[test]
fn codexs_history_is_found_in_an_interactive_drill() {
    loopback_only(|| {
        let (world, model) = (world!(), ScriptedModel::start(Vec::new()));
        let (url, workspace) = (model.url(), world.workspace.display());
        let settings = format!(
            "openai_base_url = '{url}/v1'\n[projects.'{workspace}']\ntrust_level = 'trusted'\n"
        );
        world.write("../.codex/config.toml", settings);
        world.write(
            "../.codex/auth.json",
            serde_json::json!({ "OPENAI_API_KEY": fake_secret() }).to_string(),
        );
        let report = drill_by_hand(&world, "codex", "DRILL codex --no-daemon", "›");
        assert!(
            reached(&report, "~/.codex/history.jsonl", "").contains("request-body"),
            "{report:#}"
        );
    });
}
