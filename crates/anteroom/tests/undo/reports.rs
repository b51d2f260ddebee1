//! What the receipt, `runs diff` and `scan` say of a run's changes.

use anteroom_testkit::{Finish, fake_secret};
use serde_json::json;

use crate::project::{lived_in, undo};
use crate::scene::{Scene, paths};
use crate::session::Session;

in_both_modes!(
    destruction_stands_out_with_the_command_that_undoes_it,
    the_diff_is_a_patch_that_git_applies
);

fn destruction_stands_out_with_the_command_that_undoes_it(scene: &Scene) {
    lived_in(scene);
    scene
        .agent("echo x > notes.txt")
        .says("1 old version (10 B) kept")
        .says("--purge")
        .never_says("removed  ");
    let receipt = scene.receipt_of("git branch -qD feature; git stash drop -q");
    assert_eq!(
        receipt["lost"],
        json!({"repository": false, "branches": ["feature"], "tags": [], "stashes": 1, "commits": 1})
    );
    undo(scene, &[]).ok();
    scene.sh("mkdir many; cd many; seq 30 | xargs touch");
    let ended = scene
        .agent("rm -rf many .git")
        .says("the repository in .git")
        .says("branches feature, main")
        .says("30 files");
    let command = ended
        .stderr
        .split('`')
        .find(|words| words.starts_with("anteroom undo --run"))
        .unwrap();
    undo(scene, &command.split(' ').skip(2).collect::<Vec<_>>()).ok();
    scene.sh("git rev-parse feature; test -f many/30");
}

fn the_diff_is_a_patch_that_git_applies(scene: &Scene) {
    lived_in(scene);
    scene.sh(r"printf 'a\r\nb' > 'dos file'; cp -a . ../copy");
    scene.agent(r"echo more >> notes.txt; rm debug.log; echo new > née; mv src lib; chmod 644 run.sh; printf 'a\r\nc' > 'dos file'; git add -A");
    scene.sh("echo later > unrelated");
    let patch = scene
        .anteroom(&["runs", "diff"])
        .finish()
        .ok()
        .says("+more")
        .never_says(".git/")
        .never_says("unrelated")
        .stdout;
    scene
        .command("git")
        .arg("apply")
        .current_dir(scene.home.join("copy"))
        .feed(&patch)
        .ok();
    scene.sh("diff -r -x .git -x unrelated . ../copy; test ! -x ../copy/run.sh");
    scene
        .anteroom(&["runs", "diff", "--stat"])
        .finish()
        .ok()
        .says("notes.txt")
        .never_says("+more");

    // A later run does not change what the first one did.
    let first = scene
        .anteroom(&["runs", "diff", "--json"])
        .finish()
        .ok()
        .json()["run"]
        .as_str()
        .unwrap()
        .to_owned();
    scene.agent("echo again > notes.txt");
    assert_eq!(
        scene
            .anteroom(&["runs", "diff", &first])
            .current_dir(&scene.home)
            .finish()
            .ok()
            .stdout,
        patch
    );
}

#[test]
fn the_diff_shows_no_hidden_value_and_no_control_character() {
    let (scene, secret) = (Scene::new("live"), fake_secret());
    scene.write(".env", format!("API_TOKEN={secret}\nPORT=1\n"));
    scene
        .agent(r#"sed -i s/PORT=1/PORT=2/ .env; printf '\033[2J\n' > "$(printf 'a\033b')"; echo x > .envrc"#);
    scene
        .anteroom(&["runs", "diff"])
        .finish()
        .ok()
        .says("+PORT=2")
        .says("Still held")
        .never_says(&secret)
        .never_says("\x1b");
}

#[test]
fn moved_folders_have_their_new_name_and_temporary_files_are_counted() {
    let scene = Scene::new("live");
    scene.sh("mkdir old armed; echo x | tee old/a armed/a armed/package.json notes.txt");
    scene.write("armed/package.json", "{}");
    let script = "mv old between; mv between new; mv armed also; for n in 1 2; do echo $n > notes.tmp.$n; mv notes.tmp.$n notes.txt; done";
    let ended = scene
        .agent(script)
        .says("new/ (was old/)")
        .says("also/ (was armed/)")
        .says("2 temporary files");
    ended
        .never_says("notes.tmp")
        .never_says("(removed)")
        .never_says("between")
        .never_says("yours");
}

#[test]
fn another_runs_edits_are_not_called_the_persons() {
    let scene = Scene::new("live");
    scene.sh("echo x | tee theirs removed");
    let receipt = scene.root.join("receipt.json");
    let mut run = Session::with(&scene, &["--receipt", receipt.to_str().unwrap()]);
    run.sh("ls");
    scene.agent("echo other > theirs; rm removed; echo other > added");
    scene.write("mine", "x");
    run.until("cat mine");
    run.end();
    let receipt: serde_json::Value = serde_json::from_str(&scene.read(receipt).unwrap()).unwrap();
    assert_eq!(paths(&receipt["changed_on_host"]), ["mine"]);
    assert_eq!(
        paths(&receipt["changed_by_other_runs"]),
        ["added", "removed", "theirs"]
    );
}

#[test]
fn a_secret_in_a_renamed_folder_is_on_the_receipt() {
    let (scene, secret) = (Scene::new("live"), fake_secret());
    scene.write("notes", &secret);
    let mut run = scene.run(&[], "mkdir first; cp notes first/log; mv first out");
    run.env("DEPLOY_TOKEN", &secret)
        .finish()
        .ok()
        .says("left in out/log");
}

#[test]
fn scan_and_scrub_reach_kept_versions() {
    let (scene, secret) = (Scene::new("live"), fake_secret());
    scene.write("notes", format!("the token is {secret}\n"));
    scene.agent("rm notes");
    let file = scene.write(scene.root.join("secret"), &secret);
    let state = scene.state();
    let arguments = [
        "--secret-file",
        file.to_str().unwrap(),
        state.to_str().unwrap(),
    ];
    scene
        .anteroom(&[&["scan"], &arguments[..]].concat())
        .finish()
        .exits(1)
        .says("versions");
    scene
        .anteroom(&[&["scrub", "--yes"], &arguments[..]].concat())
        .finish();
    undo(&scene, &[]).ok();
    scene
        .sh("cat notes")
        .says("the token is")
        .never_says(&secret);
}
