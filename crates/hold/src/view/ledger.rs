//! Which process wrote each path, and what the person changed meanwhile.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Changed;

const MOST_PATHS: usize = 1_000_000;
const MOST_THREADS: usize = 4096;

/// What changed in the workspace during a run. Paths are relative to the hold's root, and sorted.
#[derive(Debug, Default)]
pub struct Changes {
    /// What the agent created, wrote, renamed or removed, each with the last process to do so.
    pub agent: Vec<Changed>,
    /// Files that changed on the host, in the folders that the agent had looked into.
    pub person: Vec<PathBuf>,
    /// Changes that are not listed, because each list stops at a million paths.
    pub omitted: u64,
}

#[derive(Clone)]
pub struct Author {
    /// The name that the process gives itself, which it is free to choose.
    pub program: Arc<str>,
    pid: u32,
}

pub struct Ledger {
    agent: BTreeMap<Box<OsStr>, Arc<str>>,
    person: BTreeSet<PathBuf>,
    omitted: u64,
    /// The `/proc` in which the pids of requests are valid.
    processes: PathBuf,
    process_of_thread: HashMap<u32, u32>,
    /// The latest author with its open `comm` file, which is read again because of `exec`.
    latest: Option<(Author, File)>,
}

impl Ledger {
    pub fn new(init_pid: Option<u32>) -> Self {
        Self {
            agent: BTreeMap::new(),
            person: BTreeSet::new(),
            omitted: 0,
            processes: init_pid.map_or("/proc".into(), |init| format!("/proc/{init}/root/proc").into()),
            process_of_thread: HashMap::new(),
            latest: None,
        }
    }

    /// The process behind a request. It waits for the answer, so it is there to be asked.
    pub fn author(&mut self, thread: u32) -> Author {
        let pid = self.process_of(thread).unwrap_or(thread);
        self.name(pid).unwrap_or_else(|| Author { program: "unknown".into(), pid })
    }

    pub fn record(&mut self, path: &Path, author: &Author) {
        self.record_program(path, author.program.clone());
    }

    fn record_program(&mut self, path: &Path, program: Arc<str>) {
        if self.agent.len() < MOST_PATHS || self.agent.contains_key(path.as_os_str()) {
            self.agent.insert(path.as_os_str().into(), program);
        } else {
            self.omitted += 1;
        }
    }

    /// What was written inside a folder keeps its author under the folder's new name.
    pub fn record_rename(&mut self, from: &Path, to: &Path, author: &Author) {
        let first: Box<OsStr> = from.join("").into_os_string().into();
        let inside = self.agent.range(first..).map_while(|(path, program)| {
            Some((to.join(Path::new(path).strip_prefix(from).ok()?), program.clone()))
        });
        for (path, program) in inside.collect::<Vec<_>>() {
            self.record_program(&path, program);
        }
        self.record(from, author);
        self.record(to, author);
    }

    pub fn record_person(&mut self, path: PathBuf) {
        if self.person.len() < MOST_PATHS {
            self.person.insert(path);
        } else {
            self.omitted += 1;
        }
    }

    pub fn take(&mut self, exists: impl Fn(&Path) -> bool) -> Changes {
        let written = |(path, program): (Box<OsStr>, Arc<str>)| {
            let path = PathBuf::from(path.into_os_string());
            Changed { exists: exists(&path), path, author: Some(program) }
        };
        Changes {
            agent: mem::take(&mut self.agent).into_iter().map(written).collect(),
            person: mem::take(&mut self.person).into_iter().collect(),
            omitted: self.omitted,
        }
    }

    fn process_of(&mut self, thread: u32) -> Option<u32> {
        if let Some(&pid) = self.process_of_thread.get(&thread) {
            return Some(pid);
        }
        let status = fs::read(self.processes.join(format!("{thread}/status"))).ok()?;
        let status = String::from_utf8_lossy(&status);
        let pid = status.lines().find_map(|line| line.strip_prefix("Tgid:"))?.trim().parse().ok()?;
        if self.process_of_thread.len() >= MOST_THREADS {
            self.process_of_thread.clear();
        }
        self.process_of_thread.insert(thread, pid);
        Some(pid)
    }

    fn name(&mut self, pid: u32) -> Option<Author> {
        let (mut author, comm) = match self.latest.take() {
            Some(latest) if latest.0.pid == pid => latest,
            _ => {
                let comm = File::open(self.processes.join(format!("{pid}/comm"))).ok()?;
                (Author { program: "".into(), pid }, comm)
            }
        };
        let mut buffer = [0; 64];
        let length = comm.read_at(&mut buffer, 0).ok()?;
        let program = OsStr::from_bytes(buffer[..length].trim_ascii_end()).to_string_lossy();
        if *author.program != *program {
            author.program = program.into();
        }
        self.latest = Some((author.clone(), comm));
        Some(author)
    }
}
