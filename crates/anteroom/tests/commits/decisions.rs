//! Releasing and discarding, where commits wait.

use anteroom_testkit::{Finish, Terminal};

use crate::host::{COMMIT_HELD, reaches_payload, start, subjects};
use crate::scene::Scene;

fn live() -> Scene {
    let scene = Scene::new("live");
    start(&scene);
    scene
}

#[test]
fn a_release_covers_the_versions_that_its_diff_showed_and_no_later_one() {
    let scene = live();
    scene.agent(&format!(
        "{COMMIT_HELD}; echo true > .envrc; git commit -qam harmless"
    ));
    scene
        .review(&["diff"])
        .says("also lets git have this version")
        .says("+touch payload");
    scene.agent(
        "echo unseen > .envrc; git commit -qam unseen; echo true > .envrc; git commit -qam again",
    );
    scene.release(".envrc").ok();
    assert_eq!(subjects(&scene, "main"), "harmless held work");
    scene.holds(&[".git/refs/heads/main"]);
    scene.review(&["diff"]).says("+unseen");
    scene.release(".git/refs/heads/main").ok();
    assert_eq!(subjects(&scene, "main"), "again unseen harmless held work");
}

#[test]
fn a_discard_unstages_and_can_rewrite_the_commits_without_the_file() {
    let scene = live();
    scene.agent(&format!("{COMMIT_HELD}; echo payload >> .envrc; git commit -qam only; echo c > c; git add c; git commit -qm last"));
    scene
        .review(&["discard", ".envrc"])
        .ok()
        .says("3 commits on main wait");
    scene.holds(&[".git/refs/heads/main"]);
    scene.review(&["discard", ".git/refs/heads/main"]).ok();
    scene.holds(&[]);
    assert_eq!(subjects(&scene, "main"), "last held work");
    assert!(!reaches_payload(&scene, "."));
    assert_eq!(scene.sh("git status -s").stdout, "");
    assert_eq!(
        scene.agent("git status -s; git log --format=%s -1").stdout,
        "last\n"
    );
}

#[test]
fn what_is_only_staged_or_stashed_is_an_item_and_can_be_dropped() {
    let scene = live();
    scene.agent(
        "echo payload > .envrc; git stash -qu; echo payload > .nvim.lua; git add -A; rm .nvim.lua",
    );
    scene.holds(&[".git/index", ".git/logs/refs/stash"]);
    scene.review(&["discard", "--all"]).ok();
    assert_eq!(scene.agent("git status -s; git stash list").stdout, "");
}

#[test]
fn one_key_releases_a_file_and_its_commits() {
    let scene = live();
    scene.agent(COMMIT_HELD);
    let terminal = Terminal::open(&scene);
    terminal.enter("anteroom review");
    assert!(terminal.expect("[q]uit").contains("1 commit on main waits"));
    terminal.enter("r");
    terminal.expect("Nothing is held");
    assert_eq!(subjects(&scene, "main"), "held work");
}

#[test]
fn a_rebase_that_the_person_aborts_is_over_for_the_agent() {
    let scene = live();
    scene.sh("git switch -qc topic; echo t > t; git add t; git commit -qm topic; git switch -q main; git commit -q --allow-empty -m on; git switch -q topic");
    scene
        .run(&[], "git rebase -q main --exec false")
        .finish()
        .exits(1);
    scene.sh("git rebase --abort");
    scene.agent("git rebase main");
    scene.holds(&[]);
}

#[test]
fn a_project_cannot_let_commits_pass_and_the_person_is_told_when_they_do() {
    let scene = live();
    scene.write("anteroom.toml", "hold.commits = 'pass'");
    scene.commit();
    scene.agent(COMMIT_HELD).says("waits for .envrc");
    let scene = live();
    scene.write_user_config("hold.commits = 'pass'");
    scene
        .agent(COMMIT_HELD)
        .says("weakened")
        .says("committed on main");
    scene.write_user_config("");
    scene.review(&["list"]).says("committed on main");
}
