//! Starting init where there are no namespaces: this same binary, with an empty environment.

use std::ffi::OsStr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, setsid};

use crate::Backend;
use crate::protocol::INIT_NAME;

pub(crate) fn spawn_init(_backend: Backend, channel: BorrowedFd) -> io::Result<Pid> {
    let mut init = Command::new(env::current_exe()?);
    let number = channel.as_raw_fd();
    init.arg0(OsStr::from_bytes(INIT_NAME.to_bytes()))
        .arg(number.to_string())
        .env_clear();
    let prepare = move || {
        // Its own session puts init beyond the keys of the person's terminal.
        setsid()?;
        // SAFETY: `channel` stays open until init has been spawned.
        Ok(fcntl_setfd(
            unsafe { BorrowedFd::borrow_raw(number) },
            FdFlags::empty(),
        )?)
    };
    // SAFETY: `prepare` makes system calls only: it neither allocates nor locks.
    Ok(Pid::from_child(&unsafe { init.pre_exec(prepare) }.spawn()?))
}
