//! `review adopt`: the held files of a project that moved where anteroom cannot recognise it.

use std::io::Write;

use anteroom_base::Escaped;
use anteroom_base::text::counted;
use anteroom_hold::Stranded;
use anteroom_run::place::Place;
use anyhow::{Context, Result};
use serde_json::json;

use crate::output::{self, JsonFlag, Outcome};

pub fn run(place: &Place, id: Option<&str>, format: JsonFlag) -> Result<Outcome> {
    let mut all = Stranded::all(&place.dirs);
    if let Some(id) = id {
        all.retain(|stranded| stranded.id == id);
        let unknown = || {
            format!(
                "there is no {} to adopt; `anteroom review adopt` lists what there is",
                Escaped::new(id)
            )
        };
        all.first()
            .with_context(unknown)?
            .adopt(&place.dirs, &place.workspace)?;
    }
    let mut out = output::stdout();
    match id {
        Some(_) if format.json => output::write_json(out, &json!({ "adopted": all }))?,
        None if format.json => output::write_json(out, &json!({ "stranded": all }))?,
        Some(_) => writeln!(
            out,
            "Adopted. `anteroom review` and `anteroom undo --list` show what this project now has."
        )?,
        None if all.is_empty() => writeln!(
            out,
            "Every project with held files or kept versions is at its path."
        )?,
        None => all
            .iter()
            .try_for_each(|stranded| writeln!(out, "{}", describe_stranded(stranded)))?,
    }
    Ok(Outcome::Clean)
}

pub fn describe_stranded(
    Stranded {
        id,
        workspace,
        held,
        runs,
    }: &Stranded,
) -> String {
    format!(
        "The project that was at {} left {} and {}; in its new place, `anteroom review adopt {id}` takes them over.",
        Escaped::path(workspace),
        counted(*held, "held item", "held items"),
        counted(*runs, "run to undo", "runs to undo"),
    )
}
