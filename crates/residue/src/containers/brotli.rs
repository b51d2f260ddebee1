//! Brotli. It has no signature, so it is read only where a name or an HTTP header announces it.

use std::io::{self, ErrorKind};

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use bstr::ByteSlice;

use super::Format;
use super::pump::{Codec, Pump, Step};
use crate::Layer;
use crate::search::{Hits, Input, Member, Search};

/// How far the end of an HTTP message's head may be from its `Content-Encoding`.
const LONGEST_HEAD: usize = 16 * 1024;

type Decoder = BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>;

/// Returns the offset of each HTTP body in `bytes` whose head says that it is Brotli. Of a chunked
/// body, that is the first chunk's.
pub fn announced_bodies(bytes: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memmem::find_iter(bytes, "ncoding: br").filter_map(|header| {
        let head = &bytes[header..bytes.len().min(header + LONGEST_HEAD)];
        let body = header + head.find("\r\n\r\n")? + 4;
        let digits = bytes[body..]
            .iter()
            .take(8)
            .take_while(|byte| byte.is_ascii_hexdigit())
            .count();
        let is_chunked = digits > 0 && bytes[body + digits..].starts_with(b"\r\n");
        Some(if is_chunked { body + digits + 2 } else { body })
    })
}

impl Search<'_> {
    /// Searches the Brotli stream at the start of `input`, if `name` announces one. Text under such a
    /// name is something else, such as a translation into Breton.
    pub(crate) fn brotli_by_name(&mut self, name: &[u8], input: &mut Input<'_>, hits: &mut Hits) {
        let is_announced = name.ends_with(b".br") || name.ends_with(b".brotli");
        let is_binary =
            |head: &[u8]| str::from_utf8(head).is_err_and(|error| error.error_len().is_some());
        if is_announced
            && is_binary(input.peek(Format::HEAD))
            && let Err(error) = self.brotli(input, hits)
        {
            self.failed(Format::Brotli, &error);
        }
    }

    pub(super) fn brotli(&mut self, input: &mut Input<'_>, hits: &mut Hits) -> io::Result<()> {
        let member = Member {
            layer: Layer::Brotli,
            name: None,
            offset: input.offset,
        };
        // The strict decoder refuses the extension for windows over 16 MiB.
        let decoder =
            Decoder::new_strict(Default::default(), Default::default(), Default::default());
        self.member(member, &mut Pump::new(input, decoder), hits)
    }
}

impl Codec for Decoder {
    fn step(&mut self, input: &[u8], out: &mut [u8]) -> Step {
        let mut step = Step::default();
        let result = BrotliDecompressStream(
            &mut input.len(),
            &mut step.read,
            input,
            &mut out.len(),
            &mut step.written,
            out,
            &mut 0,
            self,
        );
        step.ended = match result {
            BrotliResult::ResultSuccess => Some(Ok(())),
            BrotliResult::ResultFailure => Some(Err(ErrorKind::InvalidData)),
            BrotliResult::NeedsMoreInput | BrotliResult::NeedsMoreOutput => None,
        };
        step
    }
}
