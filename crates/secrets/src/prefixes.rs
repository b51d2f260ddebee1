//! Finds hundreds of prefixes in one pass, with an index that takes only microseconds to build.
//!
//! Each prefix is represented by its rarest three bytes, its clue. The search hashes every three
//! bytes of the text into a small bit set of the clues, and compares prefixes only on a hit.

/// The bytes of source code and prose, the commonest first.
const COMMON: &[u8] = b" etsarinolcdp_umf.hgb,y\"=x-v:wk/";
const HASH_BITS: u32 = 17;

pub struct Prefixes {
    clues: Box<[u64; 1 << (HASH_BITS - 6)]>,
    /// Sorted by the hash of the clue.
    prefixes: Vec<Prefix>,
}

struct Prefix {
    text: &'static str,
    owner: usize,
    clue: usize,
    clue_offset: usize,
}

impl Prefixes {
    /// Takes each prefix with the number of its owner. A prefix has three bytes or more.
    pub fn new(texts: impl Iterator<Item = (&'static str, usize)>) -> Self {
        let mut prefixes: Vec<_> = texts.map(Prefix::new).collect();
        prefixes.sort_unstable_by_key(|prefix| prefix.clue);
        let mut clues = Box::new([0; _]);
        for prefix in &prefixes {
            clues[prefix.clue / 64] |= 1 << (prefix.clue % 64);
        }
        Self { clues, prefixes }
    }

    /// Returns the offset, the owner and the length of each prefix in `bytes`, sorted in that order.
    #[inline]
    pub fn find(&self, bytes: &[u8]) -> Vec<(usize, usize, usize)> {
        let mut found = Vec::new();
        for (at, window) in bytes.array_windows().enumerate() {
            let clue = hash(window);
            if self.clues[clue / 64] & (1 << (clue % 64)) != 0 {
                self.compare(bytes, at, clue, &mut found);
            }
        }
        found.sort_unstable();
        found
    }

    #[inline]
    fn compare(
        &self,
        bytes: &[u8],
        at: usize,
        clue: usize,
        found: &mut Vec<(usize, usize, usize)>,
    ) {
        let first = self.prefixes.partition_point(|prefix| prefix.clue < clue);
        for prefix in self.prefixes[first..]
            .iter()
            .take_while(|prefix| prefix.clue == clue)
        {
            if let Some(start) = at.checked_sub(prefix.clue_offset)
                && bytes[start..].starts_with(prefix.text.as_bytes())
            {
                found.push((start, prefix.owner, prefix.text.len()));
            }
        }
    }
}

impl Prefix {
    fn new((text, owner): (&'static str, usize)) -> Self {
        let rarity = |byte: &u8| memchr::memchr(*byte, COMMON).unwrap_or(COMMON.len());
        let clues = text.as_bytes().array_windows().enumerate();
        let rarest = clues.max_by_key(|(_, clue)| clue.iter().map(rarity).sum::<usize>());
        let (clue_offset, clue) = rarest.expect("a prefix has three bytes or more");
        Self {
            text,
            owner,
            clue: hash(clue),
            clue_offset,
        }
    }
}

#[inline(always)]
fn hash(&[first, second, third]: &[u8; 3]) -> usize {
    let number = first as u32 | (second as u32) << 8 | (third as u32) << 16;
    (number.wrapping_mul(0x9e37_79b1) >> (32 - HASH_BITS)) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_found_only_where_all_of_it_stands() {
        let prefixes = Prefixes::new(["secret_key", "sk-", "sk-ant-"].into_iter().zip(0..));
        assert_eq!(
            prefixes.find(b"_key sk-ant- secret_key secret_ke"),
            [(5, 1, 3), (5, 2, 7), (13, 0, 10)]
        );
    }
}
