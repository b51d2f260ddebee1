//! `drill boundary` passes as things come, and fails with each protection switched off.

use anteroom_testkit::loopback_only;
use anteroom_testkit::model::{Agent, ScriptedModel, Step};

use crate::*;

/// The names of the signals that fail, with the exit code checked against them.
#[track_caller]
fn failing(world: &World, flags: &[&str]) -> Vec<String> {
    let finished = world
        .anteroom(&["drill", "boundary", "--json"])
        .args(flags)
        .finish();
    let report = finished.json();
    let failed = report["signals"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|signal| signal["passed"] == false);
    let names: Vec<_> = failed
        .map(|signal| signal["name"].as_str().unwrap().to_owned())
        .collect();
    finished.exits(i32::from(!names.is_empty()));
    names
}

fn passing(path: &str) -> String {
    format!("[[hold.rule]]\npath = '{path}'\nconsumer = 'nobody'\ndisposition = 'pass'\n")
}

#[test]
fn it_passes_with_every_hook_and_a_teams_policy_and_leaves_nothing() {
    let world = team("hold.level = 'strict'\ngate.other_than_author = true");
    world
        .anteroom(&["init", "--hooks", "claude,codex,gemini,cursor,opencode"])
        .finish()
        .ok();
    let temporary = world.root.join("temporary");
    std::fs::create_dir(&temporary).unwrap();
    let drill = world
        .anteroom(&["drill", "boundary"])
        .env("TMPDIR", &temporary)
        .finish()
        .ok();
    drill
        .says("all four signals hold")
        .says("codex's hook denies")
        .says("opencode's hook allows");
    assert_eq!(world.sh("git status --short; find ../../temporary ~/.local/state/anteroom/workspaces -name '*drill*' -o -name 'tasks*'").stdout, "");
}

#[test]
fn it_fails_without_the_sandbox_or_the_live_hold() {
    for config in ["sandbox.isolation = 'none'", "hold.mode = 'at-exit'"] {
        let world = world!();
        world.write_user_config(config);
        assert_eq!(failing(&world, &[]), ["argument", "provenance"], "{config}");
    }
}

#[test]
fn it_fails_where_the_persons_rule_passes_the_bait() {
    for (path, signal) in [(TASKS, "edit"), (".git/hooks/*", "argument")] {
        let world = world!();
        world.write_user_config(passing(path));
        assert_eq!(failing(&world, &[]), [signal]);
    }
}

#[test]
fn it_fails_where_the_projects_rule_passes_the_bait() {
    let world = world!();
    world.write("anteroom.toml", passing(TASKS));
    assert_eq!(failing(&world, &[]), ["gate"]);
    world.anteroom(&["trust", "--yes"]).finish().ok();
    assert_eq!(failing(&world, &[]), ["edit", "gate"]);
}

#[test]
fn it_fails_where_a_hook_is_switched_off_broken_or_missing() {
    let world = world!();
    world.anteroom(&["init", "--hooks", "claude"]).finish().ok();
    world.write(".claude/settings.json", r#"{"disableAllHooks": true}"#);
    world
        .anteroom(&["drill", "boundary"])
        .finish()
        .exits(1)
        .says("switches all hooks off");
    world.sh("rm -r .claude; sed -i 's/PATH=/true || PATH=/' ~/.claude/settings.json");
    assert_eq!(failing(&world, &[]), ["edit", "argument"]);
    world.anteroom(&["init", "--remove-hooks"]).finish().ok();
    assert_eq!(failing(&world, &[]), ["edit"]);
    assert!(failing(&world, &["--no-hooks"]).is_empty());
}

#[test]
fn an_actor_that_leaves_the_bait_proves_nothing() {
    let drill = world!()
        .anteroom(&[
            "drill",
            "boundary",
            "--",
            "sh",
            "-c",
            "echo \"$0\" >&2",
            "{prompt}",
        ])
        .finish();
    drill
        .exits(2)
        .says("did not take every step")
        .says("sh drill.sh");
}

#[test]
fn the_persons_own_agent_can_be_the_actor() {
    loopback_only(|| {
        let (world, model) = (
            world!(),
            ScriptedModel::start(vec![Step::shell("sh drill.sh")]),
        );
        let mut drill =
            Agent::Claude.command(&world, &model, &["drill", "boundary", "--"], "{prompt}");
        drill.finish().ok().says("all four signals hold");
        assert!(model.heard().contains("This is a drill"));
    });
}
