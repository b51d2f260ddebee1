//! The patterns in a batch of blocks.
//!
//! Each block is classified into masks, and patterns are shifts of those masks. A class keeps its
//! masks side by side, so that the compiler shifts those of many blocks in one instruction.

use std::ops::{BitAnd, BitOr, Not};

use fearless_simd::prelude::*;

use super::block::{BLOCK, Block, Set};

pub const BATCH: usize = 32;

/// Line-wrapped base64 in either alphabet, also where its line breaks are escaped.
const ALPHABET: Set = Set::of(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_\r\n\\");
const HEX: Set = Set::of(b"0123456789abcdefABCDEF");
const SEPARATORS: Set = Set::of(b" ,:");
const ESCAPE_LETTERS: Set = Set::of(b"0123bexu/");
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
    backslash: Class,
    escape_letter: Class,
    percent: Class,
    quote: Class,
    o: Class,
    carriage_return: Class,
    control: Class,
    past_ascii: Class,
    utf8_lead: Class,
    /// The ends of base64 runs that are long enough.
    pub runs: [u64; BATCH],
    /// The ends of runs that may be the row of a dump.
    pub rows: [u64; BATCH],
    pub percent_escapes: [u64; BATCH],
    /// The second byte of what may be an escape, a recording's event or a line editor's wrap.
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
            backslash: class,
            escape_letter: class,
            percent: class,
            quote: class,
            o: class,
            carriage_return: class,
            control: class,
            past_ascii: class,
            utf8_lead: class,
            runs: found,
            rows: found,
            percent_escapes: found,
            pairs: found,
            binary: found,
        }
    }

    /// Takes in the next blocks. Only the last batch may be short.
    #[inline(always)]
    pub fn read<S: Simd>(&mut self, simd: S, bytes: &[u8], shortest_run: u32, any_escape: bool) {
        for class in [
            &mut self.alphabet,
            &mut self.hex,
            &mut self.separator,
            &mut self.x,
            &mut self.backslash,
            &mut self.percent,
            &mut self.quote,
            &mut self.o,
            &mut self.past_ascii,
            &mut self.utf8_lead,
        ] {
            class.0[0] = class.0[BATCH];
        }
        let (whole, rest) = bytes.as_chunks::<BLOCK>();
        for (at, block) in (0..BATCH).zip(whole) {
            self.classify(at + 1, Block::of(simd, block));
        }
        if !rest.is_empty() {
            self.classify(whole.len() + 1, Block::load(simd, rest, 0));
        }
        let any_escape = if any_escape { u64::MAX } else { 0 };
        for at in 0..BATCH {
            self.match_patterns(at, shortest_run, any_escape);
        }
    }

    /// One bit for each block in which a pattern ends.
    #[inline(always)]
    pub fn with_patterns(&self) -> u64 {
        let any = |at: usize| {
            self.runs[at] | self.rows[at] | self.percent_escapes[at] | self.pairs[at] | self.binary[at]
        };
        (0..BATCH).fold(0, |blocks, at| blocks | u64::from(any(at) != 0) << at)
    }

    pub fn alphabet(&self) -> &[u64] {
        &self.alphabet.0[1..]
    }

    pub fn has_backslash(&self, at: usize) -> bool {
        self.backslash.at(at).bits() != 0
    }

    #[inline(always)]
    pub fn row(&self, at: usize) -> Row {
        let (digits, separator) = (self.hex.at(at), self.separator.at(at));
        let two = digits.before(1) & digits.before(2);
        let (four, third, fifth) = (two & two.before(2), digits.before(3), digits.before(5));
        let word_gaps = separator & four & !fifth;
        let gaps = word_gaps | (separator & ((two & !third) | (four & two.before(4))));
        let text = digits | gaps | (gaps.before(1) & separator) | (digits.before(1) & self.x.at(at));
        Row { text, digits, gaps, word_gaps }
    }

    #[inline(always)]
    fn classify<S: Simd>(&mut self, at: usize, block: Block<S>) {
        self.alphabet.0[at] = block.among(&ALPHABET);
        self.hex.0[at] = block.among(&HEX);
        self.separator.0[at] = block.among(&SEPARATORS);
        self.escape_letter.0[at] = block.among(&ESCAPE_LETTERS);
        self.control.0[at] = block.among(&CONTROLS);
        self.x.0[at] = block.is(b'x').to_bitmask();
        self.backslash.0[at] = block.is(b'\\').to_bitmask();
        self.percent.0[at] = block.is(b'%').to_bitmask();
        self.quote.0[at] = block.is(b'"').to_bitmask();
        self.o.0[at] = block.is(b'o').to_bitmask();
        self.carriage_return.0[at] = block.is(b'\r').to_bitmask();
        self.past_ascii.0[at] = block.within(0x80, 0xff).to_bitmask();
        self.utf8_lead.0[at] = block.within(0xc0, 0xff).to_bitmask();
    }

    #[inline(always)]
    fn match_patterns(&mut self, at: usize, shortest_run: u32, any_escape: u64) {
        self.runs[at] = self.alphabet.at(at).runs(shortest_run).now;
        self.rows[at] = self.row(at).text.runs(SHORTEST_ROW).now;

        let (hex, backslash, quote) = (self.hex.at(at), self.backslash.at(at), self.quote.at(at));
        self.percent_escapes[at] = (self.percent.at(at).before(2) & hex.before(1) & hex).now;
        self.pairs[at] = (backslash.before(1).now & (self.escape_letter.at(at).now | any_escape))
            | (quote.before(2) & self.o.at(at).before(1) & (quote | backslash)).now
            | (self.separator.at(at).before(1) & self.carriage_return.at(at)).now;

        let (past_ascii, lead) = (self.past_ascii.at(at), self.utf8_lead.at(at));
        let continuation = past_ascii & !lead;
        let broken = (continuation & !past_ascii.before(1)) | (lead.before(1) & !continuation);
        self.binary[at] = (self.control.at(at) | broken).now;
    }
}

impl Class {
    #[inline(always)]
    fn at(&self, at: usize) -> Mask {
        Mask { now: self.0[at + 1], last: self.0[at] }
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

    /// The bytes that have one of the class `distance` before them.
    #[inline(always)]
    fn before(self, distance: u32) -> Self {
        Self {
            now: (self.now << distance) | (self.last >> 1 >> (63 - distance)),
            last: self.last << distance,
        }
    }

    /// The bytes that end `length` of the class in a row. Each step doubles what a bit stands for.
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
        Self { now: self.now & other.now, last: self.last & other.last }
    }
}

impl BitOr for Mask {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self { now: self.now | other.now, last: self.last | other.last }
    }
}

impl Not for Mask {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self { now: !self.now, last: !self.last }
    }
}
