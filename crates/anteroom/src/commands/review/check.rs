//! `check`: what policy says of a path. Inside a run the store is out of sight, so the supervisor answers.

use std::env;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anteroom_base::{Escaped, OnPath, socket};
use anteroom_hold::{Decision, Explanation, Hold};
use anyhow::{Context, Result};

use crate::config;
use crate::output::{self, BAD, GOOD, JsonFlag, Outcome, WARN};
use crate::run::DOOR;
use crate::workspace::Place;

const SOCKET: &str = "check.sock";
const MAX_PATH_BYTES: u64 = 4096;
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// A path, which need not exist
    #[arg(long, value_name = "P", required_unless_present = "command", conflicts_with = "command")]
    path: Option<PathBuf>,
    /// A shell command, which is judged and not run
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    command: Option<String>,
    #[command(flatten)]
    format: JsonFlag,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let Some(path) = &args.path else {
        return crate::commands::hook::check_command(
            args.command.as_deref().unwrap_or_default(),
            args.format,
        );
    };
    let path = std::path::absolute(path).on_path("check", path)?;
    let supervisor = Path::new(DOOR).join(SOCKET);
    let explanation = if env::var_os("ANTEROOM_RUN").is_some() && supervisor.exists() {
        ask(&supervisor, &path).context("cannot ask the run's supervisor")?
    } else {
        let place = Place::here()?;
        Hold::open(&place.dirs, &place.workspace, &config::load(&place)?.hold)?.explain(&path)
    };
    if args.format.json {
        output::print_json(&explanation)?;
    } else {
        let Explanation { decision, path, reason, .. } = &explanation;
        let style = match decision {
            Decision::Allow => GOOD,
            Decision::Ask => WARN,
            Decision::Deny => BAD,
        };
        writeln!(
            output::stdout(),
            "{style}{decision}{style:#} {}: {}",
            Escaped::path(path),
            Escaped::new(reason)
        )?;
    }
    Ok(Outcome::findings_if(explanation.decision != Decision::Allow))
}

/// Answers `check` from inside a run, for as long as this process lives. A request is a path, and
/// changes nothing.
pub fn answer_checks(hold: Arc<Hold>, door: &Path) -> Result<()> {
    let listener = socket::listen(&door.join(SOCKET))?;
    let answer = move |mut stream: UnixStream| -> io::Result<()> {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let mut path = Vec::new();
        (&stream).take(MAX_PATH_BYTES).read_to_end(&mut path)?;
        let mut explanation = hold.explain(OsString::from_vec(path).as_ref());
        // Where a link leads on the host is not the agent's to learn.
        explanation.held.iter_mut().for_each(|held| held.real_target = None);
        stream.write_all(&serde_json::to_vec(&explanation)?)
    };
    anteroom_base::threads::spawn("check", move || {
        listener.incoming().map_while(Result::ok).for_each(|stream| _ = answer(stream))
    })?;
    Ok(())
}

fn ask(supervisor: &Path, path: &Path) -> Result<Explanation> {
    let mut stream = socket::connect(supervisor)?;
    stream.write_all(path.as_os_str().as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    Ok(serde_json::from_reader(io::BufReader::new(stream))?)
}
