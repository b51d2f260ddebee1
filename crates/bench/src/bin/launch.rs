//! The cost of starting a run, against bubblewrap, and the supervisor's memory. The part `home` measures
//! what a large set-up of an agent adds.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use anteroom_bench::{interleaved, peak_mib, row, timed, wanted};
use anteroom_testkit::World;
use anyhow::{Context, Result, ensure};

const ROUNDS: usize = 300;

const PLUGINS: usize = 100;
const FILES_PER_PLUGIN: usize = 50;
/// Each has 1 MiB. A fifth of them are this project's.
const TRANSCRIPTS: usize = 1024;

fn main() -> Result<()> {
    let [bare, home] = wanted(["bare", "home"]);
    if bare {
        bare_launch()?;
    }
    if home {
        lived_in_launch()?;
    }
    Ok(())
}

/// Starts a script that does nothing under Claude Code's name, in a new home and in a lived-in one.
fn lived_in_launch() -> Result<()> {
    let worlds = [World::new("anteroom"), World::new("anteroom")];
    live_in(&worlds[1]);
    let mut launches = worlds.each_ref().map(|world| {
        world.sh("printf '#!/bin/sh\\n' > ../../claude; chmod +x ../../claude");
        let mut launch = world.anteroom(&["run"]);
        launch.arg(world.root.join("claude"));
        launch
    });
    timed(&mut launches[0], 0)?;
    let first = timed(&mut launches[1], 0)?;
    let copied = worlds[1].sh("find ~/.local/state/anteroom -path '*/.claude/p*' -type f | wc -l");
    let expected = PLUGINS * FILES_PER_PLUGIN + TRANSCRIPTS.div_ceil(5);
    ensure!(
        copied.stdout.trim() == expected.to_string(),
        "not {expected} copies: {copied:?}"
    );

    let [new, lived_in] = interleaved(launches, 40)?;
    let added = lived_in.saturating_sub(new);
    row(
        "launch, 5,000 plugin files, 1 GiB of talk",
        &format!("adds {added:.1?} to {new:.1?}; first {first:.1?}"),
        "adds 50 ms",
        added < Duration::from_millis(50),
    );
    Ok(())
}

fn live_in(world: &World) {
    let folder = world.home.join(".claude");
    for number in 0..PLUGINS * FILES_PER_PLUGIN {
        let plugin = number / FILES_PER_PLUGIN;
        let path = format!(
            "plugins/cache/shop/{plugin}/1.0.0/skills/{}/{number}.md",
            number % 10
        );
        world.write(
            folder.join(path),
            format!("Step {number} is to read the code.\n").repeat(40),
        );
    }
    for number in 0..TRANSCRIPTS {
        let project = match number % 5 {
            0 => world.workspace.clone(),
            other => world.home.join(format!("other{other}")),
        };
        let name = project
            .to_string_lossy()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let text = "The tests pass now. ".repeat(50);
        let line = format!("{{\"cwd\":{project:?},\"text\":\"{text}\"}}\n");
        let path = folder.join(format!("projects/{name}/{number}.jsonl"));
        world.write(path, line.repeat((1_usize << 20).div_ceil(line.len())));
    }
}

fn bare_launch() -> Result<()> {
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
