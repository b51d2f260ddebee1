//! The search for credentials in plain bytes, and their redaction.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;

use crate::prefixes::Prefixes;
use crate::{Format, assigned};

/// A credential takes at least this much text, counting its prefix or its name.
pub const SHORTEST_TOKEN: usize = 20;

static PREFIXES: LazyLock<Prefixes> = LazyLock::new(|| {
    let formats = Format::all().iter();
    Prefixes::new(
        formats.flat_map(|format| format.prefixes.iter().map(|text| (*text, format.number))),
    )
});

/// A credential in some text. It has no `Debug`, since it holds the value.
pub struct Token<'a> {
    pub format: &'static Format,
    pub span: Range<usize>,
    /// The bytes that identify the credential. A key's are the same however its lines are printed.
    pub essence: Cow<'a, [u8]>,
}

/// Returns the credentials in `bytes`, in order: those of a known format, and random values that are
/// assigned to a secret's name. Where several formats fit one value, the most specific names it.
#[inline]
pub fn find(bytes: &[u8]) -> Vec<Token<'_>> {
    let mut tokens = assigned::find(bytes);
    let mut end_of_key = 0;
    for (start, number, length) in PREFIXES.find(bytes) {
        // A key is read once, however many of its lines look like the start of one.
        if start >= end_of_key
            && let Some(token) = Format::all()[number].token_at(bytes, start..start + length)
        {
            if token.format.is_key() {
                end_of_key = token.span.end;
            }
            tokens.push(token);
        }
    }
    tokens.sort_by_key(|token| (token.span.start, token.format.number));
    tokens.dedup_by(|later, kept| {
        let is_covered = later.span.start == kept.span.start || later.span.end <= kept.span.end;
        is_covered && kept.has_valid_checksum()
    });
    tokens
}

/// Returns true if `text` has a credential that is known by its prefix, whatever its checksum.
pub fn has_known_format(text: &str) -> bool {
    // Few words of a command have such a run, so a hook call seldom builds the index of prefixes.
    let is_long = |run: &str| {
        run.len() >= 16 && run.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
    };
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c))
        .any(is_long)
        && find(text.as_bytes())
            .iter()
            .any(|token| !token.format.prefixes.is_empty())
}

/// Returns the format of which all of `value` is a credential. `name` is what it is assigned to.
pub fn format_of(name: &str, value: &str) -> Option<&'static Format> {
    let assignment = format!("{name}={value}");
    let tokens = find(assignment.as_bytes());
    let whole = tokens
        .iter()
        .find(|token| token.span == (name.len() + 1..assignment.len()));
    whole.map(|token| token.format)
}

/// Returns the start that `value` shares with every credential of its format, such as `sk_test_`.
pub fn public_prefix(value: &str) -> &'static str {
    let prefixes = format_of("", value)
        .into_iter()
        .flat_map(|format| format.prefixes);
    let own = prefixes.filter(|prefix| value.starts_with(**prefix));
    own.max_by_key(|prefix| prefix.len())
        .copied()
        .unwrap_or_default()
}

/// Returns true if [`public_prefix`] could return `text`.
pub fn is_public_prefix(text: &str) -> bool {
    Format::all()
        .iter()
        .any(|format| format.prefixes.contains(&text))
}

/// Replaces each credential that [`find`] finds by `[redacted:FORMAT]`. It decodes nothing.
pub fn redact(text: &[u8]) -> Cow<'_, [u8]> {
    redact_spans(
        text,
        find(text)
            .into_iter()
            .map(|token| (token.span, token.format.id))
            .collect(),
    )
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

impl<'a> Token<'a> {
    pub(crate) fn new(format: &'static Format, bytes: &'a [u8], span: Range<usize>) -> Self {
        Self {
            format,
            essence: bytes[span.clone()].into(),
            span,
        }
    }

    /// Returns false if the format has a checksum and this token's is wrong.
    pub fn has_valid_checksum(&self) -> bool {
        const DIGITS: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
        if !self.format.checksum {
            return true;
        }
        let random = self
            .essence
            .split_once_str("_")
            .map_or(&*self.essence, |(_, rest)| rest);
        let (body, written) = random.split_at(random.len() - 6);
        let number = written.iter().try_fold(0, |sum, &digit| {
            Some(sum * 62 + DIGITS.find_byte(digit)? as u64)
        });
        number == Some(crc32fast::hash(body).into())
    }
}
