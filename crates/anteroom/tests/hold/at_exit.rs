//! What is particular to `--hold at-exit`.

use anteroom_testkit::Finish;

use crate::scene::{Scene, paths};

#[test]
fn a_workspace_takes_one_run_at_a_time() {
    let scene = Scene::new("at-exit");
    let first = scene.paused("echo x > .envrc", "test -f .envrc");
    for mode in ["at-exit", "live"] {
        scene
            .run(&["--hold", mode], "true")
            .finish()
            .exits(125)
            .says("one run per workspace");
    }
    scene.holds(&[]);
    first.resume().ok();
    scene.holds(&[".envrc"]);
}

#[test]
fn an_abandoned_baseline_is_settled_by_the_next_run_or_review() {
    let scene = Scene::new("at-exit");
    scene.write(".envrc", "original");
    scene.paused("echo x > .envrc", "").kill();
    assert_eq!(scene.read(".envrc").unwrap(), "x\n");
    scene
        .agent("cat .envrc")
        .says("original")
        .says("an earlier run was killed");

    scene.paused("git config core.pager x", "").kill();
    scene
        .review(&["list"])
        .says("core.pager")
        .says(".envrc")
        .says("author unknown");
    scene.sh("! git config core.pager");
}

#[test]
fn closing_or_replacing_a_folder_hides_nothing() {
    let scene = Scene::new("at-exit");
    for path in [".vscode/tasks.json", ".husky/pre-commit", ".envrc"] {
        scene.write(path, "original");
    }
    scene.agent(
        "mkdir closed; echo x > closed/.envrc; chmod 0 closed/.envrc; chmod 100 closed
        rm -r .vscode .husky .envrc; ln -s closed .vscode; echo x > .husky; mkdir .envrc; echo x > .envrc/a",
    );
    assert!(!scene.has("closed/.envrc"));
    for path in [".vscode/tasks.json", ".husky/pre-commit", ".envrc"] {
        assert_eq!(scene.read(path).unwrap(), "original");
    }
    assert!(scene.held().contains(&"closed/.envrc".to_owned()));
}

#[test]
fn an_environment_is_only_flagged() {
    let scene = Scene::new("at-exit");
    let receipt = scene.receipt_of("mkdir -p node_modules/a v/bin v/lib; echo x | tee node_modules/a/.envrc v/pyvenv.cfg v/bin/python v/lib/a.pth");
    assert_eq!(paths(&receipt["flagged"]), ["node_modules", "v"]);
    scene.holds(&[]);
    assert!(paths(&scene.receipt_of("true")["flagged"]).is_empty());
}

#[test]
fn a_newer_change_does_not_destroy_the_one_that_was_held() {
    let scene = Scene::new("at-exit");
    scene.agent("echo first > .envrc");
    scene.agent("echo second > .envrc");
    scene
        .review(&["undo", "--list"])
        .says("replaced by a newer change");
}

#[test]
fn a_run_without_isolation_holds_at_exit() {
    let scene = Scene::new("at-exit");
    scene
        .run(&["--isolation", "none"], "echo x > .envrc")
        .finish()
        .ok()
        .says("at-exit");
    assert!(!scene.has(".envrc"));
    scene.holds(&[".envrc"]);
}
