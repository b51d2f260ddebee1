//! Appends entries under the lock that all processes share, and picks up after a crash.
//!
//! A writer continues from the head, never from whatever the folder now ends with. So writing after
//! someone cut or changed the journal leaves the break in the chain for `verify` to find.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;

use anteroom_base::{FileError, OnPath, files};
use jiff::{SignedDuration, Timestamp};
use ring::aead::LessSafeKey;

use crate::entry::{self, Anchor, Entry, Line, Mark};
use crate::head::{End, Head, HeadFile, LockedHead};
use crate::keys::WriterKeys;
use crate::layout::Layout;
use crate::{Error, Event, Record};

/// Retention removes whole segments, so one spans neither much space nor much time.
const SEGMENT_SIZE: u64 = 16 << 20;
const SEGMENT_AGE: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(crate) struct Writer {
    layout: Layout,
    keys: WriterKeys,
    head: HeadFile,
    segment: Option<Segment>,
}

/// The segment that this writer last wrote to.
struct Segment {
    first: u64,
    file: Arc<File>,
    key: Option<SegmentKey>,
}

struct SegmentKey {
    key: LessSafeKey,
    carried_by: u64,
    last_sealed: u64,
}

/// An entry that the kernel has, and the disk may not.
pub(crate) struct Written {
    file: Arc<File>,
    path: PathBuf,
    segment: u64,
    end: End,
}

impl Written {
    /// Takes no lock, so that other writers go on meanwhile.
    pub fn sync(&self) -> Result<(), FileError> {
        self.file.sync_data().on_path("write", &self.path)
    }
}

impl Writer {
    pub fn open(layout: Layout, keys: Option<WriterKeys>) -> Result<Self, Error> {
        files::create_private_dir(&layout.keys)?;
        let head = HeadFile::open(&layout.head())?;
        let locked = head.lock()?;
        let keys = match keys.map_or_else(|| WriterKeys::load(&layout), |keys| Ok(Some(keys)))? {
            Some(keys) => keys,
            None => {
                if locked.read()?.is_none() {
                    locked.start_segment(Anchor::default())?;
                }
                WriterKeys::create(&layout)?
            }
        };
        drop(locked);
        Ok(Self { layout, keys, head, segment: None })
    }

    pub fn write(&mut self, mut records: Vec<Record>, mut mark: Option<Mark>) -> Result<Written, Error> {
        let locked = self.head.lock()?;
        let mut head = match locked.read()? {
            Some(head) => head,
            None => {
                mark = Some(Mark::HeadLost);
                locked.start_segment(last_anchor(&self.layout)?)?
            }
        };
        let segment = find_end(&self.layout, &locked, &mut head, self.segment.take(), &mut records)?;
        let (segment, path) = (self.segment.insert(segment), self.layout.segment(head.segment));

        // A key is put back only after its entry is written, and is dropped if the chain went
        // backwards, so that it never seals one number twice.
        let previous = head.written.anchor;
        let number = previous.entry.saturating_add(1);
        let (key, key_entry, wrapped_key) = match segment.key.take() {
            Some(known) if known.last_sealed < number => (known.key, known.carried_by, Vec::new()),
            _ => {
                let (key, wrapped) = self.keys.new_key();
                (key, number, wrapped)
            }
        };
        let mut entry =
            Entry { version: entry::VERSION, previous, mark, key_entry, wrapped_key, records: Vec::new() };
        entry.seal(&key, &records);
        let (line, anchor) = entry.sign(&self.keys.signer);
        (&*segment.file).write_all(&line).on_path("write", &path)?;
        segment.key = Some(SegmentKey { key, carried_by: key_entry, last_sealed: number });

        head.written = End { anchor, length: head.written.length + line.len() as u64 };
        locked.write(&head)?;
        Ok(Written { file: segment.file.clone(), path, segment: head.segment, end: head.written })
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
            fs::metadata(self.layout.segment(first)).is_ok_and(|file| file.mtime() < cutoff.as_second())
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

/// The segment to append to, with `head` moved to its end.
fn find_end(
    layout: &Layout,
    locked: &LockedHead,
    head: &mut Head,
    known: Option<Segment>,
    records: &mut Vec<Record>,
) -> Result<Segment, Error> {
    let path = layout.segment(head.segment);
    let still_there = |segment: &Segment| segment.file.metadata().is_ok_and(|file| file.nlink() > 0);
    let segment = match known.filter(|known| known.first == head.segment && still_there(known)) {
        Some(known) => known,
        None => open_segment(layout, head.segment)?,
    };
    let length = segment.file.metadata().on_path("read", &path)?.len();
    if length > head.written.length {
        let bytes = fs::read(&path).on_path("read", &path)?;
        if adopt(&mut head.written, &bytes) == Rest::Torn {
            segment.file.set_len(head.written.length).on_path("repair", &path)?;
            let event = Event::TornEntryDropped { size: length - head.written.length };
            records.insert(0, Record { time: Timestamp::now(), run: None, event });
            return Ok(segment);
        }
    }
    let intact = length == head.written.length;
    let full = length >= SEGMENT_SIZE || Timestamp::now().duration_since(head.segment_started) > SEGMENT_AGE;
    if intact && (!full || length == 0) {
        return Ok(segment);
    }
    segment.file.sync_data().on_path("write", &path)?;
    *head = locked.start_segment(head.written.anchor)?;
    let segment = open_segment(layout, head.segment)?;
    head.written.length = segment.file.metadata().on_path("read", layout.segment(head.segment))?.len();
    Ok(segment)
}

/// What follows the last entry that belongs to the chain.
#[derive(PartialEq)]
enum Rest {
    Nothing,
    Torn,
    /// Not a crash's doing, so it is left as evidence.
    Foreign,
}

/// Moves `end` over the entries whose writers did not live to record them in the head.
fn adopt(end: &mut End, segment: &[u8]) -> Rest {
    for line in entry::lines(segment.get(end.length as usize..).unwrap_or_default()) {
        match Line::parse(line) {
            Ok(Line { entry, .. }) if entry.previous == end.anchor => {
                *end = End { anchor: entry.anchor(), length: end.length + line.len() as u64 };
            }
            _ if entry::looks_torn(line) => return Rest::Torn,
            _ => return Rest::Foreign,
        }
    }
    Rest::Nothing
}

fn open_segment(layout: &Layout, first: u64) -> Result<Segment, FileError> {
    let path = layout.segment(first);
    let open = |create| File::options().append(true).create(create).mode(0o600).open(&path);
    let file = match open(false) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            files::create_private_dir(&layout.folder)?;
            let file = open(true).on_path("create", &path)?;
            File::open(&layout.folder).and_then(|folder| folder.sync_all()).on_path("create", &path)?;
            file
        }
        opened => opened.on_path("open", &path)?,
    };
    Ok(Segment { first, file: Arc::new(file), key: None })
}

fn last_anchor(layout: &Layout) -> Result<Anchor, FileError> {
    for first in layout.segments()?.into_iter().rev() {
        let bytes = files::read_if_present(&layout.segment(first))?.unwrap_or_default();
        if let Some(line) = entry::lines(&bytes).filter_map(|line| Line::parse(line).ok()).last() {
            return Ok(line.entry.anchor());
        }
    }
    Ok(Anchor::default())
}
