//! A daily `runs sweep`, by a systemd user timer or else by cron.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anteroom_base::TrustedPrograms;
use anteroom_base::files::{self, Durability};
use anteroom_base::{Dirs, OnPath};
use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

const TIMER: &str = "anteroom-sweep.timer";
const CRON_MARK: &str = "# anteroom-sweep";

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheduler {
    Systemd,
    Cron,
}

pub fn install(dirs: &Dirs, programs: &TrustedPrograms) -> Result<Scheduler> {
    let find = |program: &str| programs.find(program);
    let words = sweep_command(dirs)?;
    let answers =
        |systemctl: &PathBuf| quietly(Command::new(systemctl).args(["--user", "show-environment"]));
    if let Some(systemctl) = find("systemctl").filter(answers) {
        return with_systemd(dirs, &systemctl, &words).map(|()| Scheduler::Systemd);
    }
    match find("crontab") {
        Some(crontab) => with_cron(&crontab, &words).map(|()| Scheduler::Cron),
        None => bail!(
            "there is no systemd user session and no crontab; have your scheduler run `anteroom runs sweep` daily"
        ),
    }
}

/// Returns the words of the daily command. A scheduler has none of this shell's variables, so the
/// command names the folders.
fn sweep_command(dirs: &Dirs) -> Result<Vec<String>> {
    let text = |path: &Path| {
        let plain = path
            .to_str()
            .filter(|text| !text.contains(|c: char| c.is_control() || "%$\\\"".contains(c)));
        plain.map(str::to_owned).context(
            "a path has a character that schedulers treat specially; schedule `anteroom runs sweep` by hand",
        )
    };
    let base = |folder: &Path| text(folder.parent().unwrap_or(folder));
    Ok(vec![
        "/usr/bin/env".to_owned(),
        format!("XDG_CONFIG_HOME={}", base(&dirs.config)?),
        format!("XDG_STATE_HOME={}", base(&dirs.state)?),
        text(&env::current_exe()?)?,
        "runs".to_owned(),
        "sweep".to_owned(),
    ])
}

fn with_systemd(dirs: &Dirs, systemctl: &Path, words: &[String]) -> Result<()> {
    let command = words
        .iter()
        .map(|word| format!("\"{word}\""))
        .collect::<Vec<_>>()
        .join(" ");
    let unit = "[Unit]\nDescription=Sweep anteroom's runs\n";
    let units = [
        // Status 1 reports an abandoned run, which is no failure of the sweep.
        (
            "anteroom-sweep.service",
            format!("{unit}\n[Service]\nType=oneshot\nExecStart={command}\nSuccessExitStatus=1\n"),
        ),
        (
            TIMER,
            format!(
                "{unit}\n[Timer]\nOnCalendar=daily\nPersistent=true\n\n[Install]\nWantedBy=timers.target\n"
            ),
        ),
    ];
    let folder = dirs.config.with_file_name("systemd").join("user");
    files::create_private_dir(&folder)?;
    for (name, text) in units {
        files::write_atomic(
            &folder.join(name),
            text.as_bytes(),
            0o644,
            Durability::Synced,
        )?;
    }
    let enabled = quietly(Command::new(systemctl).args(["--user", "enable", "--now", TIMER]));
    ensure!(
        enabled,
        "systemd did not start the timer; `systemctl --user enable --now {TIMER}` says why"
    );
    Ok(())
}

fn with_cron(crontab: &Path, words: &[String]) -> Result<()> {
    let listed = Command::new(crontab)
        .arg("-l")
        .env("LC_ALL", "C")
        .output()
        .on_path("run", crontab)?;
    // Installing replaces the whole table, so one that could not be read must be left alone.
    let has_none = String::from_utf8_lossy(&listed.stderr).contains("no crontab");
    ensure!(
        listed.status.success() || has_none,
        "your crontab cannot be read; `crontab -l` says why"
    );
    let others = bstr::ByteSlice::lines(&listed.stdout[..])
        .filter(|line| !line.ends_with(CRON_MARK.as_bytes()));
    let mut table: Vec<u8> = others.flat_map(|line| [line, b"\n"].concat()).collect();
    writeln!(
        table,
        "17 12 * * * {} >/dev/null {CRON_MARK}",
        shlex::try_join(words.iter().map(String::as_str))?
    )?;

    let mut child = Command::new(crontab)
        .arg("-")
        .stdin(Stdio::piped())
        .spawn()
        .on_path("run", crontab)?;
    child
        .stdin
        .take()
        .map(|mut input| input.write_all(&table))
        .transpose()?;
    ensure!(
        child.wait()?.success(),
        "crontab refused the new table, and kept the old one"
    );
    Ok(())
}

fn quietly(command: &mut Command) -> bool {
    command
        .stdin(Stdio::null())
        .output()
        .is_ok_and(|output| output.status.success())
}
