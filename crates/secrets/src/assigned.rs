//! The rule of context: a random value that is assigned to a secret's name is a credential, although
//! it has no prefix to know it by.

use std::ops::Range;

use crate::names::{is_public, may_end_secret_name};
use crate::shape::{is_generated, is_made_up};
use crate::{Format, Naming, Token};

const SHORTEST_PASSWORD: usize = 12;
const SHORTEST_VALUE: usize = 16;
/// A longer value is data.
const LONGEST_VALUE: usize = 2048;
const LONGEST_NAME: usize = 80;
/// How many spaces and quotes may stand on each side of the `=` or `:`.
const MOST_PADDING: usize = 32;

/// Returns the credentials among the values after each `=` and `:`.
#[inline]
pub(crate) fn find(bytes: &[u8]) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    for separator in memchr::memchr2_iter(b'=', b':', bytes) {
        if let Some(name) = name_before(&bytes[..separator]) {
            tokens.extend(value_after(bytes, separator).and_then(|span| judge(name, bytes, span)));
        }
    }
    tokens
}

/// Returns the name that `text` ends in, unless its last letters show that it is no secret's.
#[inline]
fn name_before(text: &[u8]) -> Option<&str> {
    let is_padding = |byte: &&u8| matches!(byte, b' ' | b'\t' | b'"' | b'\'' | b'\\' | b']');
    let text = &text[..text.len()
        - text
            .iter()
            .rev()
            .take(MOST_PADDING)
            .take_while(is_padding)
            .count()];
    if !may_end_secret_name(text) {
        return None;
    }
    let is_in_name =
        |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.');
    let start = text.len()
        - text
            .iter()
            .rev()
            .take(LONGEST_NAME)
            .take_while(is_in_name)
            .count();
    // The letter of an escaped line break is no part of the name after it.
    let start = start + usize::from(text[..start].ends_with(b"\\"));
    str::from_utf8(text.get(start..)?).ok()
}

fn value_after(bytes: &[u8], separator: usize) -> Option<Range<usize>> {
    let mut start = separator + 1;
    // Some languages assign with `:=` or `=>`.
    start += usize::from(matches!(bytes.get(start), Some(b'=' | b'>')));
    while start < separator + MOST_PADDING
        && let [b' ' | b'\t' | b'"' | b'\'' | b'`', ..] | [b'\\', b'"' | b'\'' | b'\\', ..] =
            bytes[start..]
    {
        start += 1;
    }
    let is_quoted = matches!(bytes[start - 1], b'"' | b'\'');
    let is_in_value = |byte: &&u8| {
        byte.is_ascii_alphanumeric()
            || b"_-+/.~!@#%^*".contains(byte)
            || is_quoted && b"$&?".contains(byte)
            || **byte == b':'
    };
    let length = bytes[start..]
        .iter()
        .take(LONGEST_VALUE)
        .take_while(is_in_value)
        .count();
    let padding = bytes[start + length..]
        .iter()
        .take(2)
        .take_while(|byte| **byte == b'=')
        .count();
    let end = start + length + padding;
    // A call or an index is code, and `$` starts a reference or a password's hash.
    let is_code = matches!(bytes.get(end), Some(b'(' | b'['))
        || matches!(bytes.get(start), Some(b'$' | b':'));
    ((SHORTEST_PASSWORD..LONGEST_VALUE).contains(&length) && !is_code).then_some(start..end)
}

fn judge<'a>(name: &str, bytes: &'a [u8], span: Range<usize>) -> Option<Token<'a>> {
    let naming = Naming::of(name);
    if naming < Naming::Likely || is_public(name) {
        return None;
    }
    let value = &bytes[span.clone()];
    let lower = name.to_ascii_lowercase().replace(['-', '.'], "_");
    if let Some(format) = Format::all()
        .iter()
        .find(|format| format.fits_named(&lower, value))
    {
        return Some(Token::new(format, bytes, span));
    }
    // `STRIPE_KEY` is a secret, where `key` and `cacheKey` are far more often something else.
    let is_variable = name.contains('_') && !name.contains(|c: char| c.is_ascii_lowercase());
    let shortest = if lower.contains("pass") {
        SHORTEST_PASSWORD
    } else {
        SHORTEST_VALUE
    };
    let is_secret = (naming == Naming::Certain || is_variable)
        && value.len() >= shortest
        && !value.contains(&b':')
        && is_generated(value)
        && !is_made_up(value);
    is_secret.then(|| {
        Token::new(
            Format::by_id("named-secret").expect("the data has this format"),
            bytes,
            span,
        )
    })
}
