//! A file of values to look for, one a line.

use std::fs;
use std::path::Path;

use anteroom_base::{Escaped, FileError, OnPath, Secret};
use bstr::ByteSlice;

use crate::{Known, LONGEST_VALUE, SHORTEST_VALUE, Source};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0} is UTF-16 or binary; save it as UTF-8, with one value a line")]
    NotText(String),
    #[error(
        "line {line} of {file} has {length} bytes, and a value needs {SHORTEST_VALUE} to {LONGEST_VALUE}; remove that line"
    )]
    Length {
        file: String,
        line: usize,
        length: usize,
    },
    #[error("{0} holds no value; put one on each line")]
    Empty(String),
}

/// Returns the file's values. Blank lines, spaces around a value, and comments that start with `# `
/// are ignored.
pub fn read(path: &Path) -> Result<Vec<Known>, Error> {
    let content = Secret::new(fs::read(path).on_path("read the secret file", path)?);
    let text = anteroom_base::without_bom(content.expose());
    let file = Escaped::path(path).to_string();
    if text.contains(&0) {
        return Err(Error::NotText(file));
    }
    let mut values = Vec::new();
    for (number, line) in (1..).zip(
        text.lines()
            .flat_map(|line| line.split_str("\r"))
            .map(ByteSlice::trim),
    ) {
        // Every key of a kind has the same first and last line.
        if matches!(line, [] | [b'#'] | [b'#', b' ', ..])
            || (line.starts_with(b"-----") && line.ends_with(b"-----"))
        {
            continue;
        }
        let name = format!(
            "{}:{number}",
            path.file_name().unwrap_or_default().display()
        );
        let known = Known::new(Source::SecretFile, name, Secret::new(line));
        if !known.is_searchable() {
            return Err(Error::Length {
                file,
                line: number,
                length: line.len(),
            });
        }
        values.push(known);
    }
    if values.is_empty() {
        Err(Error::Empty(file))
    } else {
        Ok(values)
    }
}
