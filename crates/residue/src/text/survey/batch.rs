//! The patterns in a batch of blocks.
//!
//! Each block is classified into masks, and long patterns are shifts of those masks. A class keeps its
//! masks side by side, so that the compiler shifts those of many blocks in one instruction. Making a
//! mask is the slowest step, so short patterns are matched before it, in vectors of the bytes behind.

use std::ops::{BitAnd, BitOr, Not};

use fearless_simd::prelude::*;

use super::block::{BLOCK, Block, Set};
use crate::text::Shape;

pub const BATCH: usize = 32;

/// Line-wrapped base64 in either alphabet, also where its line breaks are escaped.
const ALPHABET: Set =
    Set::of(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_\r\n\\");
const HEX: Set = Set::of(b"0123456789abcdefABCDEF");
const SEPARATORS: Set = Set::of(b" ,:");
const ESCAPE_LETTERS: Set = Set::of(b"0123bexu/");
const ENTITY_LETTERS: Set = Set::of(b"#acdeglnpqs");
const CONTROLS: Set = Set::of(
    b"\0\x01\x02\x03\x04\x05\x06\x07\x08\x0b\x0c\x0e\x0f\x10\x11\x12\x13\x14\x15\x16\x17\x18\x19\x1a\x1b\x1c\x1d\x1e\x1f\x7f",
);

/// The fewest characters of a dump's full row: four groups of four digits.
const SHORTEST_ROW: u32 = 19;

/// One mask for the last block of the batch before, and one for each of this batch.
#[derive(Clone, Copy)]
struct Class([u64; BATCH + 1]);

pub struct Batch {
    alphabet: Class,
    hex: Class,
    separator: Class,
    x: Class,
    percent: Class,
    /// The ends of base64 runs that are long enough.
    pub runs: [u64; BATCH],
    /// The ends of runs that may be the row of a dump.
    pub rows: [u64; BATCH],
    pub percent_escapes: [u64; BATCH],
    /// The second byte of what may be an escape, an entity, a recording's event or a line editor's wrap.
    pub pairs: [u64; BATCH],
    /// Control characters, and what cannot be UTF-8.
    pub binary: [u64; BATCH],
}

/// What may make up the row of a dump in one block and the one before.
pub struct Row {
    pub text: Mask,
    pub digits: Mask,
    /// The separators that follow a group, and those of them that follow one of four digits.
    pub gaps: Mask,
    pub word_gaps: Mask,
}

impl Batch {
    pub fn new() -> Self {
        let (class, found) = (Class([0; BATCH + 1]), [0; BATCH]);
        Self {
            alphabet: class,
            hex: class,
            separator: class,
            x: class,
            percent: class,
            runs: found,
            rows: found,
            percent_escapes: found,
            pairs: found,
            binary: found,
        }
    }

    /// Takes in the blocks from `first` on, and returns their number. Only the last batch is short.
    #[inline(always)]
    pub fn read<S: Simd>(&mut self, simd: S, bytes: &[u8], first: usize, shape: &Shape) -> usize {
        for class in [
            &mut self.alphabet,
            &mut self.hex,
            &mut self.separator,
            &mut self.x,
            &mut self.percent,
        ] {
            class.0[0] = class.0[BATCH];
        }
        let blocks = BATCH.min(bytes.len().div_ceil(BLOCK) - first);
        let escaped = if shape.short_escapes {
            &Set::ASCII
        } else {
            &ESCAPE_LETTERS
        };
        for at in 0..blocks {
            self.classify(at, Block::with_two_behind(simd, bytes, first + at), escaped);
        }
        for at in 0..BATCH {
            self.match_patterns(at, shape.shortest as u32 * 4 / 3);
        }
        blocks
    }

    /// Returns one bit for each block in which a pattern ends.
    #[inline(always)]
    pub fn with_patterns(&self) -> u64 {
        let any = |at: usize| {
            self.runs[at]
                | self.rows[at]
                | self.percent_escapes[at]
                | self.pairs[at]
                | self.binary[at]
        };
        (0..BATCH).fold(0, |blocks, at| blocks | u64::from(any(at) != 0) << at)
    }

    pub fn alphabet(&self) -> &[u64] {
        &self.alphabet.0[1..]
    }

    #[inline(always)]
    pub fn row(&self, at: usize) -> Row {
        let digits = self.hex.at(at);
        let separator = self.separator.at(at);
        let two = digits.before(1) & digits.before(2);
        let four = two & two.before(2);
        let third = digits.before(3);
        let fifth = digits.before(5);
        let word_gaps = separator & four & !fifth;
        let gaps = word_gaps | (separator & ((two & !third) | (four & two.before(4))));
        let text =
            digits | gaps | (gaps.before(1) & separator) | (digits.before(1) & self.x.at(at));
        Row {
            text,
            digits,
            gaps,
            word_gaps,
        }
    }

    #[inline(always)]
    fn classify<S: Simd>(
        &mut self,
        at: usize,
        [second_last, last, block]: [Block<S>; 3],
        escaped: &Set,
    ) {
        self.alphabet.0[at + 1] = block.among(&ALPHABET).to_bitmask();
        self.hex.0[at + 1] = block.among(&HEX).to_bitmask();
        self.separator.0[at + 1] = block.among(&SEPARATORS).to_bitmask();
        self.x.0[at + 1] = block.is(b'x').to_bitmask();
        self.percent.0[at + 1] = block.is(b'%').to_bitmask();

        let escape = last.is(b'\\') & block.among(escaped);
        let entity = last.is(b'&') & block.among(&ENTITY_LETTERS);
        let event = second_last.is(b'"') & last.is(b'o') & (block.is(b'"') | block.is(b'\\'));
        self.pairs[at] = (escape | entity | event | (last.is(b' ') & block.is(b'\r'))).to_bitmask();

        let continuation = block.within(0x80, 0xbf);
        let broken =
            (continuation & last.within(0, 0x7f)) | (!continuation & last.within(0xc0, 0xff));
        self.binary[at] = (block.among(&CONTROLS) | broken).to_bitmask();
    }

    #[inline(always)]
    fn match_patterns(&mut self, at: usize, shortest_run: u32) {
        self.runs[at] = self.alphabet.at(at).runs(shortest_run).now;
        self.rows[at] = self.row(at).text.runs(SHORTEST_ROW).now;
        let hex = self.hex.at(at);
        self.percent_escapes[at] = (self.percent.at(at).before(2) & hex.before(1) & hex).now;
    }
}

impl Class {
    #[inline(always)]
    fn at(&self, at: usize) -> Mask {
        Mask {
            now: self.0[at + 1],
            last: self.0[at],
        }
    }
}

/// A class of bytes in one block and the one before, so that a pattern of up to 64 can straddle them.
#[derive(Clone, Copy)]
pub struct Mask {
    now: u64,
    last: u64,
}

impl Mask {
    pub fn bits(self) -> u128 {
        u128::from(self.now) << 64 | u128::from(self.last)
    }

    /// Returns the bytes that have one of the class `distance` before them.
    #[inline(always)]
    fn before(self, distance: u32) -> Self {
        Self {
            now: (self.now << distance) | (self.last >> 1 >> (63 - distance)),
            last: self.last << distance,
        }
    }

    /// Returns the bytes that end `length` of the class in a row. Each step doubles what a bit stands
    /// for.
    #[inline(always)]
    fn runs(mut self, length: u32) -> Self {
        for covered in [1, 2, 4, 8, 16, 32] {
            self = self & self.before(length.saturating_sub(covered).min(covered));
        }
        self
    }
}

impl BitAnd for Mask {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self {
            now: self.now & other.now,
            last: self.last & other.last,
        }
    }
}

impl BitOr for Mask {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self {
            now: self.now | other.now,
            last: self.last | other.last,
        }
    }
}

impl Not for Mask {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self {
            now: !self.now,
            last: !self.last,
        }
    }
}
