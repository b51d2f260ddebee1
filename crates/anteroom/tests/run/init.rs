//! The run's init holds up under what a command, a terminal or the launcher's own parent may do to it.

use anteroom_testkit::{Finish, Terminal, world};

#[test]
fn a_command_that_asks_to_be_traced_still_gets_its_own_signals() {
    let world = world!();
    let script = "import ctypes, os, signal
signal.signal(signal.SIGUSR1, lambda *_: print('handled', 1))
assert ctypes.CDLL(None).ptrace(0, 0, 0, 0) == 0
os.kill(os.getpid(), signal.SIGUSR1)";
    world.write("traced.py", script);
    let terminal = Terminal::open(&world);
    terminal.enter(r#"anteroom run python3 traced.py; echo "status $?""#);
    assert!(terminal.expect("status 0").contains("handled 1"));
}

#[test]
fn a_run_ends_although_its_launcher_inherited_a_blocked_sigchld() {
    let world = world!();
    let blocked = ["60", "env", "--block-signal=CHLD"];
    world
        .command("timeout")
        .args(blocked)
        .arg(&world.binary)
        .args(["run", "sh", "-c", "exit 7"])
        .finish()
        .exits(7);
}

/// The straggler holds the pipe of stdout, so its end shows that the straggler has gone.
#[test]
fn no_process_outlives_a_killed_launcher_that_had_a_terminal() {
    let script = "import os, subprocess, sys
straggler = 'setsid sh -c \"echo ready; exec sleep 90\" & wait'
command = [sys.argv[1], 'run', '--isolation', 'none', 'sh', '-c', straggler]
run = subprocess.Popen(command, stdin=os.openpty()[1], stdout=subprocess.PIPE)
assert run.stdout.readline() == b'ready\\n'
run.kill()
run.communicate(timeout=60)";
    let world = world!();
    world
        .command("python3")
        .args(["-c", script])
        .arg(&world.binary)
        .finish()
        .ok();
}
