//! What a run changed, as a patch. Hidden values are masked, and git's own files are left out.

use std::collections::HashMap;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anteroom_base::stored::exact_path;
use anteroom_base::{Escaped, OnPath};
use anteroom_surfaces::is_git_dir;
use anteroom_undo::Side;
use bstr::ByteSlice;
use rustix::fs::FileType;
use serde::Serialize;
use similar::{ChangeTag, TextDiff};

use super::Undoing;
use crate::{Error, Held, Hold};

#[derive(Debug, Serialize)]
pub struct FileChange {
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    /// `added`, `modified`, `deleted`, `renamed` or `mode`.
    pub change: &'static str,
    pub insertions: usize,
    pub deletions: usize,
    /// In git's format. Content with control characters counts as binary, so this has none but white space.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub patch: String,
}

impl Undoing {
    /// Gives `take` each file that the run changed on the host, in the order of their paths.
    pub fn changes(&self, mut take: impl FnMut(FileChange) -> io::Result<()>) -> Result<(), Error> {
        for part in self.parts.iter().filter(|part| part.hold.scope() == "") {
            let tree = part.hold.tree();
            let mut git_folders = HashMap::new();
            for difference in part.undo().differences() {
                let path = difference.path();
                let mut folders = path
                    .ancestors()
                    .skip(1)
                    .filter(|folder| folder.file_name().is_some());
                if folders.any(|folder| {
                    *git_folders
                        .entry(folder.to_owned())
                        .or_insert_with(|| is_git_dir(&tree, folder))
                }) {
                    continue;
                }
                let sides = (difference.before.as_ref(), difference.after.as_ref());
                let is_link = |side: &Side<'_>| git_mode(side) == 0o120_000;
                // A patch turns a file into a link by removing one and adding the other.
                let pairs = match sides {
                    (Some(old), Some(new)) if is_link(old) != is_link(new) => {
                        vec![(Some(old), None), (None, Some(new))]
                    }
                    _ => vec![sides],
                };
                for (before, after) in pairs {
                    describe(&part.hold, before, after)
                        .and_then(|change| change.map_or(Ok(()), &mut take))
                        .on_path("show", path)?;
                }
            }
        }
        Ok(())
    }

    /// Lists what the run wrote that still waits for review.
    pub fn held(&self) -> Vec<PathBuf> {
        let held = self
            .parts
            .iter()
            .flat_map(|part| Held::all(&part.hold).unwrap_or_default());
        held.filter(|held| held.run.as_ref() == Some(&self.record().id))
            .map(|held| held.path)
            .collect()
    }
}

/// One side's content, as far as it can be shown.
#[derive(PartialEq)]
enum Shown {
    Text(String),
    Binary([u8; 32]),
    Missing,
}

/// `names` are those that the file had before and after the run. Either may show a value to be a secret.
fn read(hold: &Hold, side: Option<&Side<'_>>, names: &[&Path]) -> io::Result<Shown> {
    let Some(side) = side else {
        return Ok(Shown::Text(String::new()));
    };
    let Some(content) = side.read()? else {
        return Ok(Shown::Missing);
    };
    let masked = hold.hidden().for_display(names, &content);
    let text = masked
        .as_deref()
        .or(content.bytes())
        .and_then(|bytes| str::from_utf8(bytes).ok());
    let is_plain = |text: &&str| {
        !text
            .replace("\r\n", "\n")
            .contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t'))
    };
    Ok(text
        .filter(is_plain)
        .map_or(Shown::Binary(content.fingerprint().sha256), |text| {
            Shown::Text(text.to_owned())
        }))
}

/// Returns `None` for a file that was written again as it was.
fn describe(
    hold: &Hold,
    before: Option<&Side<'_>>,
    after: Option<&Side<'_>>,
) -> io::Result<Option<FileChange>> {
    let Some(path) = after.or(before).map(|side| side.path.as_path()) else {
        return Ok(None);
    };
    let old_path = before.map_or(path, |side| &side.path);
    let old = read(hold, before, &[old_path, path])?;
    let new = read(hold, after, &[old_path, path])?;
    let is_same = old == new && old != Shown::Missing;
    let mut patch = Vec::new();
    writeln!(
        patch,
        "diff --git {} {}",
        quoted("a/", old_path),
        quoted("b/", path)
    )?;
    let change = match (before.map(git_mode), after.map(git_mode)) {
        (None, Some(mode)) => writeln!(patch, "new file mode {mode:o}").map(|()| "added")?,
        (Some(mode), None) => writeln!(patch, "deleted file mode {mode:o}").map(|()| "deleted")?,
        (Some(was), Some(is)) if was != is => writeln!(patch, "old mode {was:o}\nnew mode {is:o}")
            .map(|()| if is_same { "mode" } else { "modified" })?,
        _ if is_same && old_path == path => return Ok(None),
        _ => "modified",
    };
    if old_path != path {
        writeln!(
            patch,
            "rename from {}\nrename to {}",
            quoted("", old_path),
            quoted("", path)
        )?;
    }
    let old_name = before.map_or("/dev/null".to_owned(), |_| quoted("a/", old_path));
    let new_name = after.map_or("/dev/null".to_owned(), |_| quoted("b/", path));
    let (mut insertions, mut deletions) = (0, 0);
    match (&old, &new) {
        _ if is_same => {}
        (Shown::Text(old), Shown::Text(new)) => {
            let diff = TextDiff::configure()
                .timeout(Duration::from_secs(2))
                .diff_lines(old, new);
            let count = |tag| {
                diff.iter_all_changes()
                    .filter(|change| change.tag() == tag)
                    .count()
            };
            (insertions, deletions) = (count(ChangeTag::Insert), count(ChangeTag::Delete));
            write!(
                patch,
                "{}",
                diff.unified_diff().header(&old_name, &new_name)
            )?;
        }
        // With no header, git takes these lines for comments and applies the rest.
        (Shown::Missing, _) | (_, Shown::Missing) => {
            patch.clear();
            writeln!(
                patch,
                "# {} has changed again since, or its old version is not kept",
                Escaped::path(path)
            )?;
        }
        _ => patch = format!("# Binary files {old_name} and {new_name} differ\n").into_bytes(),
    }
    let change = if old_path == path { change } else { "renamed" };
    Ok(Some(FileChange {
        path: path.to_owned(),
        change,
        insertions,
        deletions,
        patch: patch.to_str_lossy().into_owned(),
    }))
}

fn git_mode(side: &Side<'_>) -> u32 {
    match FileType::from_raw_mode(side.mode as _) {
        FileType::Symlink => 0o120_000,
        _ if side.mode & 0o100 != 0 => 0o100_755,
        _ => 0o100_644,
    }
}

/// Writes a path as git does: in quotes and with octal escapes, unless all of it is plain ASCII.
fn quoted(prefix: &str, path: &Path) -> String {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    let bytes = path.as_os_str().as_bytes();
    let escape = |&byte: &u8| {
        if is_plain(byte) || byte == b' ' {
            char::from(byte).to_string()
        } else {
            format!("\\{byte:03o}")
        }
    };
    let text: String = bytes.iter().map(escape).collect();
    if bytes.iter().copied().all(is_plain) {
        format!("{prefix}{text}")
    } else {
        format!("\"{prefix}{text}\"")
    }
}
