//! The files that a traced command writes, and which canaries reach them.
//!
//! Each write's data is searched as it is made, which names the writer and catches what is later
//! overwritten. Each file is also held open and searched at the end, which catches what was encoded
//! over several writes, even after the file's name is gone.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anteroom_base::files::by_descriptor;
use nix::libc;
use procfs::process::Process;

use super::Channel;
use super::record::{self, Leak, Writer};
use crate::search::{Hit, Search};
use crate::{Cause, Exposure, Kind, Scanner, Skipped, places};

/// Of a larger write, the search at the end sees the rest.
const LARGEST_WRITE: u64 = 4 * 1024 * 1024;

pub struct Call {
    pub number: i64,
    /// Which argument is the descriptor that is written to.
    descriptor: usize,
    data: Data,
}

enum Data {
    Buffer,
    Vector,
    /// It does not pass through the caller's memory.
    Unseen,
}

pub const CALLS: [Call; 10] = [
    Call {
        number: libc::SYS_write,
        descriptor: 0,
        data: Data::Buffer,
    },
    Call {
        number: libc::SYS_pwrite64,
        descriptor: 0,
        data: Data::Buffer,
    },
    Call {
        number: libc::SYS_writev,
        descriptor: 0,
        data: Data::Vector,
    },
    Call {
        number: libc::SYS_pwritev,
        descriptor: 0,
        data: Data::Vector,
    },
    Call {
        number: libc::SYS_pwritev2,
        descriptor: 0,
        data: Data::Vector,
    },
    Call {
        number: libc::SYS_sendfile,
        descriptor: 0,
        data: Data::Unseen,
    },
    Call {
        number: libc::SYS_ioctl,
        descriptor: 0,
        data: Data::Unseen,
    },
    Call {
        number: libc::SYS_copy_file_range,
        descriptor: 2,
        data: Data::Unseen,
    },
    Call {
        number: libc::SYS_splice,
        descriptor: 2,
        data: Data::Unseen,
    },
    Call {
        number: libc::SYS_mmap,
        descriptor: 4,
        data: Data::Unseen,
    },
];

pub struct Writes<'a> {
    scanner: &'a Scanner,
    search: Search<'a>,
    started: Instant,
    /// By device and inode, which the open handle keeps from being reused.
    files: HashMap<(u64, u64), Written>,
    skipped: BTreeSet<Skipped>,
    first_leak: Option<Duration>,
    next_look: Duration,
}

struct Written {
    handle: File,
    first_written: Duration,
    deleted: Option<Duration>,
    writers: BTreeSet<Writer>,
    /// Those that were seen to write a canary.
    leakers: BTreeSet<Writer>,
    hits: Vec<Hit>,
    /// When the first canary arrived, and how the file stood then.
    leaked: Option<(Duration, Exposure)>,
}

impl<'a> Writes<'a> {
    pub fn new(scanner: &'a Scanner) -> Self {
        Self {
            scanner,
            search: Search::new(&scanner.matcher),
            started: Instant::now(),
            files: HashMap::new(),
            skipped: BTreeSet::new(),
            first_leak: None,
            next_look: Duration::ZERO,
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn first_leak(&self) -> Option<Duration> {
        self.first_leak
    }

    /// Looks at the call that `thread` is stopped in. `None` where that writes to no file.
    pub fn observe(&mut self, thread: i32) -> Option<()> {
        let (call, arguments) = current_call(thread)?;
        let link = format!("/proc/{thread}/fd/{}", arguments[call.descriptor] as i32);
        let metadata = fs::metadata(&link).ok().filter(fs::Metadata::is_file)?;
        let now = self.elapsed();
        let file = match self.files.entry((metadata.dev(), metadata.ino())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let path = fs::read_link(&link).ok().filter(|path| is_stored(path))?;
                let note = |error: std::io::Error| {
                    Skipped::new(
                        self.scanner.conceal(&path),
                        Cause::Unreadable,
                        error.to_string(),
                    )
                };
                let handle = File::open(&link)
                    .map_err(|error| self.skipped.insert(note(error)))
                    .ok()?;
                new.insert(Written::new(handle, now))
            }
        };
        let writer = writer(thread)?;
        let data = data(thread, &call.data, arguments[1], arguments[2]).unwrap_or_default();
        let (hits, _) = self.search.whole(&mut &data[..], data.len() as u64);
        if !hits.is_empty() {
            self.first_leak.get_or_insert(now);
            file.leaked = file
                .leaked
                .take()
                .or_else(|| Some((now, Exposure::of(&file.path(), &metadata))));
            file.leakers.insert(writer.clone());
            file.hits.extend(hits);
        }
        file.writers.insert(writer);
        Some(())
    }

    /// Notes which files have been deleted. It is cheap to call often: the more files there are, the
    /// less often it looks.
    pub fn notice_deletions(&mut self) {
        let now = self.elapsed();
        if now >= self.next_look {
            self.files
                .values_mut()
                .for_each(|file| file.notice_deletion(now));
            self.next_look = now + Duration::from_micros(20) * self.files.len() as u32;
        }
    }

    pub fn finish(mut self, home: &Path) -> (Vec<Leak>, Vec<Skipped>) {
        let end = self.elapsed();
        let mut leaks = Vec::new();
        for mut file in self.files.into_values() {
            file.notice_deletion(end);
            let Ok(metadata) = file.handle.metadata() else {
                continue;
            };
            let (real_path, (hits, gaps)) = (
                file.path(),
                self.search.whole(&mut &file.handle, metadata.len()),
            );
            let path = self.scanner.conceal(&real_path);
            // A file is cut short whenever its writer is killed.
            let unread = gaps.into_iter().filter(|gap| gap.cause != Cause::Damaged);
            self.skipped
                .extend(unread.map(|gap| Skipped::new(&path, gap.cause, gap.reason)));
            file.hits.extend(hits);
            if file.hits.is_empty() {
                continue;
            }
            let canaries: BTreeSet<_> = file
                .hits
                .iter()
                .filter_map(|hit| Channel::named(&hit.identity.name))
                .collect();
            let (written, exposure) = file
                .leaked
                .unwrap_or_else(|| (file.first_written, Exposure::of(&real_path, &metadata)));
            leaks.push(Leak {
                place: record::place_of(&path, home),
                kind: places::of(&path)
                    .and_then(|place| place.kind)
                    .unwrap_or_else(|| guess_kind(&path, &canaries)),
                writers: if file.leakers.is_empty() {
                    file.writers
                } else {
                    file.leakers
                },
                readable_by: exposure.readable_by,
                mode: exposure.mode,
                written_ms: written.as_millis() as u64,
                deleted_ms: file.deleted.map(|deleted| deleted.as_millis() as u64),
                path,
                canaries,
            });
        }
        leaks.sort_by(|a, b| a.path.cmp(&b.path));
        (leaks, self.skipped.into_iter().collect())
    }
}

impl Written {
    fn new(handle: File, first_written: Duration) -> Self {
        let (writers, leakers) = Default::default();
        Self {
            handle,
            first_written,
            deleted: None,
            writers,
            leakers,
            hits: Vec::new(),
            leaked: None,
        }
    }

    /// Its name now, or its last one.
    fn path(&self) -> PathBuf {
        let link = fs::read_link(by_descriptor(&self.handle)).unwrap_or_default();
        let name = link.as_os_str().as_bytes();
        std::ffi::OsStr::from_bytes(name.strip_suffix(b" (deleted)").unwrap_or(name)).into()
    }

    /// Notes whether this file has been deleted. A file that was made without a name can get one later.
    fn notice_deletion(&mut self, now: Duration) {
        let is_gone = self
            .handle
            .metadata()
            .is_ok_and(|metadata| metadata.nlink() == 0);
        self.deleted = is_gone.then(|| self.deleted.unwrap_or(now));
    }
}

/// Returns false for the kernel's own files and anonymous memory, which look like regular files too.
fn is_stored(path: &Path) -> bool {
    !["/proc/", "/sys/", "/memfd:"]
        .iter()
        .any(|start| path.as_os_str().as_bytes().starts_with(start.as_bytes()))
}

fn current_call(thread: i32) -> Option<(&'static Call, Vec<u64>)> {
    let text = fs::read_to_string(format!("/proc/{thread}/syscall")).ok()?;
    let mut fields = text.split_whitespace();
    let number: i64 = fields.next()?.parse().ok()?;
    let arguments = fields.map(|field| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok());
    Some((
        CALLS.iter().find(|call| call.number == number)?,
        arguments.collect::<Option<_>>()?,
    ))
}

fn data(thread: i32, shape: &Data, address: u64, count: u64) -> Option<Vec<u8>> {
    let memory = File::open(format!("/proc/{thread}/mem")).ok()?;
    let read = |address, length: u64| {
        let mut bytes = vec![0; length.min(LARGEST_WRITE) as usize];
        memory
            .read_exact_at(&mut bytes, address)
            .ok()
            .map(|()| bytes)
    };
    match shape {
        Data::Buffer => read(address, count),
        Data::Vector => {
            let table = read(address, count.min(1024) * 16)?;
            let words: Vec<_> = table
                .as_chunks()
                .0
                .iter()
                .map(|word| u64::from_ne_bytes(*word))
                .collect();
            let parts = words.chunks(2).filter_map(|part| read(part[0], part[1]));
            Some(parts.flatten().take(LARGEST_WRITE as usize).collect())
        }
        Data::Unseen => None,
    }
}

fn writer(thread: i32) -> Option<Writer> {
    let process = Process::new(Process::new(thread).ok()?.status().ok()?.tgid).ok()?;
    let executable = process
        .exe()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    Some(Writer {
        pid: process.pid,
        program: process.stat().ok()?.comm,
        executable,
    })
}

/// Guesses what a file in no known place is for.
fn guess_kind(path: &Path, canaries: &BTreeSet<Channel>) -> Kind {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    if ["log", "debug", "crash", "trace", "dump"]
        .iter()
        .any(|word| name.contains(word))
    {
        Kind::Diagnostic
    } else if canaries
        .iter()
        .all(|&channel| channel == Channel::CommandOutput)
    {
        Kind::Output
    } else {
        Kind::Payload
    }
}
