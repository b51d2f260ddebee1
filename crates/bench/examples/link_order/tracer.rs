//! Finds the functions that a command calls, with a breakpoint on each that is taken out when it is hit.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::process::{Command, Stdio};

use anteroom_testkit::{Finish, World};
use anyhow::{Context, Result, ensure};
use nix::sys::ptrace::{self, Event, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use regex::Regex;

const BREAKPOINT: u8 = 0xcc;
const EXEC: i32 = Event::PTRACE_EVENT_EXEC as i32;

pub struct Function {
    /// Its symbol, with `*` for the hashes that change from build to build.
    pub pattern: String,
    pub size: usize,
}

/// By their addresses in the binary.
pub type Functions = BTreeMap<u64, Function>;

pub fn functions(binary: &Path) -> Result<Functions> {
    let (legacy_hash, crate_hash) = (Regex::new("17h[0-9a-f]{16}E.*")?, Regex::new("Cs[0-9a-zA-Z]{9,11}_")?);
    let mut functions = Functions::new();
    for line in Command::new("nm").arg("--print-size").arg(binary).finish().ok().stdout.lines() {
        if let [address, size, "t" | "T", symbol] = line.split(' ').collect::<Vec<_>>()[..] {
            let pattern = crate_hash.replace_all(&legacy_hash.replace(symbol, "17h*"), "Cs*_").into_owned();
            let function = Function { pattern, size: usize::from_str_radix(size, 16)? };
            functions.insert(u64::from_str_radix(address, 16)?, function);
        }
    }
    ensure!(!functions.is_empty(), "{} is stripped", binary.display());
    Ok(functions)
}

/// What `anteroom ARGUMENTS` calls: one set for each time that it loads the binary.
pub fn called(
    world: &World,
    arguments: &str,
    input: &str,
    functions: &Functions,
) -> Result<Vec<HashSet<u64>>> {
    // The shell waits for a line, so that it is traced before it becomes anteroom.
    let mut shell = world.command("sh");
    shell.args(["-c", &format!("read line; exec \"$0\" {arguments}")]).arg(&world.binary);
    let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let first = Pid::from_raw(shell.id().cast_signed());
    let follow = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
    ptrace::seize(first, follow | Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_EXITKILL)?;
    write!(shell.stdin.take().context("the input is piped")?, "\n{input}")?;

    let binary = world.binary.metadata()?.ino();
    let mut trace = Trace { functions, breakpoints: BTreeMap::new(), called: Vec::new() };
    while let Ok(status) = waitpid(None, Some(WaitPidFlag::__WALL)) {
        let mut passed_on = None;
        match status {
            WaitStatus::Exited(pid, code) => ensure!(pid != first || code == 0, "{arguments} gave {code}"),
            WaitStatus::PtraceEvent(pid, _, EXEC) if program_of(pid)? == binary => {
                trace.set_breakpoints(pid)?
            }
            WaitStatus::Stopped(pid, Signal::SIGTRAP) => trace.pass_breakpoint(pid)?,
            WaitStatus::Stopped(_, signal) => passed_on = Some(signal),
            _ => {}
        }
        // One that has ended cannot go on.
        let _ = status.pid().map(|pid| ptrace::cont(pid, passed_on));
    }
    Ok(trace.called)
}

struct Trace<'a> {
    functions: &'a Functions,
    /// By their addresses in memory, which differ from load to load.
    breakpoints: BTreeMap<u64, Breakpoint>,
    called: Vec<HashSet<u64>>,
}

struct Breakpoint {
    load: usize,
    function: u64,
    replaced: [u8; 1],
}

impl Trace<'_> {
    fn set_breakpoints(&mut self, pid: Pid) -> Result<()> {
        let maps = fs::read_to_string(format!("/proc/{pid}/maps"))?;
        let base = u64::from_str_radix(maps.split('-').next().unwrap_or_default(), 16)?;
        let memory = memory(pid)?;
        for &function in self.functions.keys() {
            let mut breakpoint = Breakpoint { load: self.called.len(), function, replaced: [0] };
            memory.read_exact_at(&mut breakpoint.replaced, base + function)?;
            memory.write_all_at(&[BREAKPOINT], base + function)?;
            self.breakpoints.insert(base + function, breakpoint);
        }
        self.called.push(HashSet::new());
        Ok(())
    }

    fn pass_breakpoint(&mut self, pid: Pid) -> Result<()> {
        let mut registers = ptrace::getregs(pid)?;
        registers.rip -= 1;
        let breakpoint = self.breakpoints.get(&registers.rip).context("a trap that is not ours")?;
        self.called[breakpoint.load].insert(breakpoint.function);
        memory(pid)?.write_all_at(&breakpoint.replaced, registers.rip)?;
        Ok(ptrace::setregs(pid, registers)?)
    }
}

fn program_of(pid: Pid) -> Result<u64> {
    Ok(fs::metadata(format!("/proc/{pid}/exe"))?.ino())
}

fn memory(pid: Pid) -> Result<File> {
    let memory = File::options().read(true).write(true).open(format!("/proc/{pid}/mem"));
    memory.context("only root can trace a run")
}
