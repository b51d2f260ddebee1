//! `wrapper`: a program for an editor to start in the place of an agent.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anteroom_base::files::{self, Durability};
use anteroom_base::programs;
use anteroom_run::place::Place;
use anyhow::{Context, Result, ensure};

pub struct Wrapper {
    pub file: PathBuf,
    /// Whether the agent's own program is on the `PATH` that the wrapper sets.
    pub finds_agent: bool,
}

/// Writes the script that starts `agent` under anteroom.
pub fn write(place: &Place, agent: &str) -> Result<Wrapper> {
    let is_name = !agent.starts_with(['.', '-'])
        && agent
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    ensure!(
        is_name && !agent.is_empty(),
        "expected a command's name alone, such as claude"
    );
    let folder = place.dirs.config.join("wrappers");
    let mut path = place.programs().folders().to_vec();
    path.retain(|on_path| *on_path != folder);
    let finds_agent = programs::find(agent.as_ref(), &path, "/".as_ref()).is_some();

    let quoted = |text: &[u8]| {
        anyhow::Ok(String::from_utf8(
            shlex::bytes::try_quote(text)?.into_owned(),
        )?)
    };
    let own = env::current_exe().context("cannot find anteroom's own binary")?;
    let own = quoted(own.as_os_str().as_bytes())?;
    let path = quoted(env::join_paths(path)?.as_bytes())?;
    let script = format!(
        "#!/bin/sh
# Starts {agent} under anteroom. Made by `anteroom wrapper {agent}`.
# An editor that the desktop started has few of the shell's toolchains on its PATH.
PATH={path}
export PATH
# Some editors put their own copy of the agent before its arguments.
case ${{1-}} in /*/{agent}) exec {own} run -- \"$@\" ;; esac
exec {own} run -- {agent} \"$@\"
"
    );
    let file = folder.join(agent);
    files::create_private_dir(&folder)?;
    files::write_atomic(&file, script.as_bytes(), 0o700, Durability::Synced)?;
    Ok(Wrapper { file, finds_agent })
}
