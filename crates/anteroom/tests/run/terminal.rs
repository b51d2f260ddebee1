//! A run under an interactive shell, in a real terminal. Each awaited word is put together by the
//! command, so that the typed line cannot satisfy the wait.

use anteroom_testkit::{Terminal, world};

#[test]
fn ctrl_c_interrupts_the_command_and_the_terminal_is_restored() {
    let world = world!();
    let terminal = Terminal::open(&world);
    terminal.enter(r#"before=$(stty -g); anteroom run sh -c 'echo wait$((1))ing; exec sleep 600'; echo "status $?"; [ $(stty -g) = $before ] && echo same$((1))"#);
    terminal.expect("wait1ing");
    terminal.press("C-c");
    terminal.expect("status 130");
    terminal.expect("same1");
}

#[test]
fn ctrl_z_stops_the_job_and_fg_resumes_it() {
    let world = world!();
    let terminal = Terminal::open(&world);
    terminal.enter(r#"anteroom run sh -c 'echo ask$((1))ing; read word; echo "got $word"'"#);
    terminal.expect("ask1ing");
    terminal.press("C-z");
    terminal.expect("Stopped");
    terminal.enter("echo shell$((1))");
    terminal.expect("shell1");
    terminal.enter("fg");
    terminal.enter("hello");
    terminal.expect("got hello");
    terminal.expect("exited 0");
}

#[test]
fn a_resize_reaches_the_command() {
    let world = world!();
    let terminal = Terminal::open(&world);
    terminal.enter(
        "anteroom run sh -c 'trap \"stty size; exit\" WINCH; stty size; while :; do sleep 0.05; done'",
    );
    terminal.expect("50 160");
    terminal.resize(120, 33);
    terminal.expect("33 120");
}

#[test]
fn the_command_has_a_terminal_of_its_own_and_cannot_type_into_it() {
    let world = world!();
    let typing = "import fcntl, termios\ntry: fcntl.ioctl(0, termios.TIOCSTI, b'x')\nexcept PermissionError: print('typing', 'refused')";
    world.write("type.py", typing);
    let terminal = Terminal::open(&world);
    terminal.enter("anteroom run sh -c 'test -t 0 && test -t 1 && echo terminals: $(ls /dev/pts) $(tty); python3 type.py'");
    terminal.expect("terminals: 0 ptmx /dev/pts/0");
    terminal.expect("typing refused");
}

#[test]
fn in_a_pipeline_the_keyboard_stays_with_whoever_asks_for_it() {
    let world = world!();
    let terminal = Terminal::open(&world);
    terminal.enter("anteroom run sh -c 'echo up$((1)) >&2; until [ -e done ]; do sleep 0.05; done' | { read word </dev/tty; echo \"outer $word\"; touch done; }");
    terminal.expect("up1");
    terminal.enter("first");
    terminal.expect("outer first");
    terminal.expect("exited 0");

    terminal
        .enter("anteroom run sh -c 'echo up$((2)) >&2; read word; echo inner $word' | tr a-z A-Z");
    terminal.expect("up2");
    terminal.enter("second");
    terminal.expect("INNER SECOND");
}

#[test]
fn a_background_run_stops_when_it_reads_and_goes_on_in_the_foreground() {
    let world = world!();
    let terminal = Terminal::open(&world);
    terminal.enter("set -b; anteroom run sh -c 'read word; echo \"got $word\"' &");
    terminal.expect("Stopped");
    terminal.enter("fg");
    terminal.enter("hello");
    terminal.expect("got hello");
}

#[test]
fn closing_the_terminal_ends_the_run_and_removes_its_scratch() {
    let world = world!();
    let terminal = Terminal::open(&world);
    terminal.enter("anteroom run sh -c 'echo wait$((1))ing; exec sleep 600'");
    terminal.expect("wait1ing");
    drop(terminal);
    let ended = anteroom_testkit::wait_for("the run's end", || {
        Some(crate::last_run(&world)).filter(|run| run["state"] != "running")
    });
    assert_eq!(ended["state"], "completed");
    assert!(!crate::has_scratch(&ended));
}
