//! Appends entries under the lock that all processes share, and picks up after a crash.
//!
//! A writer continues from the head, never from whatever the folder now ends with. So writing after
//! someone cut or changed the journal leaves the break in the chain for `verify` to find.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use anteroom_base::{FileError, OnPath, files};
use jiff::{SignedDuration, Timestamp};
use ring::aead::LessSafeKey;

use crate::entry::{self, Anchor, Entry, Line, Mark};
use crate::head::{End, Head, HeadFile, LockedHead};
use crate::keys::WriterKeys;
use crate::layout::Layout;
use crate::segment::{self, Segment};
use crate::{Error, Event, Record};

/// Retention removes whole segments, so one spans neither much space nor much time.
const SEGMENT_SIZE: u64 = 16 << 20;
const SEGMENT_AGE: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(crate) struct Writer {
    layout: Layout,
    keys: WriterKeys,
    head: HeadFile,
    key: Option<SegmentKey>,
}

/// This writer's key in the segment that it last wrote to.
struct SegmentKey {
    key: LessSafeKey,
    segment: u64,
    carried_by: u64,
    last_sealed: u64,
}

/// An entry that the kernel has, and the disk may not.
pub(crate) struct Written {
    file: Segment,
    segment: u64,
    end: End,
}

impl Written {
    /// Waits until the entry is on the disk. It takes no lock, so other writers go on meanwhile.
    pub fn sync(&self) -> Result<(), FileError> {
        self.file.sync()
    }
}

impl Writer {
    pub fn open(layout: Layout) -> Result<Self, Error> {
        files::create_private_dir(&layout.keys)?;
        let head = HeadFile::open(&layout.head())?;
        let locked = head.lock()?;
        let keys = match WriterKeys::load(&layout)? {
            Some(keys) => keys,
            None => {
                if locked.read()?.is_none() {
                    locked.start_segment(Anchor::default())?;
                }
                WriterKeys::create(&layout)?
            }
        };
        drop(locked);
        Ok(Self {
            layout,
            keys,
            head,
            key: None,
        })
    }

    pub fn write(
        &mut self,
        mut records: Vec<Record>,
        mut mark: Option<Mark>,
    ) -> Result<Written, Error> {
        let locked = self.head.lock()?;
        let mut head = match locked.read()? {
            Some(head) => head,
            None => {
                mark = Some(Mark::HeadLost);
                locked.start_segment(last_anchor(&self.layout)?)?
            }
        };
        let file = find_end(&self.layout, &locked, &mut head, &mut records)?;

        // A key is put back only after its entry is written, and is dropped if the chain went
        // backwards, so that it never seals one number twice.
        let previous = head.written.anchor;
        let number = previous.entry.saturating_add(1);
        let (key, key_entry, wrapped_key) = match self.key.take() {
            Some(known) if known.segment == head.segment && known.last_sealed < number => {
                (known.key, known.carried_by, Vec::new())
            }
            _ => {
                let (key, wrapped) = self.keys.new_key();
                (key, number, wrapped)
            }
        };
        let mut entry = Entry {
            version: entry::VERSION,
            previous,
            mark,
            key_entry,
            wrapped_key,
            records: Vec::new(),
        };
        entry.seal(&key, &records);
        let (line, anchor) = entry.sign(&self.keys.signer);
        file.write(&line, head.written.length)?;
        self.key = Some(SegmentKey {
            key,
            segment: head.segment,
            carried_by: key_entry,
            last_sealed: number,
        });

        head.written = End {
            anchor,
            length: head.written.length + line.len() as u64,
        };
        locked.write(&head)?;
        Ok(Written {
            file,
            segment: head.segment,
            end: head.written,
        })
    }

    pub fn note_synced(&self, written: &Written) -> Result<(), Error> {
        let locked = self.head.lock()?;
        if let Some(mut head) = locked.read()?
            && head.segment == written.segment
            && head.synced.length < written.end.length
        {
            head.synced = written.end;
            locked.write(&head)?;
        }
        Ok(())
    }

    /// Removes the closed segments that were last written before `cutoff`, and says how many. A
    /// signed mark goes first, which tells a verifier where the chain may now begin.
    pub fn prune(&mut self, cutoff: Timestamp) -> Result<usize, Error> {
        let segments = self.layout.segments()?;
        let is_old = |&first: &u64| {
            fs::metadata(self.layout.segment(first))
                .is_ok_and(|file| file.mtime() < cutoff.as_second())
        };
        let closed = &segments[..segments.len().saturating_sub(1)];
        let old = closed.iter().copied().take_while(is_old).count();
        if old == 0 {
            return Ok(0);
        }
        let written = self.write(Vec::new(), Some(Mark::PrunedThrough(segments[old] - 1)))?;
        written.sync()?;
        for &first in &segments[..old] {
            let path = self.layout.segment(first);
            match fs::remove_file(&path) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                removed => removed.on_path("remove", path)?,
            }
        }
        Ok(old)
    }
}

/// Returns the segment to append to, and moves `head` to its end.
fn find_end(
    layout: &Layout,
    locked: &LockedHead,
    head: &mut Head,
    records: &mut Vec<Record>,
) -> Result<Segment, Error> {
    let segment = Segment::open(layout, head.segment)?;
    let rest = segment
        .after(head.written.length)?
        .map(|rest| adopt(&mut head.written, &rest));
    let length = head.written.length;
    let full = length >= SEGMENT_SIZE
        || Timestamp::now().duration_since(head.segment_started) > SEGMENT_AGE;
    match rest {
        Some(Rest::Nothing) if !full || length == 0 => return Ok(segment),
        Some(Rest::Nothing) => segment.cut(length)?,
        Some(Rest::Torn { size }) => {
            segment.cut(length)?;
            let event = Event::TornEntryDropped { size };
            records.insert(
                0,
                Record {
                    time: Timestamp::now(),
                    run: None,
                    event,
                },
            );
            return Ok(segment);
        }
        Some(Rest::Foreign) | None => {}
    }
    segment.sync()?;
    *head = locked.start_segment(head.written.anchor)?;
    let segment = Segment::open(layout, head.segment)?;
    head.written.length = segment::contents_now(layout, head.segment)?.len() as u64;
    Ok(segment)
}

/// What follows the last entry that belongs to the chain.
enum Rest {
    Nothing,
    Torn {
        size: u64,
    },
    /// Not a crash's doing, so it is left as evidence.
    Foreign,
}

/// Moves `end` over the entries whose writers did not live to record them in the head.
fn adopt(end: &mut End, after_end: &[u8]) -> Rest {
    let whole = end.length + after_end.len() as u64;
    for line in entry::lines(after_end) {
        match Line::parse(line) {
            Ok(Line { entry, .. }) if entry.previous == end.anchor => {
                *end = End {
                    anchor: entry.anchor(),
                    length: end.length + line.len() as u64,
                };
            }
            _ if entry::looks_torn(line) => {
                return Rest::Torn {
                    size: whole - end.length,
                };
            }
            _ => return Rest::Foreign,
        }
    }
    Rest::Nothing
}

fn last_anchor(layout: &Layout) -> Result<Anchor, FileError> {
    for first in layout.segments()?.into_iter().rev() {
        let bytes = segment::contents_now(layout, first)?;
        if let Some(line) = entry::lines(&bytes)
            .filter_map(|line| Line::parse(line).ok())
            .last()
        {
            return Ok(line.entry.anchor());
        }
    }
    Ok(Anchor::default())
}
