//! The user and group that a process has on either side of a user namespace.

use rustix::process::{getegid, geteuid};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
}

impl Identity {
    pub fn current() -> Self {
        Self {
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
        }
    }

    /// Returns who this person is inside a sandbox: themselves, except that root becomes 1000. A
    /// uid 0 without capabilities cannot start a nested sandbox, and makes tar and npm attempt
    /// `chown`.
    pub fn inside(self) -> Self {
        if self.is_root() {
            Self {
                uid: 1000,
                gid: 1000,
            }
        } else {
            self
        }
    }

    pub fn is_root(self) -> bool {
        self.uid == 0
    }
}

/// The three writes by which a process maps itself into the user namespace that it has just entered.
#[cfg(target_os = "linux")]
pub(crate) struct IdMaps([(&'static str, String); 3]);

#[cfg(target_os = "linux")]
impl IdMaps {
    pub(crate) fn new(outside: Identity, inside: Identity) -> Self {
        Self([
            ("/proc/self/setgroups", "deny".to_owned()),
            (
                "/proc/self/uid_map",
                format!("{} {} 1", inside.uid, outside.uid),
            ),
            (
                "/proc/self/gid_map",
                format!("{} {} 1", inside.gid, outside.gid),
            ),
        ])
    }

    /// Writes the maps. Allocates nothing, so it may run between `fork` and `exec`.
    pub(crate) fn write(&self) -> std::io::Result<()> {
        self.0
            .iter()
            .try_for_each(|(file, line)| std::fs::write(file, line))
    }
}
