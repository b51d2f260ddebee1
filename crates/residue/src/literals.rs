//! The fastest searcher for a set of byte strings.

use aho_corasick::{AhoCorasick, MatchKind, packed};
use memchr::memmem;

pub enum Literals {
    None,
    One(Box<memmem::Finder<'static>>),
    Few(packed::Searcher),
    Many(AhoCorasick),
}

impl Literals {
    pub fn new(literals: &[&[u8]]) -> Self {
        match literals {
            [] => Self::None,
            [one] => Self::One(Box::new(memmem::Finder::new(one).into_owned())),
            _ => packed::Builder::new()
                .extend(literals)
                .build()
                .map(Self::Few)
                .unwrap_or_else(|| {
                    let many = AhoCorasick::builder()
                        .match_kind(MatchKind::LeftmostFirst)
                        .build(literals);
                    Self::Many(many.expect("the literals fit an automaton of 2^31 states"))
                }),
        }
    }

    /// Returns every offset at which a literal starts, those inside another match included.
    pub fn starts<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
        std::iter::successors(self.first(bytes, 0), |last| self.first(bytes, last + 1))
    }

    fn first(&self, bytes: &[u8], from: usize) -> Option<usize> {
        let rest = &bytes[from..];
        let start = match self {
            Self::None => None,
            Self::One(finder) => finder.find(rest),
            Self::Few(searcher) => searcher.find(rest).map(|found| found.start()),
            Self::Many(automaton) => automaton.find(rest).map(|found| found.start()),
        };
        start.map(|start| from + start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_any_number_of_literals_is_found() {
        let words: Vec<_> = (0..140).map(|number| format!("<{number:04}>")).collect();
        let (text, words): (_, Vec<_>) =
            (words.concat(), words.iter().map(String::as_bytes).collect());
        for count in 0..words.len() {
            let starts: Vec<_> = Literals::new(&words[..count])
                .starts(text.as_bytes())
                .collect();
            assert_eq!(starts, Vec::from_iter((0..count).map(|number| number * 6)));
        }
    }
}
