//! A buffered reader that can look ahead.

use std::io::{self, BufRead, ErrorKind, Read};

/// Small, because most of the streams that a signature announces turn out not to be one.
const READ_AHEAD: usize = 16 * 1024;

/// A failure of the source looks like its end, so that what came before is still searched.
pub struct Input<'a> {
    source: &'a mut dyn Read,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// How many bytes have been consumed.
    pub offset: u64,
    ended: bool,
    failure: Option<io::Error>,
}

impl<'a> Input<'a> {
    pub fn new(source: &'a mut dyn Read, buffer: Vec<u8>) -> Self {
        Self {
            source,
            buffer,
            start: 0,
            end: 0,
            offset: 0,
            ended: false,
            failure: None,
        }
    }

    /// Returns the next `length` bytes, or all that are left.
    pub fn peek(&mut self, length: usize) -> &[u8] {
        if self.end - self.start < length && !self.ended {
            self.fill(length.max(READ_AHEAD));
        }
        &self.buffer[self.start..self.end.min(self.start + length)]
    }

    fn fill(&mut self, length: usize) {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        while self.end < length && !self.ended {
            if self.end == self.buffer.len() {
                self.buffer
                    .resize((self.end * 2).clamp(READ_AHEAD, length), 0);
            }
            let limit = length.min(self.buffer.len());
            match self.source.read(&mut self.buffer[self.end..limit]) {
                Ok(0) => self.ended = true,
                Ok(count) => self.end += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => (self.ended, self.failure) = (true, Some(error)),
            }
        }
    }

    /// Returns the buffer, to be used again, and how the source ended.
    pub fn finish(self) -> (Vec<u8>, io::Result<()>) {
        (self.buffer, self.failure.map_or(Ok(()), Err))
    }
}

impl BufRead for Input<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1);
        Ok(&self.buffer[self.start..self.end])
    }

    fn consume(&mut self, count: usize) {
        self.start += count;
        self.offset += count as u64;
    }
}

impl Read for Input<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}
