//! What Linux gives the helper: a network, names and orphans of its own.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anteroom_base::OnPath;
use anteroom_policy::network::Host;
use rustix::mount::{MountFlags, mount, mount_bind};
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, waitpid,
};

use super::ProbeError;
use super::trial::Trial;

pub fn enter(helper: &mut Command) -> io::Result<&mut Command> {
    Ok(anteroom_sandbox::in_private_network(helper))
}

/// Returns the name of this process's mount namespace.
pub fn current() -> io::Result<PathBuf> {
    fs::read_link("/proc/self/ns/mnt")
}

/// Points the trials' names at loopback, and keeps lookups from the host's resolvers, which
/// listen on Unix sockets that no network namespace hides.
pub fn resolve_privately(left: &Path, trials: &[Trial]) -> Result<(), ProbeError> {
    if current()? == left {
        return Err(ProbeError::Helper(
            "its helper has no mount namespace of its own".to_owned(),
        ));
    }
    let names = trials
        .iter()
        .filter(|trial| matches!(trial.host, Host::Name(_)))
        .map(|trial| trial.host.bare());
    let names: BTreeSet<_> = names.chain(["localhost".to_owned()]).collect();
    let hosts: String = names
        .iter()
        .map(|name| format!("127.0.0.1 {name}\n"))
        .collect();
    let switches = fs::read_to_string("/etc/nsswitch.conf").ok().map(|text| {
        let others = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("hosts"));
        others
            .chain(["hosts: files\n"])
            .collect::<Vec<_>>()
            .join("\n")
    });
    for (path, content) in [
        ("/etc/hosts", Some(hosts)),
        ("/etc/nsswitch.conf", switches),
    ] {
        let Some(content) = content else { continue };
        // The mount outlives the file's name.
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(content.as_bytes())?;
        mount_bind(file.path(), path).on_path("put a private copy over", path)?;
    }
    let cache = Path::new("/var/run/nscd");
    if cache.is_dir() {
        mount("tmpfs", cache, "tmpfs", MountFlags::RDONLY, None).on_path("hide", cache)?;
    }
    Ok(())
}

/// Does `work`, and then ends whatever its commands left running.
pub fn ending_orphans(work: impl FnOnce()) -> io::Result<()> {
    set_child_subreaper(Some(getpid()))?;
    work();
    end_orphans();
    Ok(())
}

/// Ends the processes that the trials left. As their subreaper, this process is now their parent.
fn end_orphans() {
    let children = || {
        let myself =
            procfs::process::Process::myself().and_then(|it| it.task_main_thread()?.children());
        myself.ok().filter(|children| !children.is_empty())
    };
    while let Some(children) = children() {
        for child in children
            .into_iter()
            .filter_map(|pid| Pid::from_raw(pid.cast_signed()))
        {
            if kill_process(child, Signal::KILL)
                .and_then(|()| waitpid(Some(child), WaitOptions::empty()))
                .is_err()
            {
                return;
            }
        }
    }
}
