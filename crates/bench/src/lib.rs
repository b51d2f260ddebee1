//! What the benchmarks share: interleaved timing, a process's memory, and the table of results.
//! Each file of `src/bin` is one area, and `scripts/bench` runs them.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use anteroom_testkit::{Finish, Finished, World};
use anyhow::{Context, Result, ensure};

/// The number after `--scale`, which multiplies the size of the job.
pub fn scale() -> Result<usize> {
    let given = env::args().skip_while(|word| word != "--scale").nth(1);
    given
        .map_or(Ok(1), |number| number.parse())
        .context("--scale takes a number")
}

/// Whether each of an area's parts is to be measured: those that the arguments name, or else all.
pub fn wanted<const N: usize>(parts: [&str; N]) -> [bool; N] {
    let named = parts.map(|part| env::args().any(|word| word == part));
    if named.contains(&true) {
        named
    } else {
        [true; N]
    }
}

/// The median of each side's times. They take turns, so that noise hits all alike.
pub fn in_turns<const N: usize>(
    rounds: usize,
    mut time: impl FnMut(usize) -> Result<Duration>,
) -> Result<[Duration; N]> {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (side, samples) in samples.iter_mut().enumerate() {
            samples.push(time(side)?);
        }
    }
    Ok(samples.map(median))
}

/// [`in_turns`], for commands that read nothing and succeed.
pub fn interleaved<const N: usize>(
    mut commands: [Command; N],
    rounds: usize,
) -> Result<[Duration; N]> {
    in_turns(rounds, |side| timed(commands[side].stdin(Stdio::null()), 0))
}

/// The wall time of a command that must end with `status`.
pub fn timed(command: &mut Command, status: i32) -> Result<Duration> {
    let started = Instant::now();
    let ended = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()?;
    let time = started.elapsed();
    ensure!(
        ended.code() == Some(status),
        "{command:?} ended with {ended}"
    );
    Ok(time)
}

pub fn median<T: PartialOrd + Copy>(samples: impl IntoIterator<Item = T>) -> T {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(|a, b| a.partial_cmp(b).expect("a sample is a number"));
    samples[samples.len() / 2]
}

/// Runs anteroom to its end, and gives the most resident memory that it had.
pub fn with_peak_mib(world: &World, args: &[&str], input: &str) -> Result<(Finished, f64)> {
    let ended = world
        .command("time")
        .args(["-q", "-f", "%M"])
        .arg(&world.binary)
        .args(args)
        .feed(input);
    let mib = ended
        .stderr
        .trim()
        .parse::<f64>()
        .with_context(|| format!("{ended:?}"))?
        / 1024.0;
    Ok((ended, mib))
}

/// The most resident memory that a live process has had.
pub fn peak_mib(pid: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib = status.lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?
            .trim()
            .strip_suffix(" kB")?
            .parse::<f64>()
            .ok()
    });
    Ok(kib.context("the process has ended")? / 1024.0)
}

/// One line of results: what was measured, its figure, its target, and whether that is met.
pub fn row(what: &str, figure: &str, target: &str, met: bool) {
    println!(
        "{what:<44} {figure:<44} {target:<16} {}",
        if met { "pass" } else { "MISS" }
    );
}
