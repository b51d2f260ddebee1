//! Base64, base32 and hex: text in which each character holds a fixed number of bits.
//!
//! All of a buffer's long runs are gathered into one text and decoded once. Where in a run the
//! encoding starts is unknown, but the other alignments are the same bits shifted.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{Simd, general_purpose};

use super::{Decoded, Survey};
use crate::Layer;

pub struct Packed {
    pub layer: Layer,
    bits_per_char: usize,
    text: Decoded,
    bytes: Vec<u8>,
}

impl Packed {
    pub fn base64(buffer: &[u8], survey: &Survey) -> Self {
        static ENGINE: LazyLock<Simd> = LazyLock::new(|| Simd::standard(general_purpose::NO_PAD));
        let mut text = Decoded::default();
        survey.each_run(|start| {
            let end = gather_lines(buffer, survey, start, &mut text);
            // Zero bits up to a whole group; the last letter is no hex digit, and so ends a run of those.
            text.separate(&b"AAAAAAAg"[text.bytes.len() % 4..], end);
            end
        });
        for letter in &mut text.bytes {
            *letter = if *letter == b'-' { b'+' } else { *letter };
            *letter = if *letter == b'_' { b'/' } else { *letter };
        }
        let bytes = ENGINE
            .decode(&text.bytes)
            .expect("whole groups of the alphabet decode");
        Self {
            layer: Layer::Base64,
            bits_per_char: 6,
            text,
            bytes,
        }
    }

    /// Returns the runs of hex digits in this base64 text that can hold `shortest` bytes. Their sources
    /// are offsets for [`Self::text_source`].
    pub fn hex(&self, shortest: usize) -> Self {
        let letters = &self.text.bytes;
        let length = shortest * 2;
        let mut text = Decoded::default();
        let mut start = 0;
        while let Some(window) = letters.get(start..start + length) {
            // A third of the letters are digits, so a test of each in turn is mostly mispredicted.
            let (rest, last) = window
                .split_last_chunk::<8>()
                .expect("no value is that short");
            if !last
                .iter()
                .fold(true, |all, letter| all & letter.is_ascii_hexdigit())
            {
                start += rest.len() + 1;
                continue;
            }
            if let Some(other) = rest.iter().rposition(|letter| !letter.is_ascii_hexdigit()) {
                start += other + 1;
                continue;
            }
            let end = start
                + letters[start..]
                    .iter()
                    .take_while(|letter| letter.is_ascii_hexdigit())
                    .count();
            text.copy(letters, start..end);
            text.separate(&b"0000"[text.bytes.len() % 2..], end);
            start = end;
        }
        let mut bytes = vec![0; text.bytes.len() / 2];
        faster_hex::hex_decode(&text.bytes, &mut bytes).expect("pairs of hex digits decode");
        Self {
            layer: Layer::Hex,
            bits_per_char: 4,
            text,
            bytes,
        }
    }

    /// Returns the runs of upper-case base32 in this base64 text that can hold `shortest` bytes. Their
    /// sources are offsets for [`Self::text_source`].
    pub fn base32(&self, shortest: usize) -> Self {
        let is_digit = |letter: &u8| matches!(letter, b'A'..=b'Z' | b'2'..=b'7');
        let letters = &self.text.bytes;
        let mut text = Decoded::default();
        let mut start = 0;
        while let Some(window) = letters.get(start..start + shortest * 8 / 5) {
            if let Some(other) = window.iter().rposition(|letter| !is_digit(letter)) {
                start += other + 1;
                continue;
            }
            let end = start
                + letters[start..]
                    .iter()
                    .take_while(|letter| is_digit(letter))
                    .count();
            // A run of zero bytes in base64 is all `A`, and holds nothing.
            if letters[start..end]
                .iter()
                .filter(|letter| **letter != b'A')
                .count()
                > shortest
            {
                text.copy(letters, start..end);
                text.separate(&[b'A'; 16][text.bytes.len() % 8..], end);
            }
            start = end;
        }
        let bytes = data_encoding::BASE32_NOPAD
            .decode(&text.bytes)
            .expect("whole groups of the alphabet decode");
        Self {
            layer: Layer::Base32,
            bits_per_char: 5,
            text,
            bytes,
        }
    }

    /// Returns the shifts, in bits, at which a byte can start.
    pub fn shifts(&self) -> &'static [usize] {
        match self.layer {
            _ if self.bytes.is_empty() => &[],
            Layer::Base64 => &[0, 2, 4, 6],
            Layer::Base32 => &[0, 1, 2, 3, 4, 5, 6, 7],
            _ => &[0, 4],
        }
    }

    pub fn decode<'a>(&'a self, shift: usize, space: &'a mut Vec<u8>) -> &'a [u8] {
        if shift == 0 {
            return &self.bytes;
        }
        space.clear();
        let pairs = self.bytes.iter().zip(&self.bytes[1..]);
        space.extend(pairs.map(|(high, low)| (high << shift) | (low >> (8 - shift))));
        space
    }

    /// Returns the characters that hold a span of the bytes at `shift`.
    pub fn source(&self, span: Range<usize>, shift: usize) -> Range<usize> {
        let first = span.start * 8 + shift;
        let end = span.end * 8 + shift;
        self.text_source(first / self.bits_per_char..end.div_ceil(self.bits_per_char))
    }

    pub fn text_source(&self, span: Range<usize>) -> Range<usize> {
        self.text.source(span)
    }
}

/// Appends the run at `start` and the lines that continue it, and returns where they end.
fn gather_lines(buffer: &[u8], survey: &Survey, mut start: usize, text: &mut Decoded) -> usize {
    let mut end = start;
    loop {
        if start >= end {
            end = survey.run_end(start);
        }
        let Some(length) = memchr::memchr3(b'\n', b'\r', b'\\', &buffer[start..end]) else {
            text.copy(buffer, start..end);
            return end;
        };
        text.copy(buffer, start..start + length);
        start = buffer.len() - after_break(&buffer[start + length..]).len();
    }
}

/// Skips a line break, plain or escaped, with the next line's indentation and line number. Any other
/// escape loses only its backslash, which is right for `\/`.
fn after_break(text: &[u8]) -> &[u8] {
    match text {
        [b'\n' | b'\r', rest @ ..] | [b'\\', b'n' | b'r', rest @ ..] => {
            let rest = after_blanks(rest);
            let digits = rest
                .iter()
                .take(8)
                .take_while(|byte| byte.is_ascii_digit())
                .count();
            let numbered = ["→", "\t", r"\t"]
                .iter()
                .find_map(|mark| rest[digits..].strip_prefix(mark.as_bytes()));
            numbered.map_or(rest, after_blanks)
        }
        _ => &text[1..],
    }
}

fn after_blanks(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] | [b'\\', b't', rest @ ..] = text {
        text = rest;
    }
    text
}
