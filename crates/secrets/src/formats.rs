//! Credential formats, and the search for them.
//!
//! One pass finds the formats' literal prefixes. A format's pattern is compiled when its prefix is
//! first seen, so text without credentials never pays for a regular expression.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use bstr::ByteSlice;
use regex::bytes::Regex;

use crate::prefixes::Prefixes;
use crate::shape::{entropy, is_made_up};

/// No format matches less text than this, counting its prefix.
pub const SHORTEST_TOKEN: usize = 20;
/// No pattern looks further than this from its prefix.
const LONGEST_TOKEN: usize = 8 * 1024;

include!(concat!(env!("OUT_DIR"), "/formats.rs"));
static PATTERNS: [OnceLock<Regex>; FORMATS.len()] = [const { OnceLock::new() }; _];
static PREFIXES: LazyLock<Prefixes> = LazyLock::new(|| {
    let formats = FORMATS.iter().enumerate();
    Prefixes::new(
        formats.flat_map(|(number, format)| format.prefixes.iter().map(move |text| (*text, number))),
    )
});

/// One kind of credential. Its fields are the keys of an entry in `data/formats.toml`.
#[derive(Debug)]
pub struct Format {
    pub id: &'static str,
    pub title: &'static str,
    /// Where the credential's owner replaces it.
    pub rotate: &'static str,
    /// Literals of three bytes or more, one of which starts every match.
    prefixes: &'static [&'static str],
    /// Matched at the prefix. Group 1, where there is one, is the secret.
    pattern: &'static str,
    /// No letter or digit may come before the prefix.
    starts_word: bool,
    /// The secret runs over several lines.
    wrapped: bool,
    /// The fewest bits per byte that a real one has.
    entropy: f64,
    /// The last six characters are the base-62 CRC-32 of what lies between them and the `_`.
    checksum: bool,
}

/// A credential in some text. It has no `Debug`, since it holds the value.
pub struct Token<'a> {
    pub format: &'static Format,
    pub span: Range<usize>,
    value: &'a [u8],
}

/// Returns the credentials in `bytes`. One that has a format of its own is not also reported by what
/// precedes it, such as `Bearer`.
#[inline]
pub fn find(bytes: &[u8]) -> Vec<Token<'_>> {
    let mut tokens: Vec<Token<'_>> = Vec::new();
    for at_one_place in PREFIXES.find(bytes).chunk_by(|a, b| a.0 == b.0) {
        let Some(token) = at_one_place.iter().find_map(|&(start, number)| token_at(bytes, start, number))
        else {
            continue;
        };
        tokens.pop_if(|outer| outer.span.start == token.span.start && token.has_valid_checksum());
        tokens.push(token);
    }
    tokens
}

/// Returns true if `text` has a credential of a known format, with or without a valid checksum.
pub fn has_known_format(text: &str) -> bool {
    text.len() >= SHORTEST_TOKEN && !find(text.as_bytes()).is_empty()
}

/// Replaces each credential that [`find`] finds by `[redacted:FORMAT]`. It decodes nothing.
pub fn redact(text: &[u8]) -> Cow<'_, [u8]> {
    redact_spans(text, find(text).into_iter().map(|token| (token.span, token.format.id)).collect())
}

/// Replaces each span of `text` by `[redacted:LABEL]`. Overlapping spans become one.
pub fn redact_spans(text: &[u8], mut spans: Vec<(Range<usize>, impl Display)>) -> Cow<'_, [u8]> {
    if spans.is_empty() {
        return Cow::Borrowed(text);
    }
    spans.sort_by_key(|(span, _)| span.start);
    let mut out = Vec::new();
    let mut done = 0;
    for (span, label) in spans {
        if span.start >= done {
            out.extend_from_slice(&text[done..span.start]);
            out.extend_from_slice(format!("[redacted:{label}]").as_bytes());
        }
        done = done.max(span.end);
    }
    out.extend_from_slice(&text[done..]);
    Cow::Owned(out)
}

fn token_at(bytes: &[u8], start: usize, number: usize) -> Option<Token<'_>> {
    let format = &FORMATS[number];
    if format.starts_word && ends_in_word(&bytes[..start]) {
        return None;
    }
    let compile = || Regex::new(&format!("(?-u)^(?:{})", format.pattern)).expect("patterns are valid");
    let pattern = PATTERNS[number].get_or_init(compile);
    let rest = &bytes[start..bytes.len().min(start + LONGEST_TOKEN)];
    // Testing is several times faster than capturing, and nearly every test fails.
    let groups = pattern.is_match(rest).then(|| pattern.captures(rest))??;
    let found = groups.get(1).or(groups.get(0))?;
    let value = found.as_bytes();
    let is_real = entropy(value) >= format.entropy && !is_made_up(value);
    is_real.then_some(Token { format, value, span: start + found.start()..start + found.end() })
}

impl Format {
    const DEFAULT: Self = Self {
        id: "",
        title: "",
        rotate: "",
        prefixes: &[],
        pattern: "",
        starts_word: false,
        wrapped: false,
        entropy: 3.0,
        checksum: false,
    };

    pub fn all() -> &'static [Self] {
        &FORMATS
    }

    pub fn by_id(id: &str) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.id == id)
    }
}

impl Token<'_> {
    /// Returns the bytes that identify the credential, which are the same however a key's lines end.
    pub fn essence(&self) -> Cow<'_, [u8]> {
        if !self.format.wrapped {
            return self.value.into();
        }
        let mut letters = self.value.replace(r"\n", "").replace(r"\r", "");
        letters.retain(u8::is_ascii_alphanumeric);
        letters.into()
    }

    /// Returns false if the format has a checksum and this token's is wrong.
    pub fn has_valid_checksum(&self) -> bool {
        const DIGITS: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
        if !self.format.checksum {
            return true;
        }
        let random = self.value.split_once_str("_").map_or(self.value, |(_, rest)| rest);
        let (body, written) = random.split_at(random.len() - 6);
        let number =
            written.iter().try_fold(0, |sum, &digit| Some(sum * 62 + DIGITS.find_byte(digit)? as u64));
        number == Some(crc32fast::hash(body).into())
    }
}

fn ends_in_word(text: &[u8]) -> bool {
    match text {
        [.., b'\\', b'n' | b'r' | b't'] | [] => false,
        [.., last] => last.is_ascii_alphanumeric(),
    }
}
