//! Linux: `/proc`.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anteroom_base::ProcessId;
use bstr::ByteSlice;
use jiff::{SignedDuration, Timestamp};
use procfs::ProcError;
use procfs::net::{TcpNetEntry, TcpState};
use procfs::process::{FDTarget, Process};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::{Command, Keychain, ProcessFacts, Socket};
use crate::Environment;

/// Where bash and dash keep the script that they are running open.
const SCRIPT_DESCRIPTORS: [u32; 2] = [255, 10];

pub fn facts(pid: u32) -> Option<ProcessFacts> {
    let process = Process::new(pid.cast_signed()).ok()?;
    let stat = process
        .stat()
        .ok()
        .filter(|stat| !matches!(stat.state, 'Z' | 'X'))?;
    let since_boot =
        SignedDuration::from_secs((stat.starttime / procfs::ticks_per_second()).cast_signed());
    let boot = procfs::boot_time_secs()
        .ok()
        .and_then(|at| Timestamp::from_second(at.cast_signed()).ok());
    let entry = |name: &str| Path::new("/proc").join(format!("{pid}/{name}"));
    let identity = |path: &Path| fs::metadata(path).map(|root| (root.dev(), root.ino())).ok();
    let has_own_root =
        identity(&entry("root")).is_some_and(|own| Some(own) != identity("/".as_ref()));
    let cgroups = fs::read_to_string(entry("cgroup")).unwrap_or_default();
    let unit = cgroups
        .lines()
        .filter_map(|line| line.rsplit('/').next())
        .find(|it| it.ends_with(".service"));
    let open = SCRIPT_DESCRIPTORS
        .iter()
        .flat_map(|number| fs::read_link(entry(&format!("fd/{number}"))));
    Some(ProcessFacts {
        command: command(pid),
        parent: stat.ppid.cast_unsigned(),
        uid: process.status().ok().map(|status| status.euid),
        start_time: stat.starttime,
        started: boot.map(|boot| boot + since_boot),
        environment: fs::read(entry("environ")).and_then(|bytes| environment(&bytes)),
        cwd: fs::read_link(entry("cwd")).ok(),
        root: if has_own_root {
            entry("root")
        } else {
            "/".into()
        },
        unit: unit.map(str::to_owned),
        open_scripts: open.collect(),
    })
}

pub fn commands() -> io::Result<Vec<Command>> {
    Ok(pids()?.map(command).collect())
}

/// Returns the TCP sockets of the network namespace that `pid` is in.
pub fn sockets(pid: u32) -> io::Result<Vec<Socket>> {
    let process = Process::new(pid.cast_signed()).map_err(io::Error::other)?;
    let mut entries = process.tcp().map_err(io::Error::other)?;
    match process.tcp6() {
        // The kernel has no IPv6.
        Err(ProcError::NotFound(_)) => {}
        more => entries.extend(more.map_err(io::Error::other)?),
    }
    let socket = |entry: TcpNetEntry| Socket {
        local: entry.local_address,
        remote: Some(entry.remote_address).filter(|remote| remote.port() != 0),
        is_listening: entry.state == TcpState::Listen,
        uid: Some(entry.uid),
        key: entry.inode,
    };
    Ok(entries.into_iter().map(socket).collect())
}

pub fn holders(key: u64) -> impl Iterator<Item = u32> {
    pids()
        .into_iter()
        .flatten()
        .filter(move |pid| held_by(*pid).contains(&key))
}

/// Returns the sockets that `pid` has open, as far as this user may see.
pub fn held_by(pid: u32) -> HashSet<u64> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd"))
        .into_iter()
        .flatten()
        .flatten();
    let targets = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
    targets
        .filter_map(|target| match target.to_str()?.parse() {
            Ok(FDTarget::Socket(inode)) => Some(inode),
            _ => None,
        })
        .collect()
}

/// Signals a process, and never a later one with the same pid.
pub fn signal(process: &ProcessId, signal: Signal) -> io::Result<()> {
    let pid = Pid::from_raw(process.pid.cast_signed()).ok_or(ErrorKind::NotFound)?;
    let handle = pidfd_open(pid, PidfdFlags::empty())?;
    if process.is_alive() {
        Ok(pidfd_send_signal(&handle, signal)?)
    } else {
        Ok(())
    }
}

/// Returns an empty keychain, since on Linux every root is in a file.
pub fn keychain() -> io::Result<Keychain> {
    Ok(Keychain::default())
}

fn pids() -> io::Result<impl Iterator<Item = u32>> {
    Ok(fs::read_dir("/proc")?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok()))
}

fn command(pid: u32) -> Command {
    let [name, words] =
        ["comm", "cmdline"].map(|it| fs::read(format!("/proc/{pid}/{it}")).unwrap_or_default());
    let arguments = words
        .split_str("\0")
        .filter(|word| !word.is_empty())
        .map(<[u8]>::to_vec)
        .collect();
    Command {
        pid,
        name: name.trim_end().to_vec(),
        arguments,
    }
}

fn environment(bytes: &[u8]) -> io::Result<Environment> {
    // A program that retitles itself, as sshd and nginx do, writes over this memory.
    if bytes.contains_str("\0\0") || (!bytes.is_empty() && !bytes.contains(&b'=')) {
        return Err(io::Error::new(
            ErrorKind::InvalidData,
            "the process has written over it",
        ));
    }
    Ok(Environment::parse(bytes.split_str("\0")))
}
