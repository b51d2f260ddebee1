//! Scratch, manifests, and `anteroom runs`.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io::Write};

use anteroom_testkit::{Finish, Finished, World, world};
use rustix::process::Signal;
use serde_json::Value;

use crate::{has_scratch, last_run, runs, signal, start, text};

fn act(world: &World, action: &[&str], run: &Value) -> Finished {
    world
        .anteroom(&[&["runs"], action, &[text(&run["id"])]].concat())
        .finish()
}

fn abandon(world: &World) -> Value {
    let mut run = start(&mut world.run(&[], "echo evidence > /tmp/left; echo ready; sleep 600"));
    signal(&run, Signal::KILL);
    run.wait().unwrap();
    last_run(world)
}

fn manifest_of(world: &World, run: &Value) -> PathBuf {
    world
        .state()
        .join("runs")
        .join(text(&run["id"]))
        .join("manifest.json")
}

#[test]
fn scratch_is_private_tagged_and_gone_at_exit() {
    let world = world!();
    let script =
        "mktemp; mktemp -p /var/tmp >/dev/null; mkdir -p /tmp/a/b; chmod 0 /tmp/a; read go";
    let mut child = start(&mut world.run(&[], script));
    let run = last_run(&world);
    let folder = Path::new(text(&run["folder"]));
    assert_eq!(run["state"], "running");
    assert_eq!(run["owner"]["pid"], child.id());
    assert_eq!(run["preflight"]["checked"], true);
    assert!(folder.join("CACHEDIR.TAG").exists());
    for private in [folder, &world.state()] {
        assert_eq!(
            private.metadata().unwrap().permissions().mode() & 0o777,
            0o700
        );
    }
    act(&world, &["remove"], &run)
        .exits(2)
        .says("still running");

    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    Finished::from(child.wait_with_output().unwrap())
        .ok()
        .says("scratch   removed");
    assert!(!folder.exists());
    assert_eq!(
        act(&world, &["show", "--json"], &run).ok().json()["state"],
        "completed"
    );
}

#[test]
fn scratch_lies_outside_a_repository_of_dotfiles() {
    let world = world!();
    world.sh("git init -q ~");
    world.run(&[], "touch /tmp/file").finish().ok();
    let run = last_run(&world);
    assert!(text(&run["folder"]).starts_with("/var/tmp/") && !has_scratch(&run));
}

#[test]
fn the_receipt_file_is_json_and_the_agent_cannot_redirect_it() {
    let world = world!();
    let victim = world.write(world.root.join("victim"), "untouched");
    let script = format!("ln -s {} receipt.json; exit 3", victim.display());
    world
        .run(&["--receipt", "receipt.json"], &script)
        .finish()
        .exits(3);
    let receipt: Value = serde_json::from_str(&world.read("receipt.json").unwrap()).unwrap();
    assert_eq!(
        (
            &receipt["version"],
            &receipt["status"],
            &receipt["scratch"]["removed"]
        ),
        (&1.into(), &3.into(), &true.into())
    );
    assert_eq!(world.read(victim).unwrap(), "untouched");
}

#[test]
fn sweep_flags_an_abandoned_run_and_never_deletes_it() {
    let world = world!();
    world.write_user_config("retention = { run_days = 0, home_days = 0, log_days = 0 }");
    let run = abandon(&world);
    for _ in 0..2 {
        world
            .anteroom(&["runs", "sweep"])
            .finish()
            .exits(1)
            .says(text(&run["id"]));
    }
    assert!(
        fs::read_to_string(manifest_of(&world, &run))
            .unwrap()
            .contains("abandoned")
    );
    assert_eq!(
        world
            .read(format!("{}/tmp/left", text(&run["folder"])))
            .unwrap(),
        "evidence\n"
    );

    act(&world, &["remove"], &run).ok().says("not shredded");
    assert!(!has_scratch(&run) && runs(&world).is_empty());
}

#[test]
fn sweep_expires_logs_homes_and_records_each_after_its_period() {
    let world = world!();
    let sweep = || {
        world
            .anteroom(&["runs", "sweep", "--json"])
            .finish()
            .ok()
            .json()
    };
    world
        .run(
            &["--debug"],
            "mkdir -p ~/.claude/debug; touch ~/.claude/debug/log ~/cache",
        )
        .finish()
        .ok();
    assert_eq!(sweep()["expired_logs"], 0);

    world.sh("find ~/.local/state -name '*log' -o -name home.lock | xargs touch -d '8 days ago'");
    assert_eq!(sweep()["expired_logs"], 2);
    world.run(&[], "test -e ~/cache").finish().ok();

    world.sh("find ~/.local/state -name home.lock | xargs touch -d '31 days ago'");
    assert_eq!(sweep()["expired_homes"].as_array().unwrap().len(), 1);
    world.write_user_config("retention.run_days = 0");
    world.run(&[], "test ! -e ~/cache").finish().ok();
    let last = last_run(&world);
    assert_eq!(sweep()["expired_runs"], serde_json::json!([last["id"]]));
}

#[test]
fn a_home_in_use_does_not_expire() {
    let world = world!();
    world.write_user_config("retention.home_days = 0");
    let mut run = start(&mut world.run(&[], "touch ~/cache; echo ready; read go; test -e ~/cache"));
    world.anteroom(&["runs", "sweep"]).finish().ok();
    run.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(run.wait().unwrap().success());
}

#[test]
fn a_kept_run_outlasts_its_end_and_its_expiry() {
    let world = world!();
    world.write_user_config("retention = { run_days = 0, home_days = 0 }");
    let mut child = start(&mut world.run(&[], "touch ~/trace /tmp/trace; echo ready; read go"));
    let run = last_run(&world);
    act(&world, &["keep", "--reason", "an incident"], &run).ok();
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    Finished::from(child.wait_with_output().unwrap())
        .ok()
        .says("an incident");

    world.anteroom(&["runs", "sweep"]).finish().ok();
    act(&world, &["remove"], &run).exits(2).says("kept");
    assert_eq!(last_run(&world)["state"], "kept");
    assert_eq!(
        world
            .sh("find ~/.local/state -name trace")
            .stdout
            .lines()
            .count(),
        2
    );

    act(&world, &["keep", "--undo"], &run).ok();
    act(&world, &["remove"], &run).ok();
    assert!(!has_scratch(&run));
}

#[test]
fn remove_deletes_only_what_the_manifest_proves_and_follows_no_link() {
    let world = world!();
    let precious = world.write(world.root.join("precious/file"), "mine");
    let (run, folder) = (abandon(&world), precious.parent().unwrap());
    let (manifest, scratch) = (manifest_of(&world, &run), Path::new(text(&run["folder"])));

    let honest = world.read(&manifest).unwrap();
    world.write(
        &manifest,
        honest.replace(text(&run["folder"]), folder.to_str().unwrap()),
    );
    act(&world, &["remove"], &run).exits(2).says("left alone");
    world.write(&manifest, honest);

    let aside = world.root.join("aside");
    fs::rename(scratch, &aside).unwrap();
    symlink(&aside, scratch).unwrap();
    act(&world, &["remove"], &run).exits(2).says("left alone");
    fs::remove_file(scratch).unwrap();
    fs::rename(&aside, scratch).unwrap();

    symlink(folder, scratch.join("tmp/link")).unwrap();
    act(&world, &["remove"], &run).ok();
    assert_eq!(world.read(precious).unwrap(), "mine");
    world
        .anteroom(&["runs", "remove", "../../x"])
        .finish()
        .exits(2)
        .says("12 hex digits");
}

#[test]
fn a_worktree_in_the_scratch_keeps_the_run_only_while_it_has_uncommitted_work() {
    let world = world!();
    world.sh("echo one > file; echo '*.log' > .gitignore; git add -A; git commit -qm one");
    let cases = [
        (
            "echo two > file; git commit -qam two; touch build.log",
            "completed",
        ),
        ("echo two > file", "kept"),
        ("echo two > file; git add file", "kept"),
        ("touch new", "kept"),
    ];
    for (number, (work, state)) in cases.into_iter().enumerate() {
        world
            .run(
                &[],
                &format!("git worktree add -q /tmp/tree{number}; cd /tmp/tree{number}; {work}"),
            )
            .finish()
            .ok();
        let run = last_run(&world);
        assert_eq!(
            (text(&run["state"]), has_scratch(&run)),
            (state, state == "kept"),
            "{work}"
        );
    }
}

#[test]
fn a_version_1_manifest_opens_and_a_damaged_one_hides_no_other() {
    let world = world!();
    world.write(
        world.state().join("runs/0123456789ab/manifest.json"),
        include_str!("fixtures/manifest-v1.json"),
    );
    assert_eq!(last_run(&world)["kept_because"], "an incident");
    world.write(world.state().join("runs/ba9876543210/manifest.json"), "{");
    world
        .anteroom(&["runs", "list"])
        .finish()
        .exits(2)
        .says("0123456789ab  kept")
        .says("is damaged");
}

#[test]
fn a_home_with_uncommitted_work_does_not_expire() {
    let world = world!();
    world.write_user_config("retention.home_days = 0");
    let script =
        "git commit -q --allow-empty -m first; git worktree add -q ~/tree; echo work > ~/tree/file";
    world.run(&[], script).finish().ok();
    world
        .anteroom(&["runs", "sweep"])
        .finish()
        .exits(2)
        .says("uncommitted work");
    world.run(&[], "rm ~/tree/file").finish().ok();
    let swept = world
        .anteroom(&["runs", "sweep", "--json"])
        .finish()
        .ok()
        .json();
    assert_eq!(swept["expired_homes"].as_array().unwrap().len(), 1);
}
