//! Proving a route by watching a client take it.
//!
//! A [`Lab`] runs trials in a helper process, in a network of its own where the kernel allows.
//! Each trial has its own origin, and a recorder for each proxy variable, so whichever is
//! contacted tells both the route and the variable that chose it.

mod command;
mod lab;
mod matrix;
#[cfg_attr(not(target_os = "linux"), path = "no_namespace.rs")]
mod namespace;
mod record;
mod recorder;
mod trial;

use std::io;

use anteroom_base::stored::StoredError;
use anteroom_base::{Escaped, FileError};

pub use command::{CommandProbe, Probed, Target};
pub use lab::{Lab, Network, serve};
pub use matrix::{Cell, Column, Matrix, Outcome, client_names};
pub use record::{Change, Record};
pub use trial::{Ended, Observed, Taken};

/// The name that is asked for unless the person gives one. Some clients exempt loopback addresses.
const MADE_UP_HOST: &str = "probe.corp.example";

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error(
        "the command has no {{url}} to replace; write it as in `anteroom proxy probe -- curl {{url}}`"
    )]
    NoUrl,
    #[error(
        "cannot start {}: {cause}; check its name and PATH",
        Escaped::new(program)
    )]
    Start { program: String, cause: String },
    #[error("--host takes a name, or a loopback address: the probe's network has no other address")]
    ForeignAddress,
    #[error(
        "a name can only be tested in a private network, and the kernel refuses one ({0}); \
         `anteroom doctor` says how to allow user namespaces"
    )]
    NamesNeedNamespace(String),
    #[error("the probe failed: {0}")]
    Helper(String),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Stored(#[from] StoredError),
}

impl From<io::Error> for ProbeError {
    fn from(cause: io::Error) -> Self {
        Self::Helper(cause.to_string())
    }
}
