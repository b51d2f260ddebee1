//! What a surface names, and so makes the host run too.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::judge::{Entries, Format, pointer_target, strings};
use super::words::WORDS;
use super::{Follow, Judge, Surface, Tree};

/// A path is joined to the folder that it is read from, but not resolved: it may hold `..`, start
/// with `~`, or be absolute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reference {
    Script(PathBuf),
    /// A folder of hooks, or one that is put on `PATH`.
    Programs(PathBuf),
    GitConfig(PathBuf),
    GitDir(PathBuf),
    /// A script of `package.json`.
    PackageScript(String),
}

impl Surface {
    /// Returns true if [`references`] can find anything in it.
    pub(super) fn names_others(&self) -> bool {
        let format = self.rule.judge().map(|judge| judge.format);
        self.rule.follow.is_some() || matches!(format, Some(Format::Gitfile | Format::Commondir))
    }
}

/// Returns true if a script's name suggests shell. Only shell is read for further names: in other
/// languages any word could pass for one.
pub(crate) fn is_shell(script: &Path) -> bool {
    script
        .extension()
        .is_none_or(|extension| extension.as_encoded_bytes().ends_with(b"sh"))
}

/// Returns the references in the surface at `path`.
pub fn references(
    surface: &Surface,
    path: &Path,
    content: &[u8],
    tree: &dyn Tree,
) -> Vec<Reference> {
    let judge = surface.rule.judge();
    if let Some(format @ (Format::Gitfile | Format::Commondir)) = judge.map(|judge| judge.format) {
        return pointer_target(format, path, content)
            .map(Reference::GitDir)
            .into_iter()
            .collect();
    }
    let Some(follow) = surface.rule.follow else {
        return Vec::new();
    };
    let mut reader = Reader::new(surface, path, follow);
    match judge.and_then(|judge| Some((judge, judge.entries(Some(content))?))) {
        Some((judge, entries)) => reader.read_keys(judge, &entries, path, tree),
        None => reader.read_commands(&String::from_utf8_lossy(content)),
    }
    reader.found
}

/// Returns the references in each script of the `package.json` at `path`, by the script's name.
pub(crate) fn package_script_references(
    surface: &Surface,
    path: &Path,
    content: &[u8],
) -> Vec<(String, Vec<Reference>)> {
    let entries = surface
        .rule
        .judge()
        .and_then(|judge| judge.entries(Some(content)))
        .unwrap_or_default();
    let scripts = entries.iter().filter_map(|(key, command)| {
        let [table, name] = key.0.as_slice() else {
            return None;
        };
        let mut reader = Reader::new(surface, path, Follow::Commands);
        reader.read_commands(command.as_str().filter(|_| table == "scripts")?);
        Some((name.clone(), reader.found))
    });
    scripts.collect()
}

struct Reader {
    follow: Follow,
    folder: PathBuf,
    /// The folder from which the consumer runs commands.
    project: PathBuf,
    /// Git runs the hooks of a push that it receives from here.
    git_dir: Option<PathBuf>,
    found: Vec<Reference>,
}

impl Reader {
    fn new(surface: &Surface, path: &Path, follow: Follow) -> Self {
        let project = surface
            .base
            .iter()
            .take_while(|name| *name != ".git")
            .collect();
        let git_dir = surface
            .rule
            .is_within_git_dir()
            .then(|| surface.base.clone());
        Self {
            follow,
            folder: path.parent().unwrap_or(path).to_owned(),
            project,
            git_dir,
            found: Vec::new(),
        }
    }

    fn read_keys(&mut self, judge: &Judge, entries: &Entries, path: &Path, tree: &dyn Tree) {
        for (key, value) in entries
            .iter()
            .filter(|(key, value)| !judge.is_inert(key, Some(value), path, tree))
        {
            let names: Vec<&str> = key.0.iter().map(String::as_str).collect();
            for text in strings(value) {
                // Whether `:(optional)` is a prefix or a part of the name depends on git's version.
                let spellings = || {
                    [text.as_str()]
                        .into_iter()
                        .chain(text.strip_prefix(":(optional)"))
                };
                let from = |folder: &Path| -> Vec<PathBuf> {
                    spellings()
                        .map(|path| {
                            if path.starts_with('~') {
                                path.into()
                            } else {
                                folder.join(path)
                            }
                        })
                        .collect()
                };
                match (judge.format, names.as_slice()) {
                    (Format::GitConfig, ["include", "path"] | ["includeif", _, "path"]) => {
                        self.found
                            .extend(from(&self.folder).into_iter().map(Reference::GitConfig));
                    }
                    (Format::GitConfig, ["core", "hookspath"]) => {
                        self.found
                            .extend(from(&self.project).into_iter().map(Reference::Programs));
                    }
                    _ => self.read_commands(text.trim_start_matches('!')),
                }
            }
        }
    }

    /// Reads shell, or the YAML or JSON around it, as loose words. It errs towards naming too much.
    fn read_commands(&mut self, text: &str) {
        // A variable before a slash nearly always stands for the project or the script's own folder.
        static FOLDER_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(\$\([^()\n]*\)|\$\{[^}\n]*\}+|\$[A-Za-z_0-9]+|`[^`\n]*`)/")
                .expect("a valid pattern")
        });
        let text = text.replace("\\\"", "").replace(['"', '\''], "");
        let text = FOLDER_VARIABLE.replace_all(&text, "./");
        // An argument list in JSON or YAML has one word on each line.
        let mut after_interpreter = false;
        for line in text
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'))
        {
            for command in line.split([';', '&', '|', '(', ')', '`']) {
                self.read_command(command, &mut after_interpreter);
            }
        }
    }

    fn read_command(&mut self, command: &str, after_interpreter: &mut bool) {
        let words = command.split(|c: char| c.is_whitespace() || ",[]{}".contains(c));
        let words = words
            .map(|word| word.trim_end_matches(':'))
            .filter(|word| !word.is_empty());
        let (mut at_start, mut after_manager, mut after_adder) = (true, false, false);
        for word in words.filter(|word| !word.starts_with('-') || *word == "-") {
            // Compact JSON leaves `command:./x.sh` in one piece.
            let (key, value) = word.split_once(':').unwrap_or(("", word));
            let (word, keyed) = if WORDS.launchers.matches(key) {
                (value, true)
            } else {
                (word, false)
            };
            at_start |= keyed;
            let program = word.rsplit('/').next().unwrap_or(word);
            if WORDS.launchers.matches(word) || word.contains('=') {
                at_start = true;
                continue;
            }
            if after_adder {
                self.found
                    .push(Reference::Programs(self.project.join(word)));
            } else if after_manager && self.follow == Follow::Commands {
                let script = if word == "t" { "test" } else { word };
                let forms = ["", "pre", "post"]
                    .map(|prefix| Reference::PackageScript(format!("{prefix}{script}")));
                self.found.extend(forms);
            }
            // An item of a YAML list is as often a path filter as a command.
            let is_listed =
                command.trim().strip_prefix("- ") == Some(word) && !word.starts_with("./");
            let runs = at_start && !is_listed || *after_interpreter;
            let looks_runnable =
                WORDS.other_scripts.matches(word) || word.contains('/') && !program.contains('.');
            let sourced = *after_interpreter
                && (word.contains('/') || word.starts_with('.') && word.len() > 2);
            if WORDS.shell_scripts.matches(word) || runs && looks_runnable || sourced {
                self.name_script(word);
            }
            if let Some(files) = WORDS
                .task_files
                .get(word)
                .filter(|_| at_start && self.follow == Follow::Commands)
            {
                self.found.extend(
                    files
                        .iter()
                        .map(|file| Reference::Script(self.project.join(file))),
                );
            }
            after_manager |= WORDS.package_managers.matches(program);
            after_adder |= WORDS.path_adders.matches(word);
            // A dot is `source` only where a command starts.
            *after_interpreter = WORDS.interpreters.matches(program) && (at_start || word != ".");
            at_start = false;
        }
    }

    fn name_script(&mut self, word: &str) {
        if word.contains(['*', '$', ':', '<', '>', '@']) || word.ends_with('/') {
            return;
        }
        self.found.push(Reference::Script(self.project.join(word)));
        let others = [&self.folder]
            .into_iter()
            .chain(&self.git_dir)
            .filter(|folder| **folder != self.project);
        self.found
            .extend(others.map(|folder| Reference::Script(folder.join(word))));
    }
}
