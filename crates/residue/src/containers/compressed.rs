//! gzip, zlib, zstd, xz and bzip2, one member at a time.

use std::io::{self, BufRead, ErrorKind, Read};

use flate2::Decompress;
use lzma_rust2::XzStream;

use super::pump::Pump;
use super::{Format, git};
use crate::Layer;
use crate::limits::LARGEST_DICTIONARY;
use crate::search::{Hits, Input, Member, Search};

impl Search<'_> {
    /// Searches the members of a compressed stream as one, because a value can straddle two.
    pub(super) fn compressed(
        &mut self,
        format: Format,
        input: &mut Input<'_>,
        hits: &mut Hits,
    ) -> io::Result<()> {
        let layer = match format {
            Format::Gzip => Layer::Gzip,
            Format::Zstd => Layer::Zstd,
            Format::Xz => Layer::Xz,
            Format::Bzip2 => Layer::Bzip2,
            _ if git::is_loose_object(input) => Layer::GitObject,
            _ => Layer::Zlib,
        };
        let member = Member {
            layer,
            name: None,
            offset: input.offset,
        };
        if format == Format::Gzip && input.peek(4)[3] != 0 {
            let decoder = flate2::bufread::GzDecoder::new(input.peek(Format::HEAD));
            let fields = decoder
                .header()
                .map(|header| [header.filename(), header.comment(), header.extra()]);
            fields
                .into_iter()
                .flatten()
                .flatten()
                .for_each(|text| self.label(member, text, hits));
        }
        let mut members = Members {
            format,
            decoder: Some(Decoder::new(format, input)?),
        };
        self.member(member, &mut members, hits)
    }
}

/// Returns true if `head` starts a zlib stream. Its two-byte header proves little, so this inflates
/// some.
pub fn is_zlib(head: &[u8]) -> bool {
    let [method, flags, ..] = *head else {
        return false;
    };
    if method & 0x8f != 8
        || u16::from_be_bytes([method, flags]) % 31 != 0
        || str::from_utf8(head).is_ok()
    {
        return false;
    }
    match Pump::new(head, Decompress::new(true))
        .take(64 * 1024)
        .read_to_end(&mut Vec::new())
    {
        Err(error) => error.kind() == ErrorKind::UnexpectedEof && head.len() > 16,
        Ok(_) => true,
    }
}

/// Returns how much of `bytes` a zlib stream takes that breaks off after one stored block, and `None`
/// for any other stream.
///
/// A stored block is plain, so it has been searched already. Machine code has many lookalikes of one
/// close together. Each contains the later ones, so unpacking them would double the work with each.
pub fn only_stored_block(bytes: &[u8]) -> Option<usize> {
    /// Random bytes after the block inflate to less than this before they prove invalid.
    const MOST_NOISE: u64 = 4096;
    let [0x78, _, kind, low, high, ..] = *bytes else {
        return None;
    };
    if kind & 0b110 != 0 {
        return None;
    }
    let stored = u64::from(u16::from_le_bytes([low, high]));
    let mut inflated = Pump::new(bytes, Decompress::new(true)).take(stored + MOST_NOISE);
    let error = io::copy(&mut inflated, &mut io::sink()).err()?;
    let has_more = error.kind() == ErrorKind::UnexpectedEof && inflated.limit() < MOST_NOISE;
    (!has_more).then(|| bytes.len() - inflated.get_ref().input.len())
}

struct Members<'a, 'b> {
    format: Format,
    decoder: Option<Decoder<&'a mut Input<'b>>>,
}

impl Read for Members<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let count = decoder.read(out)?;
            if count > 0 {
                return Ok(count);
            }
            if let Some(input) = self.decoder.take().map(Decoder::into_inner)
                && Format::signed(input.peek(16)) == Some(self.format)
            {
                self.decoder = Some(Decoder::new(self.format, input)?);
            }
        }
        Ok(0)
    }
}

/// Each of these reads one member and not a byte more.
enum Decoder<R: BufRead> {
    Pump(Pump<R>),
    Zstd(zstd::Decoder<'static, R>),
    Bzip2(bzip2::bufread::BzDecoder<R>),
}

impl<R: BufRead> Decoder<R> {
    fn new(format: Format, input: R) -> io::Result<Self> {
        Ok(match format {
            Format::Gzip => Self::Pump(Pump::new(input, Decompress::new_gzip(15))),
            Format::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?.single_frame();
                decoder.window_log_max(LARGEST_DICTIONARY.ilog2())?;
                Self::Zstd(decoder)
            }
            Format::Xz => {
                let kibibytes = (LARGEST_DICTIONARY / 1024 + 1024) as u32;
                Self::Pump(Pump::new(input, XzStream::new_mem_limit(false, kibibytes)))
            }
            Format::Bzip2 => Self::Bzip2(bzip2::bufread::BzDecoder::new(input)),
            _ => Self::Pump(Pump::new(input, Decompress::new(true))),
        })
    }

    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Pump(decoder) => decoder.read(out),
            Self::Zstd(decoder) => decoder.read(out),
            Self::Bzip2(decoder) => decoder.read(out),
        }
    }

    fn into_inner(self) -> R {
        match self {
            Self::Pump(decoder) => decoder.input,
            Self::Zstd(decoder) => decoder.finish(),
            Self::Bzip2(decoder) => decoder.into_inner(),
        }
    }
}
