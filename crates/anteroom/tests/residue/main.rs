//! `scan`, `scrub`, `drill residue` and the scan at the end of a run.

mod agents;
mod drill;
mod faults;
mod run;
mod scan;
mod scrub;
mod vault;

use std::process::Command;

use anteroom_testkit::{World, fake_secret};
use serde_json::Value;

/// A fresh secret, which `~/secrets` lists.
fn listed_secret(world: &World) -> String {
    let secret = fake_secret();
    world.write(world.home.join("secrets"), format!("{secret}\n"));
    secret
}

/// Runs a script in which `$ANTEROOM` sees no process but the script's own.
fn among_own_processes(world: &World, script: &str) -> Command {
    let mut command = world.command("unshare");
    command.args([
        "--map-root-user",
        "--pid",
        "--fork",
        "--mount-proc",
        "sh",
        "-ec",
        script,
    ]);
    command.env("ANTEROOM", &world.binary);
    command
}

/// A credential that a rule knows.
fn fake_token() -> String {
    format!(
        "dop_v1_{}",
        "0f1e2d3c4b5a6978".repeat(3) + &anteroom_base::secret::random_hex::<8>()
    )
}

fn paths(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item["path"].as_str().unwrap())
        .collect()
}
