//! How much a live run may put in the store. Beyond that its writes there fail with `EDQUOT`.

use std::io;
use std::num::NonZeroU32;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Instant;

use anteroom_policy::config::HoldSection;
use parking_lot::Mutex;
use rustix::io::Errno;

use crate::{Hold, Layer};
use anteroom_folder::Step;

const MAX_ITEMS: u32 = 10_000;
const MAX_MIB: u32 = 32 * 1024;
/// The least that a file or folder counts for, so that empty ones are limited too.
pub(crate) const BLOCK: u64 = 4096;

pub(crate) struct Limits {
    items: u32,
    mib: u32,
    allowance: Mutex<Allowance>,
    reached: OnceLock<String>,
}

/// What may be written before the store is measured again, which takes a walk of it.
struct Allowance {
    bytes: u64,
    /// After a refusal, so that an agent that keeps trying does not keep the disk busy.
    resting_until: Option<Instant>,
}

impl Limits {
    pub fn new(section: &HoldSection) -> Self {
        let mib = section.max_mib.map_or(MAX_MIB, NonZeroU32::get);
        Self {
            items: section.max_items.map_or(MAX_ITEMS, NonZeroU32::get),
            mib,
            allowance: Mutex::new(Allowance {
                bytes: share(mib),
                resting_until: None,
            }),
            reached: OnceLock::new(),
        }
    }

    /// Why a write was refused, if one was.
    pub fn reached(&self) -> Option<&String> {
        self.reached.get()
    }

    fn refuse(&self, key: &str, limit: u32) -> io::Error {
        self.reached.get_or_init(|| {
            format!(
                "writes to surfaces failed, because the held files reached hold.{key} = {limit}; release or \
                 discard some, or raise the limit"
            )
        });
        Errno::DQUOT.into()
    }
}

/// A run takes its allowance in parts, since other runs fill the same store.
fn share(mib: u32) -> u64 {
    (u64::from(mib) << 20) / 32
}

/// The room that a workspace's store has left. Each method takes some, or fails with `EDQUOT`.
pub struct Room<'a> {
    pub(crate) hold: &'a Hold,
}

impl Room<'_> {
    pub(crate) fn for_an_item(&self) -> io::Result<()> {
        let has_room = self.hold.store.count() < self.hold.limits.items as usize;
        if has_room {
            Ok(())
        } else {
            Err(self.hold.limits.refuse("max_items", self.hold.limits.items))
        }
    }

    /// To call before the store gets a copy of what `layer` has at `path`.
    pub(crate) fn for_a_copy(&self, layer: Layer, path: &Path) -> io::Result<()> {
        self.for_bytes(
            self.hold
                .layer(layer)
                .stat(path)
                .map_or(0, |stat| stat.st_size.cast_unsigned()),
        )
    }

    /// To call before the store's content grows. A hole counts too: hashing it takes as long.
    pub fn for_bytes(&self, bytes: u64) -> io::Result<()> {
        let (mib, mut allowance) = (self.hold.limits.mib, self.hold.limits.allowance.lock());
        if bytes > allowance.bytes
            && allowance
                .resting_until
                .is_none_or(|end| end < Instant::now())
        {
            let started = Instant::now();
            let free = (u64::from(mib) << 20).saturating_sub(self.held_bytes());
            let resting_until = (bytes > free).then(|| Instant::now() + started.elapsed() * 4);
            let wanted = if bytes > free { 0 } else { bytes };
            *allowance = Allowance {
                bytes: free.min(wanted + share(mib)),
                resting_until,
            };
        }
        allowance.bytes = allowance
            .bytes
            .checked_sub(bytes)
            .ok_or_else(|| self.hold.limits.refuse("max_mib", mib))?;
        Ok(())
    }

    fn held_bytes(&self) -> u64 {
        let (files, mut total) = (&self.hold.store.files, 0_u64);
        files.walk(Path::new(""), |path, _| {
            let size = files
                .stat(path)
                .map_or(0, |stat| stat.st_size.cast_unsigned());
            total = total.saturating_add(size.max(BLOCK));
            Step::Enter
        });
        total
    }
}
