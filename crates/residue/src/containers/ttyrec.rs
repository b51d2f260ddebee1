//! A `ttyrec` recording: what a terminal was sent, in frames that each start with a time and a length.

use std::io::{self, BufRead, Read};

use crate::Layer;
use crate::search::{Hits, Input, Member, Search};

const HEADER: usize = 12;

/// Returns true if `head` starts a ttyrec recording. The format has no signature, so a second frame
/// must bear the first one out.
pub fn is_ttyrec(head: &[u8]) -> bool {
    frame_length(head).is_some_and(|length| match head.get(HEADER + length..) {
        Some(next) => frame_length(next).is_some(),
        None => head.len() == super::Format::HEAD,
    })
}

fn frame_length(header: &[u8]) -> Option<usize> {
    let [seconds, microseconds, length] = *header.as_chunks().0.first_chunk()?;
    let is_since_2001 = (1_000_000_000..4_000_000_000).contains(&u32::from_le_bytes(seconds));
    let length = u32::from_le_bytes(length) as usize;
    (is_since_2001
        && u32::from_le_bytes(microseconds) < 1_000_000
        && (1..=1 << 16).contains(&length))
    .then_some(length)
}

impl Search<'_> {
    pub(super) fn ttyrec(&mut self, input: &mut Input<'_>, hits: &mut Hits) -> io::Result<()> {
        let member = Member {
            layer: Layer::Recording,
            name: None,
            offset: input.offset,
        };
        self.member(member, &mut Frames { input, left: 0 }, hits)
    }
}

/// The frames' contents end to end, as far as there are frames.
struct Frames<'a, 'b> {
    input: &'a mut Input<'b>,
    left: usize,
}

impl Read for Frames<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.left == 0
            && let Some(length) = frame_length(self.input.peek(HEADER))
        {
            self.input.consume(HEADER);
            self.left = length;
        }
        let count = self.input.take(self.left as u64).read(out)?;
        self.left -= count;
        Ok(count)
    }
}
