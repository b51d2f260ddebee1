//! File locks, taken on the real file so that they exclude across the boundary.
//!
//! Each owner inside gets an open file description of its own, and the host's kernel arbitrates.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io;
use std::mem;
use std::os::unix::ffi::OsStrExt;

use anteroom_base::files::by_descriptor;
use fuser::{LockOwner, ReplyEmpty, RequestId};
use nix::fcntl::{FcntlArg, fcntl};
use rustc_hash::FxHashMap;
use rustix::fs::{FlockOperation, MemfdFlags, flock, memfd_create};
use rustix::io::Errno;

use crate::disk;
use crate::handles::Handle;
use crate::nodes::{Name, NodeId};
use crate::tree::Tree;

/// SQLite's index of a write-ahead log, which its users share through a memory map.
const WAL_INDEX: &[u8] = b"-shm";
/// The bytes that SQLite locks in it.
const WAL_LOCKS: Range = Range {
    first: 120,
    last: 128,
    kind: libc::F_WRLCK,
};

#[derive(Default)]
pub struct Locks {
    files: FxHashMap<NodeId, Locked>,
    waiting: Vec<LockRequest>,
}

#[derive(Default)]
struct Locked {
    holders: BTreeMap<Owner, Holder>,
    claim: Option<Claim>,
}

struct Holder {
    file: File,
    through: Handle,
}

/// A memory map is not shared across the boundary, so a database in WAL mode belongs to one side at a
/// time. The view takes all of its locks on the host, and those inside contend for a stand-in.
struct Claim {
    _on_host: File,
    stand_in: File,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// Of `fcntl` locks.
    Ranges(LockOwner),
    /// Of a `flock` lock.
    Whole(LockOwner),
}

#[derive(Clone, Copy)]
pub struct Range {
    pub first: u64,
    pub last: u64,
    /// `F_RDLCK`, `F_WRLCK` or `F_UNLCK`.
    pub kind: i32,
}

/// A request for a lock, which the watcher answers.
pub struct LockRequest {
    pub request: RequestId,
    pub node: NodeId,
    pub handle: Handle,
    pub owner: Owner,
    pub range: Range,
    pub may_wait: bool,
    pub reply: ReplyEmpty,
}

/// A lock that has been taken, to be granted once the kernel has dropped what it caches of these files.
pub struct Grant {
    pub guarded: Vec<NodeId>,
    pub reply: ReplyEmpty,
}

impl Locks {
    pub fn has_waiters(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn interrupt(&mut self, request: RequestId) {
        for asked in self
            .waiting
            .extract_if(.., |asked| asked.request == request && asked.may_wait)
        {
            asked.reply.error(fuser::Errno::EINTR);
        }
    }

    /// Closing any descriptor of a file ends its process's `fcntl` locks on it.
    pub fn flush(&mut self, node: NodeId, owner: LockOwner) {
        self.files
            .entry(node)
            .and_modify(|locked| drop(locked.holders.remove(&Owner::Ranges(owner))));
    }

    pub fn close(&mut self, node: NodeId, handle: Handle) {
        if let Entry::Occupied(mut locked) = self.files.entry(node) {
            locked
                .get_mut()
                .holders
                .retain(|_, holder| holder.through != handle);
            if locked.get().holders.is_empty() {
                locked.remove();
            }
        }
    }
}

impl Tree {
    pub fn set_lock(&mut self, asked: LockRequest) {
        if asked.range.kind != libc::F_UNLCK {
            self.locks.waiting.push(asked);
        } else {
            let holder = self
                .locks
                .files
                .get(&asked.node)
                .and_then(|locked| locked.holders.get(&asked.owner));
            match holder.map_or(Ok(()), |holder| {
                apply(&holder.file, asked.owner, asked.range)
            }) {
                Ok(()) => asked.reply.ok(),
                Err(error) => asked.reply.error(error.into()),
            }
        }
        if self.locks.has_waiters() {
            self.waker.wake();
        }
    }

    /// The lock that stands in the way of `range`, or one of kind `F_UNLCK`.
    pub fn test_lock(
        &mut self,
        node: NodeId,
        handle: Handle,
        owner: LockOwner,
        range: Range,
    ) -> io::Result<Range> {
        let file = match self.holder(node, handle, Owner::Ranges(owner)) {
            Err(error) if disk::is(&error, Errno::AGAIN) => return Ok(WAL_LOCKS),
            holder => holder?,
        };
        let mut lock = range.to_flock();
        fcntl(file, FcntlArg::F_OFD_GETLK(&mut lock))?;
        let last = if lock.l_len == 0 {
            i64::MAX
        } else {
            lock.l_start + (lock.l_len - 1)
        };
        Ok(Range {
            first: lock.l_start.cast_unsigned(),
            last: last.cast_unsigned(),
            kind: lock.l_type.into(),
        })
    }

    /// Tries each asked in turn. Those that may wait stay in line.
    pub fn take_locks(&mut self) -> Vec<Grant> {
        let mut grants = Vec::new();
        for asked in mem::take(&mut self.locks.waiting) {
            let LockRequest {
                node,
                handle,
                owner,
                range,
                ..
            } = asked;
            match self
                .holder(node, handle, owner)
                .and_then(|file| apply(file, owner, range))
            {
                Ok(()) => grants.push(Grant {
                    guarded: self.guarded_by(node),
                    reply: asked.reply,
                }),
                Err(error) if asked.may_wait && disk::is(&error, Errno::AGAIN) => {
                    self.locks.waiting.push(asked)
                }
                Err(error) => asked.reply.error(error.into()),
            }
        }
        grants
    }

    fn guarded_by(&self, node: NodeId) -> Vec<NodeId> {
        let Some((folder, database)) = self.database_of(node) else {
            return vec![node];
        };
        // With a claim, only the agent's side writes these, and the events bring what came before it.
        if self.watches.covers(folder) {
            return Vec::new();
        }
        let sibling = |suffix: &[u8]| {
            self.nodes.child(&Name::new(
                folder,
                std::ffi::OsStr::from_bytes(&[database, suffix].concat()),
            ))
        };
        sibling(b"").into_iter().chain(sibling(b"-wal")).collect()
    }

    fn database_of(&self, node: NodeId) -> Option<(NodeId, &[u8])> {
        let at = self.nodes.name(node)?;
        Some((at.folder, at.name.as_bytes().strip_suffix(WAL_INDEX)?))
    }

    fn holder(&mut self, node: NodeId, through: Handle, owner: Owner) -> io::Result<&File> {
        if !self
            .locks
            .files
            .get(&node)
            .is_some_and(|locked| locked.holders.contains_key(&owner))
        {
            let file = self.description(node, owner)?;
            self.locks
                .files
                .entry(node)
                .or_default()
                .holders
                .insert(owner, Holder { file, through });
        }
        Ok(&self.locks.files[&node].holders[&owner].file)
    }

    /// A new open file description. It is opened for writing only because a write lock asks for that,
    /// and nothing is ever written to it.
    fn description(&mut self, node: NodeId, owner: Owner) -> io::Result<File> {
        let real = self.reader(node)?;
        let for_writing = |file: &File| {
            File::options()
                .read(true)
                .write(true)
                .open(by_descriptor(file))
        };
        let for_reading = || File::open(by_descriptor(&real)).or_else(|_| real.try_clone());
        if matches!(owner, Owner::Whole(_)) {
            return for_reading();
        }
        if self.database_of(node).is_none() {
            return for_writing(&real).or_else(|_| {
                if self.files.is_written(node) {
                    real.try_clone()
                } else {
                    for_reading()
                }
            });
        }
        let claim = match &mut self.locks.files.entry(node).or_default().claim {
            Some(claim) => claim,
            unclaimed => {
                let on_host = for_writing(&real)?;
                apply(&on_host, owner, WAL_LOCKS)?;
                let stand_in = memfd_create("wal-locks", MemfdFlags::CLOEXEC)?.into();
                unclaimed.insert(Claim {
                    _on_host: on_host,
                    stand_in,
                })
            }
        };
        for_writing(&claim.stand_in)
    }
}

impl Range {
    fn to_flock(self) -> libc::flock {
        let (first, last) = (self.first.cast_signed(), self.last.cast_signed());
        let l_len = if last == i64::MAX {
            0
        } else {
            last - first + 1
        };
        libc::flock {
            l_type: self.kind as _,
            l_whence: libc::SEEK_SET as _,
            l_start: first,
            l_len,
            l_pid: 0,
        }
    }
}

/// Never waits: `EAGAIN` means that another owner is in the way.
fn apply(file: &File, owner: Owner, range: Range) -> io::Result<()> {
    match (owner, range.kind) {
        (Owner::Ranges(_), _) => drop(fcntl(file, FcntlArg::F_OFD_SETLK(&range.to_flock()))?),
        (Owner::Whole(_), libc::F_RDLCK) => flock(file, FlockOperation::NonBlockingLockShared)?,
        (Owner::Whole(_), libc::F_WRLCK) => flock(file, FlockOperation::NonBlockingLockExclusive)?,
        (Owner::Whole(_), _) => flock(file, FlockOperation::Unlock)?,
    }
    Ok(())
}
