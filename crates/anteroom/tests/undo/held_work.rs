//! Held work stays with its project, and reaches the host whole or not at all.

use anteroom_testkit::{Finish, Finished};

use crate::project::{host_after, undo};
use crate::scene::Scene;

fn in_folder(scene: &Scene, folder: &str, arguments: &[&str]) -> Finished {
    scene
        .anteroom(arguments)
        .current_dir(scene.home.join(folder))
        .finish()
}

fn with_held_work() -> Scene {
    let scene = Scene::new("live");
    scene.write("notes.txt", "mine");
    scene.commit();
    scene.agent("echo agent-work > .envrc; rm notes.txt");
    scene
}

#[test]
fn held_files_and_undo_follow_a_project_that_is_renamed_or_moved_to_another_disk() {
    for moving in [
        "mv ~/project ~/moved",
        "cp -a ~/project ~/moved; rm -r ~/project",
    ] {
        let scene = with_held_work();
        scene.sh(moving);
        in_folder(&scene, "moved", &["review", "diff"])
            .exits(1)
            .says("+agent-work");
        in_folder(&scene, "moved", &["undo", "--yes", "notes.txt"]).ok();
        assert_eq!(
            scene.read(scene.home.join("moved/notes.txt")).unwrap(),
            "mine"
        );
    }
}

#[test]
fn a_project_that_is_renamed_during_a_run_keeps_what_the_run_holds() {
    let scene = with_held_work();
    let run = scene.paused("true", "echo later > .mcp.json");
    scene.sh("mv ~/project ~/moved");
    in_folder(&scene, "moved", &["review", "list"]).says(".envrc");
    run.resume();
    in_folder(&scene, "moved", &["review", "list"])
        .says(".envrc")
        .says(".mcp.json");
}

#[test]
fn a_copy_of_a_project_does_not_take_its_held_files() {
    let scene = with_held_work();
    scene.sh("cp -a ~/project ~/copy");
    in_folder(&scene, "copy", &["review", "list"]).ok();
    scene.holds(&[".envrc"]);
}

#[test]
fn another_repository_at_the_same_path_inherits_nothing_and_the_first_loses_nothing() {
    let other = "git init -q; git commit -q --allow-empty -m other";
    let scene = with_held_work();
    scene.sh(&format!(
        "cd; mv project first; mkdir project; cd project; {other}"
    ));
    scene.agent("test ! -e .envrc").says("review adopt");
    undo(&scene, &[]).ok().says("No run");
    in_folder(&scene, "first", &["review", "list"]).says(".envrc");

    let scene = with_held_work();
    scene.sh(&format!("rm -rf .git; {other}"));
    scene.review(&["list"]).ok().says("1 held item");
    let id = scene.review(&["adopt", "--json"]).ok().json()["stranded"][0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    scene.review(&["adopt", "nothing"]).exits(2);
    scene.review(&["adopt", &id]).ok();
    scene.holds(&[".envrc"]);
}

#[test]
fn a_project_that_cannot_be_recognised_in_its_new_place_is_named_by_a_sweep() {
    let scene = with_held_work();
    scene.sh("rm -rf .git; cp -a ~/project ~/moved; rm -r ~/project");
    in_folder(&scene, "moved", &["runs", "sweep"])
        .ok()
        .says("home/project left 1 held item");
}

#[test]
fn what_a_damaged_record_held_is_found_again_once_that_is_moved_away() {
    let scene = Scene::new("live");
    scene.write("package.json", r#"{"version": "1"}"#);
    scene.agent(r#"echo x > .envrc; mkdir -p node_modules/a; echo x > node_modules/a/index.js; echo '{"version": "1", "scripts": {"postinstall": "x"}}' > package.json"#);
    scene
        .sh("cd ~/.local/state/anteroom/workspaces/*/hold/items; for record in *.json; do : > $record; done");
    scene.review(&["list"]).exits(2).says("move it away");
    scene.write("package.json", r#"{"version": "2"}"#);
    scene.sh("rm ~/.local/state/anteroom/workspaces/*/hold/items/*.json");
    scene.agent("cat .envrc node_modules/a/index.js");
    scene.holds(&[".envrc", "node_modules", "package.json"]);
    assert_eq!(scene.read("package.json").unwrap(), r#"{"version": "2"}"#);
}

#[test]
fn a_folder_of_discards_is_held_again() {
    let scene = Scene::new("live");
    scene.agent(
        "mkdir -p .github/workflows; echo 1 > .github/workflows/a.yml; echo 2 > .github/workflows/b.yml",
    );
    scene.review(&["discard", ".github"]).ok();
    scene.review(&["undo", ".github"]).ok();
    scene.holds(&[".github/workflows/a.yml", ".github/workflows/b.yml"]);
}

#[test]
fn a_folder_is_released_only_as_it_was_shown() {
    let scene = Scene::new("live");
    scene.agent("mkdir node_modules; echo seen > node_modules/a.js");
    scene.review(&["diff"]);
    scene.agent("touch -r node_modules/a.js /tmp/time; echo else > node_modules/a.js; touch -r /tmp/time node_modules/a.js");
    let release = || scene.review(&["release", "node_modules", "--as-is", "--reason", "x"]);
    release().exits(2).says("changed after it was shown");
    assert!(!scene.has("node_modules"));
    scene.review(&["diff"]);
    release().ok();
    assert_eq!(scene.read("node_modules/a.js").unwrap(), "else\n");
}

#[test]
fn a_folder_that_does_not_fit_on_the_host_leaves_it_as_it_was() {
    let scene = Scene::new("live");
    let setup = r#"mount -t tmpfs -o size=256k none . && cd "$PWD" && mkdir node_modules && echo old | tee node_modules/a node_modules/b"#;
    let mut host = host_after(&scene, setup);
    host.sh("$ANTEROOM run sh -ec 'cd node_modules; rm a; echo new > b; head -c 1M /dev/zero > c'");
    host.attempt("$ANTEROOM review release node_modules --as-is --reason x")
        .exits(2)
        .says("free some space");
    assert_eq!(
        host.sh("ls -A . node_modules; cat node_modules/*"),
        ".:\nnode_modules\n\nnode_modules:\na\nb\nold\nold\n"
    );
    host.sh(
        "$ANTEROOM run rm node_modules/c; $ANTEROOM review release node_modules --as-is --reason x",
    );
    assert_eq!(
        host.sh("ls -A . node_modules; cat node_modules/*"),
        ".:\nnode_modules\n\nnode_modules:\nb\nnew\n"
    );
}

#[test]
fn a_rebuild_that_fails_leaves_the_hosts_environment_as_it_was() {
    let scene = Scene::new("live");
    scene.write("package.json", "{}");
    scene.write("node_modules/a/index.js", "host");
    scene.write(
        scene.home.join("bin/npm"),
        "#!/bin/sh\nrm -r node_modules/a; echo x > node_modules/half; exit 1\n",
    );
    scene.sh("chmod +x ~/bin/npm");
    scene.agent("echo x > node_modules/new.js");
    let mut release = scene.anteroom(&["review", "release", "node_modules", "--reason", "x"]);
    release
        .env(
            "PATH",
            format!("{}/bin:/usr/bin:/bin", scene.home.display()),
        )
        .finish()
        .exits(2)
        .says("still held");
    assert_eq!(
        scene.sh("find node_modules -type f; ls -A").stdout,
        "node_modules/a/index.js\n.git\nnode_modules\npackage.json\n"
    );
    scene.holds(&["node_modules"]);
}

#[test]
fn a_venv_in_a_source_folder_does_not_swallow_the_source() {
    let scene = Scene::new("live");
    scene.write("backend/main.py", "old\n");
    scene.write("env/settings.py", "old\n");
    scene.agent(
        "mkdir fresh; for folder in backend env fresh; do python3 -m venv --without-pip $folder; done
        mkdir fresh/app; echo new | tee backend/main.py backend/added.py env/settings.py fresh/main.py fresh/app/views.py
        fresh/bin/python -c pass",
    );
    let sources =
        "cat backend/main.py backend/added.py env/settings.py fresh/main.py fresh/app/views.py";
    assert_eq!(scene.sh(sources).stdout, "new\n".repeat(5));
    scene.sh("! ls */pyvenv.cfg && ! ls */bin/python");
    scene.review(&["release", "--all", "--reason", "x"]).ok();
    assert_eq!(
        scene
            .sh(&format!("backend/bin/python -c pass; {sources}"))
            .stdout,
        "new\n".repeat(5)
    );
    scene.agent(
        "rm backend/main.py; echo x > backend/lib/planted.pth; echo newer > backend/added.py",
    );
    scene.holds(&["backend/lib"]);
    undo(&scene, &[]).ok();
    assert_eq!(scene.sh(sources).stdout, "new\n".repeat(5));
}
