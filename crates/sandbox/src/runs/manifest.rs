//! What is recorded about a run: never an argument, and never a variable's value.

use std::fmt;
use std::path::PathBuf;

use anteroom_base::stored::{Stored, exact_path};
use anteroom_base::{ProcessId, RunId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub id: RunId,
    pub state: State,
    /// The scratch folder, with no link in its path.
    #[serde(with = "exact_path")]
    pub folder: PathBuf,
    #[serde(with = "exact_path")]
    pub workspace: PathBuf,
    /// The command's file name alone.
    pub program: String,
    /// The launcher.
    pub owner: ProcessId,
    pub started: Timestamp,
    /// When `runs sweep` may drop the record, if the run completed and is not kept.
    pub expires: Timestamp,
    pub preflight: Preflight,
    pub ended: Option<Timestamp>,
    pub status: Option<u8>,
    pub kept_because: Option<String>,
}

impl Stored for Manifest {
    const VERSION: u32 = 1;
}

impl Manifest {
    pub fn is_live(&self) -> bool {
        self.ended.is_none() && self.owner.is_alive()
    }

    pub(super) fn end(&mut self, status: u8) {
        self.ended = Some(Timestamp::now());
        self.status = Some(status);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Completed,
    /// Its owner went without cleaning up, so its scratch is still there.
    Abandoned,
    Kept,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The check of proxy variables that came before the run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Preflight {
    pub checked: bool,
    /// `direct`, or the approved proxy's scheme, host and port.
    pub route: String,
    /// Names only.
    pub proxy_variables: Vec<String>,
    pub ca_variables: Vec<String>,
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use anteroom_base::files::Durability;

    use super::*;

    const FORMAT_1: &str = include_str!("manifest-format-1.json");

    #[test]
    fn a_manifest_of_format_1_opens_and_is_saved_with_nothing_lost() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, FORMAT_1).unwrap();

        let manifest = Manifest::load(file.path()).unwrap().unwrap();
        assert_eq!(
            (manifest.id.as_str(), manifest.state, manifest.status),
            ("0123456789ab", State::Kept, Some(3))
        );
        assert_eq!(manifest.workspace.as_os_str().as_bytes(), b"/caf\xe9");
        assert!(!manifest.is_live());

        manifest.save(file.path(), Durability::Cached).unwrap();
        let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(
            json(&std::fs::read_to_string(&file).unwrap()),
            json(FORMAT_1)
        );
    }
}
