//! SQLite databases, read twice: as rows, which joins a value that spans pages, and as pages, which
//! finds what was deleted.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, BufRead, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use crate::limits::LARGEST_OBJECT;
use crate::search::{Hits, Input, Member, Search};
use crate::{Cause, Layer, SHORTEST_VALUE};

/// Each page of a long value starts with the number of the next.
const PAGE_LINK: u64 = 4;
const LOG_HEADER: u64 = 32;
const FRAME_HEADER: u64 = 24;

pub fn is_database(head: &[u8]) -> bool {
    // Every program that uses SQLite has the signature, but not the constants after it.
    head.starts_with(b"SQLite format 3\0")
        && head.get(21..24) == Some(&[64, 32, 32])
        && page_size(head) >= 512
        && page_size(head).is_power_of_two()
}

pub fn is_log(head: &[u8]) -> bool {
    matches!(head, [0x37, 0x7f, 0x06, 0x82 | 0x83, ..])
}

fn page_size(head: &[u8]) -> u64 {
    match u16::from_be_bytes([head[16], head[17]]) {
        1 => 65536,
        size => size.into(),
    }
}

/// Returns the path of a database's `-wal`, `-shm` or `-journal` file.
pub fn companion(database: &Path, suffix: &str) -> PathBuf {
    OsString::from_iter([database.as_os_str(), suffix.as_ref()]).into()
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Keeps a database's own schema from running anything.
pub fn distrust(database: &Connection) -> rusqlite::Result<()> {
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false)?;
    database
        .set_limit(Limit::SQLITE_LIMIT_LENGTH, LARGEST_OBJECT as i32)
        .map(drop)
}

/// Returns the tables that hold data of their own, with their stored columns.
pub fn tables(database: &Connection) -> rusqlite::Result<Vec<(String, Vec<String>)>> {
    let mut names =
        database.prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0")?;
    let mut columns =
        database.prepare("SELECT name FROM pragma_table_xinfo(?) WHERE hidden <> 2")?;
    let with_columns = |name: rusqlite::Result<String>| {
        let name = name?;
        let columns = columns
            .query_map([&name], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        Ok((name, columns))
    };
    names
        .query_map([], |row| row.get(0))?
        .map(with_columns)
        .collect()
}

impl Search<'_> {
    pub(super) fn database_file(
        &mut self,
        path: &Path,
        head: &[u8],
        pages: &mut dyn Read,
        hits: &mut Hits,
    ) -> io::Result<()> {
        let read = open_untouched(path).and_then(|database| self.rows(&database, 0, hits));
        if let Err(error) = read {
            let error = self.shown(error.to_string().as_bytes());
            self.gap(
                Cause::Damaged,
                format!("the database's pages were read, but not all its rows: {error}"),
            );
        }
        self.pages(Pages::of_database(head, 0), pages, hits)
    }

    pub(super) fn database_log(
        &mut self,
        head: &[u8],
        frames: &mut dyn Read,
        hits: &mut Hits,
    ) -> io::Result<()> {
        let size = FRAME_HEADER
            + u64::from(u32::from_be_bytes([head[8], head[9], head[10], head[11]]).max(512));
        let pages = Pages {
            layer: Layer::SqliteWal,
            start: 0,
            first: LOG_HEADER,
            size,
            skip: FRAME_HEADER + PAGE_LINK,
            reserved: 0,
        };
        self.pages(pages, frames, hits)
    }

    /// Searches a database inside another layer. It takes the rest of the stream.
    pub(super) fn database_stream(
        &mut self,
        input: &mut Input<'_>,
        hits: &mut Hits,
    ) -> io::Result<()> {
        let start = input.offset;
        let pages = Pages::of_database(input.peek(32), start);
        let stated = input
            .peek(32)
            .get(28..32)
            .and_then(|count| count.try_into().ok())
            .map_or(0, u32::from_be_bytes);
        let length = (u64::from(stated) * pages.size) as usize;
        if length > LARGEST_OBJECT {
            self.gap(
                Cause::Limit,
                "holds a database over the 64 MiB limit, whose pages were read but not its rows",
            );
            return self.pages(pages, input, hits);
        }
        if input.peek(length.max(100)).len() < length.max(100) {
            self.pages(pages, input, hits)?;
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let read = open_image(input.peek(length.max(100)))
            .and_then(|database| self.rows(&database, pages.start, hits));
        self.pages(pages, &mut input.take(length.max(100) as u64), hits)?;
        read.map_err(|error| io::Error::other(self.shown(error.to_string().as_bytes())))
    }

    fn rows(
        &mut self,
        database: &Connection,
        offset: u64,
        hits: &mut Hits,
    ) -> rusqlite::Result<()> {
        distrust(database)?;
        // One table that cannot be read does not hide the others.
        let mut read = Ok(());
        for (table, columns) in tables(database)? {
            read = self
                .table(database, &table, &columns, offset, hits)
                .and(read);
        }
        read
    }

    fn table(
        &mut self,
        database: &Connection,
        table: &str,
        columns: &[String],
        offset: u64,
        hits: &mut Hits,
    ) -> rusqlite::Result<()> {
        let list = columns
            .iter()
            .map(|column| quoted(column))
            .collect::<Vec<_>>()
            .join(", ");
        let names: Vec<_> = columns
            .iter()
            .map(|column| format!("{table}.{column}"))
            .collect();
        let mut select =
            database.prepare(&format!("SELECT {list} FROM {} NOT INDEXED", quoted(table)))?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            if let Err(error) = self.take_step() {
                self.failed("the database", &error);
                break;
            }
            for (index, name) in names.iter().enumerate() {
                let (ValueRef::Text(mut cell) | ValueRef::Blob(mut cell)) = row.get_ref(index)?
                else {
                    continue;
                };
                let member = Member::named(Layer::SqliteRow, name.as_bytes(), offset);
                if cell.len() >= SHORTEST_VALUE
                    && let Err(error) = self.member(member, &mut cell, hits)
                {
                    self.failed("the database", &error);
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Reports the copies that the rows found so far do not account for.
    fn pages(&mut self, pages: Pages, source: &mut dyn Read, hits: &mut Hits) -> io::Result<()> {
        let mut inner = Hits::counting();
        let source = io::BufReader::with_capacity(64 * 1024, source);
        let mut joined = Joined {
            pages,
            source,
            place: pages.start,
            joined: 0,
        };
        let ended = self
            .deeper(|search| search.raw(&mut joined, &mut inner))
            .unwrap_or(Ok(()));
        hits.overflowed |= inner.overflowed;
        let mut in_rows = HashMap::new();
        for hit in hits
            .list
            .iter()
            .filter(|hit| hit.layers.first() == Some(&Layer::SqliteRow))
        {
            *in_rows.entry(hit.identity.fingerprint).or_insert(0) += hit.copies;
        }
        for mut hit in inner.list {
            let unclaimed = in_rows.entry(hit.identity.fingerprint).or_insert(0);
            let accounted = hit.copies.min(*unclaimed);
            (*unclaimed, hit.copies) = (*unclaimed - accounted, hit.copies - accounted);
            let span = pages.offset(hit.span.start)..pages.offset(hit.span.end);
            if hit.copies > 0 {
                hits.add(hit.contained(pages.layer, None, span));
            }
        }
        ended
    }
}

/// Opens a database without a lock, a shared-memory file or a checkpoint, so that a program that is
/// using it notices nothing.
fn open_untouched(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let escaped: String = path
        .as_os_str()
        .as_bytes()
        .iter()
        .map(|byte| format!("%{byte:02x}"))
        .collect();
    let log = companion(path, "-wal").symlink_metadata();
    if log.is_ok_and(|log| log.is_file() && log.len() > 0)
        && companion(path, "-journal").symlink_metadata().is_err()
    {
        // In exclusive mode the log's index is kept in memory, and this VFS takes no real locks.
        let database = Connection::open_with_flags(format!("file:{escaped}?vfs=unix-none"), flags)?;
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        database.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
        return Ok(database);
    }
    Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)
}

fn open_image(image: &[u8]) -> rusqlite::Result<Connection> {
    let mut database = Connection::open_in_memory()?;
    // Bytes 18 and 19 ask for a write-ahead log, which a database in memory cannot have.
    let without_log = image[..18].chain(&[1, 1][..]).chain(&image[20..]);
    database.deserialize_read_exact("main", without_log, image.len(), true)?;
    Ok(database)
}

/// Where the pages lie in a file, and how many bytes at the start of each are never content.
#[derive(Clone, Copy)]
struct Pages {
    layer: Layer,
    /// Where the database starts in the stream around it.
    start: u64,
    first: u64,
    size: u64,
    skip: u64,
    /// Nor are these, at the end of each. The SQLite of macOS reserves some.
    reserved: u64,
}

impl Pages {
    fn of_database(head: &[u8], start: u64) -> Self {
        Self {
            layer: Layer::SqlitePage,
            start,
            first: 0,
            size: page_size(head),
            skip: PAGE_LINK,
            reserved: head[20].into(),
        }
    }

    /// Returns the place in the file of an offset in the joined pages.
    fn offset(self, joined: u64) -> u64 {
        let content = self.size - self.skip - self.reserved;
        self.start + self.first + joined / content * self.size + self.skip + joined % content
    }
}

/// The pages' contents end to end, which makes a long value whole where its pages are in order.
struct Joined<R> {
    pages: Pages,
    source: R,
    /// How far the stream around the pages has been read.
    place: u64,
    joined: u64,
}

impl<R: BufRead> Read for Joined<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Pages {
            size,
            skip,
            reserved,
            ..
        } = self.pages;
        let content = size - skip - reserved;
        let place = self.pages.offset(self.joined);
        io::copy(
            &mut self.source.by_ref().take(place - self.place),
            &mut io::sink(),
        )?;
        let count = self
            .source
            .by_ref()
            .take(content - self.joined % content)
            .read(out)?;
        (self.place, self.joined) = (place + count as u64, self.joined + count as u64);
        Ok(count)
    }
}
