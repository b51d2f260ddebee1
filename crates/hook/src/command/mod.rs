//! Command policy: what a shell command would do, told from its text, its folder and the files that
//! it names. Nothing is run.
//!
//! `shell` walks the syntax tree and `word` expands its words. `invoke` looks each program up in
//! `data/programs.toml`, and hands its options and operands to `files`, `git`, `scripts` and `secrets`.

mod archives;
mod data;
mod files;
mod find;
mod git;
mod invoke;
mod options;
mod pattern;
mod scripts;
mod secrets;
mod shell;
mod variables;
mod word;

use std::collections::BTreeMap;
use std::path::Path;

use anteroom_surfaces::Decision;

pub(crate) use data::{List, WORDS};
use word::Word;

use crate::site::{Content, Planned};
use crate::{Concern, ConcernKind, Ruling, Setting, Site};

/// A longer command is not read.
pub const MAX_BYTES: usize = 1 << 20;
/// Of lists, substitutions, wrappers and scripts together.
const MAX_DEPTH: usize = 100;
/// Nodes of the syntax tree and paths, with loops unrolled.
const MAX_STEPS: usize = 200_000;

/// Judges `text` as a shell that starts in the absolute folder `cwd` would run it. Variables that it
/// does not set have the values of this process.
pub fn judge(site: &Site, cwd: &Path, text: &str) -> Ruling {
    let mut reader = Reader {
        site,
        ruling: Ruling::default(),
        scope: Scope {
            folders: vec![cwd.to_string_lossy().into_owned()],
            ..Scope::default()
        },
        planned: Planned::default(),
        program: None,
        depth: 0,
        steps: 0,
    };
    if text.len() > MAX_BYTES {
        reader.ask(
            ConcernKind::Unreadable,
            "The command is longer than the limit of 1 MiB. Split it up.",
        );
    } else {
        reader.script(
            &anteroom_base::split_bom(text).1.replace("\r\n", "\n"),
            None,
        );
    }
    if reader.steps > MAX_STEPS {
        let reason = format!(
            "The command nests more than {MAX_DEPTH} deep or has more than {MAX_STEPS} parts. Split it up."
        );
        reader.ask(ConcernKind::Unreadable, reason);
    }
    reader.ruling
}

/// Follows a command from left to right, as a shell would.
struct Reader<'a> {
    site: &'a Site,
    ruling: Ruling,
    scope: Scope,
    planned: Planned,
    /// The program whose invocation is being read.
    program: Option<String>,
    depth: usize,
    steps: usize,
}

/// What a subshell gets a copy of.
#[derive(Clone, Default)]
struct Scope {
    /// Every folder that the shell may be in by now, the likeliest first.
    folders: Vec<String>,
    variables: BTreeMap<String, Word>,
    /// The bodies of functions and aliases.
    functions: BTreeMap<String, String>,
    /// Whether commands or their system calls are printed as they run.
    tracing: bool,
}

/// The text that a command reads or prints, where that can be told.
type Stream = Option<Word>;

impl Reader<'_> {
    fn judge_write(&self, path: &Path, content: &Content) -> Option<Concern> {
        self.site.judge_write(path, content, &self.planned)
    }

    fn note(&mut self, concern: Option<Concern>) {
        let program = &self.program;
        self.ruling.extend(concern.map(|concern| Concern {
            program: program.clone(),
            ..concern
        }));
    }

    fn ask(&mut self, kind: ConcernKind, reason: impl Into<String>) {
        // In the sandbox, whatever such a command turns out to write or run is judged by its effect.
        let is_contained = self.site.setting == Setting::ConfinedRun
            && matches!(
                kind,
                ConcernKind::Unresolved | ConcernKind::Runs | ConcernKind::Unreadable
            );
        self.note((!is_contained).then(|| Concern::new(Decision::Ask, kind, reason.into())));
    }

    fn deny(&mut self, kind: ConcernKind, reason: String) {
        self.note(Some(Concern::new(Decision::Deny, kind, reason)));
    }

    /// Returns the program, as a reason names it.
    fn program_label(&self) -> String {
        self.program
            .as_ref()
            .map_or_else(|| "The command".to_owned(), |name| format!("`{name}`"))
    }

    /// Runs `read` one level down, unless a limit is reached, after which nothing more is read.
    fn deeper<T: Default>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        self.steps += 1;
        if self.depth >= MAX_DEPTH || self.steps > MAX_STEPS {
            self.steps = MAX_STEPS + 1;
            return T::default();
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    fn in_subshell<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        let value = read(self);
        self.scope = outer;
        value
    }
}
