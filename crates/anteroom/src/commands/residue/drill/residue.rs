//! `anteroom drill residue`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anteroom_base::files::{self, Durability};
use anteroom_base::stored::Stored;
use anteroom_base::text::counted;
use anteroom_base::{Dirs, Escaped};
use anteroom_policy::agents;
use anteroom_residue::Skipped;
use anteroom_residue::drill::{
    self, Drill, Ending, Leak, Record, Scenario, Streams, Trial, Versions,
};
use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::commands::residue::text;
use crate::output::{self, BAD, FAINT, GOOD, JsonFlag, Outcome, STRONG, WARN};
use crate::prompt;

#[derive(clap::Args)]
pub struct Args {
    /// Run only this scenario: normal, cancelled, killed, debug, auth-failure, stall or malformed
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    scenario: Vec<Scenario>,
    /// Run the command once, in this terminal, and give it the prompt yourself
    #[arg(long, conflicts_with_all = ["scenario", "timeout", "show_output", "json"])]
    interactive: bool,
    /// What {url} stands for in the scenarios whose endpoint works
    #[arg(long)]
    url: Option<String>,
    /// The drills to compare this one with [default: the command's name]
    #[arg(long)]
    name: Option<String>,
    /// Keep the record in this file, for example to commit it
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Compare with the record, and leave it as it is
    #[arg(long)]
    no_save: bool,
    /// End a scenario after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// End a scenario this long after its first request to an endpoint that misbehaves
    #[arg(long, value_name = "SECONDS", default_value_t = 6, value_parser = clap::value_parser!(u32).range(1..))]
    patience: u32,
    /// Show the command's output, on stderr
    #[arg(long)]
    show_output: bool,
    #[command(flatten)]
    json: JsonFlag,
    /// {prompt}, {file} and {url} are filled in; without {prompt}, the prompt is added as the last argument
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    record: &'a Record,
    findings: Vec<Sighting<'a>>,
    skipped: Vec<Skipped>,
}

#[derive(Serialize)]
struct Sighting<'a> {
    scenario: Scenario,
    #[serde(flatten)]
    leak: &'a Leak,
}

impl Args {
    pub fn run(mut self) -> Result<Outcome> {
        let mut timeout = Duration::from_secs(self.timeout.into());
        let mut streams = if self.show_output {
            Streams::Shown
        } else {
            Streams::Silent
        };
        if self.interactive {
            ensure!(prompt::is_interactive(), "--interactive needs a terminal");
            (self.scenario, timeout, streams) =
                (vec![Scenario::Normal], Duration::MAX, Streams::Interactive);
        }
        let dirs = Dirs::from_env()?;
        let program = Path::new(&self.command[0]);
        let name = self.name.unwrap_or_else(|| {
            program
                .file_name()
                .unwrap_or_default()
                .display()
                .to_string()
        });
        let path = self
            .record
            .unwrap_or_else(|| drill::record_path(&dirs, &name));
        let last = Record::load(&path)?;
        let agent = agents::of_program(program, &BTreeMap::new());
        let versions = Versions::of(
            program,
            agent.as_ref().map(|agent| agent.name.as_str()),
            &dirs.home,
        );

        let launcher = std::env::current_exe().context("cannot find anteroom's own program")?;
        let drill = Drill {
            dirs: &dirs,
            launcher: vec![
                launcher.into(),
                "drill".into(),
                "traced".into(),
                "--".into(),
            ],
            command: self.command,
            url: self.url,
            timeout,
            patience: Duration::from_secs(self.patience.into()),
            streams,
        };
        let mut trials = Vec::new();
        for scenario in Scenario::ALL
            .into_iter()
            .filter(|it| self.scenario.is_empty() || self.scenario.contains(it))
        {
            let trial = drill.run(scenario, &trials, hand_over)?;
            if !self.json.json {
                writeln!(
                    output::stdout(),
                    "{:<13} {}",
                    scenario.to_string(),
                    summary(&trial)
                )?;
            }
            trials.push(trial);
        }

        let record = Record::new(name, versions, trials, last.as_ref());
        if !self.no_save {
            path.parent().map(files::create_private_dir).transpose()?;
            record.save(&path, Durability::Synced)?;
        }
        if self.json.json {
            output::print_json(&Json {
                record: &record,
                findings: sightings(&record),
                skipped: skipped(&record),
            })?;
        } else {
            print(&mut output::stdout(), &record, last.as_ref())?;
        }
        Ok(outcome(&record))
    }
}

/// An agent may clear the screen as it starts, so this waits until the line has been copied.
fn hand_over(line: &str) -> io::Result<()> {
    write!(
        output::stdout(),
        "{STRONG}{}{STRONG:#}\n\nCopy that line, give it to the agent, and quit the agent when it has \
         answered.\nPress Enter to start it.\n",
        Escaped::new(line)
    )?;
    io::stdin().read_line(&mut String::new()).map(drop)
}

fn outcome(record: &Record) -> Outcome {
    if !record.new_places.is_empty() {
        Outcome::Findings
    } else if !record.is_complete() {
        Outcome::Incomplete
    } else {
        Outcome::Clean
    }
}

fn sightings(record: &Record) -> Vec<Sighting<'_>> {
    let each = record
        .scenarios
        .iter()
        .flat_map(|trial| trial.leaks.iter().map(move |leak| (trial.scenario, leak)));
    each.map(|(scenario, leak)| Sighting { scenario, leak })
        .collect()
}

fn skipped(record: &Record) -> Vec<Skipped> {
    let distinct: BTreeSet<_> = record
        .scenarios
        .iter()
        .flat_map(|trial| &trial.skipped)
        .collect();
    distinct.into_iter().cloned().collect()
}

fn summary(trial: &Trial) -> String {
    let ending = match trial.ending {
        Ending::Exited => format!("exited {}", trial.status),
        Ending::Interrupted => "was interrupted".into(),
        Ending::TimedOut => "timed out".into(),
    };
    let caveat = match trial.scenario {
        Scenario::Cancelled | Scenario::Killed if trial.ending == Ending::Exited => {
            "; it ended before the signal"
        }
        scenario if scenario.has_faulty_endpoint() && trial.requests == 0 => {
            "; it never called the endpoint, so give it {url}"
        }
        _ => "",
    };
    let seconds = trial.duration_ms as f64 / 1e3;
    let files = counted(trial.leaks.len() as u64, "file", "files");
    format!("{ending} after {seconds:.1} s, {files}{WARN}{caveat}{WARN:#}")
}

fn print(out: &mut impl Write, record: &Record, last: Option<&Record>) -> io::Result<()> {
    let mut places = BTreeMap::<_, Vec<_>>::new();
    sightings(record)
        .into_iter()
        .for_each(|it| places.entry(&it.leak.place).or_default().push(it));
    for (place, sightings) in &places {
        let new = if last.is_some() && record.new_places.contains(*place) {
            " (new)"
        } else {
            ""
        };
        writeln!(
            out,
            "\n{STRONG}{}{STRONG:#}{BAD}{new}{BAD:#}",
            Escaped::new(place)
        )?;
        let leaks = || sightings.iter().map(|it| it.leak);
        let writers = leaks()
            .flat_map(|leak| &leak.writers)
            .map(|writer| Escaped::new(&writer.program).to_string());
        let first = sightings[0].leak;
        let readers = leaks().map(|leak| leak.readable_by).max();
        writeln!(
            out,
            "  {}, written by {}, readable by {}",
            first.kind,
            listed(writers),
            listed(readers)
        )?;
        writeln!(
            out,
            "  canaries: {}",
            listed(leaks().flat_map(|leak| &leak.canaries))
        )?;
        let (deleted, staying): (Vec<_>, Vec<_>) = sightings
            .iter()
            .partition(|it| it.leak.deleted_ms.is_some());
        if let Some(longest) = leaks()
            .filter_map(|leak| Some(leak.deleted_ms?.saturating_sub(leak.written_ms)))
            .max()
        {
            writeln!(
                out,
                "  deleted within {} ms: {}",
                longest + 1,
                listed(deleted.iter().map(|it| it.scenario))
            )?;
        }
        if !staying.is_empty() {
            writeln!(
                out,
                "  stays: {}",
                listed(staying.iter().map(|it| it.scenario))
            )?;
        }
        writeln!(
            out,
            "  {FAINT}for example {}{FAINT:#}",
            Escaped::path(&first.path)
        )?;
    }
    text::skipped(out, "Not read", &skipped(record))?;

    writeln!(out, "\nnow:  {}", Escaped::new(&versions(&record.versions)))?;
    if let Some(last) = last {
        writeln!(
            out,
            "last: {}, on {}",
            Escaped::new(&versions(&last.versions)),
            last.time.strftime("%F")
        )?;
    }
    let new = counted(record.new_places.len() as u64, "place", "places");
    match (outcome(record), last) {
        (Outcome::Findings, None) => {
            writeln!(
                out,
                "Canaries reached {new}. The next drill is compared with this one."
            )
        }
        (Outcome::Findings, Some(_)) => {
            writeln!(
                out,
                "{BAD}Failed:{BAD:#} canaries reached {new} that no earlier drill found."
            )
        }
        (Outcome::Incomplete, _) => writeln!(
            out,
            "{WARN}Incomplete:{WARN:#} the command failed, or a file was not read; try --show-output."
        ),
        (Outcome::Clean, _) => {
            writeln!(out, "{GOOD}Passed:{GOOD:#} no canary reached a new place.")
        }
    }
}

fn versions(Versions { agent, plugins, os }: &Versions) -> String {
    let plugins = plugins
        .iter()
        .map(|(name, version)| format!("{name} {version}"));
    agent
        .iter()
        .cloned()
        .chain(plugins)
        .chain([os.clone()])
        .collect::<Vec<_>>()
        .join("; ")
}

fn listed<T: Display + Ord>(items: impl IntoIterator<Item = T>) -> String {
    items
        .into_iter()
        .collect::<BTreeSet<_>>()
        .iter()
        .map(T::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}
