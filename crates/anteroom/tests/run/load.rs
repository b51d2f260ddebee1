//! Many runs at once, and launchers that are killed while they start or end.

use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, thread};

use anteroom_testkit::{Finish, Finished, world};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::{has_scratch, runs, start, text};

#[test]
fn fifty_runs_at_once_in_ten_workspaces_each_keep_their_own_work() {
    let world = world!();
    let workspace = |number: usize| world.home.join(format!("project-{}", number % 10));
    (0..10)
        .for_each(|number| drop(world.sh(&format!("git init -q {}", workspace(number).display()))));
    let launch = |number: usize| {
        let script = format!(
            "echo {number} > /tmp/mine; echo ready; read go
             mkdir {number}; cp /tmp/mine {number}/source; cp /tmp/mine {number}/.envrc"
        );
        start(world.run(&[], &script).current_dir(workspace(number)))
    };
    let mut children: Vec<_> = thread::scope(|scope| {
        let launches: Vec<_> = (0..50)
            .map(|number| scope.spawn(move || launch(number)))
            .collect();
        launches
            .into_iter()
            .map(|launch| launch.join().unwrap())
            .collect()
    });
    assert_eq!(
        runs(&world)
            .iter()
            .filter(|run| run["state"] == "running")
            .count(),
        50
    );

    children
        .iter_mut()
        .for_each(|child| writeln!(child.stdin.take().unwrap()).unwrap());
    for (number, child) in children.into_iter().enumerate() {
        Finished::from(child.wait_with_output().unwrap())
            .ok()
            .says(&format!("{number}/.envrc"));
        let read = |name| world.read(workspace(number).join(number.to_string()).join(name));
        assert_eq!(
            (read("source"), read(".envrc")),
            (Some(format!("{number}\n")), None)
        );
    }
    for number in 0..10 {
        let held = world
            .anteroom(&["review", "list", "--json"])
            .current_dir(workspace(number))
            .finish()
            .json();
        assert_eq!(held["held"].as_array().unwrap().len(), 5);
    }
    assert!(
        runs(&world)
            .iter()
            .all(|run| run["state"] == "completed" && !has_scratch(run))
    );
    world.anteroom(&["audit", "verify"]).finish().ok();
}

/// `ANTEROOM_ROUNDS` sets the number of kills.
#[test]
fn a_launcher_killed_at_any_moment_leaves_only_what_runs_can_list_and_remove() {
    let world = world!();
    world.write(world.home.join(".npmrc"), "save-exact=true\n");
    world.write_user_config("sandbox.import = ['npm']\n");
    let work = || {
        world.run(
            &[],
            "echo note > /tmp/note; grep -q save-exact ~/.npmrc; git config user.name",
        )
    };
    let started = Instant::now();
    work().finish().ok();
    let whole = started.elapsed();

    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    for _ in 0..anteroom_testkit::rounds(12) {
        let mut child = work()
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        thread::sleep(Duration::mul_f64(
            whole,
            f64::from(random.next_u32()) / f64::from(u32::MAX),
        ));
        child.kill().unwrap();
        child.wait().unwrap();
    }

    work().finish().ok().says("Test");
    for run in runs(&world) {
        assert_ne!(run["state"], "running");
        world
            .anteroom(&["runs", "remove", text(&run["id"])])
            .finish()
            .ok();
    }
    assert_eq!(world.sh("find ~ -name note").stdout, "");
    world.anteroom(&["audit", "verify"]).finish().ok();
    world.anteroom(&["doctor"]).finish().ok();
}
