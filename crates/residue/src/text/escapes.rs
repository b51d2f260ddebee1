//! Percent and backslash escapes.

use std::ops::Range;

use super::{Decoded, Shape};

pub fn percent(buffer: &[u8], stretch: Range<usize>, out: &mut Decoded) {
    unescape(buffer, stretch, b'%', out, |text| Some((Unit::Byte(number(text.get(1..3)?, 16)? as u8), 3)));
}

pub fn backslash(buffer: &[u8], stretch: Range<usize>, out: &mut Decoded) {
    unescape(buffer, stretch, b'\\', out, backslash_escape);
}

/// Returns true if the escape that starts `text` can be part of a sought value or of a layer around
/// one. The commonest escapes in a transcript, `\n` and `\"`, usually cannot.
pub fn may_hide_value(text: &[u8], shape: &Shape) -> bool {
    match backslash_escape(text) {
        Some((Unit::Byte(b'/' | 0x08 | 0x1b), _)) => true,
        Some((Unit::Byte(byte), 2)) => shape.has(byte),
        Some((Unit::Byte(_), _)) => true,
        Some((Unit::Char(letter), _)) => {
            letter.is_ascii() || letter.encode_utf8(&mut [0; 4]).bytes().all(|byte| shape.has(byte))
        }
        // The halves of a surrogate pair are apart while they are escaped twice.
        None => text.starts_with(br"\u") && shape.has(0xf0),
    }
}

enum Unit {
    Byte(u8),
    Char(char),
}

/// Copies the stretch, replacing each escape that `read` recognises and gives the length of.
fn unescape(
    buffer: &[u8],
    stretch: Range<usize>,
    lead: u8,
    out: &mut Decoded,
    read: impl Fn(&[u8]) -> Option<(Unit, usize)>,
) {
    let mut done = stretch.start;
    for start in memchr::memchr_iter(lead, &buffer[stretch.clone()]).map(|offset| stretch.start + offset) {
        if start >= done
            && let Some((unit, length)) = read(&buffer[start..stretch.end])
        {
            out.copy(buffer, done..start);
            done = start + length;
            match unit {
                Unit::Byte(byte) => out.push(&[byte], start..done),
                Unit::Char(letter) => out.push(letter.encode_utf8(&mut [0; 4]).as_bytes(), start..done),
            }
        }
    }
    out.copy(buffer, done..stretch.end);
}

fn backslash_escape(text: &[u8]) -> Option<(Unit, usize)> {
    let byte = match *text.get(1)? {
        b'u' => return unicode_escape(text),
        b'x' => return Some((Unit::Byte(number(text.get(2..4)?, 16)? as u8), 4)),
        b'0'..=b'3' => return Some((Unit::Byte(number(text.get(1..4)?, 8)? as u8), 4)),
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'f' => 0x0c,
        b'e' if text.get(2) == Some(&b'[') => 0x1b,
        other if other.is_ascii_punctuation() => other,
        _ => return None,
    };
    Some((Unit::Byte(byte), 2))
}

fn unicode_escape(text: &[u8]) -> Option<(Unit, usize)> {
    let unit = |at: usize| number(text.get(at..at + 6)?.strip_prefix(br"\u")?, 16);
    let letter = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()?;
    Some((Unit::Char(letter), letter.len_utf16() * 6))
}

pub(super) fn number(digits: &[u8], radix: u16) -> Option<u16> {
    digits
        .iter()
        .try_fold(0, |sum, &digit| Some(sum * radix + char::from(digit).to_digit(radix.into())? as u16))
}
