//! The receipt's lines on files.

use std::path::{Path, PathBuf};

use anteroom_base::text::counted;
use anteroom_base::{Escaped, RunId};
use anteroom_hold::{Changed, InGit, Kept, Lost, Moved, Waiting};
use anteroom_policy::config::Mode;
use indicatif::HumanBytes;
use serde::Serialize;

use crate::receipt::{Line, some_of};

/// From this many removed files on, the receipt says so in a line of its own.
const MANY_REMOVED: usize = 10;
/// `anteroom review` lists any further refs that wait.
const MAX_WAITING: usize = 5;

#[derive(Serialize)]
pub struct Report {
    #[serde(skip)]
    pub run: RunId,
    pub hold: Mode,
    #[serde(flatten)]
    pub files: anteroom_hold::Report,
}

impl Report {
    pub fn lines(&self) -> Vec<Line> {
        let files = &self.files;
        let unknown = if self.hold == Mode::AtExit && !files.changed.is_empty() {
            " (author unknown)"
        } else {
            ""
        };
        let mut lines = vec![Line::plain(
            "changed",
            format!("{}{unknown}", list(&files.changed, &files.moved)),
        )];
        lines.extend(self.lines_on_undo());
        if !files.changed_on_host.is_empty() {
            let names = list(&files.changed_on_host, &[]);
            lines.push(Line::plain(
                "yours",
                format!("{names}, changed on the host meanwhile"),
            ));
        }
        if !files.changed_by_other_runs.is_empty() {
            let names = list(&files.changed_by_other_runs, &[]);
            lines.push(Line::plain(
                "others",
                format!("{names}, changed by another run meanwhile"),
            ));
        }
        lines.extend(super::shown::lines(&files.hidden));
        if !files.held.is_empty() {
            let names = some_of(files.held.iter().map(|held| Escaped::path(&held.path)));
            lines.push(Line::warning(
                "held",
                format!("{names}; see `anteroom review`"),
            ));
        }
        let waiting = Waiting::sentences(&files.waiting)
            .into_iter()
            .take(MAX_WAITING);
        lines.extend(waiting.map(|sentence| Line::warning("commits", sentence)));
        if !files.in_git.is_empty() {
            let names =
                some_of(files.in_git.iter().map(|found| {
                    format!("{} ({})", Escaped::path(&found.path), place_in_git(found))
                }));
            lines.push(Line::warning(
                "in git",
                format!("{names}; a checkout or push can bring out this held content"),
            ));
        }
        if !files.flagged.is_empty() {
            lines.push(Line::warning(
                "flagged",
                some_of(
                    files
                        .flagged
                        .iter()
                        .map(|flagged| Escaped::path(&flagged.path)),
                ),
            ));
        }
        lines
    }

    /// Says what the run destroyed, and what of that an undo brings back.
    fn lines_on_undo(&self) -> Vec<Line> {
        let files = &self.files;
        let Kept {
            files: kept,
            bytes,
            left_out,
            too_large,
        } = &files.undo;
        let is_moved = |changed: &&Changed| {
            files
                .moved
                .iter()
                .any(|moved| changed.path.starts_with(&moved.from))
        };
        let removed = files
            .changed
            .iter()
            .filter(|changed| {
                changed.is_removed() && !is_moved(changed) && !changed.path.ends_with(".git")
            })
            .count();
        let mut destroyed =
            Vec::from_iter((removed >= MANY_REMOVED).then(|| counted(removed, "file", "files")));
        destroyed.extend(losses(&files.lost));
        let gone = files
            .changed
            .iter()
            .filter(|changed| changed.is_removed() && changed.path != Path::new(".git"));
        let nested = gone.filter(|changed| {
            changed.path.ends_with(".git") || changed.path.starts_with(".git/modules")
        });
        destroyed.extend(
            nested.map(|changed| format!("the repository in {}", Escaped::path(&changed.path))),
        );

        let mut lines = Vec::new();
        if !destroyed.is_empty() {
            let remedy = if *kept > 0 {
                format!("; `anteroom undo --run {}` brings it all back", self.run)
            } else {
                String::new()
            };
            lines.push(Line::warning(
                "removed",
                format!("{}{remedy}", destroyed.join(", ")),
            ));
        }
        if *kept > 0 {
            let versions = counted(*kept as usize, "old version", "old versions");
            let text = format!(
                "{versions} ({}) kept for `anteroom undo`; `anteroom undo --purge` frees the space",
                HumanBytes(*bytes)
            );
            lines.push(Line::plain("undo", text));
        }
        if !left_out.is_empty() {
            let names = some_of(left_out.iter().map(Escaped::new));
            lines.push(Line::warning(
                "not kept",
                format!("{names}: build output and environments are left out of undo"),
            ));
        }
        if !too_large.is_empty() {
            let names = some_of(too_large.iter().map(Escaped::new));
            lines.push(Line::warning(
                "not kept",
                format!("{names}: too large to copy before the launch"),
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
    found
        .staged
        .then(|| "staged".to_owned())
        .into_iter()
        .chain(branches)
        .collect::<Vec<_>>()
        .join(" and ")
}

fn losses(lost: &Lost) -> Vec<String> {
    let named = |one: &str, several: &str, names: &[String]| {
        let kind = if names.len() == 1 { one } else { several };
        (!names.is_empty()).then(|| format!("{kind} {}", some_of(names.iter().map(Escaped::new))))
    };
    let number = |count: usize, one, several| (count > 0).then(|| counted(count, one, several));
    let losses = [
        lost.repository.then(|| "the repository in .git".to_owned()),
        named("branch", "branches", &lost.branches),
        named("tag", "tags", &lost.tags),
        number(lost.stashes, "stash", "stashes"),
        number(
            lost.commits,
            "commit that no branch has any more",
            "commits that no branch has any more",
        ),
    ];
    losses.into_iter().flatten().collect()
}

/// Names the moved folders, then the files that exist, then those that are gone. Temporary files are counted.
fn list(changes: &[Changed], moved: &[Moved]) -> String {
    let is_moved = |changed: &Changed| {
        moved.iter().any(|moved| {
            changed.path == moved.to || !changed.exists && changed.path.starts_with(&moved.from)
        })
    };
    let listed = changes
        .iter()
        .filter(|changed| !changed.is_temporary() && !is_moved(changed));
    let folders = moved.iter().map(|moved| {
        format!(
            "{}/ (was {}/)",
            Escaped::path(&moved.to),
            Escaped::path(&moved.from)
        )
    });
    let present = listed
        .clone()
        .filter(|changed| changed.exists)
        .map(|changed| Escaped::path(&changed.path).to_string());
    let gone = listed
        .filter(|changed| !changed.exists)
        .map(|changed| format!("{} (removed)", Escaped::path(&changed.path)));
    let mut text = some_of(folders.chain(present).chain(gone));
    if text.is_empty() {
        text = "nothing".to_owned();
    }
    match changes
        .iter()
        .filter(|changed| changed.is_temporary())
        .count()
    {
        0 => text,
        count => format!(
            "{text}; {} came and went",
            counted(count, "temporary file", "temporary files")
        ),
    }
}
