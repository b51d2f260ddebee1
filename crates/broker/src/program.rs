//! Running one of the person's own programs, away from the workspace and from the agent's terminal.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::{self, Output, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::MAX_VALUE;

/// Long enough to answer a password manager or touch a security key.
const PATIENCE: Duration = Duration::from_secs(50);

static SEARCH_PATH: OnceLock<OsString> = OnceLock::new();

/// Names the folders, none of which an agent could have filled, in which this process looks for the
/// person's programs. Only the first call counts. With none, it looks in the system's alone.
pub fn find_programs_in(folders: &[PathBuf]) {
    SEARCH_PATH.get_or_init(|| env::join_paths(folders).unwrap_or_default());
}

pub(crate) fn search_path() -> &'static OsStr {
    // An empty `PATH` would stand for the current folder.
    SEARCH_PATH.get().filter(|path| !path.is_empty()).map_or("/usr/bin:/bin".as_ref(), OsString::as_os_str)
}

pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    blocking_command(program).into()
}

/// Makes a command for one of the person's programs. It starts in `/`, where no project's settings can
/// name a program.
pub(crate) fn blocking_command(program: impl AsRef<OsStr>) -> process::Command {
    let mut command = process::Command::new(program);
    command.env("PATH", search_path()).current_dir("/").env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
    command
}

/// Runs a command with `input`, and cuts each output just past the longest value. An error is the cause
/// in words.
pub(crate) async fn run(command: &mut Command, input: &[u8]) -> Result<Output, String> {
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child =
        command.kill_on_drop(true).spawn().map_err(|error| format!("it did not start: {error}"))?;
    let (Some(mut stdin), Some(stdout), Some(stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        unreachable!("all three are piped")
    };
    let talk = async {
        // A program that stops reading says why with its status.
        let feed = async move { stdin.write_all(input).await.or(Ok(())) };
        let ((), stdout, stderr) = tokio::try_join!(feed, beginning(stdout), beginning(stderr))?;
        std::io::Result::Ok(Output { status: child.wait().await?, stdout, stderr })
    };
    match tokio::time::timeout(PATIENCE, talk).await {
        Ok(output) => output.map_err(|error| error.to_string()),
        Err(_) => Err(format!("no answer in {PATIENCE:?}")),
    }
}

async fn beginning(from: impl AsyncRead + Unpin) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(MAX_VALUE as u64 + 1).read_to_end(&mut bytes).await.map(|_| bytes)
}
