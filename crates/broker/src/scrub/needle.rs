//! One string to find, however each of its bytes is escaped.

use anteroom_base::Secret;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};

/// Shorter base64 would match by chance.
const SHORTEST_BASE64: usize = 8;

pub(super) struct Needle {
    text: Secret,
    /// Encoders break base64 into lines.
    wraps: bool,
}

/// How a needle fits the start of some text.
#[derive(Default)]
pub(super) struct Fit {
    /// The length of the text that spells all of it.
    pub whole: Option<usize>,
    /// The text ended while it was still spelling the needle.
    pub unfinished: bool,
}

impl Needle {
    /// Returns the value itself, and its base64 at each of the three places where it can start within a
    /// group. Characters that also depend on the value's neighbours are left out.
    pub fn all_for(value: &Secret) -> Vec<Self> {
        let mut needles = vec![Self {
            text: value.clone(),
            wraps: false,
        }];
        for lead in 0..3_usize {
            let shifted = Secret::new([&[0; 2][..lead], value.expose()].concat());
            for alphabet in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
                let encoded = Secret::new(alphabet.encode(shifted.expose()));
                let own = &encoded.expose()[(lead * 8).div_ceil(6)..shifted.expose().len() * 8 / 6];
                if own.len() >= SHORTEST_BASE64
                    && needles.iter().all(|known| known.text.expose() != own)
                {
                    needles.push(Self {
                        text: Secret::new(own),
                        wraps: true,
                    });
                }
            }
        }
        needles
    }

    /// Returns every pair of bytes with which a spelling can start.
    pub fn openings(&self) -> Vec<[u8; 2]> {
        let first = self.text.expose()[0];
        let second = self.text.expose().get(1);
        let followers = second.map_or_else(
            || (0..=u8::MAX).collect(),
            |&next| [&[next], &b"%\\+\r\n"[..]].concat(),
        );
        let high = hex_digits(first)[0];
        let escaped = [
            *b"%2",
            [b'%', high],
            [b'%', high.to_ascii_uppercase()],
            *b"\\u",
            [b'\\', first],
        ];
        followers
            .into_iter()
            .map(|next| [first, next])
            .chain(escaped)
            .collect()
    }

    pub fn fit(&self, text: &[u8]) -> Fit {
        let needle = self.text.expose();
        let mut fit = Fit::default();
        // A `%` or `\` in the text may be itself or start an escape, so there can be several readings.
        let mut next = Some((0, 0));
        let mut readings = Vec::new();
        while let Some((done, at)) = next.take().or_else(|| readings.pop()) {
            let Some(&wanted) = needle.get(done) else {
                fit.whole = fit.whole.max(Some(at));
                continue;
            };
            let Some(&found) = text.get(at) else {
                fit.unfinished = true;
                continue;
            };
            if found == wanted || (found == b'+' && wanted == b' ') {
                next = Some((done + 1, at + 1));
            }
            if !b"%\\\r\n".contains(&found) {
                continue;
            }
            let rest = &text[at..];
            let mut try_spelling = |spelling: &[u8], done| match rest.get(..spelling.len()) {
                Some(start) if start.eq_ignore_ascii_case(spelling) => {
                    readings.push((done, at + spelling.len()))
                }
                Some(_) => {}
                None => fit.unfinished |= rest.eq_ignore_ascii_case(&spelling[..rest.len()]),
            };
            let [high, low] = hex_digits(wanted);
            try_spelling(&[b'%', high, low], done + 1);
            try_spelling(&[b'%', b'2', b'5', high, low], done + 1);
            try_spelling(&[b'\\', b'u', b'0', b'0', high, low], done + 1);
            if wanted.is_ascii_punctuation() {
                try_spelling(&[b'\\', wanted], done + 1);
            }
            if self.wraps && done > 0 && text[at - 1] != b'\n' {
                [&b"\n"[..], b"\r\n", b"\\n", b"\\r\\n"]
                    .into_iter()
                    .for_each(|end| try_spelling(end, done));
            }
        }
        fit
    }
}

fn hex_digits(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)])
}
