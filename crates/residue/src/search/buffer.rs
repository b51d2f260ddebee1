//! The search of bytes that are in memory.

use super::hits::Found;
use super::{Hit, Hits, Search};
use crate::containers::{Format, brotli, compressed};
use crate::limits::DEEPEST_NESTING;
use crate::text::{DECODERS, Decoded, Mark, Packed, Survey};
use crate::{Cause, Layer};

impl Search<'_> {
    pub(super) fn buffer(&mut self, bytes: &[u8]) -> Found {
        let mut found = Found::default();
        self.matcher.find(bytes, |it| {
            found.hits.push(Hit::new(it.identity, it.span, it.layer))
        });
        let survey = Survey::of(bytes, &self.matcher.shape);
        self.unpack_embedded(bytes, &survey, &mut found);
        if survey.has(Mark::Run) {
            self.decode_runs(bytes, &survey, &mut found);
        }
        for (mark, layer, decode) in DECODERS.into_iter().filter(|(mark, ..)| survey.has(*mark)) {
            let mut decoded = Decoded::default();
            for stretch in survey.stretches(mark, bytes.len()) {
                let before = decoded.bytes.len();
                decode(bytes, stretch.clone(), &mut decoded);
                // Every decoder shortens what it recognises, and this is what ends the recursion.
                if decoded.bytes.len() - before == stretch.len() {
                    decoded.truncate(before);
                } else if decoded.bytes.len() > before {
                    decoded.separate(b"~\n~", stretch.end);
                }
            }
            let inner = self.decoded(&decoded.bytes);
            found.adopt(inner, Some(layer), |span| decoded.source(span));
        }
        found.settle();
        found
    }

    fn decode_runs(&mut self, bytes: &[u8], survey: &Survey, found: &mut Found) {
        let base64 = Packed::base64(bytes, survey);
        let first_new = found.hits.len();
        let shortest = self.matcher.shape.shortest;
        for narrower in [base64.hex(shortest), base64.base32(shortest)] {
            let inner = self.packed(&narrower);
            found.adopt(inner, None, |span| base64.text_source(span));
        }
        let in_base64 = self.packed(&base64);
        found.adopt(in_base64, None, |span| span);
        // Gathering a run undoes its escaped line breaks and slashes.
        for hit in &mut found.hits[first_new..] {
            if bytes[hit.buffer_span()].contains(&b'\\') {
                hit.layers.insert(0, Layer::JsonEscape);
            }
        }
    }

    fn packed(&mut self, packed: &Packed) -> Found {
        let mut found = Found::default();
        let mut space = Vec::new();
        for &shift in packed.shifts() {
            let inner = self.decoded(packed.decode(shift, &mut space));
            found.adopt(inner, Some(packed.layer), |span| packed.source(span, shift));
        }
        found
    }

    fn decoded(&mut self, bytes: &[u8]) -> Found {
        if bytes.is_empty() {
            return Found::default();
        }
        let Some(left) = self.may_decode.checked_sub(bytes.len().max(1024) as u64) else {
            self.gap(
                Cause::Limit,
                "its encodings decode to more than the limit of 64 MiB plus 64 times its size",
            );
            return Found::default();
        };
        self.may_decode = left;
        self.deeper(|search| search.buffer(bytes))
            .unwrap_or_default()
    }

    pub fn deeper<T>(&mut self, search: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth == DEEPEST_NESTING {
            self.gap(
                Cause::Limit,
                format!("is nested deeper than the limit of {DEEPEST_NESTING} layers"),
            );
            return None;
        }
        self.depth += 1;
        let found = search(self);
        self.depth -= 1;
        Some(found)
    }

    /// Tries each signature. Most occur by chance, so one that leads nowhere is no gap.
    fn unpack_embedded(&mut self, bytes: &[u8], survey: &Survey, found: &mut Found) {
        let mut done = 0;
        let signed = survey
            .signatures
            .iter()
            .filter_map(|&start| Some((start, Format::embedded(bytes, start)?)));
        let mut streams: Vec<_> = signed.collect();
        if survey.has_binary {
            streams.extend(brotli::announced_bodies(bytes).map(|start| (start, Format::Brotli)));
            streams.sort_by_key(|(start, _)| *start);
        }
        for (start, format) in streams {
            if start < done {
                continue;
            }
            if let Some(length) = compressed::only_stored_block(&bytes[start..]) {
                found.unfinished.push(start..start + length);
                continue;
            }
            let mut hits = Hits::counting();
            let mut rest = &bytes[start..];
            let mut input = self.open(&mut rest);
            let earlier = std::mem::take(&mut self.gaps);
            let unpacked = self.container(format, &mut input, &mut hits);
            // What lies in a stream that stops short is cut short too.
            let inner = std::mem::replace(&mut self.gaps, earlier);
            self.gaps.extend(
                inner
                    .into_iter()
                    .filter(|gap| unpacked.is_ok() || gap.cause != Cause::Damaged),
            );
            let end = start + input.offset as usize;
            let _ = self.close(input);
            self.note_overflow(&hits);
            match unpacked {
                Ok(()) => done = end,
                Err(error)
                    if self.is_spent() || error.kind() == std::io::ErrorKind::OutOfMemory =>
                {
                    self.failed(format, &error);
                }
                Err(_) => found.unfinished.push(start..end.max(start + 1)),
            }
            for hit in hits.list {
                // A compressor stores what it cannot shrink, so the copy may have been seen as it is.
                let is_this_copy = |plain: &Hit| {
                    (start..end).contains(&plain.buffer_span().start) && plain.layers.is_empty()
                };
                found
                    .hits
                    .retain(|plain| !(is_this_copy(plain) && plain.identity == hit.identity));
                found
                    .hits
                    .push(hit.moved_to(start as u64..end.max(start + 1) as u64));
            }
        }
    }
}
