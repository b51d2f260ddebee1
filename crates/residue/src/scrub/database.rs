//! Masking the rows of a SQLite database, and dropping every older version of them.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::{Change, Refusal, draft, mask};
use crate::Scanner;
use crate::containers::sqlite::{distrust, quoted, tables};
use crate::search::Search;

pub fn clean(scanner: &Scanner, change: &Change) -> Result<(), Refusal> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NOFOLLOW;
    let mut database = Connection::open_with_flags(&change.path, flags)?;
    distrust(&database)?;
    database.pragma_update(None, "secure_delete", true)?;
    // No other program may write between the copy and its return. This also keeps the log's index
    // in memory, where a full disk cannot fail it.
    database.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    let mut search = Search::new(&scanner.matcher);

    let transaction = database.transaction_with_behavior(TransactionBehavior::Exclusive)?;
    let indexes = full_text_indexes(&transaction)?;
    for (table, columns) in tables(&transaction)? {
        // An index's own tables are sorted by their content, so they are rebuilt and not edited.
        let part = indexes
            .iter()
            .find_map(|index| table.strip_prefix(index)?.strip_prefix('_'));
        if !matches!(part, Some("data" | "idx" | "segments" | "segdir")) {
            columns.iter().try_for_each(|column| {
                mask_column(&transaction, &table, column, &mut search, change)
            })?;
        }
    }
    for index in indexes.iter().map(|index| quoted(index)) {
        // One that keeps no content cannot be rebuilt. The scan that follows reports what it holds.
        let _ = transaction.execute(
            &format!("INSERT INTO {index}({index}) VALUES ('rebuild')"),
            [],
        );
    }
    transaction.commit()?;
    rebuild(&mut database, &change.path)
}

/// Writes every page anew, in one transaction. A plain `VACUUM` would also renumber the rows of a
/// table that has no index, and other tables may refer to those numbers.
fn rebuild(database: &mut Connection, path: &Path) -> Result<(), Refusal> {
    let compact = draft(path)?;
    database.execute(
        "VACUUM INTO ?",
        [ValueRef::Text(compact.path().as_os_str().as_bytes())],
    )?;
    // Read-only, so that a draft that has been removed is an error and not an empty database.
    let source = Connection::open_with_flags(compact.path(), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    if Backup::new(&source, database)?.step(-1)? != StepResult::Done {
        return Err(io::Error::other("another program has locked it").into());
    }
    Ok(database.pragma(None, "wal_checkpoint", "TRUNCATE", |_| Ok(()))?)
}

fn full_text_indexes(database: &Connection) -> rusqlite::Result<Vec<String>> {
    let query = "SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage = 0 AND sql LIKE '%USING%fts%'";
    database
        .prepare(query)?
        .query_map([], |row| row.get(0))?
        .collect()
}

fn mask_column(
    database: &Connection,
    table: &str,
    column: &str,
    search: &mut Search<'_>,
    change: &Change,
) -> rusqlite::Result<()> {
    let table = quoted(table);
    let column = quoted(column);
    // A generated column cannot be set, and follows the columns that it is made of.
    if database
        .prepare(&format!("UPDATE {table} SET {column} = NULL"))
        .is_err_and(|error| error.to_string().contains("generated"))
    {
        return Ok(());
    }
    let has_row_ids = database
        .prepare(&format!("SELECT _rowid_ FROM {table}"))
        .is_ok();
    let key = if has_row_ids { "_rowid_" } else { &column };
    let mut update = database.prepare(&format!(
        "UPDATE OR ABORT {table} SET {column} = ? WHERE {key} = ? COLLATE BINARY"
    ))?;
    let mut select =
        database.prepare(&format!("SELECT {column}, {key} FROM {table} NOT INDEXED"))?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let old = row.get_ref(0)?;
        let (ValueRef::Text(cell) | ValueRef::Blob(cell)) = old else {
            continue;
        };
        let hits =
            mask::targets(search, change, &mut &*cell, cell.len() as u64).unwrap_or_default();
        if hits.is_empty() {
            continue;
        }
        let mut masked = cell.to_vec();
        for hit in &hits {
            let span = hit.buffer_span();
            mask::cover(
                &mut masked[span.clone()],
                cell[..span.start].last().copied(),
                hit,
            );
        }
        let new = if matches!(old, ValueRef::Text(_)) {
            ValueRef::Text(&masked)
        } else {
            ValueRef::Blob(&masked)
        };
        update.execute([new, row.get_ref(1)?])?;
    }
    Ok(())
}
