//! The socket through which `allow` widens a live run: one line of JSON each way.
//!
//! It lies in the state folder, which only the person can enter and no sandbox can see.

use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anteroom_base::{Dirs, Escaped, FileError, OnPath, RunId, socket};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use crate::capture::{Capture, out_of_descriptors};
use crate::{Allowance, Summary};

const MAX_REQUEST: u64 = 4096;
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error("{0}; the run may have ended, be suspended, or have `--isolation none`")]
    Unreachable(#[from] FileError),
    #[error("{}", Escaped::new(.0))]
    Refused(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Allow(Allowance),
    Summary,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Done,
    Refused(String),
    Summary(Summary),
}

pub fn socket_of(dirs: &Dirs, run: &RunId) -> PathBuf {
    dirs.run(run).join("network.sock")
}

/// Widens a live run. Returns once the run's next connection will be judged with the allowance.
pub fn allow(socket: &Path, allowance: Allowance) -> Result<(), ControlError> {
    ask(socket, &Request::Allow(allowance)).map(drop)
}

/// Asks a live run where it has been so far. Refusals that have since been lifted are left out.
pub fn summary(socket: &Path) -> Result<Summary, ControlError> {
    match ask(socket, &Request::Summary)? {
        Reply::Summary(summary) => Ok(summary),
        Reply::Done | Reply::Refused(_) => {
            Err(ControlError::Refused("the run gave no summary".into()))
        }
    }
}

fn ask(socket: &Path, request: &Request) -> Result<Reply, ControlError> {
    let mut stream = socket::connect(socket)?;
    let ask = || -> io::Result<Reply> {
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.write_all(&line(request)?)?;
        let mut reply = String::new();
        io::BufReader::new(stream).read_line(&mut reply)?;
        Ok(serde_json::from_str(&reply)?)
    };
    match ask().on_path("get an answer from", socket)? {
        Reply::Refused(why) => Err(ControlError::Refused(why)),
        reply => Ok(reply),
    }
}

/// Removes the socket when dropped.
pub(crate) struct Listening(PathBuf);

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

pub(crate) fn serve(capture: &Arc<Capture>, path: PathBuf) -> Result<Listening, FileError> {
    let listener = socket::listen(&path)?;
    let listening = Listening(path);
    let listener = listener
        .set_nonblocking(true)
        .and_then(|()| UnixListener::from_std(listener));
    let listener = listener.on_path("listen on", &listening.0)?;
    let capture = capture.clone();
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(tokio::time::timeout(
                    TIMEOUT,
                    answer(capture.clone(), stream),
                ))),
                Err(_) => out_of_descriptors().await,
            }
        }
    });
    Ok(listening)
}

async fn answer(capture: Arc<Capture>, mut stream: UnixStream) -> io::Result<()> {
    let mut request = String::new();
    BufReader::new((&mut stream).take(MAX_REQUEST))
        .read_line(&mut request)
        .await?;
    let reply = match serde_json::from_str(&request) {
        Ok(Request::Allow(allowance)) => capture
            .allow(allowance)
            .map_or_else(|error| Reply::Refused(error.to_string()), |()| Reply::Done),
        Ok(Request::Summary) => Reply::Summary(capture.summary_so_far()),
        Err(_) => {
            Reply::Refused("the run's anteroom does not know this request; start a new run".into())
        }
    };
    stream.write_all(&line(&reply)?).await
}

fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok((serde_json::to_string(message)? + "\n").into())
}
