//! Releasing, discarding and undoing.

use anteroom_testkit::{Finish, Terminal};

use crate::scene::Scene;

in_both_modes!(
    a_discard_can_be_undone,
    a_newer_host_edit_is_merged,
    a_conflict_is_reported_and_overwrites_nothing,
    released_content_passes_at_that_path_alone,
);

fn a_discard_can_be_undone(scene: &Scene) {
    scene.agent("echo x > .envrc");
    scene.review(&["discard", ".envrc"]).ok().says("14 days");
    scene.review(&["list"]).ok().says("Nothing is held");
    scene.review(&["undo", "--list"]).ok().says(".envrc");
    scene.review(&["undo", ".envrc"]).ok();
    scene.release(".envrc").ok();
    assert_eq!(scene.read(".envrc").unwrap(), "x\n");
    scene
        .review(&["undo"])
        .exits(2)
        .says("nothing was discarded");
}

fn a_newer_host_edit_is_merged(scene: &Scene) {
    scene.write(".envrc", "a\nb\nc\nd\n");
    scene.agent("sed -i s/d/agent/ .envrc");
    scene.write(".envrc", "person\nb\nc\nd\n");
    scene.release(".envrc").ok();
    assert_eq!(scene.read(".envrc").unwrap(), "person\nb\nc\nagent\n");
}

fn a_conflict_is_reported_and_overwrites_nothing(scene: &Scene) {
    scene.write(".envrc", "a\n");
    scene.agent("echo agent > .envrc");
    scene.write(".envrc", "person\n");
    scene.review(&["list"]).says("conflict");
    scene.release(".envrc").exits(2).says("newer edit");
    assert_eq!(scene.read(".envrc").unwrap(), "person\n");
    scene.holds(&[".envrc"]);
}

fn released_content_passes_at_that_path_alone(scene: &Scene) {
    scene.agent("echo x > .envrc");
    scene.release(".envrc").ok();
    scene.sh("rm .envrc");
    scene.agent("mkdir sub; echo x | tee .envrc sub/.envrc");
    scene.holds(&["sub/.envrc"]);
}

#[test]
fn a_purge_ends_the_time_to_undo() {
    let scene = Scene::new("live");
    scene.agent("echo x | tee .envrc .mcp.json");
    scene.review(&["discard", ".envrc"]).ok();
    scene.review(&["purge"]).ok().says("Purged .envrc");
    scene.review(&["undo", ".envrc"]).exits(2);
    scene.holds(&[".mcp.json"]);
}

#[test]
fn a_release_is_of_the_content_that_was_shown() {
    let scene = Scene::new("live");
    scene.agent("echo harmless > .envrc");
    let hash = scene.listing()["held"][0]["sha256"]
        .as_str()
        .unwrap()
        .to_owned();
    scene.review(&["diff", ".envrc"]).says("+harmless");
    scene.agent("echo swapped > .envrc");
    scene
        .release(".envrc")
        .exits(2)
        .says("changed after it was shown");
    scene.review(&["diff", ".envrc"]).says("+swapped");
    scene
        .review(&["release", ".envrc", "--reason", "x", "--sha256", &hash])
        .exits(2);
    scene.release(".envrc").ok();
}

#[test]
fn review_works_during_a_run_and_the_next_run_sees_what_is_held() {
    let scene = Scene::new("live");
    scene.agent("echo earlier > .nvim.lua");
    let run = scene.paused(
        "echo x | tee .envrc .mcp.json > /dev/null",
        "cat .envrc .nvim.lua; while test -e .mcp.json; do sleep 0.05; done",
    );
    anteroom_testkit::wait_for("three items", || (scene.held().len() == 3).then_some(()));
    scene.release(".envrc").ok();
    scene.review(&["discard", ".mcp.json"]).ok();
    assert_eq!(scene.read(".envrc").unwrap(), "x\n");
    assert_eq!(run.resume().ok().stdout, "x\nearlier\n");
    scene.holds(&[".nvim.lua"]);
}

#[test]
fn a_release_is_journalled_with_its_reason() {
    let scene = Scene::new("at-exit");
    scene.agent("echo x > .envrc");
    scene
        .review(&["release", ".envrc"])
        .exits(2)
        .says("--reason");
    scene
        .review(&["release", ".envrc", "--reason", " "])
        .exits(2)
        .says("--reason");
    scene
        .release("absent")
        .exits(2)
        .says("nothing is held at absent");
    scene
        .review(&["release", ".envrc", "--reason", "it only sets PATH"])
        .ok();
    scene
        .anteroom(&["audit", "export"])
        .finish()
        .ok()
        .says("it only sets PATH");
}

#[test]
fn names_and_content_are_shown_escaped() {
    let scene = Scene::new("at-exit");
    let run = scene
        .agent(r#"printf 'a\033[2J\342\200\256b\r\n' > "$(printf '.git/hooks/x\033[1m\377')""#);
    for shown in [
        run,
        scene.review(&["list"]),
        scene.review(&["diff"]).says(r"+a\u{1b}[2J\u{202e}b\r"),
    ] {
        shown
            .says(r"x\u{1b}[1m\xff")
            .never_says("\u{1b}")
            .never_says("\u{202e}");
    }
}

#[test]
fn a_diff_is_coloured_where_colour_is_wanted() {
    let scene = Scene::new("at-exit");
    scene.write(".envrc", "old\n");
    scene.agent("echo new > .envrc");
    let coloured = scene
        .anteroom(&["review", "diff"])
        .env("CLICOLOR_FORCE", "1")
        .finish();
    coloured.says("\u{1b}[31m-old").says("\u{1b}[32m+new");
}

#[test]
fn a_path_may_be_typed_from_a_subfolder_or_name_a_folder() {
    let scene = Scene::new("at-exit");
    scene.agent(
        "mkdir -p a/.vscode; echo x | tee a/.envrc a/.vscode/tasks.json a/.vscode/launch.json .mcp.json",
    );
    let in_a = |path| {
        scene
            .anteroom(&["review", "discard", path])
            .current_dir(scene.workspace.join("a"))
            .finish()
            .ok()
    };
    in_a("./.envrc");
    in_a("a/.vscode/");
    scene
        .anteroom(&["review", "discard", "."])
        .current_dir(scene.workspace.join("a"))
        .finish()
        .exits(2);
    scene.holds(&[".mcp.json"]);
}

#[test]
fn a_run_on_a_terminal_offers_a_review_with_one_key_for_each_item() {
    let scene = Scene::new("at-exit");
    let terminal = Terminal::open(&scene);
    terminal
        .enter("anteroom run sh -c 'echo x | tee .envrc .exrc .mcp.json .nvim.lua; exit 3'; echo status=$?");
    terminal.expect("Review the held files now?");
    terminal.press("y");
    for (number, key) in [(1, "r"), (2, "s"), (3, "d")] {
        anteroom_testkit::wait_for("the next question", || {
            (terminal.screen().matches("[q]uit").count() == number).then_some(())
        });
        terminal.press(key);
    }
    let screen = terminal.expect("status=3");
    assert!(
        screen.contains("direnv") && screen.contains(".nvim.lua, the same"),
        "{screen}"
    );
    assert!(scene.has(".envrc") && !scene.has(".mcp.json"));
    scene.holds(&[".exrc", ".nvim.lua"]);
}
