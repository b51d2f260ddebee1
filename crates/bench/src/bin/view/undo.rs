//! What keeping versions costs, how long an undo takes, and a rename of a large environment.

use std::process::Command;
use std::time::Duration;

use anteroom_bench::{in_turns, timed};
use anteroom_testkit::{Finish, tool};
use anyhow::Result;

use crate::shell::Shell;
use crate::{Bench, FILES};

impl Bench {
    pub fn undo(&self) -> Result<()> {
        self.cost_of_keeping()?;
        self.remove_and_restore()
    }

    /// Each timing is a new run's, so that with undo on nothing that it replaces is its own.
    fn cost_of_keeping(&self) -> Result<()> {
        let world = &self.world;
        let archive = world.root.join("kept").display().to_string();
        let toolchain = Command::new("rustc")
            .args(["--print", "sysroot"])
            .finish()
            .ok()
            .stdout;
        let toolchain = toolchain.trim();
        world.sh(&format!(
            "mkdir {archive}; tar cf {archive}/files.tar packages; cp -r {} built",
            tool("cargo-project").display()
        ));
        let unpack = |into: &str| {
            format!("mkdir -p {into} && tar xf {archive}/files.tar --no-same-owner -C {into}")
        };
        let build = format!("(cd built && PATH={toolchain}/bin:$PATH cargo build --offline)");
        for (what, rounds, prepare, work) in [
            ("tar x", 7, "rm -rf unpacked".to_owned(), unpack("unpacked")),
            (
                "tar x over old files",
                5,
                unpack("unpacked"),
                unpack("unpacked"),
            ),
            ("cargo build", 3, "rm -rf built/target".to_owned(), build),
        ] {
            let [on, off] = in_turns(usize::div_ceil(rounds, self.scale), |side| {
                world.sh(&format!("{prepare}; sync"));
                world.write_user_config(if side == 0 { "" } else { "hold.undo_days = 0" });
                let mut inside = Shell::inside(
                    world,
                    &["--allow-read", &archive, "--allow-read", toolchain],
                )?;
                // The first write waits for the walk of the workspace.
                inside.time("touch first && rm first")?;
                let time = inside.time(&work)?;
                inside.end().map(|_| time)
            })?;
            let added = (on.div_duration_f64(off) - 1.0) * 100.0;
            self.row(
                &format!("keeping, {what}"),
                &format!("{on:.2?} against {off:.2?}: {added:+.1}%"),
                "10% of none",
                added < 10.0,
            );
        }
        world.write_user_config("");
        world.sh("rm -rf unpacked built");
        Ok(())
    }

    fn remove_and_restore(&self) -> Result<()> {
        let world = &self.world;
        let inodes = || {
            world
                .sh("find packages -type f -printf '%i %p\\n'")
                .stdout
                .lines()
                .map(String::from)
                .collect::<std::collections::HashSet<_>>()
        };
        let before = inodes();
        let [undo, copy] = in_turns(3, |side| {
            if side == 1 {
                world.sh("rm -rf ../copy; sync");
                return timed(world.command("cp").args(["-a", "packages", "../copy"]), 0);
            }
            world.run(&[], "rm -rf packages").finish().ok();
            world.sh("test ! -e packages; sync");
            timed(&mut world.anteroom(&["undo", "--yes"]), 0)
        })?;
        let copied = before.difference(&inodes()).count();
        self.row(
            "files copied by rm -rf and undo",
            &copied.to_string(),
            "0",
            copied == 0,
        );
        let ratio = undo.div_duration_f64(copy);
        self.row(
            "undo of rm -rf",
            &format!("{undo:.2?} against {copy:.2?}: {ratio:.2}x"),
            "3x of cp -a",
            ratio < 3.0,
        );
        world.sh("rm -rf ../copy");
        Ok(())
    }

    /// The first rename copies the host's folder to the store, and the second finds it there.
    pub fn rename(&self) -> Result<()> {
        let world = &self.world;
        world.sh(
            "mkdir node_modules; for n in 1 2 3; do cp -a packages node_modules/$n; done; sync",
        );
        let mut inside = Shell::inside(world, &[])?;
        let read = "cat packages/p0/package.json";
        inside.time(&format!("{read}; touch first && rm first"))?;
        for (what, from, to) in [
            ("the host's", "node_modules", "old"),
            ("the agent's", "old", "node_modules"),
        ] {
            let started = std::time::Instant::now();
            inside.time(&format!(
                "rm -f /tmp/done; (mv {from} {to}; touch /tmp/done) & true"
            ))?;
            let mut slowest = Duration::ZERO;
            while inside.time("test -e /tmp/done").is_err() {
                slowest = slowest.max(inside.time(read)?);
                std::thread::sleep(Duration::from_millis(10));
            }
            let took = started.elapsed();
            inside.time(&format!("test -d {to}/3 -a ! -e {from}"))?;
            let figure = format!("{took:.2?}; a read waited {slowest:.1?} at worst");
            let what = format!(
                "mv of {what} node_modules, {} files",
                3 * FILES * self.scale
            );
            anteroom_bench::row(
                &what,
                &figure,
                "10 s, 0.5 s",
                took.as_secs() < 10 && slowest.as_millis() < 500,
            );
        }
        inside.end()?;
        world
            .anteroom(&["review", "discard", "--all"])
            .finish()
            .ok();
        world.sh("rm -rf node_modules");
        Ok(())
    }
}
