//! A process and those above it: which agent each is, and which script it runs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use anteroom_base::Escaped;
use anteroom_policy::agents::Agent;
use bstr::ByteSlice;
use jiff::Timestamp;
use serde::Serialize;

use crate::Environment;
use crate::sources::Site;
use crate::system::{self, Command, ProcessFacts};

const SHELLS: [&str; 10] = [
    "sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh",
];
const INTERPRETERS: [&str; 7] = ["python", "node", "nodejs", "bun", "deno", "ruby", "perl"];

/// A process as a report shows it: never with its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Process {
    pub pid: u32,
    pub name: String,
    pub user: String,
    /// The file that it interprets, if it is a shell or the like.
    #[serde(serialize_with = "crate::as_shown_if_any")]
    pub script: Option<PathBuf>,
    pub started: Option<Timestamp>,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no process {0}; it may have ended, or belong to another pid namespace")]
pub struct NoProcess(pub u32);

/// A process with what must not be shown.
pub(crate) struct Inspected {
    pub process: Process,
    pub facts: ProcessFacts,
}

impl Inspected {
    pub fn of(pid: u32) -> Result<Self, NoProcess> {
        let facts = system::facts(pid).ok_or(NoProcess(pid))?;
        let process = Process {
            pid,
            // A program can retitle itself with its arguments.
            name: Escaped::new(facts.command.name.split_str(" ").next().unwrap_or_default())
                .to_string(),
            user: user_name(facts.uid),
            script: None,
            started: facts.started,
        };
        let mut inspected = Self { process, facts };
        inspected.process.script = inspected.script();
        Ok(inspected)
    }

    /// Returns the process, then its parent, and so on up.
    pub fn chain(pid: u32) -> Result<Vec<Self>, NoProcess> {
        // A "parent" that started later has only been given a dead one's pid.
        let parent = |Self { facts: child, .. }: &Self| {
            let parent = Some(child.parent).filter(|pid| *pid != 0)?;
            Self::of(parent)
                .ok()
                .filter(|parent| parent.facts.start_time <= child.start_time)
        };
        Ok(std::iter::successors(Some(Self::of(pid)?), parent).collect())
    }

    /// Returns the process's environment, or `None` if it cannot be read.
    pub fn environment(&self) -> Option<&Environment> {
        self.facts.environment.as_ref().ok()
    }

    /// Returns where its files are. `home` serves when its environment names none.
    pub fn site(&self, home: &Path) -> Site {
        let environment = self.environment().cloned().unwrap_or_default();
        let home = environment
            .get("HOME")
            .map(Path::new)
            .filter(|it| it.is_absolute())
            .unwrap_or(home)
            .to_owned();
        let cwd = self.facts.cwd.clone().unwrap_or_else(|| home.clone());
        Site::new(
            self.facts.root.clone(),
            home,
            cwd,
            environment,
            self.facts.unit.clone(),
        )
    }

    pub fn is_shell(&self) -> bool {
        self.facts
            .command
            .arguments
            .first()
            .is_some_and(|program| is_shell(file_name(program)))
    }

    /// Returns the `TEXT` of `sh -c TEXT`.
    pub fn shell_command(&self) -> Option<&[u8]> {
        let is_option = |word: &&Vec<u8>| word.starts_with(b"-");
        if !self.is_shell() {
            return None;
        }
        let words = self.facts.command.arguments.get(1..)?;
        let mut options = words.iter().take_while(is_option);
        options.find(|word| !word.starts_with(b"--") && word.contains(&b'c'))?;
        words
            .iter()
            .find(|word| !is_option(word))
            .map(Vec::as_slice)
    }

    /// Returns the agent that this process is.
    pub fn agent<'a>(&self, agents: &'a [Agent]) -> Option<&'a Agent> {
        agent_among(&self.facts.command, agents)
    }

    fn script(&self) -> Option<PathBuf> {
        let ProcessFacts {
            command,
            cwd,
            root,
            open_scripts,
            ..
        } = &self.facts;
        if !is_interpreter(command.arguments.first()?) || self.shell_command().is_some() {
            return None;
        }
        let operands = command.arguments[1..]
            .iter()
            .filter(|word| !word.starts_with(b"-"));
        let folders = [
            cwd.as_deref(),
            self.environment()
                .and_then(|it| it.get("PWD"))
                .map(Path::new),
        ];
        // The second operand is the script after an option with a value, as in `bash -o errexit FILE`.
        operands
            .take(2)
            .map(|word| Path::new(OsStr::from_bytes(word)))
            .find_map(|named| {
                // The open file is right even after the script has changed its folder.
                let held = open_scripts
                    .iter()
                    .filter(|path| path.file_name() == named.file_name())
                    .cloned();
                let mut candidates =
                    held.chain(folders.iter().flatten().map(|folder| folder.join(named)));
                let outside = |path: PathBuf| Some(root.join(path.strip_prefix("/").ok()?));
                candidates.find_map(|path| outside(path).filter(|path| path.is_file()))
            })
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (pid {})", self.name, self.pid)
    }
}

/// Returns the pids of every process that is one of `agents`.
pub fn running_agents(agents: &[Agent]) -> io::Result<Vec<u32>> {
    let commands = system::commands()?.into_iter();
    Ok(commands
        .filter(|command| agent_among(command, agents).is_some())
        .map(|it| it.pid)
        .collect())
}

pub(crate) fn user_name(uid: Option<u32>) -> String {
    let Some(uid) = uid else {
        return "an unknown user".to_owned();
    };
    uzers::get_user_by_uid(uid).map_or(format!("uid {uid}"), |user| {
        Escaped::path(user.name()).to_string()
    })
}

/// Returns true if `name` is that of a shell. A login shell's name starts with `-`.
pub(crate) fn is_shell(name: &[u8]) -> bool {
    SHELLS
        .iter()
        .any(|shell| shell.as_bytes() == name.strip_prefix(b"-").unwrap_or(name))
}

fn is_interpreter(program: &[u8]) -> bool {
    let name = file_name(program).trim_end_with(|c| c.is_ascii_digit() || c == '.');
    is_shell(name)
        || INTERPRETERS
            .iter()
            .any(|interpreter| interpreter.as_bytes() == name)
}

fn agent_among<'a>(
    Command {
        name, arguments, ..
    }: &Command,
    agents: &'a [Agent],
) -> Option<&'a Agent> {
    // An agent that is a script runs as `node /usr/bin/gemini`.
    let (program, rest) = arguments.split_first()?;
    let script = if is_interpreter(program) {
        rest.iter().find(|word| !word.starts_with(b"-"))
    } else {
        None
    };
    let names = [
        &name[..],
        file_name(program),
        script.map_or(b"", |script| file_name(script)),
    ];
    let stems = names.map(|name| name.split_str(".").next().unwrap_or(name));
    let is_it = |program: &String| {
        names.contains(&program.as_bytes()) || stems.contains(&program.as_bytes())
    };
    agents
        .iter()
        .find(|agent| agent.profile.programs.iter().any(is_it))
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit_str("/").next().unwrap_or(path)
}
