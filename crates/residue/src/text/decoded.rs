//! Decoded bytes that remember where they came from.

use std::ops::Range;

#[derive(Default)]
pub struct Decoded {
    pub bytes: Vec<u8>,
    pieces: Vec<Piece>,
}

/// `len` decoded bytes, each of which stands for an equal share of the source's.
#[derive(Clone, Copy)]
struct Piece {
    start: u32,
    len: u32,
    source: u32,
    source_len: u32,
}

impl Decoded {
    /// Appends `bytes` as what `source` decodes to.
    pub fn push(&mut self, bytes: &[u8], source: Range<usize>) {
        if bytes.is_empty() {
            return;
        }
        let piece = Piece {
            start: self.bytes.len() as u32,
            len: bytes.len() as u32,
            source: source.start as u32,
            source_len: source.len() as u32,
        };
        self.bytes.extend_from_slice(bytes);
        match self.pieces.last_mut() {
            Some(last) if last.continues_with(piece) => {
                last.len += piece.len;
                last.source_len += piece.source_len;
            }
            _ => self.pieces.push(piece),
        }
    }

    pub fn copy(&mut self, buffer: &[u8], source: Range<usize>) {
        self.push(&buffer[source.clone()], source);
    }

    /// Appends bytes that keep two stretches apart, so that no value is seen across them.
    pub fn separate(&mut self, filler: &[u8], at: usize) {
        self.push(filler, at..at);
    }

    /// Takes back all but the first `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len);
        while self
            .pieces
            .pop_if(|last| last.start as usize >= len)
            .is_some()
        {}
        if let Some(last) = self.pieces.last_mut() {
            last.source_len = last.source_at(len) as u32 - last.source;
            last.len = last.len.min(len as u32 - last.start);
        }
    }

    /// Returns the source of a span of decoded bytes, which must not be empty.
    pub fn source(&self, span: Range<usize>) -> Range<usize> {
        self.piece(span.start).source_at(span.start)..self.piece(span.end - 1).source_at(span.end)
    }

    fn piece(&self, offset: usize) -> Piece {
        self.pieces[self
            .pieces
            .partition_point(|piece| piece.start as usize <= offset)
            - 1]
    }
}

impl Piece {
    fn continues_with(self, next: Self) -> bool {
        self.source + self.source_len == next.source
            && u64::from(self.len) * u64::from(next.source_len)
                == u64::from(next.len) * u64::from(self.source_len)
    }

    fn source_at(self, offset: usize) -> usize {
        let within = (offset - self.start as usize).min(self.len as usize) as u64;
        self.source as usize + (within * u64::from(self.source_len) / u64::from(self.len)) as usize
    }
}
