//! A shell that stays open, on the host or in a run, so that a timing leaves the launch out.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anteroom_bench::peak_mib;
use anteroom_testkit::World;
use anyhow::{Context, Result, ensure};

pub struct Shell {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Shell {
    pub fn native(world: &World) -> Result<Self> {
        Self::start(world, &["sh"])
    }

    pub fn inside(world: &World, flags: &[&str]) -> Result<Self> {
        let binary = world.binary.to_str().context("the binary's path is text")?;
        Self::start(world, &[&[binary, "run"], flags, &["sh"]].concat())
    }

    fn start(world: &World, words: &[&str]) -> Result<Self> {
        let mut command = world.command("sh");
        command
            .args(["-c", r#"ulimit -n 1024; exec "$@""#, "sh"])
            .args(words);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let output = BufReader::new(child.stdout.take().context("stdout is piped")?);
        let mut shell = Self { child, output };
        shell.time("true")?;
        Ok(shell)
    }

    pub fn time(&mut self, script: &str) -> Result<Duration> {
        let (started, mut status) = (Instant::now(), String::new());
        let line = format!("{{ {script}; }} </dev/null >/dev/null; echo $?\n");
        self.child
            .stdin
            .as_mut()
            .context("stdin is piped")?
            .write_all(line.as_bytes())?;
        self.output.read_line(&mut status)?;
        ensure!(status == "0\n", "`{script}` ended with {status:?}");
        Ok(started.elapsed())
    }

    pub fn peak_mib(&self) -> Result<f64> {
        peak_mib(self.child.id())
    }

    /// How long the process takes to end, and the most memory that it has had by then.
    pub fn end(mut self) -> Result<(Duration, f64)> {
        let (started, mut peak) = (Instant::now(), self.peak_mib()?);
        drop(self.child.stdin.take());
        while self.child.try_wait()?.is_none() {
            peak = self.peak_mib().unwrap_or(peak);
            sleep(Duration::from_millis(2));
        }
        Ok((started.elapsed(), peak))
    }
}
