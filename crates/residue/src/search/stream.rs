//! The search of bytes as they are read.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use super::{Hit, Hits, Input, Metered, OUT_OF_TIME, Search};
use crate::containers::{self, Format};
use crate::limits::{DECODE_RATIO, LARGEST_EMBEDDED};
use crate::{Cause, Layer, places};

/// Small enough to stay in a core's cache from one pass over it to the next.
const WINDOW: usize = 256 * 1024;
/// What a window repeats of the last one, so that decoders and rules see what precedes a value.
const LOOK_BEHIND: usize = 512;

impl Search<'_> {
    /// Searches all of `source`, and returns how it ended.
    pub fn stream(&mut self, source: &mut dyn Read, hits: &mut Hits) -> io::Result<()> {
        let mut input = self.open(source);
        self.opened(&mut input, hits);
        self.close(input)
    }

    /// Searches all of an input that the caller opens and closes.
    pub fn opened(&mut self, input: &mut Input<'_>, hits: &mut Hits) {
        while let Some(format) = Format::leading(input.peek(Format::HEAD)) {
            let start = input.offset;
            if let Err(error) = self.container(format, input, hits) {
                self.failed(format, &error);
                break;
            }
            if input.offset == start {
                break;
            }
        }
        if let Some((cause, reason)) = containers::unreadable(input.peek(Format::HEAD)) {
            self.gap(cause, reason);
        }
        self.windows(input, hits);
    }

    /// Searches one member of a container, and its name, as the content of `span`.
    pub fn member(
        &mut self,
        member: Member<'_>,
        source: &mut dyn Read,
        hits: &mut Hits,
    ) -> io::Result<()> {
        let Member {
            layer,
            name,
            offset,
        } = member;
        let mut inner = Hits::counting();
        let shown = name.map(|name| self.shown(name));
        self.name(name.unwrap_or_default(), &mut inner);
        self.members.extend(shown.clone());
        let mut metered = Metered {
            source,
            left: self.may_unpack.clone(),
        };
        let ended = self.deeper(|search| {
            let mut input = search.open(&mut metered);
            search.brotli_by_name(name.unwrap_or_default(), &mut input, &mut inner);
            search.opened(&mut input, &mut inner);
            search.close(input)
        });
        self.note_overflow(&inner);
        self.members
            .truncate(self.members.len() - usize::from(shown.is_some()));
        for hit in inner.list {
            hits.add(hit.contained(layer, shown.as_deref(), offset..offset + 1));
        }
        // What is too deep is passed over, so that the members after it can be read.
        ended.unwrap_or_else(|| io::copy(&mut metered, &mut io::sink()).map(drop))
    }

    /// Searches text in a member's header, such as the target of a link.
    pub fn label(
        &mut self,
        Member {
            layer,
            name,
            offset,
        }: Member<'_>,
        text: &[u8],
        hits: &mut Hits,
    ) {
        let mut inner = Hits::default();
        self.name(text, &mut inner);
        for hit in inner.list {
            hits.add(hit.contained(
                layer,
                name.map(|name| self.shown(name)).as_deref(),
                offset..offset + 1,
            ));
        }
    }

    pub fn name(&mut self, name: &[u8], hits: &mut Hits) {
        self.matcher.find(name, |found| {
            _ = hits.add(Hit::new(found.identity, 0..1, Some(Layer::Name)))
        });
    }

    /// Searches `source` without regard to a container that it starts with.
    pub fn raw(&mut self, source: &mut dyn Read, hits: &mut Hits) -> io::Result<()> {
        let mut input = self.open(source);
        self.windows(&mut input, hits);
        self.close(input)
    }

    /// Searches the input in overlapping windows. Each reports what starts in the part that the next
    /// one does not repeat.
    fn windows(&mut self, input: &mut Input<'_>, hits: &mut Hits) {
        // Room for the longest value under layers that multiply its length many times.
        let overlap = (self.matcher.shape.longest * 256).clamp(12 * 1024, 1024 * 1024);
        let usual = WINDOW.max(overlap * 8);
        let mut size = usual;
        let mut behind = 0;
        let mut line = (input.offset == 0).then_some(1);
        loop {
            if self.is_late() {
                self.may_unpack.set(0);
                return self.gap(Cause::Limit, OUT_OF_TIME);
            }
            let offset = input.offset;
            let window = input.peek(size);
            let is_last = window.len() < size;
            self.may_decode += window.len() as u64 * DECODE_RATIO;
            let mut found = self.buffer(window);
            let mut cut = if is_last {
                window.len()
            } else {
                size - overlap
            };

            // A compressed stream that runs off the end is read again, from its start and with more.
            let runs_off = |span: &&Range<usize>| {
                (behind..cut).contains(&span.start) && span.end > size - overlap / 2
            };
            match found
                .unfinished
                .iter()
                .filter(runs_off)
                .map(|span| span.start)
                .min()
            {
                _ if is_last => {}
                Some(start) if start > size / 4 => cut = start,
                Some(_) if size < LARGEST_EMBEDDED => {
                    size = (size * 4).min(LARGEST_EMBEDDED);
                    continue;
                }
                Some(_) => self.gap(
                    Cause::Limit,
                    "holds a compressed stream inside other data that is over the 16 MiB limit",
                ),
                None => {}
            }

            found
                .hits
                .retain(|hit| (behind..cut).contains(&hit.buffer_span().start));
            found.hits.sort_by_key(|hit| hit.span.start);
            let mut counted = behind;
            for hit in found.hits {
                let span = hit.buffer_span();
                line = line.map(|line| line + line_breaks(&window[counted..span.start]));
                counted = span.start;
                if let Some(hit) =
                    hits.add(hit.moved_to(offset + span.start as u64..offset + span.end as u64))
                {
                    hit.line = line;
                    hit.in_tool_output |= places::is_tool_output(&window[..span.start]);
                }
            }
            if is_last {
                let length = window.len();
                return input.consume(length);
            }
            line = line.map(|line| line + line_breaks(&window[counted..cut]));
            input.consume(cut - LOOK_BEHIND);
            (size, behind) = (usual, LOOK_BEHIND);
        }
    }

    pub fn open<'a>(&mut self, source: &'a mut dyn Read) -> Input<'a> {
        Input::new(source, self.spare_buffers.pop().unwrap_or_default())
    }

    pub fn close(&mut self, input: Input<'_>) -> io::Result<()> {
        let (buffer, ended) = input.finish();
        if buffer.len() <= WINDOW * 4 {
            self.spare_buffers.push(buffer);
        }
        ended
    }
}

/// One stream inside a container.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub layer: Layer,
    pub name: Option<&'a [u8]>,
    /// Where it starts in the stream around it.
    pub offset: u64,
}

impl<'a> Member<'a> {
    pub fn named(layer: Layer, name: &'a [u8], offset: u64) -> Self {
        Self {
            layer,
            name: Some(name),
            offset,
        }
    }
}

fn line_breaks(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}
