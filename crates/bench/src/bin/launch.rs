//! The cost of starting a run, against bubblewrap, and the supervisor's memory.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anteroom_bench::{interleaved, peak_mib, row};
use anteroom_testkit::World;
use anyhow::{Context, Result};

const ROUNDS: usize = 300;

fn main() -> Result<()> {
    for hold in ["live", "at-exit"] {
        let world = World::new("anteroom");
        world.sh("echo hello > README.md; git add -A; git commit -qm hello");

        let mut peer = world.command("bwrap");
        peer.args([
            "--unshare-all",
            "--ro-bind",
            "/",
            "/",
            "--dev",
            "/dev",
            "--proc",
            "/proc",
            "/bin/true",
        ]);
        let [ours, peers] = interleaved(
            [world.anteroom(&["run", "--hold", hold, "/bin/true"]), peer],
            ROUNDS,
        )?;
        let ratio = ours.div_duration_f64(peers);
        let figure = format!("{ours:.1?} against {peers:.1?}: {ratio:.2}x");
        row(
            &format!("launch /bin/true, hold {hold}"),
            &figure,
            "4x of bwrap",
            ratio <= 4.0,
        );

        let peak = supervisor_mib(&world, hold)?;
        row(
            &format!("supervisor's peak memory, hold {hold}"),
            &format!("{peak:.1} MiB"),
            "30 MiB",
            peak < 30.0,
        );
    }
    Ok(())
}

/// Measured after the run has written, committed and been refused a host.
fn supervisor_mib(world: &World, hold: &str) -> Result<f64> {
    let work = "date > file; git add file; git commit -qm file; curl -s http://refused.test >/dev/null || :; echo done; cat";
    let mut run = world.run(&["--hold", hold], work);
    let mut run = run
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    BufReader::new(run.stdout.take().context("stdout is piped")?).read_line(&mut String::new())?;
    let peak = peak_mib(run.id());
    run.wait()?;
    peak
}
