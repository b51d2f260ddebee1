//! A reader around a decompressor's state machine.
//!
//! The libraries' own readers drop what they decoded in the call that meets damage or the end of a
//! truncated stream, which can be all of a small file. This one hands that over first.

use std::io::{self, BufRead, ErrorKind, Read};

use flate2::{Decompress, FlushDecompress};
use lzma_rust2::XzStream;

pub struct Pump<R> {
    pub input: R,
    codec: Box<dyn Codec>,
    ended: Option<Result<(), ErrorKind>>,
}

pub trait Codec {
    fn step(&mut self, input: &[u8], out: &mut [u8]) -> Step;
}

#[derive(Default)]
pub struct Step {
    pub read: usize,
    pub written: usize,
    pub ended: Option<Result<(), ErrorKind>>,
}

impl<R> Pump<R> {
    pub fn new(input: R, codec: impl Codec + 'static) -> Self {
        Self {
            input,
            codec: Box::new(codec),
            ended: None,
        }
    }
}

impl<R: BufRead> Read for Pump<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.ended.is_none() && !out.is_empty() {
            let Step {
                read,
                written,
                ended,
            } = self.codec.step(self.input.fill_buf()?, out);
            self.input.consume(read);
            self.ended = ended.or((read + written == 0).then_some(Err(ErrorKind::UnexpectedEof)));
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(self.ended.unwrap_or(Ok(())).map(|()| 0)?)
    }
}

impl Codec for Decompress {
    fn step(&mut self, input: &[u8], out: &mut [u8]) -> Step {
        let read = self.total_in();
        let written = self.total_out();
        let ended = match self.decompress(input, out, FlushDecompress::None) {
            Ok(status) => (status == flate2::Status::StreamEnd).then_some(Ok(())),
            Err(_) => Some(Err(ErrorKind::InvalidData)),
        };
        Step {
            read: (self.total_in() - read) as usize,
            written: (self.total_out() - written) as usize,
            ended,
        }
    }
}

impl Codec for XzStream {
    fn step(&mut self, input: &[u8], out: &mut [u8]) -> Step {
        // An error takes its call's output with it, so each call gets little input.
        match self.process(&input[..input.len().min(256)], out, lzma_rust2::Action::Run) {
            Ok(done) => Step {
                read: done.bytes_consumed,
                written: done.bytes_produced,
                ended: (done.status == lzma_rust2::Status::StreamEnd).then_some(Ok(())),
            },
            Err(error) => Step {
                ended: Some(Err(error.kind())),
                ..Step::default()
            },
        }
    }
}
