//! `attest`, `gate`, the CI recipes and `drill boundary`, end to end.

mod approvals;
mod attest;
mod drill;
mod forges;
mod formats;
mod repositories;
mod statements;
mod stored;
mod surfaces;

use anteroom_testkit::{Finish, Finished, World, world};
use serde_json::Value;

const TASKS: &str = ".vscode/tasks.json";

/// A repository whose `main` is what `script` makes, with the branch `work` checked out.
fn based_on(script: &str) -> World {
    let world = world!();
    commit(&world, &format!("echo hello > README.md; {script}"));
    world.sh("git checkout -qb work");
    world
}

/// The base lists two signers, `author` and `reviewer`. The key of `outsider` is not listed.
fn team(policy: &str) -> World {
    based_on(&format!(
        r#"for name in author reviewer outsider; do ssh-keygen -q -t ed25519 -N '' -f ~/$name; done
        cat > anteroom.toml <<END
{policy}
[gate.signers]
author = {{ keys = ["$(cat ~/author.pub)"], emails = ["Test@example.test"] }}
reviewer = {{ keys = ["$(cat ~/reviewer.pub)"], emails = ["reviewer@example.test"] }}
END"#
    ))
}

fn commit(world: &World, script: &str) {
    world.sh(&format!(
        "{script}\ngit add -A; git commit -q --allow-empty -m change"
    ));
}

fn commit_tasks(world: &World, content: &str) {
    world.write(TASKS, content);
    commit(world, "");
}

fn head(world: &World) -> String {
    world.sh("git rev-parse HEAD").stdout.trim().to_owned()
}

fn gate(world: &World, flags: &[&str]) -> Finished {
    world
        .anteroom(&[&["gate", "--base", "main"], flags].concat())
        .finish()
}

fn attest(world: &World, key: &str, flags: &[&str]) -> Finished {
    world
        .anteroom(&["attest", "--key"])
        .arg(world.home.join(key))
        .args(flags)
        .finish()
}

/// Releases the editor's tasks, and commits the statement under the signer's own address.
fn release_tasks(world: &World, key: &str) {
    attest(
        world,
        key,
        &["--release", TASKS, "--reason", "it only prints"],
    )
    .ok();
    world.sh(&format!(
        "git add -A; git -c user.email={key}@example.test commit -qm attest"
    ));
}

/// The paths that wait for a release, with the exit code checked against them.
#[track_caller]
fn waiting(world: &World) -> Vec<String> {
    let finished = gate(world, &["--json"]);
    let report = finished.json();
    let waiting = report["surfaces"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|surface| surface["release"].is_null());
    let paths: Vec<_> = waiting
        .map(|surface| surface["path"].as_str().unwrap().to_owned())
        .collect();
    finished.exits(i32::from(!paths.is_empty()));
    paths
}

#[track_caller]
fn origin<'a>(report: &'a Value, path: &str) -> &'a Value {
    let file = report["files"]
        .as_array()
        .unwrap()
        .iter()
        .find(|file| file["path"] == path);
    &file.unwrap_or_else(|| panic!("no {path} in {report:#}"))["origin"]
}
