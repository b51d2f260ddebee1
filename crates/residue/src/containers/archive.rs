//! zip and tar, read front to back, so that they can be nested, cut short and of any size.

use std::io::{self, BufRead, Read};

use bstr::ByteSlice;
use flate2::Decompress;
use zip::CompressionMethod;
use zip::read::{read_zipfile_from_stream, read_zipfile_from_stream_with_compressed_size};

use super::Format;
use super::pump::Pump;
use crate::search::{Hits, Input, Member, Search};
use crate::{Cause, Layer};

/// The longest record that follows a zip member whose header lacks its size.
const DATA_DESCRIPTOR: usize = 24;
/// A longer name or extended header is searched, but does not name the member after it.
const LONGEST_TAR_HEADER: u64 = 1024 * 1024;
const TAR_BLOCK: usize = 512;
/// A header's name, and the folders before it.
const TAR_NAME_FIELDS: [std::ops::Range<usize>; 2] = [0..100, 345..500];
/// It ends in the lengths of the name and of the extra fields.
const ZIP_HEADER: usize = 30;

pub fn is_tar(head: &[u8]) -> bool {
    let Some(block) = head
        .get(..TAR_BLOCK)
        .filter(|block| matches!(block[154..156], [0 | b' ' | b'0'..=b'7', 0 | b' ']))
    else {
        return false;
    };
    let mut header = tar::Header::from_byte_slice(block).clone();
    let written = header.cksum().ok();
    header.set_cksum();
    written.is_some() && written == header.cksum().ok()
}

impl Search<'_> {
    /// Searches one member. The directory at the archive's end is left to be searched as plain bytes.
    pub(super) fn zip(&mut self, input: &mut Input<'_>, hits: &mut Hits) -> io::Result<()> {
        let offset = input.offset;
        let flags = input.peek(8)[6];
        let is_encrypted = flags & 1 != 0;
        let size_follows = flags & 8 != 0;
        if is_encrypted {
            self.gap(Cause::Encrypted, "has zip members that are encrypted");
            return Ok(());
        }
        let unnamed = Member {
            layer: Layer::Zip,
            name: None,
            offset,
        };
        self.label(unnamed, zip_extras(input), hits);
        let opened = match size_follows {
            true => read_zipfile_from_stream_with_compressed_size(input, 0),
            false => read_zipfile_from_stream(input),
        };
        let (name, method) = match opened.transpose() {
            None => return Ok(()),
            Some(Ok(file)) if size_follows => (file.name_raw().to_vec(), file.compression()),
            Some(Ok(mut file)) => {
                let name = file.name_raw().to_vec();
                return self.member(Member::named(Layer::Zip, &name, offset), &mut file, hits);
            }
            Some(Err(zip::result::ZipError::CompressionMethodNotSupported(_))) => {
                self.gap(
                    Cause::Unsupported,
                    "has zip members packed by a rare method; unpack it and scan the result",
                );
                return Ok(());
            }
            Some(Err(error)) => return Err(error.into()),
        };
        // Deflate marks its own end. What follows any other such header is recognised by content.
        if method == CompressionMethod::Deflated {
            let mut inflated = Pump::new(&mut *input, Decompress::new(false));
            self.member(
                Member::named(Layer::Zip, &name, offset),
                &mut inflated,
                hits,
            )?;
        }
        let ahead = input.peek(DATA_DESCRIPTOR + 16);
        if let Some(next) = ahead
            .find(b"PK\x03\x04")
            .filter(|&at| Format::signed(&ahead[at..]).is_some())
        {
            self.label(unnamed, &ahead[..next], hits);
            input.consume(next);
        }
        Ok(())
    }

    /// Headers that carry a long name or attributes are searched as members, and name the next one.
    pub(super) fn tar(&mut self, input: &mut Input<'_>, hits: &mut Hits) -> io::Result<()> {
        let mut long_name = None;
        loop {
            // One archive for each member, since the library would skip what lies between two.
            let offset = input.offset;
            let mut archive = tar::Archive::new(&mut *input);
            let Some(mut entry) = archive.entries()?.raw(true).next().transpose()? else {
                return Ok(());
            };
            let kind = entry.header().entry_type();
            let size = entry.size();
            let name = long_name
                .take()
                .unwrap_or_else(|| entry.header().path_bytes().into_owned());
            let member = Member::named(Layer::Tar, &name, offset);
            self.label(member, &beside_name(entry.header(), &name), hits);
            if (kind.is_gnu_longname() || kind.is_pax_local_extensions())
                && size < LONGEST_TAR_HEADER
            {
                let mut text = Vec::new();
                entry.read_to_end(&mut text)?;
                let path = tar::PaxExtensions::new(&text)
                    .flatten()
                    .find(|field| field.key_bytes() == b"path");
                long_name = match kind.is_gnu_longname() {
                    true => Some(text.trim_end_with(|letter| letter == '\0').to_vec()),
                    false => path.map(|path| path.value_bytes().to_vec()),
                };
                self.member(member, &mut &text[..], hits)?;
            } else {
                self.member(member, &mut entry, hits)?;
                io::copy(&mut entry, &mut io::sink())?;
            }

            let length = (size.wrapping_neg() % TAR_BLOCK as u64) as usize;
            let is_whole = input.offset - offset - TAR_BLOCK as u64 == size;
            let padding = input.peek(length);
            if !is_whole || padding.len() < length {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if padding.iter().any(|&byte| byte != 0) {
                self.label(member, padding, hits);
                self.gap(Cause::Damaged, "has stray bytes between its tar members");
            }
            input.consume(length);
        }
    }
}

/// Returns a header without the texts that are searched as its member's `name`.
fn beside_name(header: &tar::Header, name: &[u8]) -> [u8; TAR_BLOCK] {
    let mut block = *header.as_bytes();
    for field in TAR_NAME_FIELDS {
        let text = block[field]
            .split_mut(|&byte| byte == 0)
            .next()
            .unwrap_or_default();
        if name.contains_str(&*text) {
            text.fill(0);
        }
    }
    block
}

/// Returns the extra fields of the zip member that starts here.
fn zip_extras<'a>(input: &'a mut Input<'_>) -> &'a [u8] {
    let Some(&[.., a, b, c, d]) = input.peek(ZIP_HEADER).first_chunk::<ZIP_HEADER>() else {
        return &[];
    };
    let start = ZIP_HEADER + usize::from(u16::from_le_bytes([a, b]));
    input
        .peek(start + usize::from(u16::from_le_bytes([c, d])))
        .get(start..)
        .unwrap_or_default()
}
