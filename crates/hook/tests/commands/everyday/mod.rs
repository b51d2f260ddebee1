//! Real commands from public READMEs and CI scripts. `README.md` says where they come from.

use serde::Deserialize;

use crate::Project;

/// What a runner has set before a workflow's step starts.
const RUNNER: &str = "GITHUB_ENV=/tmp/runner/env GITHUB_OUTPUT=/tmp/runner/output GITHUB_PATH=/tmp/runner/path \
    GITHUB_STEP_SUMMARY=/tmp/runner/summary RUNNER_TEMP=/tmp/runner GITHUB_WORKSPACE=$PWD\n";

#[derive(Deserialize)]
struct Line {
    command: String,
    file: String,
    /// The concern that the policy is meant to have with it.
    warrants: Option<String>,
}

#[test]
fn under_two_percent_of_real_commands_are_stopped_needlessly() {
    let project = Project::made_by("");
    let other =
        std::env::var_os("ANTEROOM_COMMANDS").map(|file| std::fs::read_to_string(file).unwrap());
    let corpus = other.as_deref().unwrap_or(include_str!("commands.jsonl"));
    let (mut needless, mut warranted) = (0, 0);
    for line in corpus.lines() {
        let Line {
            command,
            file,
            warrants,
        } = serde_json::from_str(line).unwrap();
        let verdict = project.verdict(&format!(
            "{}{command}",
            if file.ends_with("ml") { RUNNER } else { "" }
        ));
        if let Some(kind) = warrants {
            assert!(verdict.ends_with(&kind), "{verdict}, not {kind}: {command}");
            warranted += 1;
        } else if verdict != "allow" {
            println!("{verdict}: {command:?}");
            needless += 1;
        }
    }
    let total = corpus.lines().count();
    println!("{total} commands: {warranted} stopped with cause, {needless} needlessly");
    assert!(total >= 300 && needless * 50 < total);
}
