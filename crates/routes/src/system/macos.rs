//! macOS: processes, through libproc and `sysctl`.

use std::io;

use anteroom_base::ProcessId;
use jiff::Timestamp;
use rustix::process::{Signal, kill_process};
use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind::Always,
};

use super::{Command, ProcessFacts};
use crate::Environment;

pub fn facts(pid: u32) -> Option<ProcessFacts> {
    let wanted = ProcessRefreshKind::nothing()
        .with_environ(Always)
        .with_cwd(Always)
        .with_user(Always);
    let system = load(ProcessesToUpdate::Some(&[Pid::from_u32(pid)]), wanted).ok()?;
    let process = system
        .process(Pid::from_u32(pid))
        .filter(|it| it.status() != ProcessStatus::Zombie)?;
    // Of another user's process, and of Apple's own programs, the kernel gives no variable and no error.
    let environment = match process.environ() {
        _ if pid == std::process::id() => Ok(Environment::current()),
        [] => Err(io::Error::other("macOS hides it")),
        entries => Ok(Environment::parse(
            entries.iter().map(|entry| entry.as_encoded_bytes()),
        )),
    };
    let started = Some(process.start_time().cast_signed()).filter(|seconds| *seconds > 0);
    Some(ProcessFacts {
        command: command(process),
        parent: process.parent().map_or(0, Pid::as_u32),
        uid: process.effective_user_id().map(|uid| **uid),
        start_time: ProcessId::of(pid).map_or(0, |id| id.start_time),
        started: started.and_then(|seconds| Timestamp::from_second(seconds).ok()),
        environment,
        cwd: process.cwd().map(Into::into),
        root: "/".into(),
        unit: None,
        open_scripts: Vec::new(),
    })
}

#[cfg(target_os = "macos")]
pub fn commands() -> io::Result<Vec<Command>> {
    let system = load(ProcessesToUpdate::All, ProcessRefreshKind::nothing())?;
    let mut commands: Vec<_> = system.processes().values().map(command).collect();
    commands.sort_by_key(|command| command.pid);
    if commands.is_empty() {
        Err(io::Error::other("macOS lists none"))
    } else {
        Ok(commands)
    }
}

pub fn signal(process: &ProcessId, signal: Signal) -> io::Result<()> {
    let pid =
        rustix::process::Pid::from_raw(process.pid.cast_signed()).ok_or(io::ErrorKind::NotFound)?;
    if process.is_alive() {
        Ok(kill_process(pid, signal)?)
    } else {
        Ok(())
    }
}

fn load(which: ProcessesToUpdate<'_>, wanted: ProcessRefreshKind) -> io::Result<System> {
    let mut system = System::new().map_err(io::Error::other)?;
    system.refresh_processes_specifics(which, true, wanted.with_cmd(Always).without_tasks());
    Ok(system)
}

fn command(process: &Process) -> Command {
    Command {
        pid: process.pid().as_u32(),
        name: process.name().as_encoded_bytes().to_vec(),
        arguments: process
            .cmd()
            .iter()
            .map(|word| word.as_encoded_bytes().to_vec())
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::Stdio;

    use super::*;

    #[test]
    fn a_child_is_seen_with_its_parent_folder_and_variables_and_can_be_ended() {
        let folder = tempfile::tempdir().unwrap();
        let mut shell = std::process::Command::new("/bin/sh");
        shell
            .args(["-c", "echo; read line"])
            .current_dir(&folder)
            .env_clear()
            .env("https_proxy", "a.example:1");
        let mut child = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

        let seen = facts(child.id()).unwrap();
        let id = ProcessId::of(child.id()).unwrap();
        assert_eq!(
            (seen.parent, seen.start_time),
            (std::process::id(), id.start_time)
        );
        assert_eq!(seen.command.arguments[1], b"-c");
        assert_eq!(seen.cwd, folder.path().canonicalize().ok());
        assert_eq!(seen.uid, Some(rustix::process::geteuid().as_raw()));
        match seen.environment {
            Ok(environment) => assert_eq!(
                environment.variables()[0].value.to_string(),
                "http://a.example:1"
            ),
            Err(cause) => {
                assert_eq!(
                    (std::env::consts::OS, &*cause.to_string()),
                    ("macos", "macOS hides it")
                )
            }
        }

        signal(&id, Signal::KILL).unwrap();
        assert_eq!(child.wait().unwrap().code(), None);
        assert!(facts(id.pid).is_none());
    }
}
