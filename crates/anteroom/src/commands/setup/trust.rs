//! `trust`: the person's word for one project file, at one path, with one content.

use std::io::Write;

use anteroom_base::Escaped;
use anteroom_run::config::{self, ProjectFile};
use anteroom_run::place::{self, Place};
use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use serde_json::json;

use crate::output::{self, JsonFlag, Outcome, STRONG};
use crate::prompt;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  anteroom trust\n  anteroom trust --revoke")]
pub struct Arguments {
    /// Take the trust back
    #[arg(long)]
    revoke: bool,
    /// Do not ask, even on a terminal
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    format: JsonFlag,
}

pub fn run(arguments: &Arguments) -> Result<Outcome> {
    place::refuse_inside_a_run("trust")?;
    let place = Place::here()?;
    let loosened = if arguments.revoke {
        config::revoke_trust(&place).map(|()| Vec::new())
    } else {
        grant(&place, arguments)
    }?;
    if arguments.format.json {
        output::print_json(
            &json!({ "path": "anteroom.toml", "trusted": !arguments.revoke, "loosens": loosened }),
        )?;
    } else if arguments.revoke {
        writeln!(
            output::stdout(),
            "anteroom.toml is not trusted; it can only tighten"
        )?;
    } else {
        let keys = if loosened.is_empty() {
            "nothing".to_owned()
        } else {
            loosened.join(", ")
        };
        writeln!(
            output::stdout(),
            "anteroom.toml is trusted until it changes; it loosens {}",
            Escaped::new(&keys)
        )?;
    }
    Ok(Outcome::Clean)
}

fn grant(place: &Place, arguments: &Arguments) -> Result<Vec<String>> {
    let missing = || {
        format!(
            "there is no anteroom.toml in {}",
            Escaped::path(&place.workspace)
        )
    };
    let file = ProjectFile::read(place)?.with_context(missing)?;
    let loosened = file.layer.loosening_keys();
    if prompt::is_interactive() && !arguments.yes && !loosened.is_empty() {
        let mut screen = anstream::stderr();
        writeln!(screen, "{STRONG}{}{STRONG:#}", Escaped::path(file.path()))?;
        file.text
            .lines()
            .try_for_each(|line| writeln!(screen, "  {}", Escaped::new(line)))?;
        let question = format!(
            "It loosens {}. Trust it?",
            Escaped::new(&loosened.join(", "))
        );
        ensure!(prompt::confirm(&question)?, "nothing was trusted");
    }
    file.trust(place)?;
    Ok(loosened)
}
