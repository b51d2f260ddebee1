//! `completions` and `man`, which are both made from the command line's own definition.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anteroom_base::OnPath;
use anyhow::Result;

use crate::output::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a script that completes anteroom's commands in a shell
    #[command(after_help = "Examples:
  anteroom completions bash > ~/.local/share/bash-completion/completions/anteroom
  anteroom completions fish > ~/.config/fish/completions/anteroom.fish")]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, or write one for every command
    #[command(after_help = "Examples:
  anteroom man | man -l -
  anteroom man --dir ~/.local/share/man/man1")]
    Man {
        /// Write every page into this folder
        #[arg(long, value_name = "FOLDER")]
        dir: Option<PathBuf>,
    },
}

impl Command {
    pub fn run(self, mut cli: clap::Command) -> Result<Outcome> {
        let mut text = Vec::new();
        match self {
            Self::Completions { shell } => {
                clap_complete::generate(shell, &mut cli, "anteroom", &mut text)
            }
            Self::Man { dir: None } => {
                clap_mangen::Man::new(cli.disable_help_subcommand(true)).render(&mut text)?
            }
            Self::Man { dir: Some(folder) } => fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(cli, &folder))
                .on_path("write manual pages in", &folder)?,
        }
        io::stdout().write_all(&text)?;
        Ok(Outcome::Clean)
    }
}
