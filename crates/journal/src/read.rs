//! Decrypts the journal, oldest record first.

use std::collections::HashMap;

use anteroom_base::Dirs;
use serde::{Deserialize, Serialize};

use crate::entry::{self, Anchor, Line, Unparsed};
use crate::layout::Layout;
use crate::{Error, ReaderKey, Record, segment};

/// A record, with the anchor of the entry that holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exported {
    pub anchor: Anchor,
    #[serde(flatten)]
    pub record: Record,
}

/// Decrypts every record, oldest first. Holds one segment in memory at a time. It passes over lines
/// that are damaged, and judges neither order nor signatures: that is for
/// [`verify`](crate::verify).
pub fn read(
    dirs: &Dirs,
    key: &ReaderKey,
) -> Result<impl Iterator<Item = Result<Exported, Error>> + use<>, Error> {
    read_after(dirs, key, 0)
}

/// Does what [`read`] does, for the entries that follow number `entry`.
pub fn read_after(
    dirs: &Dirs,
    key: &ReaderKey,
    entry: u64,
) -> Result<impl Iterator<Item = Result<Exported, Error>> + use<>, Error> {
    let layout = Layout::new(dirs);
    let key = key.clone();
    let segments = layout.segments()?;
    let earlier = segments
        .partition_point(|&first| first <= entry.saturating_add(1))
        .saturating_sub(1);
    let records = move |first| {
        read_segment(&layout, first, &key, entry).unwrap_or_else(|error| vec![Err(error)])
    };
    Ok(segments.into_iter().skip(earlier).flat_map(records))
}

fn read_segment(
    layout: &Layout,
    first: u64,
    reader: &ReaderKey,
    after: u64,
) -> Result<Vec<Result<Exported, Error>>, Error> {
    let path = layout.segment(first);
    let mut wrapped = HashMap::new();
    let mut keys = HashMap::new();
    let mut records = Vec::new();
    for line in entry::lines(&segment::contents(layout, first)?) {
        let entry = match Line::parse(line) {
            Ok(line) => line.entry,
            Err(Unparsed::Damaged) => continue,
            Err(Unparsed::Newer) => return Err(Error::Newer(path)),
        };
        if !entry.wrapped_key.is_empty() {
            wrapped.insert(entry.number(), entry.wrapped_key.clone());
        }
        if entry.number() <= after {
            continue;
        }
        let anchor = entry.anchor();
        let key = keys
            .entry(entry.key_entry)
            .or_insert_with_key(|number| reader.unwrap_key(wrapped.get(number)?));
        match key.as_ref().and_then(|key| entry.open(key)) {
            Some(opened) => records.extend(
                opened
                    .into_iter()
                    .map(|record| Ok(Exported { anchor, record })),
            ),
            None => records.push(Err(Error::Sealed(anchor.entry))),
        }
    }
    Ok(records)
}
