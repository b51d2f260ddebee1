//! Credential formats, read from `data/rules.toml`.
//!
//! One pass finds the rules' literal prefixes. A rule's pattern is compiled when its prefix is first
//! seen, so text without credentials never pays for a regular expression.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use anteroom_data::built_in;
use bstr::ByteSlice;
use regex::bytes::Regex;
use serde::Deserialize;

use crate::prefixes::Prefixes;
use crate::{Fingerprint, Identity, Source};

/// No rule matches less text than this, counting its prefix.
pub const SHORTEST_TOKEN: usize = 20;
/// No rule looks further than this from its prefix.
const LONGEST_TOKEN: usize = 8 * 1024;

/// Replaces each credential of a known format by `[redacted:RULE]`. It reads plain text only, and
/// also redacts a token whose checksum is wrong.
pub fn redact(text: &[u8]) -> Cow<'_, [u8]> {
    replace(text, RuleSet::get().find(text).map(|token| (token.span, &token.rule.id)).collect())
}

/// What a rule's credential is called, and where its owner revokes it.
pub fn describe(id: &str) -> Option<&'static Description> {
    RuleSet::get().file.rule.iter().find(|rule| rule.id == id).map(|rule| &rule.description)
}

#[derive(Debug, Deserialize)]
pub struct Description {
    pub title: String,
    pub rotate: String,
}

pub struct RuleSet {
    file: RuleFile,
    prefixes: Prefixes,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleFile {
    placeholders: Vec<String>,
    rule: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    id: String,
    #[serde(flatten)]
    description: Description,
    prefixes: Vec<String>,
    pattern: String,
    #[serde(default)]
    starts_word: bool,
    #[serde(default)]
    wrapped: bool,
    entropy: Option<f64>,
    checksum: Option<Checksum>,
    #[serde(skip)]
    regex: OnceLock<Regex>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Checksum {
    /// The last six characters are the base-62 CRC-32 of what lies between them and the `_`.
    Crc32Base62,
}

pub struct Token<'a> {
    rule: &'a Rule,
    value: &'a [u8],
    pub span: Range<usize>,
}

impl RuleSet {
    pub fn get() -> &'static Self {
        static RULES: LazyLock<RuleSet> = LazyLock::new(|| {
            let file: RuleFile = built_in!("../data/rules.toml");
            RuleSet { prefixes: Prefixes::new(file.rule.iter().flat_map(|rule| &rule.prefixes)), file }
        });
        &RULES
    }

    /// The tokens in `bytes`. One that has a format of its own is not also reported by what precedes it.
    pub fn find<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = Token<'a>> {
        self.prefixes.starts(bytes).into_iter().filter_map(move |start| {
            let token = self.token_at(bytes, start)?;
            let own = (token.span.start > start).then(|| self.token_at(bytes, token.span.start)).flatten();
            own.is_none_or(|own| !own.has_valid_checksum()).then_some(token)
        })
    }

    fn token_at<'a>(&'a self, bytes: &'a [u8], start: usize) -> Option<Token<'a>> {
        let mut tokens = self.file.rule.iter().filter_map(|rule| rule.token_at(bytes, start));
        tokens.find(|token| !self.is_placeholder(token))
    }

    fn is_placeholder(&self, token: &Token<'_>) -> bool {
        let lower = token.value.to_ascii_lowercase();
        entropy(token.value) < token.rule.entropy.unwrap_or(3.0)
            || self.file.placeholders.iter().any(|word| lower.contains_str(word))
    }
}

impl Rule {
    fn token_at<'a>(&'a self, bytes: &'a [u8], start: usize) -> Option<Token<'a>> {
        let (before, rest) = bytes.split_at(start);
        let has = |prefix: &String| prefix.as_bytes()[0] == rest[0] && rest.starts_with(prefix.as_bytes());
        if !self.prefixes.iter().any(has) || (self.starts_word && ends_in_word(before)) {
            return None;
        }
        let rest = &rest[..rest.len().min(LONGEST_TOKEN)];
        // Testing is several times faster than capturing, and nearly every test fails.
        let groups = self.regex().is_match(rest).then(|| self.regex().captures(rest))??;
        let value = groups.get(1).or(groups.get(0))?;
        Some(Token { rule: self, value: value.as_bytes(), span: start + value.start()..start + value.end() })
    }

    fn regex(&self) -> &Regex {
        self.regex
            .get_or_init(|| Regex::new(&format!("(?-u)^(?:{})", self.pattern)).expect("patterns are valid"))
    }
}

impl Token<'_> {
    pub fn identity(&self) -> Identity {
        let fingerprint = if self.rule.wrapped {
            // A key has one fingerprint however its lines end.
            let mut letters = self.value.replace(r"\n", "").replace(r"\r", "");
            letters.retain(u8::is_ascii_alphanumeric);
            Fingerprint::of(&letters)
        } else {
            Fingerprint::of(self.value)
        };
        Identity { source: Source::Rule, name: self.rule.id.clone(), fingerprint }
    }

    pub fn has_valid_checksum(&self) -> bool {
        const DIGITS: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
        let Some(Checksum::Crc32Base62) = self.rule.checksum else { return true };
        let random = self.value.split_once_str("_").map_or(self.value, |(_, rest)| rest);
        let (body, written) = random.split_at(random.len() - 6);
        let number =
            written.iter().try_fold(0, |sum, &digit| Some(sum * 62 + DIGITS.find_byte(digit)? as u64));
        number == Some(crc32fast::hash(body).into())
    }
}

/// `text` with each span replaced by `[redacted:LABEL]`; overlapping spans become one.
pub fn replace(text: &[u8], mut marks: Vec<(Range<usize>, impl Display)>) -> Cow<'_, [u8]> {
    if marks.is_empty() {
        return Cow::Borrowed(text);
    }
    marks.sort_by_key(|(span, _)| span.start);
    let (mut out, mut done) = (Vec::new(), 0);
    for (span, label) in marks {
        if span.start >= done {
            out.extend_from_slice(&text[done..span.start]);
            out.extend_from_slice(format!("[redacted:{label}]").as_bytes());
        }
        done = done.max(span.end);
    }
    out.extend_from_slice(&text[done..]);
    Cow::Owned(out)
}

fn ends_in_word(text: &[u8]) -> bool {
    match text {
        [.., b'\\', b'n' | b'r' | b't'] | [] => false,
        [.., last] => last.is_ascii_alphanumeric(),
    }
}

/// Shannon entropy in bits per byte.
fn entropy(value: &[u8]) -> f64 {
    let mut counts = [0_u32; 256];
    value.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    let shares =
        counts.iter().filter(|&&count| count > 0).map(|&count| f64::from(count) / value.len() as f64);
    shares.map(|share| -share * share.log2()).sum()
}
