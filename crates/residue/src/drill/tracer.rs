//! Following every process of a command with `ptrace`.
//!
//! A seccomp filter stops a process only at the calls that put data into a descriptor, so the rest of
//! the command runs at full speed.

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use anteroom_base::process::resume_traced;
use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, WaitOptions, getrlimit, setrlimit, wait};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::endpoint::Endpoint;
use super::scenario::Timing;
use super::writes::{self, Writes};
use super::{DrillError, Trial};
use crate::Scanner;

/// How long the processes that outlive the command may go on.
const LINGER: Duration = Duration::from_secs(1);

/// Runs `launcher` as one scenario's trial. `None` where its command never started.
pub fn trial(
    mut launcher: Command,
    scanner: &Scanner,
    mut timing: Timing,
    endpoint: &Endpoint,
    home: &Path,
) -> Result<Option<Trial>, DrillError> {
    let mut writes = Writes::new(scanner);
    let status = trace(&mut launcher, &mut writes, |writes| {
        let signal = timing.signal(
            writes.elapsed(),
            writes.first_leak(),
            endpoint.requests() > 0,
        )?;
        Signal::try_from(signal.as_raw()).ok()
    });
    let Some(status) = status.map_err(DrillError::Trace)? else {
        return Ok(None);
    };
    let scenario = timing.scenario;
    let ending = timing.ending();
    let requests = endpoint.requests();
    let duration_ms = writes.elapsed().as_millis() as u64;
    let (leaks, skipped) = writes.finish(home);
    Ok(Some(Trial {
        scenario,
        ending,
        status,
        duration_ms,
        requests,
        leaks,
        skipped,
    }))
}

/// Runs in the launcher. It waits for the tracer, which is its parent, and then executes `command`.
pub fn become_traced(command: &[OsString]) -> io::Result<Infallible> {
    // An interactive command must stay in the foreground. Any other is signalled as a group.
    if !io::stdin().is_terminal() {
        rustix::process::setsid()?;
    }
    ptrace::traceme()?;
    signal::raise(Signal::SIGSTOP)?;
    install_filters().map_err(io::Error::other)?;
    Err(Command::new(&command[0]).args(&command[1..]).exec())
}

fn install_filters() -> Result<(), seccompiler::Error> {
    let when = |conditions: &[(u8, SeccompCmpOp, i64)]| {
        let condition = |(index, test, value): &(u8, SeccompCmpOp, i64)| {
            SeccompCondition::new(*index, SeccompCmpArgLen::Dword, test.clone(), *value as u64)
        };
        SeccompRule::new(conditions.iter().map(condition).collect::<Result<_, _>>()?)
            .map(|rule| vec![rule])
    };
    let has = |index, flag: i32| (index, MaskedEq(flag as u64), flag.into());
    let mut writing: BTreeMap<_, _> = writes::CALLS
        .iter()
        .map(|call| (call.number, Vec::new()))
        .collect();
    writing.insert(
        libc::SYS_mmap,
        when(&[has(2, libc::PROT_WRITE), has(3, libc::MAP_SHARED)])?,
    );
    writing.insert(libc::SYS_ioctl, when(&[(1, Eq, libc::FICLONE as i64)])?);
    // A process that makes itself undumpable hides its descriptors from an ordinary user.
    let hiding = [(
        libc::SYS_prctl,
        when(&[(0, Eq, libc::PR_SET_DUMPABLE.into()), (1, Eq, 0)])?,
    )];
    // Writes through io_uring pass no filter; without it, programs use the ordinary calls.
    let ring = [(libc::SYS_io_uring_setup, Vec::new())];
    for (rules, action) in [
        (hiding.into(), SeccompAction::Errno(0)),
        (ring.into(), SeccompAction::Errno(libc::ENOSYS as u32)),
        (writing, SeccompAction::Trace(0)),
    ] {
        let filter = SeccompFilter::new(
            rules,
            SeccompAction::Allow,
            action,
            env::consts::ARCH.try_into()?,
        )?;
        seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?;
    }
    Ok(())
}

/// Runs `launcher` until none of its processes is left, sending them what `interrupt` asks for.
/// Returns the command's status as a shell would, or `None` if it never started.
fn trace(
    launcher: &mut Command,
    writes: &mut Writes<'_>,
    mut interrupt: impl FnMut(&Writes<'_>) -> Option<Signal>,
) -> io::Result<Option<u8>> {
    let root = Pid::from_raw(launcher.spawn()?.id().cast_signed());
    attach(root)?;
    // Each file that the command writes is held open.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    );

    let mut threads = HashSet::from([root]);
    let mut has_started = false;
    let mut ended = None::<(u8, Instant)>;
    let mut last_stop = Instant::now();
    loop {
        match ended {
            Some((_, at)) if at.elapsed() > LINGER => threads
                .iter()
                .for_each(|&thread| send(thread, Signal::SIGKILL)),
            None if has_started => interrupt(writes)
                .into_iter()
                .for_each(|signal| send(Pid::from_raw(-root.as_raw()), signal)),
            _ => {}
        }
        writes.notice_deletions();
        let (thread, status) = match wait(WaitOptions::NOHANG) {
            Ok(Some((thread, status))) => (Pid::from_raw(thread.as_raw_nonzero().get()), status),
            Ok(None) | Err(Errno::INTR) => {
                // Writes come in bursts, and each waits for this loop.
                thread::sleep((last_stop.elapsed() / 8).min(Duration::from_millis(2)));
                continue;
            }
            Err(Errno::CHILD) => {
                return Ok(ended.map(|(status, _)| status).filter(|_| has_started));
            }
            Err(error) => return Err(error.into()),
        };
        last_stop = Instant::now();
        let Some(stop) = status.stopping_signal() else {
            threads.remove(&thread);
            let code = status
                .exit_status()
                .or(status.terminating_signal().map(|signal| 128 + signal));
            if thread == root {
                ended = ended.or(code.map(|code| (code as u8, last_stop)));
            }
            continue;
        };
        threads.insert(thread);
        let event = status.as_raw() >> 16;
        if event == libc::PTRACE_EVENT_SECCOMP {
            writes.observe(thread.as_raw());
        } else if event == libc::PTRACE_EVENT_EXEC {
            has_started = true;
            // The thread that called exec now has its process's id.
            let former = ptrace::getevent(thread).map(|former| Pid::from_raw(former as i32));
            threads.retain(|&known| known == thread || Ok(known) != former);
        }
        // Each new process starts with a SIGSTOP that is meant for the tracer.
        resume_traced(
            thread.as_raw(),
            if event == 0 && stop != libc::SIGSTOP {
                stop
            } else {
                0
            },
        );
    }
}

fn attach(root: Pid) -> io::Result<()> {
    if !matches!(
        nix::sys::wait::waitpid(root, None)?,
        nix::sys::wait::WaitStatus::Stopped(..)
    ) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let children =
        Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
    let events = Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_TRACESECCOMP;
    ptrace::setoptions(root, children | events | Options::PTRACE_O_EXITKILL)?;
    Ok(ptrace::cont(root, None)?)
}

/// Sends a signal to a traced process. The id cannot have been reused, because only this tracer
/// collects its end.
fn send(target: Pid, signal: Signal) {
    let _ = signal::kill(target, signal);
}
