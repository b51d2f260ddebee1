//! Slow work and stopped processes keep nobody else waiting. No test here is timed: each would hang.

use std::fs::File;

use anteroom_testkit::{Finish, Terminal, wait_for};

use crate::scene::Scene;
use crate::session::Session;

/// Takes the workspace's lock, as a process does that is stopped in the middle of a change.
fn lock(scene: &Scene) -> File {
    let path = scene
        .sh("ls ~/.local/state/anteroom/workspaces/*/hold/lock")
        .stdout;
    let file = File::open(path.trim()).unwrap();
    file.lock().unwrap();
    file
}

#[test]
fn while_a_write_waits_for_the_lock_the_view_is_read_and_the_writer_can_be_killed() {
    let scene = Scene::new("live");
    scene.sh("mkdir a b; echo text > a/file");
    let mut run = Session::start(&scene);
    run.sh("echo x > .envrc; cat a/file");
    let locked = lock(&scene);
    let is_waiting = "grep -q request_wait_answer /proc/$!/wchan";
    run.sh("touch b/first &");
    run.until(is_waiting);
    assert_eq!(run.sh("cat a/file; ls a"), "text\nfile\n");
    scene.review(&["list"]).exits(1).says(".envrc");
    run.attempt("kill $!; wait $!").exits(143);

    run.sh("touch b/second &");
    run.until(is_waiting);
    drop(locked);
    run.sh("wait $!");
    assert!(scene.has("b/second") && !scene.has("b/first"));
}

#[test]
fn a_suspended_run_holds_no_lock() {
    let scene = Scene::new("live");
    // The writer is in a session of its own, so that Ctrl-Z does not stop it.
    scene.write(
        "agent.sh",
        "setsid sh -c 'while :; do echo N=$((n += 1)) > .env; done' &\nsleep 1000",
    );
    let terminal = Terminal::open(&scene);
    terminal.enter("anteroom run sh agent.sh");
    for turn in 1..=6 {
        let before = scene.read(".env");
        wait_for("a save", || (scene.read(".env") != before).then_some(()));
        terminal.press("C-z");
        wait_for("the stop", || {
            (terminal.screen().matches("Stopped").count() >= turn).then_some(())
        });
        let path = scene
            .sh("ls ~/.local/state/anteroom/workspaces/*/hold/lock")
            .stdout;
        File::open(path.trim()).unwrap().try_lock().unwrap();
        scene
            .run(&[], &format!("echo {turn} > .envrc"))
            .finish()
            .ok();
        terminal.enter("fg");
    }
    terminal.press("C-c");
    terminal.expect("exited 130");
}

#[test]
fn a_large_environment_is_renamed_as_one_item_and_back() {
    let scene = Scene::new("live");
    scene.sh("for n in $(seq 30); do mkdir -p node_modules/p$n; (cd node_modules/p$n; seq 20 | xargs touch; echo {} > package.json); done");
    let count = |folder: &str| format!("test $(find {folder} -type f | wc -l) = 630");
    let script = format!(
        "echo agent > node_modules/p1/1; rm node_modules/p2/1; touch node_modules/new
        mv node_modules old; test ! -e node_modules; {}; grep agent old/p1/1; test ! -e old/p2/1",
        count("old")
    );
    scene.agent(&script);
    scene.holds(&["node_modules", "old"]);
    scene.sh(&format!(
        "{}; test ! -e old; test ! -s node_modules/p1/1",
        count("node_modules")
    ));
    scene.agent(&format!("mv old node_modules; {}", count("node_modules")));
    scene.holds(&["node_modules"]);
}

#[test]
fn a_folder_of_many_surfaces_moves_in_turns_and_arrives_whole() {
    let scene = Scene::new("live");
    scene.sh("for n in $(seq 60); do mkdir -p packages/p$n/src; echo {} > packages/p$n/package.json; echo $n > packages/p$n/src/a; done");
    let describe = |folder: &str| format!("cd {folder}; find . -type f -exec cksum {{}} + | sort");
    let before = scene.sh(&describe("packages")).stdout;
    assert_eq!(
        scene
            .agent(&format!(
                "mv packages libs; test ! -e packages; {}",
                describe("libs")
            ))
            .stdout,
        before
    );
    assert_eq!(
        scene
            .sh(&format!("test ! -e packages; {}", describe("libs")))
            .stdout,
        before
    );
    scene.holds(&[]);
}

#[test]
fn large_files_are_copied_aside_and_arrive_whole() {
    let scene = Scene::new("live");
    scene.sh("mkdir node_modules; head -c 20M /dev/urandom > ~/original; for name in written moved node_modules/edited linked; do cp ~/original $name; done; ln linked ~/other");
    let sum = scene.sh("cksum < ~/original").stdout;
    let script = "echo x | tee -a written node_modules/edited linked >/dev/null; mv moved node_modules/moved
        for name in written node_modules/moved node_modules/edited linked; do head -c 20M $name | cksum; done";
    assert_eq!(scene.agent(script).stdout, sum.repeat(4));
    crate::project::undo(&scene, &[]).ok();
    scene.sh("for name in written moved node_modules/edited linked ~/other; do cmp $name ~/original; done");
}
