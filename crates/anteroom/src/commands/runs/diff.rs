//! `runs diff`: what a run changed on the host.

use std::io::{self, IsTerminal, Write};

use anteroom_base::text::counted;
use anteroom_base::{Escaped, RunId};
use anteroom_hold::{Error, FileChange, Hold, Undoing};
use anteroom_run::config;
use anteroom_run::place::{Place, refuse_inside_a_run};
use anteroom_run::receipt::some_of;
use anteroom_sandbox::runs::Runs;
use anyhow::Result;
use serde_json::json;

use crate::output::{self, BAD, GOOD, Outcome, STRONG};

pub fn run(runs: &Runs, id: Option<&RunId>, stat: bool, json: bool) -> Result<Outcome> {
    refuse_inside_a_run("runs diff")?;
    let mut place = Place::here()?;
    // A run's id is enough wherever the command is typed, unless its project has moved since.
    let manifest = id.and_then(|id| runs.get(id).ok());
    if let Some(workspace) = manifest
        .as_ref()
        .map(|manifest| &manifest.workspace)
        .filter(|folder| folder.is_dir())
    {
        place.workspace = workspace.clone();
    }
    let hold = Hold::open(&place.dirs, &place.workspace, &config::load(&place)?.hold)?;
    let run = Undoing::to_show(&hold, id)?;
    if let (None, None, Some(id)) = (&run, &manifest, id) {
        return Err(Error::NotKept(id.clone()).into());
    }

    let mut files = Vec::new();
    let held = run.iter().flat_map(Undoing::held).collect::<Vec<_>>();
    if let Some(run) = &run {
        run.changes(|mut change| {
            if !json && !stat {
                print_patch(&change.patch)?;
            }
            if stat || !json {
                change.patch.clear();
            }
            files.push(change);
            Ok(())
        })?;
    }
    if json {
        let held: Vec<_> = held.iter().map(|path| path.to_string_lossy()).collect();
        output::print_json(
            &json!({ "run": run.map(|run| run.record().id.clone()), "files": files, "held": held }),
        )?;
        return Ok(Outcome::Clean);
    }
    if stat {
        print_stat(&files)?;
    } else if files.is_empty() {
        writeln!(
            io::stderr(),
            "No change to a file on the host is on record."
        )?;
    }
    if !held.is_empty() {
        writeln!(
            io::stderr(),
            "Still held, and shown by `anteroom review diff`: {}",
            some_of(held.iter().map(Escaped::path))
        )?;
    }
    Ok(Outcome::Clean)
}

/// A pipe gets the patch as it is, so that git can apply it. A terminal gets invisible characters spelled out.
fn print_patch(patch: &str) -> io::Result<()> {
    if !io::stdout().is_terminal() {
        return io::stdout().write_all(patch.as_bytes());
    }
    let mut out = output::stdout();
    for line in patch.lines() {
        let style = match line.as_bytes() {
            [b'd', ..] => STRONG,
            [b'+', ..] => GOOD,
            [b'-', ..] => BAD,
            _ => Default::default(),
        };
        let pieces: Vec<_> = line
            .split('\t')
            .map(|piece| Escaped::new(piece).to_string())
            .collect();
        writeln!(out, "{style}{}{style:#}", pieces.join("\t"))?;
    }
    Ok(())
}

fn print_stat(files: &[FileChange]) -> io::Result<()> {
    let mut out = output::stdout();
    for FileChange {
        path,
        change,
        insertions,
        deletions,
        ..
    } in files
    {
        let (insertions, deletions) = (format!("+{insertions}"), format!("-{deletions}"));
        writeln!(
            out,
            "{change:<8}  {GOOD}{insertions:>6}{GOOD:#} {BAD}{deletions:>6}{BAD:#}  {}",
            Escaped::path(path)
        )?;
    }
    let insertions: usize = files.iter().map(|file| file.insertions).sum();
    let deletions: usize = files.iter().map(|file| file.deletions).sum();
    writeln!(
        out,
        "{} changed, +{insertions} -{deletions}",
        counted(files.len(), "file", "files")
    )
}
