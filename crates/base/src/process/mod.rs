//! A process as the kernel knows it, safe against the reuse of its pid.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod kernel;

use std::io;
use std::path::PathBuf;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

#[cfg(target_os = "macos")]
pub use self::kernel::all;
#[cfg(target_os = "linux")]
pub use self::kernel::resume_traced;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// Clock ticks from boot to the process's start; on macOS, microseconds from the epoch.
    pub start_time: u64,
    /// Tells one boot from the next, in which a pid and start time can both recur.
    pub boot: String,
}

/// What the kernel says of a process that has not ended.
struct Status {
    parent: u32,
    start_time: u64,
}

impl ProcessId {
    pub fn current() -> io::Result<Self> {
        Self::of(std::process::id())
    }

    /// Fails for a process that has ended, even if its parent has not collected it yet.
    pub fn of(pid: u32) -> io::Result<Self> {
        Ok(Self {
            pid,
            start_time: kernel::status(pid)?.start_time,
            boot: kernel::boot()?,
        })
    }

    pub fn is_alive(&self) -> bool {
        Self::of(self.pid).is_ok_and(|now| now == *self)
    }
}

/// See [`ProcessId::boot`].
pub fn boot() -> io::Result<String> {
    kernel::boot()
}

pub fn parent_of(pid: u32) -> io::Result<u32> {
    Ok(kernel::status(pid)?.parent)
}

pub fn executable_of(pid: u32) -> io::Result<PathBuf> {
    kernel::executable(pid)
}

/// Keeps this process's memory out of core dumps, and from the debuggers of its own user.
pub fn shield() -> io::Result<()> {
    kernel::refuse_tracing()?;
    Ok(setrlimit(
        Resource::Core,
        Rlimit {
            current: Some(0),
            maximum: Some(0),
        },
    )?)
}

/// Raises the soft limit on descriptors, which is usually 1,024 and on macOS 256, as far as it can.
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum.or(Some(10_240)),
            ..limit
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_pid_is_another_process() {
        let me = ProcessId::current().unwrap();
        assert!(me.is_alive());
        assert!(
            !ProcessId {
                start_time: me.start_time + 1,
                ..me
            }
            .is_alive()
        );
    }

    #[test]
    fn a_process_has_its_parent_and_its_executable() {
        let me = std::process::id();
        assert_eq!(parent_of(me).unwrap(), std::os::unix::process::parent_id());
        assert_eq!(
            executable_of(me).unwrap(),
            std::env::current_exe().unwrap().canonicalize().unwrap()
        );
    }
}
