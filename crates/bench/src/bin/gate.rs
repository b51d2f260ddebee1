//! The gate on a change of 10,000 files, against `git diff --stat`. `--scale N` makes N times as many.

use std::fmt::Write;

use anteroom_bench::{interleaved, row, with_peak_mib};
use anteroom_testkit::{Finish, World};
use anyhow::Result;

const FILES: usize = 10_000;
const ROUNDS: usize = 15;

fn main() -> Result<()> {
    let scale = anteroom_bench::scale()?;
    let (world, files, rounds) = (
        World::new("anteroom"),
        FILES * scale,
        ROUNDS.div_ceil(scale) | 1,
    );
    world.sh(
        r#"git config gc.auto 0; ssh-keygen -q -t ed25519 -N '' -f ~/key
        echo "gate.signers.person.keys = ['$(cat ~/key.pub)']" > anteroom.toml
        git add -A; git commit -qm policy"#,
    );
    commit_files(&world, "main", files, 1)?;
    commit_files(&world, "work", files, 2)?;
    world.sh("git symbolic-ref HEAD refs/heads/work; git read-tree HEAD");
    compare(&world, &format!("gate, {files} files"), rounds)?;

    world.anteroom(&["attest", "--key", "../key"]).finish().ok();
    world.sh("git add .anteroom; git commit -qm attest");
    compare(
        &world,
        &format!("gate, {files} files with their statement"),
        rounds,
    )
}

/// Files of 40 lines, of which one differs by version. One in 50 is a manifest that is judged by key.
/// The objects are packed, as those of a fresh clone are.
fn commit_files(world: &World, branch: &str, files: usize, version: usize) -> Result<()> {
    let mut stream = format!(
        "commit refs/heads/{branch}\ncommitter Test <test@example.test> 0 +0000\ndata 0\nfrom main^0\n"
    );
    for file in 0..files {
        let line = |at| {
            format!(
                "export const v{file}_{at} = {};\n",
                if at == 20 { version } else { at * file }
            )
        };
        let (name, text) = match file % 50 {
            0 => (
                "package.json".to_owned(),
                format!(r#"{{"name":"p{file}","version":"{version}.0.0"}}"#),
            ),
            _ => (format!("src/f{file}.js"), (0..40).map(line).collect()),
        };
        writeln!(
            stream,
            "M 100644 inline packages/p{}/{name}\ndata {}\n{text}",
            file / 50,
            text.len()
        )?;
    }
    world
        .command("git")
        .args(["fast-import", "--quiet", "--depth=0"])
        .feed(stream)
        .ok();
    Ok(())
}

fn compare(world: &World, what: &str, rounds: usize) -> Result<()> {
    let (gate, diff) = (
        ["gate", "--base", "main"],
        ["diff", "--stat", "main...work"],
    );
    let mut peer = world.command("git");
    peer.args(diff);
    let [ours, peers] = interleaved([world.anteroom(&gate), peer], rounds)?;
    let (ratio, (_, mib)) = (
        ours.div_duration_f64(peers),
        with_peak_mib(world, &gate, "")?,
    );
    row(
        what,
        &format!("{ours:.1?} against {peers:.1?}: {ratio:.2}x, {mib:.0} MiB"),
        "3x of git diff",
        ratio <= 3.0,
    );
    Ok(())
}
