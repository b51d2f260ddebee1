//! The decisions for code that hides values. Each weighs all the evidence, and hides when in doubt.

use crate::names::words_of;
use crate::shape::reads_as_words;
use crate::words::{ADDRESSES, DESCRIPTIONS, LOCATIONS, QUANTITIES, SWITCHES};
use crate::{Naming, has_known_format, has_random_word, has_user_info, named_values};

/// The fewest mixed letters and digits that are taken for a generated value.
const SHORTEST_RANDOM: usize = 12;

/// Returns true if a variable or a header may hold a secret, by its name or by its value.
pub fn is_secret(name: &str, value: &str) -> bool {
    let value = value.trim_matches(['"', '\'']);
    is_named_secret(name, value, Naming::Hints) || value.contains('\n') || may_hold_secret(value)
}

/// Returns true if text with no name of its own, such as a comment, may have a secret in it.
pub fn may_hold_secret(text: &str) -> bool {
    has_user_info(text)
        || has_random_word(text, SHORTEST_RANDOM)
        || named_values(text, Naming::Hints)
            .any(|(name, value)| value.is_empty() || !is_setting(name, value))
        || has_known_format(text)
}

/// Returns true if a setting's text gives a secret in a URL, after a name or after an option. Unlike
/// [`may_hold_secret`] it lets ids and hashes pass, of which settings files are full.
pub fn carries_secret(text: &str) -> bool {
    let words: Vec<_> = text.split_whitespace().collect();
    // A permission rule ends in `:*`, and a shell's `${NAME:-default}` has a value of its own.
    let is_literal = |value: &str| !value.starts_with(['$', '*']) || value.contains(":-");
    has_user_info(text)
        || named_values(text, Naming::Likely).any(|(_, value)| is_literal(value))
        || words
            .windows(2)
            .any(|pair| follows_secret_option(pair[0], pair[1]))
}

/// Returns the positions of the arguments of a command that may hold a secret. An option can have any
/// name, so a value that looks generated counts too, unless it is a path, an id or a pinned version.
pub fn secret_arguments(arguments: &[&str]) -> Vec<usize> {
    let is_secret_at = |at: &usize| {
        let argument = arguments[*at];
        let previous = at.checked_sub(1).map_or("", |before| arguments[before]);
        let words: Vec<_> = [previous]
            .into_iter()
            .chain(argument.split_whitespace())
            .collect();
        follows_secret_option(previous, argument)
            || carries_secret(argument)
            || has_known_format(argument)
            || words
                .windows(2)
                .any(|pair| is_generated_argument(pair[0], pair[1]))
    };
    (0..arguments.len()).filter(is_secret_at).collect()
}

fn follows_secret_option(option: &str, value: &str) -> bool {
    is_bare_option(option)
        && !value.starts_with('-')
        && !is_reference(value)
        && is_named_secret(option, value, Naming::Likely)
}

fn is_generated_argument(previous: &str, word: &str) -> bool {
    let (name, value) = match word.split_once('=') {
        Some((name, value)) if !has_random_word(name, SHORTEST_RANDOM) => (name, value),
        _ if is_bare_option(previous) => (previous, word),
        _ => ("", word),
    };
    let value = value.trim_matches(['"', '\'']);
    let is_path = ["/", "./", "../", "~/", "$"]
        .iter()
        .any(|start| value.starts_with(start));
    let is_id = words_of(name).last().is_some_and(|last| last == "id");
    let unpinned = match value.rsplit_once(['@', '#']) {
        Some((package, pin))
            if pin
                .trim_start_matches("sha256:")
                .bytes()
                .all(|it| it.is_ascii_hexdigit()) =>
        {
            package
        }
        _ => value,
    };
    let mut runs = unpinned.split(|c: char| !c.is_ascii_alphanumeric());
    !is_path
        && !is_id
        && runs.any(|run| has_random_word(run, SHORTEST_RANDOM) && !reads_as_words(run.as_bytes()))
}

fn is_bare_option(word: &str) -> bool {
    word.starts_with('-') && !word.contains('=')
}

/// Returns true for `$NAME`, `${NAME}` and `$(command)`, which only point at a value.
fn is_reference(value: &str) -> bool {
    let Some(rest) = value.trim_matches(['"', '\'']).strip_prefix('$') else {
        return false;
    };
    rest.starts_with('(')
        || rest
            .chars()
            .all(|c| c.is_ascii_uppercase() || "_{}".contains(c))
}

fn is_named_secret(name: &str, value: &str, least: Naming) -> bool {
    Naming::of(name) >= least && !is_setting(name, value)
}

/// Returns true if the value is plainly a setting, although its name suggests a secret.
fn is_setting(name: &str, value: &str) -> bool {
    if SWITCHES
        .iter()
        .any(|switch| value.eq_ignore_ascii_case(switch))
    {
        return true;
    }
    if Naming::of(name) >= Naming::Likely {
        return false;
    }
    let words = words_of(name);
    let last = words.last().map_or("", String::as_str);
    is_quantity(value) && words.iter().any(|word| QUANTITIES.contains(&word.as_str()))
        || DESCRIPTIONS.contains(&last)
        || LOCATIONS.contains(&last) && (value.contains('.') || value.starts_with("/run/"))
        || ADDRESSES.contains(&last) && is_plain_address(&words, value)
        || is_local_url(value)
}

/// Returns true for a host, a route, or a URL with no query. The path of a webhook's URL is its secret.
fn is_plain_address(name: &[String], value: &str) -> bool {
    let has_path = value
        .split_once("://")
        .is_some_and(|(_, rest)| rest.trim_end_matches('/').contains('/'));
    let is_hook = name
        .iter()
        .any(|word| word.ends_with("hook") || word == "secret");
    !(value.contains(['?', '#', '@']) || is_hook && has_path)
}

/// Returns true for a number with an optional unit, such as `4096` or `15m`.
fn is_quantity(value: &str) -> bool {
    let number = value.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    value.len() - number.len() <= 3 && number.trim_end().parse::<f32>().is_ok()
}

/// Returns true for a URL with no query, on this machine or on a container's one-word host.
fn is_local_url(value: &str) -> bool {
    let Some(rest) = value
        .strip_prefix("http://")
        .or(value.strip_prefix("https://"))
    else {
        return false;
    };
    let host = rest.split([':', '/']).next().unwrap_or_default();
    let is_local = !host.contains('.') && !host.starts_with('[')
        || host.ends_with(".localhost")
        || ["127.0.0.1", "0.0.0.0", "host.docker.internal"].contains(&host)
        || rest.starts_with("[::1]");
    is_local && !rest.contains(['?', '#', '@'])
}
