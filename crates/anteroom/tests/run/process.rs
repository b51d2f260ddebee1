//! Exit codes, streams and signals are what they would be without anteroom.

use std::io::Read;

use anteroom_testkit::{Finish, world};
use rustix::process::Signal;

use crate::{has_scratch, last_run, signal, start};

const ISOLATIONS: [[&str; 2]; 2] = [["--isolation", "namespaces"], ["--isolation", "none"]];

#[test]
fn the_status_is_the_commands_own() {
    let world = world!();
    for flags in ISOLATIONS {
        world.run(&flags, "exit 0").finish().exits(0);
        world.run(&flags, "exit 42").finish().exits(42);
        world.run(&flags, "kill -TERM $$").finish().exits(143);
        world.run(&flags, "kill -KILL $$").finish().exits(137);
    }
}

#[test]
fn a_missing_or_unusable_command_exits_as_env_does() {
    let world = world!();
    world.write("plain", "not a program");
    let missing = world
        .anteroom(&["run", "no-such-program"])
        .finish()
        .exits(127)
        .says("command not found");
    assert_eq!(missing.stderr.lines().count(), 1, "{missing:?}");
    world
        .anteroom(&["run", "./plain"])
        .finish()
        .exits(126)
        .says("cannot be executed");
    assert!(!has_scratch(&last_run(&world)));
}

#[test]
fn arguments_after_the_command_are_its_own() {
    let said = world!()
        .anteroom(&["run", "echo", "--dry-run", "--json", "-h"])
        .finish()
        .ok();
    assert_eq!(said.stdout, "--dry-run --json -h\n");
}

#[test]
fn streams_pass_whole_and_stdout_is_the_commands_alone() {
    let input = "0123456789abcde\n".repeat(200_000);
    let ended = world!().run(&[], "cat; echo aside >&2").feed(&input).ok();
    assert!(ended.stdout == input);
    assert!(
        ended.stderr.starts_with("aside\nanteroom: run "),
        "{}",
        ended.stderr
    );
}

#[test]
fn a_closed_pipe_ends_the_command_with_sigpipe() {
    let world = world!();
    let pipeline = r#"{ "$0" run yes; echo "status $?" >&2; } | head -1"#;
    world
        .command("sh")
        .args(["-c", pipeline])
        .arg(&world.binary)
        .finish()
        .ok()
        .says("status 141");
}

#[test]
fn a_signal_reaches_the_command_and_the_scratch_still_goes() {
    let world = world!();
    for (sent, status) in [(Signal::TERM, 143), (Signal::HUP, 129), (Signal::USR1, 138)] {
        let mut run =
            start(&mut world.run(&[], "echo left > /tmp/file; echo ready; exec sleep 600"));
        signal(&run, sent);
        assert_eq!(run.wait().unwrap().code(), Some(status));
        assert!(!has_scratch(&last_run(&world)));
    }
}

#[test]
fn a_command_may_handle_a_signal_and_choose_its_status() {
    let world = world!();
    let mut run = start(&mut world.run(
        &[],
        "trap 'exit 7' TERM; echo ready; while :; do sleep 0.05 || :; done",
    ));
    signal(&run, Signal::TERM);
    assert_eq!(run.wait().unwrap().code(), Some(7));
}

#[test]
fn a_signal_that_nohup_ignores_stays_ignored() {
    let world = world!();
    world
        .command("nohup")
        .arg(&world.binary)
        .args(["run", "sh", "-c", "kill -HUP $$; echo alive"])
        .finish()
        .ok()
        .says("alive");
}

/// Each process holds the pipe of stdout, so its end shows that every one of them has gone.
const STRAGGLERS: &str =
    "setsid sh -c 'trap \"\" TERM HUP; sleep 600 & sleep 600' & sleep 600 & echo ready";

#[test]
fn no_process_outlives_the_command() {
    let world = world!();
    for flags in ISOLATIONS {
        assert_eq!(
            world.run(&flags, STRAGGLERS).finish().ok().stdout,
            "ready\n"
        );
    }
}

#[test]
fn no_process_outlives_a_launcher_that_gets_sigkill() {
    for flags in ISOLATIONS {
        let world = world!();
        let mut run = start(&mut world.run(&flags, &format!("{STRAGGLERS}; wait")));
        signal(&run, Signal::KILL);
        assert_eq!(run.stdout.take().unwrap().read(&mut [0]).unwrap(), 0);
        assert_eq!(run.wait().unwrap().code(), None);
    }
}
