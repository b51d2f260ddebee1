//! The layers that spell bytes another way.
//!
//! Decoding every byte with every decoder would cost many passes. Instead one vectorised [`Survey`]
//! marks the few stretches that can hold an encoded value, and each decoder reads only those. The
//! decoders are lenient on purpose: they start anywhere, in any surroundings, and never fail.

mod decoded;
mod dump;
mod escapes;
mod packed;
mod survey;
mod terminal;
mod utf16;

use std::ops::Range;

pub use decoded::Decoded;
pub use packed::Packed;
pub use survey::{Mark, Survey};

use crate::Layer;

/// Appends what a stretch of a buffer decodes to.
pub type Decoder = fn(&[u8], Range<usize>, &mut Decoded);

/// The decoders that read the surroundings of a mark.
pub const DECODERS: [(Mark, Layer, Decoder); 8] = [
    (Mark::Backslash, Layer::JsonEscape, escapes::backslash),
    (Mark::Web, Layer::Percent, escapes::percent),
    (Mark::Web, Layer::HtmlEntity, escapes::entities),
    (Mark::Terminal, Layer::Terminal, terminal::screen),
    (Mark::Recording, Layer::Recording, terminal::recording),
    (Mark::Utf16, Layer::Utf16, utf16::ascii),
    (Mark::Dump, Layer::HexDump, dump::bytes),
    (Mark::WordDump, Layer::HexDump, dump::swapped_words),
];

/// What the sought values look like, which tells the survey what it may ignore.
pub struct Shape {
    pub shortest: usize,
    pub longest: usize,
    /// Whether a value has a byte that is written with a short escape such as `\"` or `\n`.
    short_escapes: bool,
    is_ascii: bool,
    bytes: [bool; 256],
}

impl Default for Shape {
    fn default() -> Self {
        // Compression can shrink a long value, so stretches that could hold 30 bytes are always read.
        Self {
            shortest: 30,
            longest: 0,
            short_escapes: false,
            is_ascii: true,
            bytes: [false; 256],
        }
    }
}

impl Shape {
    pub fn admit(&mut self, value: &[u8]) {
        self.shortest = self.shortest.min(value.len());
        self.longest = self.longest.max(value.len());
        self.is_ascii &= value.is_ascii();
        for &byte in value {
            self.bytes[usize::from(byte)] = true;
            self.short_escapes |= byte.is_ascii_control() || br#""'\$`!"#.contains(&byte);
        }
    }

    fn has(&self, byte: u8) -> bool {
        self.bytes[usize::from(byte)]
    }
}
