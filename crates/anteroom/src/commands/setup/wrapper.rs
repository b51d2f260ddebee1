//! `wrapper`: writes a program for an editor to start, and prints its path.

use std::io::Write;

use anteroom_base::Escaped;
use anteroom_run::place::{self, Place};
use anteroom_setup::wrapper::{self, Wrapper};
use anyhow::Result;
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
    let Wrapper { file, finds_agent } = wrapper::write(&Place::here()?, agent)?;
    if !finds_agent {
        writeln!(
            anstream::stderr(),
            "{agent} is not on PATH, so this serves only an editor that brings its own"
        )?;
    }
    if format.json {
        output::print_json(&json!({ "path": file.to_string_lossy() }))?;
    } else {
        writeln!(output::stdout(), "{}", Escaped::path(&file))?;
    }
    Ok(Outcome::Clean)
}
