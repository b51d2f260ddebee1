//! Processes, from `/proc`.

use std::path::PathBuf;
use std::{fs, io};

use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use super::Status;

pub(super) fn status(pid: u32) -> io::Result<Status> {
    let process = procfs::process::Process::new(pid.cast_signed());
    let stat = process
        .and_then(|process| process.stat())
        .map_err(io::Error::other)?;
    if matches!(stat.state, 'Z' | 'X') {
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok(Status {
        parent: stat.ppid.cast_unsigned(),
        start_time: stat.starttime,
    })
}

pub(super) fn boot() -> io::Result<String> {
    Ok(procfs::sys::kernel::random::boot_id()
        .map_err(io::Error::other)?
        .trim()
        .to_owned())
}

pub(super) fn executable(pid: u32) -> io::Result<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe"))
}

pub(super) fn refuse_tracing() -> io::Result<()> {
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// Lets a traced thread go on with `signal`, or with none for 0. Unlike the wrappers of `nix`, it takes
/// real-time signals, on which glibc's threads depend. The thread may have been killed meanwhile.
pub fn resume_traced(thread: i32, signal: i32) {
    // SAFETY: this request takes its last argument as a number, and touches no memory.
    unsafe { libc::ptrace(libc::PTRACE_CONT, thread, 0usize, signal as usize) };
}
