//! `wrapper`: a program for an editor to start in the place of an agent.

use std::env;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use anteroom_base::Escaped;
use anteroom_base::files::{self, Durability};
use anteroom_base::programs;
use anteroom_run::place::{self, Place};
use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::output::{self, JsonFlag, Outcome};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  anteroom wrapper claude    # prints the path for the setting claudeCode.claudeProcessWrapper
  anteroom wrapper codex     # and the one for chatgpt.cliExecutable")]
pub struct Arguments {
    /// The agent's command, such as claude
    agent: String,
    #[command(flatten)]
    format: JsonFlag,
}

pub fn run(Arguments { agent, format }: &Arguments) -> Result<Outcome> {
    place::refuse_inside_a_run("wrapper")?;
    let is_name = !agent.starts_with(['.', '-'])
        && agent.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    ensure!(is_name && !agent.is_empty(), "expected a command's name alone, such as claude");
    let place = Place::here()?;
    let folder = place.dirs.config.join("wrappers");
    let mut path = place.programs().folders().to_vec();
    path.retain(|on_path| *on_path != folder);
    if programs::find(agent.as_ref(), &path, "/".as_ref()).is_none() {
        let note = "is not on PATH, so this serves only an editor that brings its own";
        writeln!(anstream::stderr(), "{agent} {note}")?;
    }

    let quoted = |text: &[u8]| anyhow::Ok(String::from_utf8(shlex::bytes::try_quote(text)?.into_owned())?);
    let own = env::current_exe().context("cannot find anteroom's own binary")?;
    let (own, path) = (quoted(own.as_os_str().as_bytes())?, quoted(env::join_paths(path)?.as_bytes())?);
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
    if format.json {
        output::print_json(&json!({ "path": file.to_string_lossy() }))?;
    } else {
        writeln!(output::stdout(), "{}", Escaped::path(&file))?;
    }
    Ok(Outcome::Clean)
}
