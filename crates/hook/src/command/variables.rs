//! The shell's own state: variables, the current folder, and the commands that change them.

use std::env;
use std::path::Path;

use anteroom_surfaces::{Effect, Kind, effect_of};

use super::files::Mode;
use super::word::{UNKNOWN, Word};
use super::{Reader, WORDS, secrets};
use crate::ConcernKind;

/// With more candidates than this, the folder is unknown.
const MAX_FOLDERS: usize = 16;

impl Reader<'_> {
    pub(super) fn variable(&self, name: &str) -> Word {
        let inherited = || match name {
            "PWD" => Some(self.scope.folders[0].clone()),
            "HOME" => Some(self.site.dirs.home.to_string_lossy().into_owned()),
            "$" | "RANDOM" => Some("1".to_owned()),
            // A credential is never read, so that no reason can show one.
            _ if secrets::names_secret(name) || name == "OLDPWD" => None,
            _ => env::var(name).ok(),
        };
        let inherited = || {
            inherited().map_or_else(Word::unknown, |text| Word {
                inherited: true,
                ..Word::new(text)
            })
        };
        self.scope
            .variables
            .get(name)
            .cloned()
            .unwrap_or_else(inherited)
    }

    pub(super) fn is_set(&self, name: &str) -> bool {
        self.scope.variables.contains_key(name) || self.variable(name).is_known()
    }

    /// Takes a word of the form `NAME=value` as an assignment, and says whether it was one.
    pub(super) fn assign_from(&mut self, word: &Word) -> bool {
        let is_name = |name: &&str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let name = word
            .text
            .split_once('=')
            .map(|(name, _)| name)
            .filter(is_name);
        name.map(|name| self.assign(name, word.after(name.len() + 1)))
            .is_some()
    }

    pub(super) fn assign(&mut self, name: &str, value: Word) {
        self.check_assigned(name, &value);
        let is_off = matches!(value.text.as_str(), "" | "0" | "/dev/null");
        match effect_of(name, &value.text) {
            // `LESSOPEN` starts with a bar.
            Some(Effect::Runs) => {
                self.runs(
                    &format!("The variable {name}"),
                    &value.with_text(value.text.trim_start_matches('|')),
                );
            }
            Some(Effect::Loads) => {
                let reason = format!(
                    "The variable {name} makes programs load code or settings that cannot be judged here. Leave it out."
                );
                self.ask(ConcernKind::Runs, reason);
            }
            None => {}
        }
        if !is_off && WORDS.writing_variables.has(name) {
            self.write_text(&value, None, Mode::Append);
        }
        if !is_off && WORDS.tracing_variables.has(name) {
            self.ask_about_tracing(name);
        }
        self.scope.variables.insert(name.to_owned(), value);
    }

    /// Sets `$1` and its kin, for a function or a script.
    pub(super) fn set_parameters(&mut self, words: &[Word]) {
        self.scope
            .variables
            .retain(|name, _| name.parse::<u8>().is_err());
        self.scope.variables.extend(
            words
                .iter()
                .take(9)
                .enumerate()
                .map(|(at, word)| ((at + 1).to_string(), word.clone())),
        );
        let all = if let [only] = words {
            only.clone()
        } else {
            Word::unknown()
        };
        self.scope
            .variables
            .extend(["@", "*"].map(|name| (name.to_owned(), all.clone())));
    }

    /// Follows a command of the shell's own that changes its state, and says whether it was one.
    pub(super) fn change_state(&mut self, name: &str, arguments: &[Word]) -> bool {
        let mut operands = arguments
            .iter()
            .filter(|word| !word.text.starts_with('-') || word.text == "-");
        match name {
            "cd" | "pushd" | "popd" => {
                let back = self.variable("OLDPWD");
                let target = match operands.next() {
                    Some(target) if target.text != "-" => target.clone(),
                    None if name == "cd" => self.variable("HOME"),
                    _ => back,
                };
                self.scope
                    .variables
                    .insert("OLDPWD".into(), self.variable("PWD"));
                self.change_folder(&target);
            }
            "read" | "mapfile" | "readarray" | "getopts" => {
                self.scope
                    .variables
                    .extend(operands.map(|name| (name.text.clone(), Word::unknown())));
            }
            "printf" if arguments.first().is_some_and(|first| first.text == "-v") => {
                operands
                    .next()
                    .into_iter()
                    .for_each(|name| self.assign(&name.text, Word::unknown()));
            }
            "export" => operands.for_each(|word| _ = self.assign_from(word)),
            "alias" => {
                for (name, body) in operands.filter_map(|word| word.text.split_once('=')) {
                    self.scope
                        .functions
                        .insert(name.to_owned(), format!("{body} \"$@\""));
                }
            }
            "set" => {
                let has = |sign| {
                    arguments
                        .iter()
                        .any(|word| word.text.starts_with(sign) && word.text.contains('x'))
                };
                self.scope.tracing = (self.scope.tracing || has('-') || has('x')) && !has('+');
            }
            _ => return false,
        }
        true
    }

    pub(super) fn change_folder(&mut self, target: &Word) {
        let before = std::mem::take(&mut self.scope.folders);
        self.may_be_in(
            before
                .iter()
                .map(|folder| join(folder, &target.text))
                .collect(),
        );
        // A failed `cd` leaves the shell where it was.
        if target.is_known()
            && !Path::new(&self.scope.folders[0]).is_dir()
            && !self.has_made(&self.scope.folders[0])
        {
            self.may_be_in(before);
        }
    }

    pub(super) fn may_be_in(&mut self, folders: Vec<String>) {
        for folder in folders {
            if !self.scope.folders.contains(&folder) {
                self.scope.folders.push(folder);
            }
        }
        if self.scope.folders.len() > MAX_FOLDERS {
            self.scope.folders.truncate(MAX_FOLDERS - 1);
            self.scope.folders.push(UNKNOWN.into());
        }
    }

    /// Asks where the command has put a folder on `PATH` that shadows a well-known program.
    pub(super) fn check_search_path(&mut self, name: &str) {
        let (Some(path), inherited) = (
            self.scope.variables.get("PATH"),
            env::var("PATH").unwrap_or_default(),
        ) else {
            return;
        };
        let added = path
            .text
            .split(':')
            .filter(|folder| !inherited.split(':').any(|old| old == *folder));
        let shadows = |folder: &str| {
            let file = self.path(&Word::new(format!("{folder}/{name}")));
            let is_environment = || {
                self.site
                    .listed_surface(&file, Kind::File)
                    .is_some_and(|surface| surface.unit.is_some())
            };
            let is_agents =
                file.starts_with(&self.site.workspace) || file.starts_with(env::temp_dir());
            matches!(folder, "" | ".")
                || is_agents
                    && (file.is_file() || self.planned.files.contains_key(&file))
                    && !is_environment()
        };
        if added.into_iter().any(shadows) {
            let reason = format!(
                "With this PATH, `{name}` may be another program than the usual one. Leave PATH as it is, or name the program by its path."
            );
            self.ask(ConcernKind::Runs, reason);
        }
    }
}

/// A target that starts with unknown text may be absolute.
pub(super) fn join(folder: &str, target: &str) -> String {
    if target.starts_with(['/', UNKNOWN]) {
        target.to_owned()
    } else {
        format!("{folder}/{target}")
    }
}
