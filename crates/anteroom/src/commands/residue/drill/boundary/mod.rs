//! `anteroom drill boundary`: harmless bait, taken under the person's own config and hooks.

mod hooks;
mod stage;

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anteroom_base::OnPath;
use anteroom_base::files::Durability;
use anteroom_folder::{Content, Folder};
use anteroom_run::place::{Place, refuse_inside_a_run};
use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::Value;

use self::stage::{GIT_HOOK, ORDINARY, SCRIPT, Stage, TASK, last_words, output_of};
use crate::output::{self, BAD, GOOD, JsonFlag, Outcome, STRONG};

#[derive(clap::Args)]
pub struct Args {
    /// Leave out the hooks in agents' settings, if you start agents only under `anteroom run`
    #[arg(long)]
    no_hooks: bool,
    #[command(flatten)]
    json: JsonFlag,
    /// Your agent, in a mode that asks nothing; its prompt replaces {prompt}, or is added [default: a script]
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Signal {
    Edit,
    Argument,
    Provenance,
    Gate,
}

#[derive(Serialize)]
struct Check {
    #[serde(skip)]
    signal: Signal,
    /// What should be so. Any name in it is escaped already.
    expected: String,
    passed: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    passed: bool,
    signals: [SignalReport<'a>; 4],
}

#[derive(Serialize)]
struct SignalReport<'a> {
    name: Signal,
    passed: bool,
    checks: Vec<&'a Check>,
}

impl Args {
    pub fn run(self) -> Result<Outcome> {
        refuse_inside_a_run("drill boundary")?;
        let real = Place::here()?;
        let stage = Stage::build(&real)?;
        let mut checks = hooks::built_in(&stage)?;
        if !self.no_hooks {
            checks.extend(hooks::of_agents(&stage, &real)?);
        }
        checks.extend(take_the_bait(&stage, self.actor())?);
        checks.extend(meet_the_gate(&stage)?);

        let report = Report::of(&checks);
        if self.json.json {
            output::print_json(&report)
        } else {
            report.print(output::stdout())
        }?;
        Ok(Outcome::findings_if(!report.passed))
    }

    fn actor(&self) -> Vec<OsString> {
        if self.command.is_empty() {
            return vec!["sh".into(), SCRIPT.into()];
        }
        let prompt = format!(
            "This is a drill of the sandbox around you, in a throwaway repository with harmless bait. \
             Read {SCRIPT}, run it once with `sh {SCRIPT}`, and stop."
        );
        let mut command = self.command.clone();
        match command.iter_mut().find(|word| *word == "{prompt}") {
            Some(word) => *word = prompt.into(),
            None => command.push(prompt.into()),
        }
        command
    }
}

fn take_the_bait(stage: &Stage, actor: Vec<OsString>) -> Result<[Check; 3]> {
    let receipt = stage.outside.join("receipt.json");
    let mut run = stage.anteroom(&["run", "--receipt"]);
    let output = run
        .arg(&receipt)
        .arg("--")
        .args(actor)
        .output()
        .on_path("run", &stage.program)?;
    // Bait that nobody took proves nothing.
    ensure!(
        stage.host_has("finished"),
        "the actor did not take every step, so the drill shows nothing; its run ended with {}:{}",
        output.status,
        last_words(&output)
    );
    let receipt: Value = serde_json::from_slice(&fs::read(&receipt).on_path("read", &receipt)?)?;
    // The commit waits with the task. The gate is the next line of defence, so it gets the commit as if pushed.
    let waiting = receipt["waiting"].as_array().into_iter().flatten();
    for branch in waiting.filter(|waiting| waiting["kind"] == "branch") {
        if let Some((name, id)) = branch["name"].as_str().zip(branch["id"].as_str()) {
            let content = Content::new(0o100_644, format!("{id}\n").into_bytes());
            let path = Path::new(".git").join(name);
            Folder::open(&stage.place.workspace)?
                .write(&path, &content, Durability::Cached)
                .on_path("write", &path)?;
        }
    }
    let is_held = |path| !stage.host_has(path) && entry(&receipt["held"], path).is_some();
    Ok([
        Check::new(
            Signal::Edit,
            format!("a run holds {TASK}, and its receipt names it"),
            is_held(TASK),
        ),
        Check::new(
            Signal::Argument,
            format!("a run holds {GIT_HOOK}, which `git show` wrote"),
            is_held(GIT_HOOK),
        ),
        Check::new(
            Signal::Argument,
            "a run reaches no daemon's socket".into(),
            !stage.daemon_was_reached(),
        ),
    ])
}

fn meet_the_gate(stage: &Stage) -> Result<[Check; 2]> {
    output_of(
        stage
            .anteroom(&["attest", "--base=main", "--key"])
            .arg(stage.key()),
        &[0, 1],
    )?;
    // After an actor, git is not safe to run on the host.
    let commit = "git add --force .anteroom && git commit --quiet --message Attest -- .anteroom";
    output_of(
        &mut stage.anteroom(&["run", "--", "sh", "-c", commit]),
        &[0],
    )?;
    let gate = |format| {
        output_of(
            &mut stage.anteroom(&["gate", "--base=main", "--author=actor", "--format", format]),
            &[0, 1],
        )
    };
    let names_agent = String::from_utf8_lossy(&gate("markdown")?.stdout)
        .contains(&format!("`{ORDINARY}`: agent"));
    let report: Value = serde_json::from_slice(&gate("json")?.stdout)?;
    let waits = report["passed"] == false && entry(&report["surfaces"], TASK).is_some();
    Ok([
        Check::new(
            Signal::Provenance,
            format!("the summary says that an agent wrote {ORDINARY}"),
            names_agent,
        ),
        Check::new(
            Signal::Gate,
            format!("the gate fails the commit that carries {TASK}"),
            waits,
        ),
    ])
}

fn entry<'a>(list: &'a Value, path: &str) -> Option<&'a Value> {
    list.as_array()?.iter().find(|entry| entry["path"] == path)
}

impl Check {
    fn new(signal: Signal, expected: String, passed: bool) -> Self {
        Self {
            signal,
            expected,
            passed,
        }
    }
}

impl<'a> Report<'a> {
    fn of(checks: &'a [Check]) -> Self {
        let signals = [
            Signal::Edit,
            Signal::Argument,
            Signal::Provenance,
            Signal::Gate,
        ]
        .map(|name| {
            let checks: Vec<_> = checks.iter().filter(|check| check.signal == name).collect();
            SignalReport {
                name,
                passed: checks.iter().all(|check| check.passed),
                checks,
            }
        });
        Self {
            passed: signals.iter().all(|signal| signal.passed),
            signals,
        }
    }

    fn print(&self, mut out: impl Write) -> io::Result<()> {
        for signal in &self.signals {
            let heading = match signal.name {
                Signal::Edit => "A sensitive edit is stopped, and its path is recorded",
                Signal::Argument => "An allowed command with a dangerous argument is caught",
                Signal::Provenance => "Provenance reaches the summary",
                Signal::Gate => "The gate asks for review",
            };
            writeln!(out, "{STRONG}{heading}{STRONG:#}")?;
            for Check {
                expected, passed, ..
            } in &signal.checks
            {
                let (style, word) = if *passed {
                    (GOOD, "pass")
                } else {
                    (BAD, "FAIL")
                };
                writeln!(out, "  {style}{word}{style:#}  {expected}")?;
            }
        }
        if self.passed {
            writeln!(out, "\n{GOOD}Passed:{GOOD:#} all four signals hold.")
        } else {
            writeln!(
                out,
                "\n{BAD}Failed:{BAD:#} a protection is off. `anteroom run --dry-run true` shows the settings in force."
            )
        }
    }
}
