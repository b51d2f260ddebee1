//! A file of values to look for, one a line.

use std::fs;
use std::path::Path;

use anteroom_base::{Escaped, OnPath, Secret};
use anteroom_residue::{Known, LONGEST_VALUE, SHORTEST_VALUE, Source};
use anyhow::{Result, ensure};
use bstr::ByteSlice;

/// Blank lines, spaces around a value, and comments that start with `# ` are ignored.
pub fn read(path: &Path) -> Result<Vec<Known>> {
    let content = Secret::new(fs::read(path).on_path("read the secret file", path)?);
    let (text, shown) = (content.expose(), Escaped::path(path));
    ensure!(!text.contains(&0), "{shown} is UTF-16 or binary; save it as UTF-8, with one value a line");
    let text = anteroom_base::without_bom(text);
    let mut values = Vec::new();
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split_str("\r")).map(ByteSlice::trim)) {
        // Every key of a kind has the same first and last line.
        if matches!(line, [] | [b'#'] | [b'#', b' ', ..])
            || (line.starts_with(b"-----") && line.ends_with(b"-----"))
        {
            continue;
        }
        let name = format!("{}:{number}", path.file_name().unwrap_or_default().display());
        let known = Known::new(Source::SecretFile, name, Secret::new(line));
        ensure!(
            known.is_searchable(),
            "line {number} of {shown} has {} bytes, and a value needs {SHORTEST_VALUE} to {LONGEST_VALUE}; remove that line",
            line.len()
        );
        values.push(known);
    }
    ensure!(!values.is_empty(), "{shown} holds no value; put one on each line");
    Ok(values)
}
