//! What the operating system tells of processes, sockets and trusted roots.
//!
//! All of the macOS side but its keychain also works on Linux, and is tested there.

#[cfg(target_os = "macos")]
mod keychain;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(target_os = "macos", test))]
mod listings;
#[cfg(any(target_os = "macos", test))]
mod macos;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use jiff::Timestamp;

#[cfg(target_os = "linux")]
pub use self::linux::{commands, facts, held_by, holders, keychain, signal, sockets};
#[cfg(target_os = "macos")]
pub use self::{
    keychain::keychain,
    listings::{held_by, holders, sockets},
    macos::{commands, facts, signal},
};
use crate::Environment;

/// Enough of a process to tell which program it is.
pub struct Command {
    pub pid: u32,
    pub name: Vec<u8>,
    pub arguments: Vec<Vec<u8>>,
}

pub struct ProcessFacts {
    pub command: Command,
    /// 0 where there is none, or it is hidden.
    pub parent: u32,
    pub uid: Option<u32>,
    /// As a `ProcessId` has it.
    pub start_time: u64,
    pub started: Option<Timestamp>,
    /// As it was when the process started its program.
    pub environment: io::Result<Environment>,
    pub cwd: Option<PathBuf>,
    /// `/`, or the way into the process's own mount namespace.
    pub root: PathBuf,
    /// Its systemd service.
    pub unit: Option<String>,
    /// The files that it has open where a shell keeps its script.
    pub open_scripts: Vec<PathBuf>,
}

/// A TCP socket.
#[derive(Debug, PartialEq, Eq)]
pub struct Socket {
    pub local: SocketAddr,
    pub remote: Option<SocketAddr>,
    pub is_listening: bool,
    pub uid: Option<u32>,
    /// What [`holders`] and [`held_by`] know it by.
    pub key: u64,
}

/// The roots that a system keeps in no file of certificates, in DER.
#[derive(Default)]
pub struct Keychain {
    pub usual: Vec<Vec<u8>>,
    /// Each with the place that added it.
    pub added: Vec<(Vec<u8>, PathBuf)>,
}
