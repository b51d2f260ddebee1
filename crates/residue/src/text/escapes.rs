//! Percent escapes, backslash escapes and HTML entities.

use std::ops::Range;

use super::{Decoded, Shape};

pub fn percent(buffer: &[u8], stretch: Range<usize>, out: &mut Decoded) {
    unescape(buffer, stretch, b'%', out, |text| {
        Some((Unit::Byte(number(text.get(1..3)?, 16)? as u8), 3))
    });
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
            letter.is_ascii()
                || letter
                    .encode_utf8(&mut [0; 4])
                    .bytes()
                    .all(|byte| shape.has(byte))
        }
        // The halves of a surrogate pair are apart while they are escaped twice.
        None => text.starts_with(br"\u") && shape.has(0xf0),
    }
}

pub fn entities(buffer: &[u8], stretch: Range<usize>, out: &mut Decoded) {
    unescape(buffer, stretch, b'&', out, |text| {
        entity(text).map(|(letter, length)| (Unit::Char(letter), length))
    });
}

/// Returns true if `text` starts with an entity that can be part of a sought value or of a layer around
/// one. The commonest in a page, `&lt;` and `&gt;`, usually cannot.
pub fn entity_may_hide_value(text: &[u8], shape: &Shape) -> bool {
    entity(text).is_some_and(|(letter, _)| match u8::try_from(letter) {
        Ok(byte @ (b'<' | b'>')) => shape.has(byte),
        _ => letter.is_ascii() || !shape.is_ascii,
    })
}

/// Reads a numeric entity, or a named one for a character that credentials have.
fn entity(text: &[u8]) -> Option<(char, usize)> {
    let end = text.iter().take(12).position(|byte| *byte == b';')?;
    let letter = match str::from_utf8(&text[1..end]).ok()? {
        "amp" => '&',
        "lt" => '<',
        "gt" => '>',
        "quot" => '"',
        "apos" => '\'',
        "sol" => '/',
        "plus" => '+',
        "equals" => '=',
        "lowbar" => '_',
        "period" => '.',
        "colon" => ':',
        "commat" => '@',
        "dollar" => '$',
        "excl" => '!',
        "num" => '#',
        "percnt" => '%',
        "ast" => '*',
        name => {
            let digits = name.strip_prefix('#')?;
            let code = digits
                .strip_prefix(['x', 'X'])
                .map_or(digits.parse(), |hex| u32::from_str_radix(hex, 16));
            char::from_u32(code.ok()?)?
        }
    };
    Some((letter, end + 1))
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
    for start in
        memchr::memchr_iter(lead, &buffer[stretch.clone()]).map(|offset| stretch.start + offset)
    {
        if start >= done
            && let Some((unit, length)) = read(&buffer[start..stretch.end])
        {
            out.copy(buffer, done..start);
            done = start + length;
            match unit {
                Unit::Byte(byte) => out.push(&[byte], start..done),
                Unit::Char(letter) => {
                    out.push(letter.encode_utf8(&mut [0; 4]).as_bytes(), start..done)
                }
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
    let letter = char::decode_utf16([0, 6].into_iter().map_while(unit))
        .next()?
        .ok()?;
    Some((Unit::Char(letter), letter.len_utf16() * 6))
}

pub(super) fn number(digits: &[u8], radix: u16) -> Option<u16> {
    digits.iter().try_fold(0, |sum, &digit| {
        Some(sum * radix + char::from(digit).to_digit(radix.into())? as u16)
    })
}
