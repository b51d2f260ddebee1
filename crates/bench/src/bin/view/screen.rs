//! What screening for secrets adds to a first pass over a tree.

use std::fs;
use std::time::Duration;

use anteroom_testkit::fake_secret;
use anyhow::Result;

use crate::shell::Shell;
use crate::{Bench, SEARCH};

impl Bench {
    /// Compares new runs with ones in which the whole workspace is revealed, so that nothing is screened.
    pub fn screen(&self) -> Result<()> {
        let secret = fake_secret();
        self.world.write(".env", format!("API_TOKEN={secret}\n"));
        self.first_pass("committed", &secret)?;

        // With no repository nothing vouches for a file, and each one is read.
        let git_dir = self.world.workspace.join(".git");
        let state = self.world.state();
        fs::rename(&git_dir, self.world.root.join("git"))?;
        fs::rename(&state, self.world.root.join("state"))?;
        self.first_pass("not in git", &secret)?;
        fs::remove_dir_all(&state)?;
        fs::rename(self.world.root.join("state"), &state)?;
        fs::rename(self.world.root.join("git"), &git_dir)?;
        Ok(fs::remove_file(self.world.workspace.join(".env"))?)
    }

    fn first_pass(&self, files: &str, secret: &str) -> Result<()> {
        let pass = |is_screened: bool| -> Result<Duration> {
            let revealed = if is_screened {
                ""
            } else {
                "hold.reveal = ['./']"
            };
            let config = self.world.write_user_config(revealed);
            let mut inside = Shell::inside(&self.world, &[])?;
            let time = inside.time(SEARCH)?;
            let negation = if is_screened { "!" } else { "" };
            inside.time(&format!("{negation} grep -q {secret} .env"))?;
            inside.end()?;
            fs::remove_file(config)?;
            Ok(time)
        };
        let [screened, revealed] = self.rounds(7, |_| Ok([pass(true)?, pass(false)?]))?;
        let added = (screened.div_duration_f64(revealed) - 1.0) * 100.0;
        let figure = format!("{screened:.1?} against {revealed:.1?}: {added:+.0}%");
        self.row(
            &format!("screening, {files}"),
            &figure,
            "+15%",
            added < 15.0,
        );
        Ok(())
    }
}
