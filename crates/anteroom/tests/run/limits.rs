//! Commands that start with room for only a few more processes and threads.

use std::process::Command;

use anteroom_testkit::{Finish, Finished, World, world};

/// Runs anteroom where at most `room` processes and threads may exist.
///
/// The kernel counts them for each user namespace, so a new one keeps other tests out of the count.
/// It exempts root, so root gives the world to an ordinary user first.
fn with_room_for(room: u32, world: &World, arguments: &[&str]) -> Finished {
    // The build folder may be closed to that user.
    let binary = world.root.join("anteroom");
    if !binary.exists() {
        Command::new("cp")
            .arg(&world.binary)
            .arg(&binary)
            .finish()
            .ok();
    }
    let mut command = world.command("timeout");
    command.args(["--signal=KILL", "60"]);
    if rustix::process::geteuid().is_root() {
        Command::new("chown")
            .args(["-R", "65519:65519"])
            .arg(&world.root)
            .finish()
            .ok();
        command.args([
            "setpriv",
            "--reuid=65519",
            "--regid=65519",
            "--clear-groups",
        ]);
    }
    command.args([
        "unshare",
        "--user",
        "--map-current-user",
        "prlimit",
        &format!("--nproc={room}"),
    ]);
    let finished = command.arg(binary).args(arguments).finish();
    assert!(
        !finished.stderr.contains("panicked"),
        "with room for {room}: {finished:?}"
    );
    finished
}

#[test]
fn a_run_at_the_process_limit_ends_with_125_and_names_the_limit() {
    let world = world!();
    // Root's device may be closed to an ordinary user; the pass of `scripts/as-user` covers the view.
    let hold = if rustix::process::geteuid().is_root() {
        "at-exit"
    } else {
        "live"
    };
    let run = |room| {
        with_room_for(
            room,
            &world,
            &["run", "--hold", hold, "sh", "-c", "echo a >a; echo b >b"],
        )
    };
    for room in 1..=14 {
        let finished = run(room);
        if room == 1 || finished.code != Some(0) {
            finished.exits(125).says("ulimit -u");
        }
    }
    run(40).ok();
    assert_eq!(world.read("b").unwrap(), "b\n");
}

#[test]
fn a_scan_needs_no_second_thread_and_a_server_names_the_limit() {
    let world = world!();
    world.write("a.txt", "plain");
    world.write("b.txt", "plain");
    with_room_for(1, &world, &["scan", "."]).ok();
    with_room_for(1, &world, &["console", "--no-open"])
        .exits(2)
        .says("ulimit -u");
    with_room_for(2, &world, &["mcp"])
        .exits(2)
        .says("ulimit -u");
}
