//! The receipt's lines on files.

use std::path::PathBuf;

use anteroom_base::Escaped;
use anteroom_hold::{Changed, InGit};
use anteroom_policy::config::Mode;
use serde::Serialize;

use crate::receipt::{Line, some_of};

#[derive(Serialize)]
pub struct Report {
    pub hold: Mode,
    #[serde(flatten)]
    pub files: anteroom_hold::Report,
}

impl Report {
    pub fn lines(&self) -> Vec<Line> {
        let files = &self.files;
        let unknown =
            if self.hold == Mode::AtExit && !files.changed.is_empty() { " (author unknown)" } else { "" };
        let mut lines = vec![Line::plain("changed", format!("{}{unknown}", list(&files.changed)))];
        if !files.changed_on_host.is_empty() {
            lines.push(Line::plain(
                "yours",
                format!("{}, changed on the host meanwhile", list(&files.changed_on_host)),
            ));
        }
        if !files.held.is_empty() {
            let names = some_of(files.held.iter().map(|held| Escaped::path(&held.path)));
            lines.push(Line::warning("held", format!("{names}; see `anteroom review`")));
        }
        if !files.in_git.is_empty() {
            let names = some_of(
                files
                    .in_git
                    .iter()
                    .map(|found| format!("{} ({})", Escaped::path(&found.path), place_in_git(found))),
            );
            lines.push(Line::warning(
                "in git",
                format!("{names}; a checkout or push can bring out this held content"),
            ));
        }
        if !files.flagged.is_empty() {
            lines.push(Line::warning(
                "flagged",
                some_of(files.flagged.iter().map(|flagged| Escaped::path(&flagged.path))),
            ));
        }
        lines
    }

    /// Where the run's writes are on the host, in the workspace or in the store. A folder stands for
    /// all below it. `None` where that is not known.
    pub fn written(&self) -> Option<&[PathBuf]> {
        self.files.written.as_deref()
    }

    pub fn held_count(&self) -> u64 {
        self.files.held.len() as u64
    }

    pub fn flagged_count(&self) -> u64 {
        self.files.flagged.len() as u64
    }
}

pub fn place_in_git(found: &InGit) -> String {
    let branches = (!found.branches.is_empty())
        .then(|| format!("committed on {}", Escaped::new(&found.branches.join(", "))));
    found.staged.then(|| "staged".to_owned()).into_iter().chain(branches).collect::<Vec<_>>().join(" and ")
}

/// The files that exist come first, so that a tool's temporary files do not crowd them out.
fn list(changes: &[Changed]) -> String {
    let (present, gone): (Vec<_>, Vec<_>) = changes.iter().partition(|changed| changed.exists);
    let names = present.iter().map(|changed| Escaped::path(&changed.path).to_string());
    let names = names.chain(gone.iter().map(|changed| format!("{} (removed)", Escaped::path(&changed.path))));
    if changes.is_empty() { "nothing".to_owned() } else { some_of(names) }
}
