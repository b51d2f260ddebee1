//! What a drill found, kept so that the next one can be compared with it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anteroom_base::stored::{Stored, exact_path};
use jiff::Timestamp;
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::{Channel, Scenario, Versions};
use crate::{Kind, Readers, Skipped};

/// It holds no argument of the command and no canary.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub time: Timestamp,
    pub versions: Versions,
    pub scenarios: Vec<Trial>,
    /// The places that no earlier drill found.
    pub new_places: BTreeSet<String>,
    /// Those of this drill and all earlier ones, since a short-lived file can escape one drill.
    pub known_places: BTreeSet<String>,
}

impl Stored for Record {
    const VERSION: u32 = 1;
}

/// One run of the command.
#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub scenario: Scenario,
    pub ending: Ending,
    pub status: u8,
    pub duration_ms: u64,
    /// How many reached the drill's endpoint.
    pub requests: u64,
    pub leaks: Vec<Leak>,
    pub skipped: Vec<Skipped>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Exited,
    /// By the scenario's own signal.
    Interrupted,
    TimedOut,
}

/// A file that received a canary. Times count from the command's start.
#[derive(Serialize, Deserialize)]
pub struct Leak {
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    /// The path, with `*` for what changes from run to run.
    pub place: String,
    pub canaries: BTreeSet<Channel>,
    pub writers: BTreeSet<Writer>,
    pub kind: Kind,
    pub readable_by: Readers,
    pub mode: String,
    pub written_ms: u64,
    /// `None` for a file that is still there.
    pub deleted_ms: Option<u64>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Writer {
    pub program: String,
    pub executable: String,
    pub pid: i32,
}

impl Record {
    /// Returns false if a file was not read, or if the command failed by itself and so may not have
    /// reached the places that it usually writes.
    pub fn is_complete(&self) -> bool {
        self.scenarios.iter().all(|trial| {
            let has_succeeded = trial.status == 0 && trial.ending == Ending::Exited;
            trial.skipped.is_empty() && (has_succeeded || trial.scenario != Scenario::Normal)
        })
    }

    pub fn new(
        name: String,
        versions: Versions,
        scenarios: Vec<Trial>,
        last: Option<&Self>,
    ) -> Self {
        let mut known_places = last
            .map(|last| last.known_places.clone())
            .unwrap_or_default();
        let places = scenarios
            .iter()
            .flat_map(|trial| &trial.leaks)
            .map(|leak| leak.place.clone());
        let new_places = places
            .filter(|place| known_places.insert(place.clone()))
            .collect();
        Self {
            name,
            time: Timestamp::now(),
            versions,
            scenarios,
            new_places,
            known_places,
        }
    }
}

/// Replaces dates, ids and the random part of temporary names by `*`, and the home folder by `~`.
pub fn place_of(path: &Path, home: &Path) -> String {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            r"\[redacted:\w+\]|([/.]tmp[.-]?)\w{6,}",
            "[[:alnum:]]+",
            r"\*(?:[-_.:]*\*)+",
        ]
        .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let [temporary, word, adjacent] = &*PATTERNS;
    let below_home = path.strip_prefix(home.canonicalize().unwrap_or_else(|_| home.to_owned()));
    let path = below_home.map_or_else(|_| path.to_owned(), |rest| Path::new("~").join(rest));
    let text = temporary
        .replace_all(&path.to_string_lossy(), "$1*")
        .into_owned();
    adjacent
        .replace_all(
            &word.replace_all(&text, |word: &Captures<'_>| stable_part(&word[0])),
            "*",
        )
        .into_owned()
}

fn stable_part(word: &str) -> String {
    let stem = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let is_hex = word.len() >= 4 && word.bytes().all(|letter| letter.is_ascii_hexdigit());
    let has_inner_capital = stem
        .bytes()
        .skip(1)
        .any(|letter| letter.is_ascii_uppercase());
    if is_hex
        || stem.contains(|letter: char| letter.is_ascii_digit())
        || (word.len() >= 6 && has_inner_capital)
    {
        "*".into()
    } else if stem.is_empty() || word.len() - stem.len() >= 2 {
        format!("{stem}*")
    } else {
        word.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_keeps_what_stays_the_same_between_runs() {
        let cases = [
            (
                "/h/.codex/sessions/2026/01/05/rollout-2026-01-05T10-11-12-0199a2ce-face-7b03.jsonl",
                "~/.codex/sessions/*/*/*/rollout-*.jsonl",
            ),
            ("/tmp/tmp.qwertyuiop", "/tmp/tmp.*"),
            ("/tmp/tmpab_cdefg/request.json", "/tmp/tmp*/request.json"),
            (
                "/var/tmp/agent-xKq9Zp/debug2.log",
                "/var/tmp/agent-*/debug2.log",
            ),
            ("/h/core.4711", "~/core.*"),
        ];
        for (path, place) in cases {
            assert_eq!(place_of(path.as_ref(), "/h".as_ref()), place);
        }
    }
}
