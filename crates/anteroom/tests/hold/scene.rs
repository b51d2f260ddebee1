//! A world whose runs hold in one mode.

use std::io::{BufRead, BufReader, Write};
use std::ops::Deref;
use std::process::{Child, Stdio};

use anteroom_testkit::{Finish, Finished, World, world};
use serde_json::Value;

/// Makes a test of each function for each hold mode.
#[allow(unused_macros, reason = "not every suite has two modes")]
macro_rules! in_both_modes {
    ($($name:ident),* $(,)?) => {
        mod live {
            $(#[test] fn $name() { super::$name(&crate::scene::Scene::new("live")) })*
        }
        mod at_exit {
            $(#[test] fn $name() { super::$name(&crate::scene::Scene::new("at-exit")) })*
        }
    };
}

pub struct Scene {
    world: World,
    pub mode: &'static str,
}

impl Deref for Scene {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Scene {
    pub fn new(mode: &'static str) -> Self {
        Self {
            world: world!(),
            mode,
        }
    }

    /// Runs a script as the agent, and asserts that it succeeds.
    #[track_caller]
    pub fn agent(&self, script: &str) -> Finished {
        self.run(&["--hold", self.mode], script).finish().ok()
    }

    #[track_caller]
    pub fn receipt_of(&self, script: &str) -> Value {
        let file = self.root.join("receipt.json");
        self.run(
            &["--hold", self.mode, "--receipt", file.to_str().unwrap()],
            script,
        )
        .finish()
        .ok();
        serde_json::from_str(&self.read(file).unwrap()).unwrap()
    }

    /// Starts an agent that runs `before`, waits to be resumed, and runs `after`.
    pub fn paused(&self, before: &str, after: &str) -> Paused {
        let mut command = self.run(
            &["--hold", self.mode],
            &format!("{before}\necho paused; read go\n{after}"),
        );
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        assert_eq!(line, "paused\n", "{:?}", child.wait_with_output());
        Paused(child)
    }

    pub fn review(&self, args: &[&str]) -> Finished {
        self.anteroom(&[&["review"], args].concat()).finish()
    }

    pub fn release(&self, path: &str) -> Finished {
        self.review(&["release", path, "--reason", "read it"])
    }

    pub fn listing(&self) -> Value {
        self.review(&["list", "--json"]).json()
    }

    pub fn held(&self) -> Vec<String> {
        paths(&self.listing()["held"])
    }

    #[track_caller]
    pub fn holds(&self, expected: &[&str]) {
        let (mut held, mut expected) = (self.held(), expected.to_vec());
        held.sort();
        expected.sort();
        assert_eq!(held, expected);
    }

    pub fn has(&self, path: &str) -> bool {
        self.workspace.join(path).symlink_metadata().is_ok()
    }

    pub fn commit(&self) {
        self.sh("git add -A; git commit -qm work --allow-empty --no-verify");
    }
}

pub struct Paused(Child);

impl Paused {
    pub fn resume(mut self) -> Finished {
        self.0.stdin.take().unwrap().write_all(b"\n").unwrap();
        self.0.wait_with_output().unwrap().into()
    }

    /// Ends the launcher with SIGKILL. Its output closes once every process of the run is gone.
    pub fn kill(mut self) {
        let _open = self.0.stdin.take();
        self.0.kill().unwrap();
        self.0.wait_with_output().unwrap();
    }
}

pub fn paths(list: &Value) -> Vec<String> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["path"].as_str().unwrap().to_owned())
        .collect()
}
