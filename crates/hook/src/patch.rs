//! The patch format of Codex's `apply_patch`, which other agents take too.

use crate::site::Content;

/// Returns each path that a patch changes, with what it would hold. `read` gives a file's current
/// text.
pub(crate) fn changes(
    patch: &str,
    read: impl Fn(&str) -> Option<String>,
) -> Vec<(String, Content)> {
    let lines: Vec<_> = patch.lines().collect();
    let mut changes: Vec<(String, Content)> = Vec::new();
    for section in lines.chunk_by(|_, next| header(next).is_none()) {
        let (Some((verb, path)), body) = (header(section[0]), &section[1..]) else {
            continue;
        };
        let known = |text: String| Content::Known(text.into_bytes());
        let is_repeated = changes.iter().any(|(earlier, _)| earlier == path);
        let content = match verb {
            "Add" => known(
                body.iter()
                    .filter_map(|line| line.strip_prefix('+'))
                    .flat_map(|line| [line, "\n"])
                    .collect(),
            ),
            "Delete" => Content::Removed,
            _ => read(path)
                .filter(|_| !is_repeated)
                .and_then(|text| updated(&text, body))
                .map_or(Content::Unknown, known),
        };
        match body
            .iter()
            .find_map(|line| line.trim().strip_prefix("*** Move to:"))
        {
            Some(to) => changes.extend([
                (path.to_owned(), Content::Removed),
                (to.trim().to_owned(), content),
            ]),
            None => changes.push((path.to_owned(), content)),
        }
    }
    changes
}

/// Splits a header line into its action and its path. Codex ignores the white space around a
/// header.
fn header(line: &str) -> Option<(&str, &str)> {
    let (verb, path) = line.trim().strip_prefix("*** ")?.split_once(" File:")?;
    Some((verb, path.trim()))
}

/// Applies a patch's hunks to a file's text. Returns `None` where the place of one is not certain.
fn updated(text: &str, body: &[&str]) -> Option<String> {
    let (mut lines, mut at): (Vec<&str>, _) = (text.lines().collect(), 0);
    for hunk in body.chunk_by(|_, next| !next.starts_with("@@")) {
        let anchor = hunk[0]
            .strip_prefix("@@")
            .map(str::trim)
            .filter(|anchor| !anchor.is_empty());
        if let Some(anchor) = anchor {
            at += lines[at..].iter().position(|line| line.trim() == anchor)? + 1;
        }
        let side = |sign: char| -> Vec<&str> {
            hunk.iter()
                .filter_map(|line| {
                    line.strip_prefix([sign, ' '])
                        .or(line.is_empty().then_some(""))
                })
                .collect()
        };
        let (old, new) = (side('-'), side('+'));
        let find = |same: fn(&str, &str) -> bool| {
            let fits = |window: &[&str]| {
                window
                    .iter()
                    .zip(&old)
                    .all(|(left, right)| same(left, right))
            };
            let mut windows = lines[at..].windows(old.len());
            if hunk.contains(&"*** End of File") {
                windows.rposition(fits)
            } else {
                windows.position(fits)
            }
        };
        let start = match (old.len(), new.len()) {
            (0, 0) => continue,
            (0, _) => lines.len(),
            _ => {
                at + find(|left, right| left == right)
                    .or_else(|| find(|left, right| left.trim() == right.trim()))?
            }
        };
        at = start + new.len();
        lines.splice(start..start + old.len(), new);
    }
    Some(lines.join("\n") + "\n")
}
