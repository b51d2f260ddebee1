//! A run that stays open, so that a test can act on both sides in turn.

use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::process::{Child, ChildStdout, Command, Stdio};

use anteroom_testkit::{Finish, Finished, World, wait_for};

const END: &str = "end of command ";

pub struct Session {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Session {
    pub fn start(world: &World) -> Self {
        Self::with(world, &[])
    }

    pub fn with(world: &World, flags: &[&str]) -> Self {
        Self::of(world.anteroom(&[&["run", "--hold", "live"], flags, &["--", "sh"]].concat()))
    }

    /// `shell` reads its commands from stdin.
    pub fn of(mut shell: Command) -> Self {
        let mut child = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut session = Self { child, output };
        session.sh("true");
        session
    }

    /// Runs a line in the shell itself, so that the descriptors it opens stay open.
    pub fn attempt(&mut self, script: &str) -> Finished {
        let input = self.child.stdin.as_mut().unwrap();
        writeln!(input, "{{ {script}\n}} 2>&1 </dev/null; echo \"{END}$?\"").unwrap();
        let mut stdout = String::new();
        loop {
            assert_ne!(
                self.output.read_line(&mut stdout).unwrap(),
                0,
                "the run ended at {script}: {stdout}"
            );
            if let Some((said, code)) = stdout.split_once(END) {
                return Finished {
                    code: code.trim().parse().ok(),
                    stdout: said.into(),
                    stderr: script.into(),
                };
            }
        }
    }

    #[track_caller]
    pub fn sh(&mut self, script: &str) -> String {
        self.attempt(script).ok().stdout
    }

    pub fn until(&mut self, condition: &str) {
        wait_for(condition, || {
            (self.attempt(condition).code == Some(0)).then_some(())
        });
    }

    pub fn end(mut self) {
        assert!(self.child.wait().unwrap().success());
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn live(world: &World, script: &str) -> Finished {
    world.run(&["--hold", "live"], script).finish().ok()
}

/// The paths that wait for review.
pub fn held(world: &World) -> Vec<String> {
    let list = world
        .anteroom(&["review", "list", "--json"])
        .finish()
        .json();
    list["held"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["path"].as_str().unwrap().to_owned())
        .collect()
}

#[track_caller]
pub fn assert_nothing_held(world: &World) {
    assert_eq!(held(world), Vec::<String>::new());
}

/// The seeds of a random test. `ANTEROOM_ROUNDS` sets how many, and `ANTEROOM_SEED` the first.
pub fn seeds(usual: u32) -> Range<u32> {
    let first = std::env::var("ANTEROOM_SEED").map_or(0, |seed| seed.parse().unwrap());
    first..first + anteroom_testkit::rounds(usual)
}

/// Plays the rounds of a property test that is written in Python.
#[allow(dead_code, reason = "the tests of undo and of commits use it")]
pub fn play(script: &str, usual_rounds: u32) {
    let (world, seeds) = (anteroom_testkit::world!(), seeds(usual_rounds));
    world.write("rounds.py", include_str!("../undo/rounds.py"));
    world.write("steps.py", include_str!("../commits/steps.py"));
    let mut python = world.command("/usr/bin/python3");
    python
        .arg(world.write("script.py", script))
        .arg(&world.binary)
        .args([seeds.start, seeds.end].map(|seed| seed.to_string()));
    python
        .finish()
        .ok()
        .says(&format!("{} rounds passed", seeds.len()));
}
