//! Path and key patterns. They compile to nothing heavier than strings, since a launch cannot
//! afford to build an automaton for a thousand of them.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::Deserialize;

/// Returns a name as a case-insensitive file system compares it: without case, the marks that HFS+
/// ignores, or the trailing dots and spaces that Windows drops.
pub fn fold(name: &OsStr) -> Cow<'_, str> {
    let plain = |text: &str| {
        text.bytes()
            .all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase())
            && !text.ends_with(['.', ' '])
    };
    let text = name.to_string_lossy();
    if plain(&text) {
        return text;
    }
    let ignored = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let folded: String = text
        .chars()
        .filter(|c| !ignored(c))
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .collect();
    folded.trim_end_matches(['.', ' ']).to_owned().into()
}

/// Returns each name of a path, as [`fold`] gives it.
pub fn folded(path: &Path) -> PathBuf {
    path.iter().map(|name| fold(name).into_owned()).collect()
}

/// One choice of a path pattern.
#[derive(Clone, Copy, Debug)]
pub(super) struct PathPattern<'a> {
    /// In lower case, with a `/` between two.
    pub names: &'a str,
    pub length: usize,
    pub at_root: bool,
    /// It ended in `/**`.
    pub with_contents: bool,
}

/// Path patterns with their choices written out, in one text: a hook has no time to allocate each.
#[derive(Debug, Default)]
pub(super) struct PathPatterns {
    text: String,
    choices: Vec<Choice>,
}

#[derive(Debug)]
struct Choice {
    names: Range<u32>,
    length: u32,
    at_root: bool,
    with_contents: bool,
}

impl PathPatterns {
    pub fn add(&mut self, pattern: &str) {
        each_choice(&pattern.to_lowercase(), &mut |choice| {
            let folder = choice
                .strip_suffix("/**")
                .or_else(|| choice.strip_suffix('/'));
            let mut body = folder.unwrap_or(choice);
            while let Some(rest) = body.strip_prefix("**/") {
                body = rest;
            }
            let (start, mut length) = (self.text.len() as u32, 0);
            for name in split(body).filter(|name| !matches!(*name, "" | ".")) {
                if length > 0 {
                    self.text.push('/');
                }
                self.text.push_str(name);
                length += 1;
            }
            let (names, at_root) = (
                start..self.text.len() as u32,
                body.starts_with('/') || body.starts_with("./"),
            );
            self.choices.push(Choice {
                names,
                length,
                at_root,
                with_contents: folder.is_some(),
            });
        });
    }

    pub fn count(&self) -> usize {
        self.choices.len()
    }

    pub fn get(&self, number: usize) -> PathPattern<'_> {
        let Choice {
            ref names,
            length,
            at_root,
            with_contents,
        } = self.choices[number];
        let names = &self.text[names.start as usize..names.end as usize];
        PathPattern {
            names,
            length: length as usize,
            at_root,
            with_contents,
        }
    }
}

impl<'a> PathPattern<'a> {
    pub fn first_name(&self) -> Option<&'a str> {
        split(self.names).next().filter(|_| self.length > 0)
    }

    /// Returns true if `names` and this pattern agree for as long as both last.
    pub fn agrees_with(&self, names: &[Cow<'_, str>]) -> bool {
        split(self.names)
            .zip(names)
            .all(|(pattern, name)| wildcard(pattern, name))
    }
}

/// Splits a path at its slashes. Names are too short for the search that `str::split` starts to
/// pay.
fn split(names: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    names
        .as_bytes()
        .split(|&byte| byte == b'/')
        .map(move |bytes| {
            let name = &names[start..start + bytes.len()];
            start += bytes.len() + 1;
            name
        })
}

/// Patterns for keys, lines or file names, in which `*` matches any text.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Patterns {
    written: Vec<String>,
    #[serde(skip)]
    choices: OnceLock<Vec<String>>,
}

impl Patterns {
    pub fn matches(&self, text: &str) -> bool {
        if self.written.is_empty() {
            return false;
        }
        let choices = self.choices.get_or_init(|| {
            let mut choices = Vec::new();
            for pattern in &self.written {
                each_choice(&pattern.to_lowercase(), &mut |choice| {
                    choices.push(choice.to_owned())
                });
            }
            choices
        });
        let text = text.to_lowercase();
        choices.iter().any(|pattern| wildcard(pattern, &text))
    }
}

pub(super) fn wildcard(pattern: &str, text: &str) -> bool {
    let Some(star) = pattern.bytes().position(|byte| byte == b'*') else {
        return pattern == text;
    };
    let Some(mut rest) = text.strip_prefix(&pattern[..star]) else {
        return false;
    };
    let mut pieces = pattern[star + 1..].split('*');
    let last = pieces.next_back().unwrap_or_default();
    for piece in pieces {
        let Some(at) = rest.find(piece) else {
            return false;
        };
        rest = &rest[at + piece.len()..];
    }
    rest.ends_with(last)
}

/// Writes out each `{a,b}`. An unclosed brace is plain text.
fn each_choice(pattern: &str, emit: &mut dyn FnMut(&str)) {
    let Some(open) = pattern.bytes().position(|byte| byte == b'{') else {
        return emit(pattern);
    };
    let (mut depth, mut start, mut options) = (0, open + 1, Vec::with_capacity(16));
    for (at, byte) in pattern.bytes().enumerate().skip(open) {
        match byte {
            b'{' => depth += 1,
            b',' | b'}' if depth == 1 => {
                options.push(&pattern[start..at]);
                start = at + 1;
                if byte == b'}' {
                    let mut choice = String::with_capacity(pattern.len());
                    return options.into_iter().for_each(|option| {
                        choice.clear();
                        choice.extend([&pattern[..open], option, &pattern[start..]]);
                        each_choice(&choice, emit);
                    });
                }
            }
            b'}' => depth -= 1,
            _ => {}
        }
    }
    emit(pattern);
}
