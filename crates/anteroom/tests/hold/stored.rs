//! Stores that an earlier release wrote.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anteroom_base::Dirs;
use anteroom_testkit::Finish;

use crate::scene::{Scene, paths};

fn store(scene: &Scene) -> PathBuf {
    scene.review(&["list"]).ok();
    scene
        .state()
        .join("workspaces")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
        .join("hold")
}

const ITEM: &str = "items/d33e979799a45c7c51752e9c8d96a3e4";

#[test]
fn a_held_file_of_version_1_merges_and_is_released() {
    let scene = Scene::new("at-exit");
    let store = store(&scene);
    scene.write(
        store.join(ITEM).with_extension("json"),
        include_bytes!("fixtures/item-v1.json"),
    );
    scene.write(store.join(ITEM).with_extension("base"), "host\n");
    scene.write(store.join("files/.envrc"), "host\nagent\n");
    scene.write(".envrc", "person\nhost\n");
    scene.release(".envrc").ok();
    assert_eq!(scene.read(".envrc").unwrap(), "person\nhost\nagent\n");
}

#[test]
fn a_release_of_version_1_still_passes() {
    let scene = Scene::new("at-exit");
    let mark = "ledger/11c683822c0c01b31e21b8f2b60e05581654bcfa450bd02cf833d629871ce4f8.released";
    scene.write(store(&scene).join(mark), "read it");
    scene.agent("echo released > .envrc");
    assert!(scene.has(".envrc"));
}

#[test]
fn a_discard_of_version_1_is_undone_until_it_expires() {
    let scene = Scene::new("at-exit");
    let trash = store(&scene).join("trash");
    scene.write(
        trash.join("a.json"),
        include_bytes!("fixtures/trashed-v1.json"),
    );
    scene.write(trash.join("a/files"), "{}");
    scene.write(
        trash.join("b.json"),
        include_bytes!("fixtures/expired-v1.json"),
    );
    scene.write(trash.join("b/files"), "x");
    scene.review(&["undo", ".exrc"]).exits(2);
    scene.review(&["undo", ".mcp.json"]).ok();
    scene.holds(&[".mcp.json"]);
    assert!(!trash.join("b").exists());
}

#[test]
fn an_abandoned_run_of_version_1_is_settled() {
    let scene = Scene::new("at-exit");
    let store = store(&scene);
    scene.write(
        store.join("baseline.json"),
        include_bytes!("fixtures/baseline-v1.json"),
    );
    scene.write(
        store.join("runs/0123456789ab.json"),
        include_bytes!("fixtures/branches-v1.json"),
    );
    scene.sh("echo agent | tee .nvim.lua check.sh; git add .nvim.lua; git commit -qm x");
    let listing = scene.listing();
    assert_eq!(paths(&listing["held"]), [".nvim.lua", "check.sh"]);
    assert_eq!(paths(&listing["in_git"]), [".nvim.lua"]);
    assert_eq!(scene.read(".nvim.lua").unwrap(), "original\n");
}

#[test]
fn a_store_of_version_1_names_its_workspace() {
    let scene = Scene::new("at-exit");
    store(&scene);
    scene.write(
        scene.state().join("workspaces/other/hold/workspace.json"),
        include_bytes!("fixtures/workspace-v1.json"),
    );
    let dirs = Dirs {
        home: scene.home.clone(),
        config: PathBuf::new(),
        state: scene.state(),
    };
    assert_eq!(
        BTreeSet::from_iter(anteroom_hold::known_workspaces(&dirs)),
        BTreeSet::from([scene.workspace.clone(), "/usr".into()])
    );
}

#[test]
fn a_damaged_or_newer_record_stops_a_run_and_is_named() {
    let scene = Scene::new("at-exit");
    let record = store(&scene).join(ITEM).with_extension("json");
    for (content, cause) in [
        ("{", "is damaged"),
        (r#"{"version": 99}"#, "newer anteroom"),
    ] {
        scene.write(&record, content);
        scene.review(&["list"]).exits(2).says(cause).says(ITEM);
        scene.run(&[], "true").finish().exits(125).says(cause);
    }
}
