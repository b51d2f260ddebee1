//! The search of one file, through all its layers.
//!
//! A [stream](Search::stream) that starts with a container is unpacked as it is read. Anything else
//! is read in overlapping windows, and each [buffer](Search::buffer) is matched, surveyed and
//! decoded. Both recurse, so layers nest in any order.

mod buffer;
mod hits;
mod input;
mod stream;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read};
use std::rc::Rc;
use std::time::Instant;

use anteroom_base::Escaped;
pub use hits::{Hit, Hits};
pub use input::Input;
pub use stream::Member;

use crate::Cause;
use crate::limits::{DECODE_ALLOWANCE, MOST_FINDINGS, UNPACK_ALLOWANCE, UNPACK_RATIO};
use crate::matcher::Matcher;

/// One thread's state, which it reuses from file to file.
pub struct Search<'m> {
    pub matcher: &'m Matcher,
    spare_buffers: Vec<Vec<u8>>,
    depth: usize,
    /// The members being read, outermost first.
    members: Vec<String>,
    may_unpack: Rc<Cell<u64>>,
    may_decode: u64,
    deadline: Option<Instant>,
    gaps: BTreeSet<Gap>,
}

/// A part of the file that was not read.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    pub members: Vec<String>,
    pub cause: Cause,
    pub reason: String,
}

impl<'m> Search<'m> {
    pub fn new(matcher: &'m Matcher) -> Self {
        Self {
            matcher,
            spare_buffers: Vec::new(),
            depth: 0,
            members: Vec::new(),
            may_unpack: Rc::default(),
            may_decode: 0,
            deadline: None,
            gaps: BTreeSet::new(),
        }
    }

    pub fn until(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }

    /// Returns what `size` bytes from `source` hold, and what of them was left unread.
    pub fn whole(&mut self, source: &mut dyn Read, size: u64) -> (Vec<Hit>, Vec<Gap>) {
        let mut hits = Hits::counting();
        let gaps = self.within_limits(size, &mut hits, |search, hits| {
            if let Err(error) = search.stream(source, hits) {
                search.gap(Cause::Unreadable, error.to_string());
            }
        });
        (hits.list, gaps)
    }

    /// Runs `search` with the limits of a file of `size` bytes, and returns what it left unread.
    pub fn within_limits(
        &mut self,
        size: u64,
        hits: &mut Hits,
        search: impl FnOnce(&mut Self, &mut Hits),
    ) -> Vec<Gap> {
        self.may_unpack
            .set(UNPACK_ALLOWANCE.saturating_add(size.saturating_mul(UNPACK_RATIO)));
        self.may_decode = DECODE_ALLOWANCE;
        search(self, hits);
        self.note_overflow(hits);
        std::mem::take(&mut self.gaps).into_iter().collect()
    }

    pub fn gap(&mut self, cause: Cause, reason: impl Into<String>) {
        if self.gaps.len() < MOST_FINDINGS {
            self.gaps.insert(Gap {
                members: self.members.clone(),
                cause,
                reason: reason.into(),
            });
        }
    }

    /// Records why reading `what` stopped.
    pub fn failed(&mut self, what: impl std::fmt::Display, error: &io::Error) {
        match error.kind() {
            _ if self.is_late() => self.gap(Cause::Limit, OUT_OF_TIME),
            _ if self.is_spent() => self.gap(Cause::Limit, OVER_UNPACK_LIMIT),
            ErrorKind::OutOfMemory => self.gap(
                Cause::Limit,
                format!("{what} needs more than the 64 MiB limit"),
            ),
            ErrorKind::UnexpectedEof => self.gap(
                Cause::Damaged,
                format!("{what} is cut short; what is there was read"),
            ),
            _ if error.raw_os_error().is_some() => self.gap(
                Cause::Damaged,
                format!("{what} cannot be read to its end: {error}"),
            ),
            // A decoder's own message may quote the bytes at which it stopped.
            _ => self.gap(
                Cause::Damaged,
                format!("{what} is damaged, and cannot be read to its end"),
            ),
        }
    }

    pub fn is_spent(&self) -> bool {
        self.may_unpack.get() == 0
    }

    fn is_late(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| Instant::now() > deadline)
    }

    /// Fails once the file's limit or the time is used up. Work that reads nothing is not free, or a
    /// damaged database could yield empty rows for ever.
    pub fn take_step(&mut self) -> io::Result<()> {
        self.may_unpack.set(if self.is_late() {
            0
        } else {
            self.may_unpack.get().saturating_sub(STEP)
        });
        if self.is_spent() {
            Err(io::Error::other(OVER_UNPACK_LIMIT))
        } else {
            Ok(())
        }
    }

    /// Returns a member's name as a report may show it.
    pub fn shown(&self, name: &[u8]) -> String {
        Escaped::new(&self.matcher.conceal(name)).to_string()
    }

    fn note_overflow(&mut self, hits: &Hits) {
        if hits.overflowed {
            self.gap(
                Cause::Limit,
                format!("has more than the limit of {MOST_FINDINGS} findings in one file"),
            );
        }
    }
}

/// The least that one read, row or window is charged.
const STEP: u64 = 64;
const OUT_OF_TIME: &str = "could not be read to its end in the time allowed";
const OVER_UNPACK_LIMIT: &str =
    "unpacks to more than the limit of 512 MiB plus 200 times the file's size";

/// Charges what is read against the file's limit.
struct Metered<'a> {
    source: &'a mut dyn Read,
    left: Rc<Cell<u64>>,
}

impl Read for Metered<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.left.get() == 0 {
            return Err(io::Error::other(OVER_UNPACK_LIMIT));
        }
        let count = self.source.read(out)?;
        // Empty members are not free, or an archive could hold endless ones.
        self.left
            .set(self.left.get().saturating_sub(STEP.max(count as u64)));
        Ok(count)
    }
}
