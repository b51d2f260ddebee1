//! Commits and a rebase inside a run, whose index and refs are judged on their way to the host.

use anyhow::Result;

use crate::Bench;
use crate::shell::Shell;

const COMMIT: &str = "date +%N >> packages/p0/src/m0/module_1.js && git commit -qam more";
const REBASE: &str = "git rebase -q --force-rebase main";

impl Bench {
    pub fn git(&self) -> Result<()> {
        self.side_by_side("git commit -a", 21, COMMIT)?;
        // A rebase rewrites the whole index for each commit, so it gets a repository of its own, with 500 files.
        self.world.sh(
            "cp -r packages/p0 small; cd small; git init -q; git add -A; git commit -qm base; git switch -qc topic
            for n in $(seq 200); do echo $n >> src/m0/module_1.js; git commit -qam $n; done",
        );
        self.side_by_side(
            "rebase of 200 commits",
            5,
            &format!("(cd small && {REBASE})"),
        )?;
        self.world.sh("rm -rf small");
        Ok(())
    }

    /// There is no aim against a native run. `ANTEROOM_BIN` lets two builds be compared.
    fn side_by_side(&self, what: &str, rounds: usize, script: &str) -> Result<()> {
        let mut native = Shell::native(&self.world)?;
        let mut inside = Shell::inside(&self.world, &[])?;
        inside.time(script)?;
        let [ours, native] = self.rounds(rounds.max(3 * self.scale), |_| {
            Ok([inside.time(script)?, native.time(script)?])
        })?;
        let figure = format!(
            "{ours:.1?} against {native:.1?}: {:.2}x",
            ours.div_duration_f64(native)
        );
        self.row(what, &figure, "none", true);
        inside.end().map(drop)
    }
}
