//! Finds the rules' prefixes by the rarest three bytes of each, since many are made of common words.

use crate::literals::Literals;

type Clue = [u8; 3];

/// The bytes of source code and prose, the commonest first.
const COMMON: &[u8] = b" etsarinolcdp_umf.hgb,y\"=x-v:wk/";

pub struct Prefixes {
    clues: Literals,
    /// In the order of their clues.
    prefixes: Vec<Prefix>,
}

struct Prefix {
    text: String,
    clue: Clue,
    clue_offset: usize,
}

impl Prefixes {
    pub fn new<'a>(texts: impl Iterator<Item = &'a String>) -> Self {
        let mut prefixes: Vec<_> = texts.map(Prefix::new).collect();
        prefixes.sort_unstable_by_key(|prefix| prefix.clue);
        let mut clues: Vec<_> = prefixes.iter().map(|prefix| &prefix.clue[..]).collect();
        clues.dedup();
        Self { clues: Literals::new(&clues), prefixes }
    }

    /// Each offset at which a prefix starts, in order.
    pub fn starts(&self, bytes: &[u8]) -> Vec<usize> {
        let mut starts = Vec::new();
        for at in self.clues.starts(bytes) {
            let Some(clue) = bytes[at..].first_chunk() else { continue };
            let candidates = &self.prefixes[self.prefixes.partition_point(|prefix| prefix.clue < *clue)..];
            starts.extend(candidates.iter().take_while(|prefix| prefix.clue == *clue).filter_map(|prefix| {
                at.checked_sub(prefix.clue_offset)
                    .filter(|&at| bytes[at..].starts_with(prefix.text.as_bytes()))
            }));
        }
        starts.sort_unstable();
        starts.dedup();
        starts
    }
}

impl Prefix {
    fn new(text: &String) -> Self {
        let rarity = |byte: &u8| COMMON.iter().take_while(|common| *common != byte).count();
        let clues = text.as_bytes().array_windows::<3>().enumerate();
        let rarest = clues.max_by_key(|(_, clue)| clue.iter().map(rarity).sum::<usize>());
        let (clue_offset, &clue) = rarest.expect("a prefix has three bytes or more");
        Self { text: text.clone(), clue, clue_offset }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_found_only_where_all_of_it_stands() {
        let prefixes = Prefixes::new(["secret_key", "sk-", "sk-ant-"].map(String::from).iter());
        assert_eq!(prefixes.starts(b"_key sk-ant- secret_key secret_ke"), [5, 13]);
    }
}
