//! What a value's own characters say about it.

use bstr::ByteSlice;

use crate::words::{DEFAULTS, DOCUMENTED, FILLERS, PLACEHOLDERS, SWITCHES, TYPED_PLACEHOLDERS};

/// Returns true if `text` has a run of letters and digits that may have been generated: one of 24
/// characters, or one of `shortest` in which letters and digits mix.
pub fn has_random_word(text: &str, shortest: usize) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .any(|word| {
            let digits = word.bytes().filter(u8::is_ascii_digit).count();
            word.len() >= 24 || word.len() >= shortest && (2..word.len()).contains(&digits)
        })
}

/// Returns true if a typed value only stands for a secret, as `<token>` and `YOUR_KEY` do.
pub fn is_placeholder(value: &str) -> bool {
    let is_a_name = value.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    is_a_name || contains_any(value.as_bytes(), &[PLACEHOLDERS, TYPED_PLACEHOLDERS])
}

/// Returns true if a typed value is a template's stand-in, or a default that everybody knows. Unlike
/// [`is_placeholder`] it takes `MyPassword2024` for a real one.
pub(crate) fn is_stand_in(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let stem = lower.trim_end_matches(|c| "123!".contains(c));
    if DEFAULTS.contains(&stem) || SWITCHES.contains(&stem) {
        return true;
    }
    if is_generated(value.as_bytes()) {
        return is_made_up(value.as_bytes());
    }
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    let says_what_it_is = ["secret", "token", "change", "replace", "insert"]
        .iter()
        .any(|word| lower.contains(word));
    if has_digit {
        is_placeholder(&lower.replace("password", "0"))
    } else {
        says_what_it_is || is_placeholder(value)
    }
}

/// Returns true if a value that should be random was made up for documentation.
pub(crate) fn is_made_up(value: &[u8]) -> bool {
    contains_any(value, &[PLACEHOLDERS, FILLERS, DOCUMENTED])
}

fn contains_any(value: &[u8], lists: &[&[&str]]) -> bool {
    let lower = value.to_ascii_lowercase();
    lists
        .iter()
        .copied()
        .flatten()
        .any(|word| lower.contains_str(word))
}

/// Returns true if `value` surely came from a generator: it is varied, it is not made of words, and it
/// keeps changing between digits, lower case and upper case.
pub(crate) fn is_generated(value: &[u8]) -> bool {
    let changes = value.array_windows().filter(|[a, b]| {
        let crosses_digit = a.is_ascii_digit() != b.is_ascii_digit();
        a.is_ascii_alphanumeric()
            && b.is_ascii_alphanumeric()
            && (crosses_digit || a.is_ascii_lowercase() && b.is_ascii_uppercase())
    });
    changes.count() >= (value.len() / 8).clamp(3, 8)
        && entropy(value) >= 2.9
        && share_of_words(value) < 0.55
}

/// Returns true if `value` is mostly words, as an identifier or a path is.
pub(crate) fn reads_as_words(value: &[u8]) -> bool {
    share_of_words(value) >= 0.7
}

/// Returns the share of the letters and digits in `value` that are in words which one could pronounce.
fn share_of_words(value: &[u8]) -> f64 {
    let is_vowel = |letter: &u8| b"aeiouy".contains(&letter.to_ascii_lowercase());
    let is_word = |word: &&[u8]| {
        let vowels = word.iter().filter(|letter| is_vowel(letter)).count();
        let is_one_case =
            word.len() > 2 && word[1].is_ascii_lowercase() == word[2].is_ascii_lowercase();
        let is_hex = word.iter().all(u8::is_ascii_hexdigit);
        is_one_case
            && !is_hex
            && vowels * 5 >= word.len()
            && word.split(is_vowel).all(|consonants| consonants.len() < 4)
    };
    let runs = value.split(|byte| !byte.is_ascii_alphabetic());
    let pieces =
        runs.flat_map(|run| run.chunk_by(|a, b| a.is_ascii_uppercase() || b.is_ascii_lowercase()));
    let in_words: usize = pieces.filter(is_word).map(<[u8]>::len).sum();
    in_words as f64
        / value
            .iter()
            .filter(|byte| byte.is_ascii_alphanumeric())
            .count()
            .max(1) as f64
}

/// Returns the Shannon entropy of `value` in bits per byte.
pub(crate) fn entropy(value: &[u8]) -> f64 {
    let mut counts = [0_u32; 256];
    value
        .iter()
        .for_each(|&byte| counts[usize::from(byte)] += 1);
    let shares = counts
        .iter()
        .filter(|&&count| count > 0)
        .map(|&count| f64::from(count) / value.len() as f64);
    shares.map(|share| -share * share.log2()).sum()
}
