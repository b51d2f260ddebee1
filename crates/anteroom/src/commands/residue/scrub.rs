//! `anteroom scrub`: scan, plan, act when told, and scan again.

use std::io::{self, Write};

use anteroom_base::Escaped;
use anteroom_base::text::counted;
use anteroom_residue::scrub::{Change, Method, Plan};
use anyhow::Result;
use serde::Serialize;

use super::scan;
use super::search::{self, Found, NewBaseline, Search};
use super::text;
use crate::output::{self, JsonFlag, Outcome, STRONG, WARN};
use crate::prompt;

const BEYOND_REACH: &str = "Backups, snapshots, synced copies, free disk blocks and whatever was sent to a \
                            server are beyond a scrub. Only rotating a secret makes those copies harmless.";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  anteroom scrub --dry-run
  anteroom scrub --secret-file leaked.txt --no-rules --yes")]
pub struct Args {
    #[command(flatten)]
    search: search::Options,
    /// Carry out the plan without asking
    #[arg(long, short, visible_alias = "apply")]
    yes: bool,
    /// Show the plan, and neither ask nor act
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    #[command(flatten)]
    json: JsonFlag,
}

/// `findings` are those that remain: all of them, unless the plan was applied.
#[derive(Serialize)]
struct Json<'a> {
    applied: bool,
    changes: &'a [Change],
    #[serde(flatten)]
    scan: scan::Json<'a>,
    note: &'static str,
}

impl Args {
    pub fn run(self) -> Result<Outcome> {
        let mut search = Search::prepare(&self.search, NewBaseline::Refused)?;
        let mut found = search.scan()?;
        let mut plan = search.plan(&found)?;
        let is_text = !self.json.json;
        let mut out = output::stdout();
        if is_text {
            print_plan(&mut out, &search, &found, &plan)?;
        }
        let may_ask = is_text && !self.dry_run;
        let applied = !plan.changes.is_empty()
            && (self.yes || (may_ask && prompt::confirm("Change these files?")?));
        if applied {
            search.apply(&mut plan)?;
            found = search.scan()?;
        }

        if !is_text {
            found.report.skipped.extend(plan.left);
            search.shorten_all(&mut found.report);
            plan.changes
                .iter_mut()
                .for_each(|change| search.shorten(&mut change.path));
            let scan = scan::Json::of(&found);
            output::write_json(
                out,
                &Json {
                    applied,
                    changes: &plan.changes,
                    scan,
                    note: BEYOND_REACH,
                },
            )?;
        } else if applied {
            search.shorten_all(&mut found.report);
            print_result(&mut out, &search, &found, &plan)?;
        } else if !plan.changes.is_empty() {
            writeln!(
                out,
                "\nNothing was changed. `anteroom scrub --yes` carries out this plan."
            )?;
        }
        Ok(scan::outcome(&found.report))
    }
}

fn print_plan(out: &mut impl Write, search: &Search, found: &Found, plan: &Plan) -> io::Result<()> {
    let mut shown = Found {
        report: found.report.clone(),
        accepted: found.accepted,
    };
    search.shorten_all(&mut shown.report);
    text::findings(out, &shown)?;
    if !plan.changes.is_empty() {
        writeln!(out, "\n{STRONG}Plan{STRONG:#}")?;
    }
    for Change {
        path,
        method,
        copies,
        ..
    } in &plan.changes
    {
        let mut path = path.clone();
        search.shorten(&mut path);
        let then = if *method == Method::Database {
            ", then rebuild the database and empty its log"
        } else {
            ""
        };
        writeln!(
            out,
            "  {}: mask {}{then}",
            Escaped::path(&path),
            counted(*copies, "copy", "copies")
        )?;
    }
    print_left(out, search, plan)
}

fn print_left(out: &mut impl Write, search: &Search, plan: &Plan) -> io::Result<()> {
    let mut left: Vec<_> = plan.left.iter().cloned().collect();
    left.iter_mut()
        .for_each(|skipped| search.shorten(&mut skipped.path));
    text::skipped(out, "Skipped", &left)
}

fn print_result(
    out: &mut impl Write,
    search: &Search,
    found: &Found,
    plan: &Plan,
) -> io::Result<()> {
    writeln!(
        out,
        "\nChanged {}.",
        counted(plan.changes.len() as u64, "file", "files")
    )?;
    print_left(out, search, plan)?;
    writeln!(out, "\n{STRONG}Scanned again{STRONG:#}")?;
    text::findings(out, found)?;
    writeln!(out, "\n{WARN}{BEYOND_REACH}{WARN:#}")
}
