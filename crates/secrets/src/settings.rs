//! Secrets that a person chose or that have no format, known by where they stand in a file of settings.
//!
//! No file is parsed: the same few shapes serve shell, YAML, JSON, TOML, INI, XML and source, also when
//! a file is cut short or has a mistake in it.

use std::ops::Range;

use bstr::ByteSlice;

use crate::hiding::{Dialect, MOST_VALUES};
use crate::names::{is_public, may_end_secret_name, words_of};
use crate::shape::{is_generated, is_made_up, is_stand_in, reads_as_words};
use crate::words::{
    CODE_EXTENSIONS, DESCRIPTIONS, LOCATIONS, REFERRING_WORDS, SCHEMES, SETTINGS_EXTENSIONS,
};
use crate::{Naming, has_random_word};

const LONGEST_NAME: usize = 80;
const LONGEST_VALUE: usize = 1024;
/// How far before a name the start of its line, or the name that a `value` belongs to, is looked for.
const LONGEST_LEAD: usize = 160;
const SHORTEST_RANDOM: usize = 16;

/// Adds the values that follow a secret's name, and the passwords in URLs.
pub(crate) fn find(bytes: &[u8], dialect: Dialect, spans: &mut Vec<Range<usize>>) {
    let mut done = 0;
    for at in memchr::memchr2_iter(b'=', b':', bytes) {
        if at < done {
            continue;
        }
        let found = if bytes[at..].starts_with(b"://") {
            url_secret(bytes, at + 3, dialect)
        } else {
            assigned(bytes, at, dialect)
        };
        if let Some(span) = found {
            done = span.end;
            spans.push(span);
        }
        if spans.len() > MOST_VALUES {
            return;
        }
    }
    // PHP gives a constant as `define('NAME', 'value')`.
    for at in bytes.find_iter("define(").take(MOST_VALUES) {
        let comma = bytes[at..]
            .iter()
            .take(LONGEST_NAME)
            .position(|it| *it == b',');
        spans.extend(comma.and_then(|comma| assigned(bytes, at + comma, dialect)));
    }
    if dialect == Dialect::Settings {
        let words = bytes.find_iter("assword").take(MOST_VALUES);
        spans.extend(words.filter_map(|at| after_word(bytes, at)));
        let options = bytes
            .find_iter("--")
            .filter_map(|at| after_option(bytes, at));
        spans.extend(options.take(MOST_VALUES + 1));
        if bytes.contains_str("kind: Secret") {
            spans.extend(kubernetes_data(bytes).take(MOST_VALUES + 1));
        }
    }
}

/// Returns the name to which the value that starts at `start` is assigned.
pub fn name_of_value(bytes: &[u8], start: usize) -> Option<&str> {
    let before = &bytes[start.saturating_sub(LONGEST_VALUE)..start];
    let line = before
        .rfind_byte(b'\n')
        .map_or(before, |at| &before[at + 1..]);
    // A password in a URL goes by the name of the whole URL.
    let line = line.rfind("://").map_or(line, |at| &line[..at]);
    let separator = line.rfind_byteset(b"=:")?;
    str::from_utf8(&line[name_before(line, separator)]).ok()
}

fn name_before(bytes: &[u8], separator: usize) -> Range<usize> {
    let back = |end: usize, limit: usize, fits: fn(&u8) -> bool| {
        let before = bytes[..end].iter().rev().take(limit);
        end - before.take_while(|byte| fits(byte)).count()
    };
    let end = back(separator, 40, |byte| b" \t\"'\\]".contains(byte));
    back(end, LONGEST_NAME, |byte| {
        byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
    })..end
}

fn assigned(bytes: &[u8], separator: usize, dialect: Dialect) -> Option<Range<usize>> {
    let place = name_before(bytes, separator);
    let name = match &bytes[place.clone()] {
        [] => return None,
        b"value" | b"Value" => name_of_pair(bytes, place.start)?,
        name => name,
    };
    let may_be_secret_name = may_end_secret_name(name);
    if !may_be_secret_name && dialect == Dialect::Code {
        return None;
    }
    let (start, quote) = value_start(bytes, separator)?;
    let scheme = SCHEMES.iter().find(|scheme| {
        bytes.get(start + scheme.len()) == Some(&b' ')
            && bytes[start..start + scheme.len()].eq_ignore_ascii_case(scheme.as_bytes())
    });
    let start = start + scheme.map_or(0, |scheme| scheme.len() + 1);
    let is_in_token = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+/.".contains(byte);
    let may_be_random = || {
        let head = bytes.get(start..start + SHORTEST_RANDOM);
        head.is_some_and(|head| head.iter().all(is_in_token))
    };
    if !may_be_secret_name && !may_be_random() || quote.is_none() && dialect == Dialect::Code {
        return None;
    }
    let name = str::from_utf8(name).ok()?;
    let naming = Naming::of(name);
    if naming == Naming::Plain || is_public(name) {
        return None;
    }
    let rest = &bytes[start..bytes.len().min(start + LONGEST_VALUE)];
    let value = match quote {
        Some(quote) => quoted(rest, quote)?,
        None => bare(rest, starts_line(bytes, place.start), bytes[separator])?,
    };
    let text = value.to_str_lossy();
    let may_have_spaces = bytes[separator] == b'=' && dialect == Dialect::Settings;
    let is_secret = (may_have_spaces || !text.contains(' '))
        && is_literal(&text, quote.is_some())
        && !is_checksum_of_a_file(name, &text)
        && fits_name(name, naming, &text, dialect);
    is_secret.then_some(start..start + value.len())
}

/// Recognises an entry such as `"src/token.rs": "9f86…"`, which package managers verify.
fn is_checksum_of_a_file(name: &str, value: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_a_file = CODE_EXTENSIONS
        .iter()
        .chain(SETTINGS_EXTENSIONS)
        .chain(&["txt"])
        .any(|it| *it == extension);
    // `signing.key` is the name of a setting at least as often.
    is_a_file
        && extension != "key"
        && [32, 40, 64, 128].contains(&value.len())
        && value.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Returns the name in a pair such as `name: DB_PASSWORD` and `value: …`, whose second half is at `end`.
fn name_of_pair(bytes: &[u8], end: usize) -> Option<&[u8]> {
    let before = &bytes[end.saturating_sub(LONGEST_LEAD)..end];
    let mut words = before
        .rsplit(|byte| !byte.is_ascii_alphanumeric() && !b"_-.".contains(byte))
        .filter(|word| !word.is_empty());
    let name = words.next()?;
    let label = words.next()?;
    (label.eq_ignore_ascii_case(b"name") || label.eq_ignore_ascii_case(b"key")).then_some(name)
}

/// Returns where the value after a separator starts, and the byte that ends it if it is quoted.
fn value_start(bytes: &[u8], separator: usize) -> Option<(usize, Option<u8>)> {
    let after = match bytes[separator..] {
        [b'=', b'=', ..] | [b':', b':', ..] => return None,
        [b':', b'=', ..] | [b'=', b'>', ..] => separator + 2,
        _ => separator + 1,
    };
    let spaces = bytes[after..].iter().take(64);
    let start = after + spaces.take_while(|it| matches!(it, b' ' | b'\t')).count();
    match bytes[start..] {
        [quote @ (b'"' | b'\''), ..] => Some((start + 1, Some(quote))),
        // JSON within a JSON string.
        [b'\\', b'"', ..] => Some((start + 2, Some(b'\\'))),
        _ => Some((start, None)),
    }
}

fn quoted(rest: &[u8], quote: u8) -> Option<&[u8]> {
    let mut length = 0;
    loop {
        match rest.get(length..)? {
            [byte, ..] if *byte == quote => return Some(&rest[..length]),
            [] | [b'\n' | b'\r', ..] => return None,
            [b'\\', ..] if quote == b'"' => length += 2,
            _ => length += 1,
        }
    }
}

/// An unquoted value takes the rest of a line that its name starts, and one word elsewhere.
fn bare(rest: &[u8], starts_line: bool, separator: u8) -> Option<&[u8]> {
    let line = rest.lines().next()?;
    let line = line.find(" #").map_or(line, |at| &line[..at]);
    let line = line.trim_ascii_end();
    let is_command =
        separator == b'=' && line.contains(&b' ') && line.find_byteset(b"=/-&;|").is_some();
    if starts_line && !is_command {
        return Some(line.trim_end_with(|c| c == ',' || c == ';'));
    }
    let end = line.find_byteset(b" \t\"'`&;,)}]<\\").unwrap_or(line.len());
    // After a colon in running text, the next word is seldom a value.
    (separator == b'=' || has_random_word(line[..end].to_str().ok()?, 8)).then(|| &line[..end])
}

fn starts_line(bytes: &[u8], name: usize) -> bool {
    let before = &bytes[name.saturating_sub(LONGEST_LEAD)..name];
    let lead = before
        .rsplit(|byte| *byte == b'\n')
        .next()
        .unwrap_or(before);
    let lead = lead.trim_with(|c| " \t#-\u{feff}".contains(c));
    matches!(lead, b"" | b"export" | b"set" | b"ENV" | b"ARG")
}

/// Returns false for a reference, a template, a call, a path, a URL and a stand-in.
fn is_literal(value: &str, is_quoted: bool) -> bool {
    let is_random = is_generated(value.as_bytes());
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        !is_random && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    });
    let is_template = [
        "${", "$(", "{{", "{%", "%(", "<%", "#{", "://", "ENC[", "ENC(",
    ]
    .iter()
    .any(|mark| value.contains(mark))
        || value.starts_with(['%', '@', '_', '{', '['])
            && value.ends_with(['%', '@', '_', '}', ']']);
    let is_syntax = !is_quoted
        && (value.starts_with(['{', '[', '(', '|', '>', '`'])
            || !is_random && (value.starts_with(['!', '*', '&']) || value.contains(['(', '['])));
    let is_path = ["/", "./", "../", "~/"]
        .iter()
        .any(|start| value.starts_with(start))
        && !is_random;
    !(is_variable
        || is_template
        || is_syntax
        || is_path
        || value.starts_with("-----")
        || is_stand_in(value))
}

/// The less a name says, the more its value must look like a secret.
fn fits_name(name: &str, naming: Naming, value: &str, dialect: Dialect) -> bool {
    let words = words_of(name);
    let last = words.last().map_or("", String::as_str);
    let is_random = value.len() >= SHORTEST_RANDOM
        && is_generated(value.as_bytes())
        && !is_made_up(value.as_bytes());
    let is_password = ["password", "passwd", "passphrase", "pass", "pwd", "pw"]
        .iter()
        .any(|word| last.ends_with(word))
        && last != "bypass";
    if naming < Naming::Certain && !(is_password && naming == Naming::Likely) {
        let is_described =
            last == "id" || DESCRIPTIONS.contains(&last) || LOCATIONS.contains(&last);
        // Data is full of entries whose `key` is a hash or an id.
        let is_data = name == "key" && !value.contains(|c: char| c.is_ascii_uppercase());
        return is_random && !is_described && !is_data;
    }
    if is_random {
        return true;
    }
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    let has_letter = value.contains(char::is_alphabetic);
    let is_mixed = has_digit && has_letter && value.len() >= 8;
    if words
        .iter()
        .any(|it| REFERRING_WORDS.contains(&it.as_str()))
    {
        return false;
    }
    if dialect == Dialect::Code {
        // A constant such as `DB_PASSWORD` is a setting, where `password` is a test's input.
        return is_mixed && !name.contains(|c: char| c.is_ascii_lowercase());
    }
    // A label in a translation is a capitalised word, and a reference in a template has dots.
    let is_label = value.starts_with(char::is_uppercase)
        && value.chars().skip(1).all(|c| c.is_lowercase() || c == ':')
        || !value.is_ascii() && !has_digit;
    let is_reference = value.contains('.') && !has_digit && reads_as_words(value.as_bytes());
    if is_password {
        value.len() >= 6 && !is_label && !is_reference
    } else {
        is_mixed || value.len() >= SHORTEST_RANDOM && !reads_as_words(value.as_bytes())
    }
}

/// Finds the password in the URL whose login starts at `start`, or the token that stands for both.
fn url_secret(bytes: &[u8], start: usize, dialect: Dialect) -> Option<Range<usize>> {
    let rest = &bytes[start..bytes.len().min(start + LONGEST_VALUE)];
    let end = rest.find_byteset(b"/ \t\r\n\"'`<>\\").unwrap_or(rest.len());
    let login = rest[..rest[..end].rfind_byte(b'@')?].to_str().ok()?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let is_token = |text: &str| text.len() >= SHORTEST_RANDOM && is_generated(text.as_bytes());
    if is_token(user) && !is_token(password) && !is_made_up(user.as_bytes()) {
        return Some(start..start + login.len());
    }
    let is_chosen = dialect == Dialect::Settings && password.len() >= 6 && password != user;
    let is_secret = (is_chosen || is_token(password)) && is_literal(password, true);
    is_secret.then_some(start + user.len() + 1..start + login.len())
}

/// Finds a password that follows the word at `at` in an XML element, or as `.netrc` gives it.
fn after_word(bytes: &[u8], at: usize) -> Option<Range<usize>> {
    let start = at + "assword ".len();
    let rest = bytes.get(start..bytes.len().min(start + LONGEST_VALUE))?;
    let before = &bytes[at.saturating_sub(LONGEST_LEAD)..at];
    let value = match bytes[start - 1] {
        b'>' if matches!(before, [.., b'<', b'p' | b'P']) => &rest[..rest.find("</")?],
        b' ' if before.contains_str("machine ") && before.contains_str("login ") => {
            rest.fields().next().filter(|word| rest.starts_with(word))?
        }
        _ => return None,
    };
    let text = value.to_str().ok()?;
    let is_secret = text.len() >= 6 && !text.contains(['\n', '<']) && is_literal(text, true);
    is_secret.then_some(start..start + value.len())
}

/// Finds the value of the option at `at`, as the next word of a command or the next item of a list.
fn after_option(bytes: &[u8], at: usize) -> Option<Range<usize>> {
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let length = bytes[at..]
        .iter()
        .take(LONGEST_NAME)
        .take_while(is_in_name)
        .count();
    let name = &bytes[at..at + length];
    if !may_end_secret_name(name) {
        return None;
    }
    let after = &bytes[at + length..bytes.len().min(at + length + LONGEST_VALUE)];
    let padding = after
        .find_not_byteset(b" \t\r\n\"',")
        .filter(|it| *it > 0)?;
    let padding = match after[padding..].strip_prefix(b"- ") {
        Some(item) => padding + 2 + item.find_not_byteset(b" \"'")?,
        None => padding,
    };
    let rest = &after[padding..];
    let value = rest[..rest.find_byteset(b" \t\r\n\"',;]\\").unwrap_or(rest.len())]
        .to_str()
        .ok()?;
    let name = name.to_str().ok()?;
    let naming = Naming::of(name);
    // In a program's help, the word after an option describes it.
    let is_secret = naming >= Naming::Likely
        && !is_public(name)
        && !value.starts_with('-')
        && has_random_word(value, 8)
        && is_literal(value, false)
        && fits_name(name, naming, value, Dialect::Settings);
    let start = at + length + padding;
    is_secret.then_some(start..start + value.len())
}

/// Finds the values of Kubernetes secrets, which are secrets under any name.
fn kubernetes_data(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    let mut is_secret = false;
    let mut is_in_data = false;
    bytes.lines_with_terminator().filter_map(move |line| {
        let start = end;
        end += line.len();
        if line.starts_with(b"kind:") || line.starts_with(b"---") {
            is_secret = line.trim_ascii() == b"kind: Secret";
        }
        if !line.starts_with(b" ") {
            is_in_data = matches!(line.trim_ascii(), b"data:" | b"stringData:");
            return None;
        }
        if !(is_secret && is_in_data) {
            return None;
        }
        let (at, quote) = value_start(line, line.find(": ")?)?;
        let value = match quote {
            Some(quote) => quoted(&line[at..], quote)?,
            None => bare(&line[at..], true, b':')?,
        };
        let is_literal = value.len() >= 8 && is_literal(value.to_str().ok()?, quote.is_some());
        is_literal.then_some(start + at..start + at + value.len())
    })
}
