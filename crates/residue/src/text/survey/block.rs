//! 64 bytes in a vector, and the questions that turn them into masks of one bit a byte.

use fearless_simd::prelude::*;
use fearless_simd::{mask8x64, u8x64};

pub const BLOCK: usize = 64;

#[derive(Clone, Copy)]
pub struct Block<S: Simd>(u8x64<S>);

/// Any set of ASCII bytes: for each low nibble, one bit for each high nibble. A vector looks a byte
/// up within its own 16, so the table is there four times.
pub struct Set([u8; BLOCK]);

impl<S: Simd> Block<S> {
    #[inline(always)]
    pub fn load(simd: S, bytes: &[u8], index: usize) -> Self {
        let rest = &bytes[index * BLOCK..];
        if let Some(whole) = rest.get(..BLOCK) {
            return Self::of(simd, whole);
        }
        Self::of(simd, &pad(rest, 0)[2..])
    }

    /// Returns the block as it would be if it began two bytes earlier, one byte earlier, and where it
    /// does.
    #[inline(always)]
    pub fn with_two_behind(simd: S, bytes: &[u8], index: usize) -> [Self; 3] {
        let start = index * BLOCK;
        let mut padded = None;
        let whole = start
            .checked_sub(2)
            .and_then(|start| bytes.get(start..)?.first_chunk());
        let all: &[u8; BLOCK + 2] = whole.unwrap_or_else(|| padded.insert(pad(bytes, start)));
        [
            Self::of(simd, &all[..BLOCK]),
            Self::of(simd, &all[1..=BLOCK]),
            Self::of(simd, &all[2..]),
        ]
    }

    #[inline(always)]
    fn of(simd: S, whole: &[u8]) -> Self {
        Self(u8x64::from_slice(simd, whole))
    }

    #[inline(always)]
    pub fn is(self, byte: u8) -> mask8x64<S> {
        self.0.simd_eq(byte)
    }

    #[inline(always)]
    pub fn within(self, first: u8, last: u8) -> mask8x64<S> {
        (self.0 - first).simd_le(last - first)
    }

    #[inline(always)]
    pub fn among(self, set: &Set) -> mask8x64<S> {
        let table = |bytes: &[u8; BLOCK]| u8x64::from_slice(self.0.simd, bytes);
        let allowed = table(&set.0).swizzle_dyn_within_blocks(self.0 & 15);
        let high = table(&Set::HIGH_NIBBLES).swizzle_dyn_within_blocks(self.0 >> 4);
        (allowed & high).simd_ne(0)
    }
}

/// Returns the block at `start` and the two bytes before it. What lies outside `bytes` belongs to no
/// pattern.
#[cold]
fn pad(bytes: &[u8], start: usize) -> [u8; BLOCK + 2] {
    let (behind, mut padded) = (start.min(2), [b'~'; BLOCK + 2]);
    let present = &bytes[start - behind..bytes.len().min(start + BLOCK)];
    padded[2 - behind..][..present.len()].copy_from_slice(present);
    padded
}

impl Set {
    pub const ASCII: Self = Self([u8::MAX; BLOCK]);

    const HIGH_NIBBLES: [u8; BLOCK] = {
        let (mut table, mut at) = ([0; BLOCK], 0);
        while at < BLOCK {
            table[at] = if at % 16 < 8 { 1 << (at % 16) } else { 0 };
            at += 1;
        }
        table
    };

    pub const fn of(bytes: &[u8]) -> Self {
        let (mut table, mut at) = ([0; BLOCK], 0);
        while at < bytes.len() * 4 {
            let byte = bytes[at / 4];
            table[at % 4 * 16 + byte as usize % 16] |= 1 << (byte >> 4);
            at += 1;
        }
        Self(table)
    }
}

/// Returns the offset in the buffer of each bit of a block's mask.
#[inline(always)]
pub fn offsets(block: usize, mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let offset = (mask != 0).then(|| block * BLOCK + mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        offset
    })
}
