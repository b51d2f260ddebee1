//! The body of a private key, however a tool has printed it.
//!
//! An agent's tools put a line number, a file name or a diff mark before each line, escape the line
//! breaks, and cut long output short. So a body is not matched as a whole. It is gathered from the long
//! runs of base64 that follow one another, and whatever stands between them is passed over.

use std::ops::Range;

use crate::shape::{entropy, is_made_up, reads_as_words};
use crate::{Format, Token};

/// Every line of a body but its last is at least this long.
const SHORTEST_LINE: usize = 40;
/// Of a key that is cut short, a last piece of this length is still taken for part of it.
const SHORTEST_PIECE: usize = 16;
/// How far a line may be from the one before it, or from the key's first line.
const WIDEST_GAP: usize = 400;
const ENDINGS: [&[u8]; 3] = [b"-----", b"---- END", b"Private-MAC"];

/// Returns the key whose body follows `start`, if one does.
pub(crate) fn read<'a>(
    format: &'static Format,
    bytes: &'a [u8],
    start: usize,
) -> Option<Token<'a>> {
    let lines = body_lines(bytes, start);
    let span = lines.first()?.start..lines.last()?.end;
    let letters = lines.into_iter().flat_map(|line| &bytes[line]).copied();
    let essence: Vec<_> = letters.filter(u8::is_ascii_alphanumeric).collect();
    let is_real = entropy(&essence) >= 4.0 && !is_made_up(&essence);
    is_real.then(|| Token {
        format,
        span,
        essence: essence.into(),
    })
}

fn body_lines(bytes: &[u8], start: usize) -> Vec<Range<usize>> {
    let mut lines: Vec<Range<usize>> = Vec::new();
    // The last short run of the first line after a long one. It may be the body's last line.
    let mut short_line: Option<Range<usize>> = None;
    let mut short_line_is_whole = false;
    let mut breaks = 0;
    let mut at = start;
    while at < bytes.len() && at < lines.last().map_or(start, |line| line.end) + WIDEST_GAP {
        let rest = &bytes[at..];
        if ENDINGS.iter().any(|ending| rest.starts_with(ending)) {
            // A short run on the closing line itself is that line's number.
            lines.extend(short_line.filter(|_| short_line_is_whole || breaks == 0));
            return lines;
        }
        // The JSON string that held the key has ended.
        if !lines.is_empty() && matches!(rest, [b'}' | b']' | b'{', ..] | [b'"', b':', ..]) {
            break;
        }
        let run = at..at + run_length(rest);
        if run.is_empty() {
            if matches!(rest, [b'\n', ..] | [b'\\', b'n', ..]) {
                breaks += 1;
                short_line_is_whole = short_line.is_some();
            }
            at += separator_length(rest);
            continue;
        }
        at = run.end;
        let follows = lines
            .last()
            .is_none_or(|last| breaks > 0 || run.start - last.end <= 4);
        if follows && is_body_line(&bytes[run.clone()], bytes.get(run.end)) {
            lines.push(run);
            short_line = None;
            short_line_is_whole = false;
            breaks = 0;
        } else if !lines.is_empty() && !short_line_is_whole && bytes[run.clone()] != *b"+" {
            // A string that was cut short ends with the piece, and has no line break after it.
            short_line_is_whole = run.len() >= SHORTEST_PIECE && bytes.get(run.end) == Some(&b'"');
            short_line = Some(run);
        }
    }
    let is_piece =
        |run: &Range<usize>| run.len() >= SHORTEST_PIECE && !reads_as_words(&bytes[run.clone()]);
    lines.extend(short_line.filter(is_piece));
    lines
}

/// Returns the length of the base64 at the start of `text`, in which JSON may have escaped a slash.
fn run_length(text: &[u8]) -> usize {
    let mut length = 0;
    loop {
        match text[length..] {
            [b'\\', b'/', ..] => length += 2,
            [byte, ..] if byte.is_ascii_alphanumeric() || b"+/=".contains(&byte) => length += 1,
            _ => return length,
        }
    }
}

/// Returns the length of one character or escape, so that an escape's letters do not start a run.
fn separator_length(text: &[u8]) -> usize {
    match text {
        [b'\\', b'u', _, _, _, _, ..] => 6,
        [b'\\', b'n' | b'r' | b't', ..] => 2,
        _ => 1,
    }
}

/// A long path that `grep` prints before a line is made of words, or ends in a colon.
fn is_body_line(run: &[u8], next: Option<&u8>) -> bool {
    run.len() >= SHORTEST_LINE
        && next != Some(&b':')
        && run.iter().any(u8::is_ascii_lowercase)
        && run.iter().any(u8::is_ascii_uppercase)
        && !reads_as_words(run)
}
