//! One pass over a buffer that marks, for each block of 64 bytes, which layers it may belong to.

mod batch;
mod block;

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use self::batch::{BATCH, Batch, Mask, Row};
use self::block::{BLOCK, Block, offsets};
use super::{Shape, escapes};
use crate::known::SHORTEST_VALUE;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Mark {
    Backslash = 1,
    /// A percent escape or an HTML entity.
    Web = 2,
    Terminal = 4,
    Recording = 8,
    Utf16 = 16,
    Dump = 32,
    /// Part of a long run of base64's alphabet, which includes hex.
    Run = 64,
    /// A dump in groups of four digits.
    WordDump = 128,
}

pub struct Survey {
    marks: Vec<u8>,
    /// Every mark that some block has.
    present: u8,
    /// For each block, the bytes that can be part of line-wrapped base64.
    alphabet: Vec<u64>,
    /// For each block that has any, some bytes of the runs that are long enough.
    long_runs: Vec<(usize, u64)>,
    /// How many unmarked blocks a value can span.
    reach: usize,
    /// Ascending offsets at which a compressed stream, a zip member or a database may start.
    pub signatures: Vec<usize>,
    /// Whether anything in the buffer is not text.
    pub has_binary: bool,
}

impl Survey {
    pub fn of(bytes: &[u8], shape: &Shape) -> Self {
        let blocks = bytes.len().div_ceil(BLOCK);
        let mut survey = Self {
            marks: vec![0; blocks],
            present: 0,
            alphabet: Vec::with_capacity(blocks),
            long_runs: Vec::new(),
            reach: shape.longest / BLOCK + 2,
            signatures: Vec::new(),
            has_binary: false,
        };
        dispatch!(Level::new(), simd => survey.mark(simd, bytes, shape));
        survey
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.present & mark as u8 != 0
    }

    /// Returns the surroundings of each `mark`: as far as other marks follow closely, since they may be
    /// inner layers of the same value, and then as far as a plain value reaches.
    pub fn stretches(&self, mark: Mark, len: usize) -> Vec<Range<usize>> {
        let is_encoded = |block: &usize| self.marks[*block] != 0;
        let mut stretches = Vec::<Range<usize>>::new();
        let mut done = 0;
        while let Some(ahead) = first_with(mark, &self.marks[done..]) {
            let mut first = done + ahead;
            let mut last = done + ahead;
            let below = |block: usize| block.saturating_sub(self.reach).max(done)..block;
            let above = |block: usize| block + 1..(block + 1 + self.reach).min(self.marks.len());
            while let Some(block) = below(first).find(is_encoded) {
                first = block;
            }
            while let Some(block) = above(last).rfind(is_encoded) {
                last = block;
            }
            let start = below(first).start * BLOCK;
            let end = above(last).end;
            done = end;
            match stretches.last_mut() {
                Some(previous) if previous.end == start => previous.end = len.min(end * BLOCK),
                _ => stretches.push(start..len.min(end * BLOCK)),
            }
        }
        stretches
    }

    /// Calls `read` with the start of each long run that lies past the offset that it last returned.
    pub fn each_run(&self, mut read: impl FnMut(usize) -> usize) {
        let mut done: usize = 0;
        for &(block, long) in &self.long_runs {
            while let Some(unread) = u64::MAX.checked_shl(done.saturating_sub(block * BLOCK) as u32)
                && long & unread != 0
            {
                let inside = block * BLOCK + (long & unread).trailing_zeros() as usize;
                done = read(self.run_start(inside).max(done)).max(inside + 1);
            }
        }
    }

    fn run_start(&self, inside: usize) -> usize {
        let mut block = inside / BLOCK;
        let mut outside = !self.alphabet[block] & !(u64::MAX << (inside % BLOCK));
        while outside == 0 && block > 0 {
            block -= 1;
            outside = !self.alphabet[block];
        }
        (block + 1) * BLOCK - outside.leading_zeros() as usize
    }

    /// Returns the first offset from `from` on whose byte is not of the alphabet.
    pub fn run_end(&self, from: usize) -> usize {
        let outside_of = |block: usize| !self.alphabet.get(block).copied().unwrap_or(0);
        let mut block = from / BLOCK;
        let mut outside = outside_of(block) & (u64::MAX << (from % BLOCK));
        while outside == 0 {
            block += 1;
            outside = outside_of(block);
        }
        block * BLOCK + outside.trailing_zeros() as usize
    }

    #[inline(always)]
    fn mark<S: Simd>(&mut self, simd: S, bytes: &[u8], shape: &Shape) {
        let mut batch = Batch::new();
        let mut binary_done = 0;
        for first in (0..self.marks.len()).step_by(BATCH) {
            let blocks = batch.read(simd, bytes, first, shape);
            self.alphabet.extend_from_slice(&batch.alphabet()[..blocks]);
            for at in offsets(0, batch.with_patterns() & !(u64::MAX << blocks)) {
                let index = first + at;
                self.mark_text(bytes, index, &batch, shape);
                if batch.binary[at] != 0 {
                    // A signature can be plain text that ends its block.
                    for index in binary_done.max(index.saturating_sub(1))..index + 1 {
                        self.mark_binary(simd, bytes, index, shape);
                    }
                    binary_done = index + 1;
                    self.has_binary = true;
                }
            }
        }
    }

    #[inline(always)]
    fn mark_text(&mut self, bytes: &[u8], index: usize, batch: &Batch, shape: &Shape) {
        let at = index % BATCH;
        let mut marks = mark_if(batch.percent_escapes[at] != 0, Mark::Web);
        if batch.runs[at] != 0 {
            marks |= Mark::Run as u8;
            self.long_runs.push((index, batch.runs[at]));
        }
        if batch.rows[at] != 0 {
            let dump = dump_marks(&batch.row(at), batch.rows[at]);
            // A dump inside a string needs its line breaks back.
            let around =
                &bytes[index.saturating_sub(1) * BLOCK..bytes.len().min((index + 1) * BLOCK)];
            marks |= dump | mark_if(dump != 0 && around.contains(&b'\\'), Mark::Backslash);
        }
        for second in offsets(index, batch.pairs[at]) {
            if marks & Mark::Backslash as u8 == 0 || bytes[second - 1] != b'\\' {
                marks |= pair_mark(&bytes[second - 1..], shape);
            }
        }
        self.add(index, marks);
    }

    #[inline(always)]
    fn mark_binary<S: Simd>(&mut self, simd: S, bytes: &[u8], index: usize, shape: &Shape) {
        let block = Block::load(simd, bytes, index);
        let next = Block::load(simd, &bytes[1..], index);
        let zlib_level = next.is(0x01) | next.is(0x5e) | next.is(0x9c) | next.is(0xda);
        let signatures = (block.is(0x1f) & next.is(0x8b))
            | (block.is(0x78) & zlib_level)
            | (block.is(0x28) & next.is(0xb5))
            | (block.is(0xfd) & next.is(b'7'))
            | (block.is(b'B') & next.is(b'Z'))
            | (block.is(b'P') & next.is(b'K'))
            | (block.is(b'S') & next.is(b'Q'));
        for at in offsets(index, signatures.to_bitmask()) {
            self.signatures.push(at);
        }

        let printable = block.within(b' ', b'~');
        let wide = (printable & next.is(0)).to_bitmask();
        let escape = block.is(0x1b) & (next.is(b'[') | next.is(b']') | next.is(b'('));
        // Binary data is full of backspaces, so those count in text only.
        let is_text = printable.to_bitmask().count_ones() > 36 && block.is(0).to_bitmask() == 0;
        let erases = if is_text {
            (printable & next.is(0x08)).to_bitmask()
        } else {
            0
        };
        let splits = offsets(index, escape.to_bitmask() | erases)
            .any(|at| may_split_value(bytes, at, shape));
        let marks = mark_if(wide & (wide << 2) & (wide << 4) != 0, Mark::Utf16)
            | mark_if(splits, Mark::Terminal);
        self.add(index, marks);
    }

    #[inline(always)]
    fn add(&mut self, index: usize, marks: u8) {
        self.marks[index] |= marks;
        self.present |= marks;
    }
}

/// Returns the first block that has `mark`. Most marks are far apart, and a whole group is tested in a
/// few instructions.
fn first_with(mark: Mark, marks: &[u8]) -> Option<usize> {
    const GROUP: usize = 32;
    let lacks =
        |group: &&[u8; GROUP]| group.iter().fold(0, |all, marks| all | marks) & mark as u8 == 0;
    let start = marks.as_chunks().0.iter().take_while(lacks).count() * GROUP;
    Some(
        start
            + marks[start..]
                .iter()
                .position(|marks| marks & mark as u8 != 0)?,
    )
}

/// Returns the marks for the rows of a hex dump. A full row has 16 digits in three groups or more.
/// `ends` has a bit in each run that is long enough.
#[inline(always)]
fn dump_marks(row: &Row, ends: u64) -> u8 {
    let text = row.text.bits();
    let mut ends = u128::from(ends) << 64;
    let mut marks = 0;
    while ends != 0 {
        let above = ends.leading_zeros();
        let run = !(u128::MAX.unbounded_shr((text << above).leading_ones())) >> above;
        let count = |class: Mask| (class.bits() & run).count_ones();
        if count(row.digits) >= 16 && count(row.gaps) >= 2 {
            marks |= Mark::Dump as u8 | mark_if(count(row.word_gaps) >= 2, Mark::WordDump);
        }
        ends &= !run;
    }
    marks
}

/// Returns true if a control sequence at `at` could interrupt a value. Random bytes often hold what
/// starts a terminal's sequence, but seldom amid as much ASCII as the shortest value and the shortest
/// sequence come to.
fn may_split_value(bytes: &[u8], at: usize, shape: &Shape) -> bool {
    const LEAST: usize = SHORTEST_VALUE + 2;
    let (before, after) = bytes.split_at(at);
    let before = before
        .iter()
        .rev()
        .take(LEAST)
        .take_while(|byte| byte.is_ascii());
    !shape.is_ascii
        || before.count()
            + after
                .iter()
                .take(LEAST)
                .take_while(|byte| byte.is_ascii())
                .count()
            >= LEAST
}

fn pair_mark(text: &[u8], shape: &Shape) -> u8 {
    match text {
        [b'\\', ..] => mark_if(escapes::may_hide_value(text, shape), Mark::Backslash),
        [b'&', ..] => mark_if(escapes::entity_may_hide_value(text, shape), Mark::Web),
        [b'o', b'"', b',', ..] => Mark::Recording as u8,
        [b'o', b'\\', b'"' | b'\\', ..] => Mark::Backslash as u8,
        [b' ', b'\r', next, ..] => mark_if(*next != b'\n', Mark::Terminal),
        _ => 0,
    }
}

#[inline(always)]
fn mark_if(condition: bool, mark: Mark) -> u8 {
    u8::from(condition) * mark as u8
}
