//! Masks credentials in a reply: plain, base64, percent-encoded or JSON-escaped, whole or in chunks.
//!
//! Each byte of a match becomes one `*`, so lengths and framing stay right.

mod needle;

use std::ops::Range;
use std::sync::Arc;

use anteroom_base::Secret;
use bytes::Bytes;

use needle::Needle;

/// A chunk that ends with at most this much of a value is sent on whole. Ordinary data often ends
/// in a value's first letter or two, and holding those back would stall the stream.
const HARMLESS_PREFIX: usize = 4;

/// Returns `text` with every spelling of each value masked.
pub fn scrub(values: &[Secret], text: Vec<u8>) -> Vec<u8> {
    Scrubber::new(values.iter().cloned()).scrub(text)
}

pub(crate) struct Scrubber {
    needles: Vec<Needle>,
    /// By pair of bytes, whether a needle can start there.
    openings: Box<[bool; 1 << 16]>,
    harmless_prefix: usize,
}

#[derive(Default)]
struct Found {
    matches: Vec<Range<usize>>,
    /// Where the first match starts that more text could complete.
    unfinished: Option<usize>,
}

impl Scrubber {
    pub fn new(values: impl IntoIterator<Item = Secret>) -> Self {
        let openings = vec![false; 1 << 16]
            .try_into()
            .expect("the lengths are equal");
        let mut scrubber = Self {
            needles: Vec::new(),
            openings,
            harmless_prefix: HARMLESS_PREFIX,
        };
        for value in values
            .into_iter()
            .filter(|value| !value.expose().is_empty())
        {
            scrubber.harmless_prefix = scrubber.harmless_prefix.min(value.expose().len() / 4);
            scrubber.needles.extend(Needle::all_for(&value));
        }
        for pair in scrubber.needles.iter().flat_map(Needle::openings) {
            scrubber.openings[usize::from(u16::from_le_bytes(pair))] = true;
        }
        scrubber
    }

    /// Returns the text with the values masked, or `None` if it has none.
    pub fn masked(&self, text: &[u8]) -> Option<Vec<u8>> {
        let matches = self.find(text).matches;
        (!matches.is_empty()).then(|| mask(text, &matches))
    }

    pub fn scrub(&self, text: Vec<u8>) -> Vec<u8> {
        self.masked(&text).unwrap_or(text)
    }

    pub fn stream(self: &Arc<Self>) -> Stream {
        Stream {
            scrubber: self.clone(),
            tail: Vec::new(),
            sent: 0,
            masked: 0,
        }
    }

    fn find(&self, text: &[u8]) -> Found {
        let mut found = Found::default();
        let opens =
            |pair: &[u8]| self.openings[usize::from(u16::from_le_bytes([pair[0], pair[1]]))];
        let mut start = 0;
        while start < text.len() {
            // The last byte has no pair, and is always tried.
            start = text[start..]
                .windows(2)
                .position(opens)
                .map_or(text.len() - 1, |skipped| start + skipped);
            for fit in self.needles.iter().map(|needle| needle.fit(&text[start..])) {
                found
                    .matches
                    .extend(fit.whole.map(|length| start..start + length));
                found.unfinished = found.unfinished.or(fit.unfinished.then_some(start));
            }
            start += 1;
        }
        found
    }
}

fn mask(text: &[u8], matches: &[Range<usize>]) -> Vec<u8> {
    let mut text = text.to_vec();
    matches
        .iter()
        .for_each(|found| text[found.clone()].fill(b'*'));
    text
}

/// Scrubs a stream, holding back only what may be the start of a value.
pub(crate) struct Stream {
    scrubber: Arc<Scrubber>,
    /// The end of the input so far, from where an unfinished match starts.
    tail: Vec<u8>,
    /// How much of the tail was sent on already.
    sent: usize,
    /// How much of the tail belongs to a finished match that started before it.
    masked: usize,
}

impl Stream {
    pub fn push(&mut self, chunk: Bytes) -> Bytes {
        let text = if self.tail.is_empty() {
            chunk
        } else {
            [&self.tail, &chunk[..]].concat().into()
        };
        let Found {
            mut matches,
            unfinished,
        } = self.scrubber.find(&text);
        matches.extend((self.masked > 0).then_some(0..self.masked));
        let tail = unfinished.unwrap_or(text.len());
        let harmless = text.len() - tail <= self.scrubber.harmless_prefix;
        let ready = self.sent..if harmless {
            text.len()
        } else {
            tail.max(self.sent)
        };

        self.tail = text[tail..].to_vec();
        self.sent = ready.end - tail;
        let reach = matches
            .iter()
            .filter(|found| found.start <= tail)
            .map(|found| found.end)
            .max();
        self.masked = reach.unwrap_or(0).saturating_sub(tail);
        if matches.is_empty() {
            text
        } else {
            mask(&text, &matches).into()
        }
        .slice(ready)
    }

    /// Returns what was held back, now that nothing can complete it.
    pub fn finish(&mut self) -> Bytes {
        let mut rest = self.scrubber.scrub(std::mem::take(&mut self.tail));
        rest[..std::mem::take(&mut self.masked)].fill(b'*');
        Bytes::from(rest).slice(std::mem::take(&mut self.sent)..)
    }

    pub fn holds_nothing(&self) -> bool {
        self.tail.len() == self.sent
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
    use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
    use proptest::prelude::*;

    use super::*;

    fn spellings(value: &str) -> Vec<String> {
        let percent = |text: &str| percent_encode(text.as_bytes(), NON_ALPHANUMERIC).to_string();
        let base64 = BASE64_STANDARD.encode(value);
        vec![
            value.into(),
            percent(value),
            percent(&percent(value)),
            value.bytes().map(|byte| format!("%{byte:02x}")).collect(),
            value.bytes().map(|byte| format!("\\u{byte:04X}")).collect(),
            serde_json::to_string(value).unwrap().replace('/', "\\/"),
            BASE64_STANDARD.encode(format!("Bearer {value}\n")),
            BASE64_URL_SAFE.encode(format!("user:{value}")),
            format!("{}\r\n{}", &base64[..12], &base64[12..]),
            percent(&base64),
        ]
    }

    fn streamed(scrubber: &Arc<Scrubber>, text: &[u8], size: usize) -> Vec<u8> {
        let mut stream = scrubber.stream();
        let mut out: Vec<u8> = text
            .chunks(size)
            .flat_map(|chunk| stream.push(chunk.to_vec().into()))
            .collect();
        out.extend(stream.finish());
        out
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn every_spelling_is_masked_however_it_is_cut(value in "[!-)+-~]{20,40}", size in 1..50_usize) {
            let scrubber = Arc::new(Scrubber::new([Secret::new(value.clone())]));
            for spelling in spellings(&value) {
                let text = format!("one {spelling} two");
                let whole = scrubber.scrub(text.clone().into());
                let hidden = whole.iter().filter(|&&byte| byte == b'*').count();
                prop_assert!(hidden >= value.len() && hidden + 20 >= spelling.len(), "{spelling}");
                prop_assert!(whole.starts_with(b"one ") && whole.ends_with(b" two"));

                let cut = streamed(&scrubber, text.as_bytes(), size);
                prop_assert_eq!(cut.len(), text.len());
                prop_assert!(cut.iter().zip(&whole).filter(|(a, b)| a != b).count() <= HARMLESS_PREFIX);
            }
        }

        #[test]
        fn other_data_passes_unchanged(text in "[a-d%\\\\\n]{0,200}", size in 1..20_usize) {
            let scrubber = Arc::new(Scrubber::new([Secret::new("abcdabcdabcdabcd-z")]));
            prop_assert_eq!(streamed(&scrubber, text.as_bytes(), size), text.as_bytes());
        }
    }

    #[test]
    fn only_a_long_prefix_of_a_value_is_held_back() {
        let mut stream =
            Arc::new(Scrubber::new([Secret::new("tick-tock-goes-the-clock")])).stream();
        assert_eq!(
            stream.push("data: tick-tock\n\n".into()),
            "data: tick-tock\n\n"
        );
        assert_eq!(stream.push("tick".into()), "tick");
        assert_eq!(stream.push(" tick-tock".into()), " ");
        assert_eq!(
            stream.push("-goes-the-clock!".into()),
            "************************!"
        );
    }
}
