//! State that an earlier release wrote.

use std::path::PathBuf;

use anteroom_testkit::fake_secret;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::project::undo;
use crate::scene::Scene;

fn store(scene: &Scene) -> PathBuf {
    scene.review(&["list"]).ok();
    scene
        .sh("ls -d ~/.local/state/anteroom/workspaces/*/hold")
        .stdout
        .trim()
        .into()
}

/// Holds `agent` at `path` as version 1 of the store did, over the stand-in `base`.
fn hold_as_version_1(
    scene: &Scene,
    store: &std::path::Path,
    path: &str,
    base: &str,
    agent: Option<&str>,
) {
    let mut item: serde_json::Value =
        serde_json::from_str(include_str!("../hold/fixtures/item-v1.json")).unwrap();
    item["path"] = json!(path);
    item["base"]["sha256"] = json!(hex::encode(Sha256::digest(base)));
    item["shown"] = json!(null);
    let record = store
        .join("items")
        .join(hex::encode(&Sha256::digest(path)[..16]));
    scene.write(record.with_extension("json"), item.to_string());
    scene.write(record.with_extension("base"), base);
    agent.inspect(|agent| drop(scene.write(store.join("files").join(path), agent)));
}

#[test]
fn hidden_files_that_version_1_held_are_released_with_their_values() {
    let (scene, live, old) = (Scene::new("live"), fake_secret(), fake_secret());
    let store = store(&scene);
    scene.write(".env", format!("API_TOKEN={live}\n# OLD_TOKEN={old}\n"));
    scene.write("server.key", &live);
    let base = "API_TOKEN=anteroom-hidden-value\n# anteroom-hidden-value\n";
    hold_as_version_1(
        &scene,
        &store,
        ".env",
        base,
        Some(&format!("# a note\n{base}NODE_OPTIONS=--inspect\n")),
    );
    let whole =
        "# anteroom-hidden-value: this file holds a secret, which anteroom hides from the agent\n";
    hold_as_version_1(&scene, &store, "server.key", whole, None);
    scene.review(&["release", "--all", "--reason", "x"]).ok();
    assert_eq!(
        scene.read(".env").unwrap(),
        format!("# a note\nAPI_TOKEN={live}\n# OLD_TOKEN={old}\nNODE_OPTIONS=--inspect\n")
    );
    assert!(!scene.has("server.key"));
}

#[test]
fn a_record_of_version_1_is_undone() {
    let scene = Scene::new("live");
    let record = store(&scene).join("undo/0123456789ab");
    scene.write(
        record.join("run.json"),
        include_str!("fixtures/run-v1.json"),
    );
    scene.write(record.join("log"), include_str!("fixtures/log-v1.jsonl"));
    scene.write(record.join("versions/0a0b0c0d-1"), "mine\n");
    scene.sh("mkdir new; echo agent | tee notes.txt run.sh new/file; chmod 644 notes.txt run.sh; touch -d @2000 notes.txt run.sh");
    undo(&scene, &[]).ok();
    assert_eq!(
        scene
            .sh("cat notes.txt old/file; stat -c '%a %Y' notes.txt run.sh")
            .stdout,
        "mine\nagent\n600 1000\n755 2000\n"
    );
}
