//! What an audit holds against a process, and what it could not see.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{Location, Value};

/// A difference from the approved route. `at` is `None` for a variable of the process itself.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Finding {
    UnapprovedProxy {
        name: String,
        at: Option<Location>,
        value: Value,
    },
    EmbeddedCredentials {
        name: String,
        at: Option<Location>,
    },
    /// A proxy is approved, and no variable sends this scheme's traffic to it.
    Bypass {
        scheme: crate::Scheme,
    },
    UnapprovedException {
        name: String,
        entries: Vec<String>,
    },
    DoubtfulException {
        name: String,
        entry: Option<String>,
    },
    /// A proxy could read HTTPS, and that is not approved.
    Interception,
}

/// Why a report is partial. One with a gap is never clean.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Gap {
    Environment {
        pid: u32,
        reason: String,
    },
    Sockets {
        reason: String,
    },
    File {
        #[serde(serialize_with = "crate::as_shown")]
        path: PathBuf,
        reason: String,
    },
    /// A file sets a proxy to something that only running it would tell.
    Computed {
        name: String,
        at: Location,
    },
}

impl Gap {
    pub(crate) fn file(path: &Path, reason: impl Display) -> Self {
        Self::File {
            path: path.to_owned(),
            reason: reason.to_string(),
        }
    }
}
