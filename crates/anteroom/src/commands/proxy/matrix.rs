//! `proxy probe` with no command: the table of clients and cases.

use std::io::{self, Write};
use std::time::Duration;

use anteroom_base::{Dirs, Escaped};
use anteroom_routes::Scheme;
use anteroom_routes::probe::{self, Change, Column, Lab, Matrix, Record};
use anteroom_run::place::programs_here;
use anyhow::Result;
use indicatif::ProgressBar;
use serde::Serialize;

use super::probe::warn_if_shared;
use crate::output::{self, FAINT, JsonFlag, Outcome, STRONG, WARN};

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    matrix: Matrix,
    changes: Vec<Change>,
}

pub fn run(
    only: &[String],
    schemes: &[Scheme],
    timeout: Duration,
    lab: Lab,
    format: JsonFlag,
) -> Result<Outcome> {
    let dirs = Dirs::from_env()?;
    let bar = ProgressBar::no_length();
    let matrix = Matrix::measure(
        &programs_here(),
        only,
        schemes,
        timeout,
        lab,
        |done, planned| {
            bar.set_length(planned as u64);
            bar.set_position(done as u64);
        },
    )?;
    bar.finish_and_clear();
    // A record that cannot be updated must not cost the person the measurements.
    let (changes, unsaved) = match Record::update(&dirs, &matrix) {
        Ok(changes) => (changes, None),
        Err(error) => (Vec::new(), Some(error)),
    };
    let report = Report { matrix, changes };
    if format.json {
        output::print_json(&report)?;
    } else {
        print(&mut output::stdout(), &report, schemes)?;
    }
    unsaved.map_or(Ok(()), Err)?;
    let rerouted = report
        .changes
        .iter()
        .any(|change| matches!(change, Change::Route { .. }));
    Ok(if rerouted || report.matrix.is_complete() {
        Outcome::findings_if(rerouted)
    } else {
        Outcome::Incomplete
    })
}

fn print(
    out: &mut impl Write,
    Report { matrix, changes }: &Report,
    schemes: &[Scheme],
) -> io::Result<()> {
    for scheme in schemes {
        let columns = matrix
            .clients
            .iter()
            .filter(|column| column.scheme == *scheme && column.worked());
        table(out, &columns.collect::<Vec<_>>())?;
    }
    writeln!(
        out,
        "{FAINT}P proxy, U the upper-case variable's proxy, . direct, ? no request, ! clients disagree{FAINT:#}"
    )?;
    for Column { client, scheme, .. } in matrix.clients.iter().filter(|column| !column.worked()) {
        writeln!(
            out,
            "{WARN}{client} made no {} request even with no proxy set.{WARN:#}",
            scheme.name()
        )?;
    }
    if !matrix.not_installed.is_empty() {
        writeln!(out, "Not installed: {}", matrix.not_installed.join(", "))?;
    }
    warn_if_shared(out, &matrix.network)?;
    let mut new = Vec::new();
    for change in changes {
        match change {
            Change::New { client } => new.push(client.as_str()),
            Change::Version {
                client,
                before,
                after,
            } => {
                writeln!(
                    out,
                    "Changed: {client} {} is now {after}",
                    Escaped::new(before)
                )?;
            }
            Change::Route {
                client,
                scheme,
                case,
                before,
                after,
            } => {
                let scheme = scheme.name();
                let before = names(*before).1;
                let after = names(*after).1;
                writeln!(
                    out,
                    "{WARN}Changed:{WARN:#} {client} over {scheme}, {case}: was {before}, is {after}"
                )?;
            }
        }
    }
    if !new.is_empty() {
        writeln!(out, "Recorded for the first time: {}", new.join(", "))?;
    } else if changes.is_empty() && matrix.is_complete() {
        writeln!(out, "Nothing has changed since the last record.")?;
    }
    Ok(())
}

/// Each client's name hangs above its column, which keeps the table within 80 characters.
fn table(out: &mut impl Write, columns: &[&Column]) -> io::Result<()> {
    let Some(first) = columns.first() else {
        return Ok(());
    };
    let width = first
        .routes
        .iter()
        .map(|cell| cell.case.len())
        .max()
        .unwrap_or(0);
    writeln!(
        out,
        "{STRONG}{}{STRONG:#}",
        first.scheme.name().to_uppercase()
    )?;
    for (position, column) in columns.iter().enumerate() {
        let stems = "| ".repeat(position);
        writeln!(
            out,
            "  {:width$}  {FAINT}{stems}{FAINT:#}{} {}",
            "", column.client, column.version
        )?;
    }
    // A client that ignores every variable would otherwise disagree in nearly every row.
    let obeys = |column: &Column| {
        column
            .routes
            .iter()
            .any(|cell| cell.route != probe::Outcome::Direct)
    };
    for (row, cell) in first.routes.iter().enumerate() {
        let routes: Vec<_> = columns
            .iter()
            .filter(|it| obeys(it))
            .map(|it| it.routes[row].route)
            .collect();
        let share = |route: &&probe::Outcome| routes.iter().filter(|other| other == route).count();
        let usual = routes.iter().max_by_key(share).unwrap_or(&cell.route);
        let mark = if routes.iter().all(|route| route == usual) {
            ' '
        } else {
            '!'
        };
        write!(out, "{WARN}{mark}{WARN:#} {:width$} ", cell.case)?;
        for column in columns {
            let route = &column.routes[row].route;
            let style = if route == usual || !obeys(column) {
                FAINT
            } else {
                WARN.bold()
            };
            write!(out, " {style}{}{style:#}", names(*route).0)?;
        }
        writeln!(out)?;
    }
    writeln!(out)
}

/// In the table, and in a sentence.
fn names(route: probe::Outcome) -> (char, &'static str) {
    match route {
        probe::Outcome::Direct => ('.', "direct"),
        probe::Outcome::Proxy => ('P', "proxy"),
        probe::Outcome::ProxyUpper => ('U', "the upper-case variable's proxy"),
        probe::Outcome::None => ('?', "no request"),
    }
}
