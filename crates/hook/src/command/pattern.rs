//! The last steps of expanding a word: splitting, braces and file name patterns. In the text that
//! these take, a backslash quotes the next character.

use std::fs;
use std::path::Path;

use gix::glob::wildmatch::Mode;

use super::word::UNKNOWN;

/// A word that would become more fields is unknown.
const MAX_FIELDS: usize = 2000;
/// A longer word is no path, and is taken as it is.
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_BRACES: usize = 32;

pub(super) fn expand(text: &str, folder: &str) -> Vec<String> {
    let ends = unquoted(text)
        .filter(|(_, character)| character.is_ascii_whitespace())
        .map(|(at, _)| at);
    let (mut fields, mut start) = (Vec::new(), 0);
    for end in ends.chain([text.len()]) {
        let field = &text[start..end];
        start = end + 1;
        if field.len() > MAX_PATTERN_BYTES {
            fields.push(unescape(field));
        } else if !field.is_empty() {
            let choices = choices(field).unwrap_or_else(|| vec![UNKNOWN.into()]);
            fields.extend(
                choices
                    .iter()
                    .flat_map(|choice| matching_paths(choice, folder)),
            );
        }
    }
    fields
}

pub(super) fn escape(text: &str) -> String {
    let is_special =
        |character: char| r"\*?[{,}".contains(character) || character.is_ascii_whitespace();
    text.chars()
        .flat_map(|character| {
            is_special(character)
                .then_some('\\')
                .into_iter()
                .chain([character])
        })
        .collect()
}

pub(super) fn unescape(text: &str) -> String {
    let mut characters = text.chars();
    std::iter::from_fn(|| {
        characters.next().and_then(|next| {
            if next == '\\' {
                characters.next()
            } else {
                Some(next)
            }
        })
    })
    .collect()
}

/// Decodes the escapes of `$'...'` and `printf`. One that is not known here leaves unknown text.
pub(super) fn decode_escapes(text: &str) -> String {
    let (mut decoded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('\\') {
        let number = |start: usize, longest: usize, radix: u32| {
            let length = after[start..]
                .chars()
                .take(longest)
                .take_while(|digit| digit.is_digit(radix))
                .count();
            let code = u32::from_str_radix(&after[start..start + length], radix).ok();
            (
                code.and_then(char::from_u32).unwrap_or(UNKNOWN),
                start + length,
            )
        };
        let (character, length) = match after.chars().next() {
            Some('n') => ('\n', 1),
            Some('t') => ('\t', 1),
            Some('r') => ('\r', 1),
            Some('x') => number(1, 2, 16),
            Some('u') => number(1, 4, 16),
            Some('0'..='7') => number(0, 3, 8),
            Some(same @ ('\\' | '\'' | '"')) => (same, 1),
            _ => (UNKNOWN, 0),
        };
        decoded += before;
        decoded.push(character);
        rest = &after[length..];
    }
    decoded + rest
}

fn unquoted(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut is_quoted = false;
    text.char_indices().filter(move |(_, character)| {
        let was_quoted = is_quoted;
        is_quoted = !was_quoted && *character == '\\';
        !was_quoted && !is_quoted
    })
}

/// Writes out each `{a,b}`, innermost first.
fn choices(text: &str) -> Option<Vec<String>> {
    if unquoted(text)
        .filter(|(_, character)| *character == '{')
        .count()
        > MAX_BRACES
    {
        return None;
    }
    let (mut done, mut pending) = (Vec::new(), vec![text.to_owned()]);
    while let Some(text) = pending.pop() {
        let mut marks = Vec::new();
        let is_closed = unquoted(&text).any(|(at, character)| {
            match character {
                '{' => marks = vec![at],
                ',' | '}' if !marks.is_empty() => marks.push(at),
                _ => {}
            }
            if character == '}' && marks.len() < 3 {
                marks.clear();
            }
            character == '}' && !marks.is_empty()
        });
        if is_closed {
            let (head, tail) = (&text[..marks[0]], &text[marks[marks.len() - 1] + 1..]);
            pending.extend(
                marks
                    .windows(2)
                    .rev()
                    .map(|pair| [head, &text[pair[0] + 1..pair[1]], tail].concat()),
            );
        } else {
            done.push(text);
        }
        if done.len() > MAX_FIELDS {
            return None;
        }
    }
    Some(done)
}

/// Expands a pattern to the paths that match it. As in the shell, a pattern that matches nothing
/// stands for itself.
fn matching_paths(pattern: &str, folder: &str) -> Vec<String> {
    let is_pattern = |text: &str| unquoted(text).any(|(_, character)| "*?[".contains(character));
    if !is_pattern(pattern) {
        return vec![unescape(pattern)];
    }
    let mut found = vec![String::new()];
    for piece in pattern.split_inclusive('/') {
        let (name, slash) = piece
            .strip_suffix('/')
            .map_or((piece, ""), |name| (name, "/"));
        if !is_pattern(name) {
            found.iter_mut().for_each(|path| *path += &unescape(piece));
            continue;
        }
        let fits = |entry: &String| {
            (name.starts_with('.') || !entry.starts_with('.'))
                && gix::glob::wildmatch(name.into(), entry.as_str().into(), Mode::empty())
        };
        let below = |start: &String| {
            let entries = fs::read_dir(Path::new(folder).join(start))
                .into_iter()
                .flatten()
                .flatten();
            let names = entries
                .map(|entry| entry.file_name().to_string_lossy().into_owned())
                .filter(fits);
            names
                .map(|name| [start, &name, slash].concat())
                .collect::<Vec<_>>()
        };
        found = found.iter().flat_map(below).take(MAX_FIELDS + 1).collect();
        if found.len() > MAX_FIELDS {
            return vec![unescape(pattern).replace(['*', '?'], "\0")];
        }
    }
    found.retain(|path| Path::new(folder).join(path).symlink_metadata().is_ok());
    found.sort();
    if found.is_empty() {
        vec![unescape(pattern)]
    } else {
        found
    }
}
