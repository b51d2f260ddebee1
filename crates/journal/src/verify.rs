//! Checks the chain, its signatures and its end, without decrypting anything.

use std::fmt;
use std::path::PathBuf;

use anteroom_base::{Dirs, Escaped};
use ring::signature::KeyPair;
use serde::Serialize;

use crate::entry::{self, Anchor, Line, Mark, Unparsed};
use crate::head::HeadFile;
use crate::keys::WriterKeys;
use crate::layout::Layout;
use crate::{Error, segment};

#[derive(Debug, Default, Serialize)]
pub struct Verdict {
    pub entries: u64,
    /// The last entry. Kept elsewhere, it later shows that nothing up to here was rewritten.
    pub anchor: Option<Anchor>,
    /// The last entry that retention removed.
    pub pruned_through: Option<u64>,
    /// The journal ends in an entry that a crash cut short. No action waited on it, and the next
    /// writer drops it.
    pub torn_tail: bool,
    pub problems: Vec<Problem>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Problem {
    Edited {
        file: PathBuf,
        line: usize,
    },
    Reordered {
        entry: u64,
    },
    Removed {
        first: u64,
        last: u64,
    },
    /// The entry is signed, but follows another history than the one before it.
    Spliced {
        entry: u64,
    },
    CutTail {
        ends_at: u64,
        head: u64,
    },
    HeadMissing,
    HeadWasLost {
        entry: u64,
    },
    /// The entry is not the one that the head or an anchor vouches for.
    Rewritten {
        entry: u64,
    },
    AnchorNotFound {
        entry: u64,
    },
}

pub fn verify(dirs: &Dirs, anchors: &[Anchor]) -> Result<Verdict, Error> {
    let layout = Layout::new(dirs);
    let mut walk = Walk {
        expected: anchors.to_vec(),
        ..Walk::default()
    };
    let keys = WriterKeys::load(&layout)?;
    // The head is read first: writers only add, so all that it names must then be found.
    let head = if layout.head().exists() {
        HeadFile::open(&layout.head())?.lock()?.read()?
    } else {
        None
    };
    let head = head.map(|head| head.written.anchor);
    walk.expected.extend(head);

    let segments = layout.segments()?;
    for &first in &segments {
        let path = layout.segment(first);
        let bytes = segment::contents(&layout, first)?;
        let public_key = keys
            .as_ref()
            .map_or(&[][..], |keys| keys.signer.public_key().as_ref());
        for (index, bytes) in entry::lines(&bytes).enumerate() {
            let past_head =
                Some(&first) == segments.last() && head.is_some_and(|head| walk.last >= head.entry);
            let parsed = Line::parse(bytes).map(|line| (line.entry.anchor(), line));
            match parsed {
                Ok((anchor, line)) if line.is_signed(&anchor, public_key) => {
                    walk.step(&line.entry, anchor)
                }
                Err(Unparsed::Damaged) if past_head && entry::looks_torn(bytes) => {
                    walk.verdict.torn_tail = true;
                    break;
                }
                _ => walk.damaged(Problem::Edited {
                    file: path.clone(),
                    line: index + 1,
                }),
            }
        }
    }
    if head.is_none() && keys.is_some() {
        walk.verdict.problems.push(Problem::HeadMissing);
    }
    Ok(walk.finish(head, anchors))
}

#[derive(Default)]
struct Walk {
    verdict: Verdict,
    expected: Vec<Anchor>,
    /// The highest number seen, where a damaged line counts as the entry it displaced.
    last: u64,
    /// Runs of numbers that were skipped, unless they turn up later.
    gaps: Vec<(u64, u64)>,
}

impl Walk {
    fn step(&mut self, entry: &entry::Entry, anchor: Anchor) {
        let number = anchor.entry;
        let verdict = &mut self.verdict;
        verdict.entries += 1;
        match entry.mark {
            Some(Mark::PrunedThrough(last)) => {
                verdict.pruned_through = verdict.pruned_through.max(Some(last))
            }
            Some(Mark::HeadLost) => verdict
                .problems
                .push(Problem::HeadWasLost { entry: number }),
            None => {}
        }
        if self
            .expected
            .iter()
            .any(|expected| expected.entry == number && *expected != anchor)
        {
            verdict.problems.push(Problem::Rewritten { entry: number });
        }
        let before = verdict.anchor.unwrap_or_default();
        if number <= before.entry {
            verdict.problems.push(Problem::Reordered { entry: number });
            let around = |(first, last)| {
                let inside = (first..=last).contains(&number);
                if inside {
                    vec![(first, number - 1), (number + 1, last)]
                } else {
                    vec![(first, last)]
                }
            };
            self.gaps = self
                .gaps
                .drain(..)
                .flat_map(around)
                .filter(|(first, last)| first <= last)
                .collect();
            return;
        }
        if number > self.last + 1 {
            self.gaps.push((self.last + 1, number - 1));
        } else if number == before.entry + 1 && entry.previous != before {
            verdict.problems.push(Problem::Spliced { entry: number });
        }
        (self.last, verdict.anchor) = (number, Some(anchor));
    }

    fn damaged(&mut self, problem: Problem) {
        self.verdict.problems.push(problem);
        self.last += 1;
    }

    fn finish(mut self, head: Option<Anchor>, anchors: &[Anchor]) -> Verdict {
        let problems = &mut self.verdict.problems;
        let pruned = self.verdict.pruned_through.unwrap_or(0);
        let unexplained = self
            .gaps
            .iter()
            .filter(|&&(first, last)| first > 1 || last > pruned);
        problems.extend(unexplained.map(|&(first, last)| Problem::Removed { first, last }));
        if let Some(head) = head.filter(|head| head.entry > self.last) {
            problems.push(Problem::CutTail {
                ends_at: self.last,
                head: head.entry,
            });
        }
        // A forger could claim that retention took an anchor's entry, so that is no excuse.
        let absent = |&entry: &u64| {
            entry > self.last
                || self
                    .gaps
                    .iter()
                    .any(|&(first, last)| (first..=last).contains(&entry))
        };
        let missing = anchors.iter().map(|anchor| anchor.entry).filter(absent);
        problems.extend(missing.map(|entry| Problem::AnchorNotFound { entry }));
        self.verdict
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Edited { file, line } => {
                write!(
                    f,
                    "line {line} of {} was edited: its signature does not hold",
                    Escaped::path(file)
                )
            }
            Self::Reordered { entry } => write!(f, "entry {entry} is out of order"),
            Self::Removed { first, last } if first == last => {
                write!(f, "entry {first} was removed")
            }
            Self::Removed { first, last } => write!(f, "entries {first} to {last} were removed"),
            Self::Spliced { entry } => {
                write!(f, "entry {entry} does not follow from the one before it")
            }
            Self::CutTail { ends_at, head } => {
                write!(
                    f,
                    "the tail was cut: the journal ends at entry {ends_at}, its head at {head}"
                )
            }
            Self::HeadMissing => write!(
                f,
                "the head is missing or damaged, so the tail may have been cut"
            ),
            Self::HeadWasLost { entry } => {
                write!(
                    f,
                    "the head was missing when entry {entry} was written, so entries may be cut before it"
                )
            }
            Self::Rewritten { entry } => {
                write!(f, "entry {entry} is not the one first written: a rewrite")
            }
            Self::AnchorNotFound { entry } => write!(
                f,
                "the anchor's entry {entry} is not in the journal: it was rewritten or cut, or retention \
                 removed it and a newer anchor is needed"
            ),
        }
    }
}
