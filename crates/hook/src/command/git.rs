//! Git's settings: those that a command makes, and those that it would run under.

use std::path::{Path, PathBuf};

use anteroom_surfaces::{Tree, is_git_dir};

use super::invoke::Invocation;
use super::word::{UNKNOWN, Word};
use super::{List, Reader, WORDS};
use crate::ConcernKind;
use crate::site::{Content, Disk, read_small};

/// Git's own limit.
const MAX_INCLUDE_DEPTH: usize = 10;
const MAX_SETTINGS: usize = 10_000;

struct Entry {
    /// In lower case.
    key: String,
    value: String,
}

impl Reader<'_> {
    pub(super) fn repository_root(&self) -> PathBuf {
        let folder = self.path(&Word::new("."));
        folder
            .ancestors()
            .find(|folder| Disk(folder).has(".git".as_ref()))
            .unwrap_or(&self.site.workspace)
            .to_owned()
    }

    /// Judges what the repository's settings add to a git command, and says whether its verb is an alias.
    /// The person's global settings are theirs, so only aliases are taken from there.
    pub(super) fn check_git(&mut self, call: &Invocation<'_>, is_listed: bool) -> bool {
        let Some((verb, rest)) = call.arguments.operands.split_first() else {
            return false;
        };
        let file = self.git_config_file(call.arguments.value(&["--git-dir"]));
        let mut entries = Vec::new();
        self.read_settings(&file, 0, &mut entries);
        let is_given = |words: &List| {
            words.has(&verb.text)
                || rest
                    .iter()
                    .any(|word| word.text.starts_with("--") && words.has(&word.text))
        };
        for Entry { key, value } in &entries {
            let fires = WORDS
                .git_program_keys
                .iter()
                .any(|set| set.keys.has(key) && is_given(&set.with));
            let is_off = key.starts_with("diff.")
                && rest.iter().any(|word| {
                    word.text
                        == if key.ends_with("textconv") {
                            "--no-textconv"
                        } else {
                            "--no-ext-diff"
                        }
                });
            if fires
                && !is_off
                && !matches!(value.as_str(), "yes" | "no" | "on" | "off" | "0" | "1")
            {
                let what = format!("The setting {key} of {}", self.site.shown(&file).display());
                self.runs(&what, &Word::new(value.trim_start_matches('!')));
            }
        }
        let mark = format!("running git {}", verb.text);
        if is_listed || self.scope.variables.contains_key(&mark) {
            return false;
        }
        let mut all = Vec::new();
        self.site
            .dirs
            .git_configs()
            .iter()
            .for_each(|file| self.read_settings(file, 0, &mut all));
        let key = format!("alias.{}", verb.text.to_lowercase());
        let Some(Entry { value, .. }) = all
            .into_iter()
            .chain(entries)
            .rfind(|entry| entry.key == key)
        else {
            return false;
        };
        let quoted = rest.iter().map(|word| {
            format!(
                " '{}'",
                word.text.replace('\'', r"'\''").replace(UNKNOWN, "'\0'")
            )
        });
        let text = value
            .strip_prefix('!')
            .map_or_else(|| format!("git {value}"), str::to_owned)
            + &quoted.collect::<String>();
        self.in_subshell(|reader| {
            reader.scope.variables.insert(mark, Word::default());
            reader.script(&text, call.input.clone())
        });
        true
    }

    /// Judges a setting that is given as `git -c KEY=VALUE`.
    pub(super) fn check_git_setting(&mut self, setting: &Word) {
        let (key, value) = setting
            .text
            .split_once('=')
            .unwrap_or((&setting.text, "true"));
        let (lower, what) = (
            key.to_lowercase(),
            format!("The git setting {}", key.replace(UNKNOWN, "…")),
        );
        if WORDS
            .git_program_keys
            .iter()
            .any(|set| set.keys.has(&lower))
        {
            return self.runs(&what, &Word::new(value.trim_start_matches('!')));
        }
        if lower.starts_with("alias.") {
            let text = value
                .strip_prefix('!')
                .map_or_else(|| format!("git {value}"), str::to_owned);
            return self.runs(&what, &Word::new(text));
        }
        let change = Content::Keys {
            before: Vec::new(),
            after: as_file(key, value),
        };
        if !WORDS.git_passing_keys.has(&lower)
            && self
                .judge_write(&self.site.workspace.join(".git/config"), &change)
                .is_some()
        {
            self.ask(
                ConcernKind::Runs,
                format!("{what} is not known to be harmless, and some settings run programs. Leave it out."),
            );
        }
    }

    pub(super) fn check_git_config(&mut self, call: &Invocation<'_>) {
        let arguments = &call.arguments;
        let operands: Vec<_> = call
            .operands()
            .iter()
            .map(|word| word.text.as_str())
            .collect();
        let removal = |key| Content::Keys {
            before: as_file(key, "false"),
            after: Vec::new(),
        };
        let content = match operands.as_slice() {
            _ if arguments.has(&["-e", "--edit", "--rename-section"]) => Content::Unknown,
            ["edit" | "rename-section", ..] => Content::Unknown,
            ["get" | "list", ..] | [] => return,
            ["remove-section", section] => removal(&format!("{section}.url")),
            [section] if arguments.has(&["--remove-section"]) => removal(&format!("{section}.url")),
            ["unset", key, ..] => removal(key),
            [key, ..] if arguments.has(&["--unset", "--unset-all"]) => removal(key),
            ["set", key, value, ..] | [key, value, ..] => Content::Keys {
                before: Vec::new(),
                after: as_file(key, value),
            },
            [_] => return,
        };
        let file = match arguments.values(&call.program.source).last() {
            Some(file) => return self.write(file, content),
            None if arguments.has(&["--global"]) => self.site.dirs.home.join(".gitconfig"),
            None if arguments.has(&["--system"]) => "/etc/gitconfig".into(),
            None => self.git_config_file(None),
        };
        self.write(&Word::new(file.to_string_lossy()), content);
    }

    pub(super) fn check_git_remote(&mut self, operands: &[Word]) {
        if let [name, url, ..] = operands {
            let after = as_file(&format!("remote.{}.url", name.text), &url.text);
            self.write(
                &Word::new(self.git_config_file(None).to_string_lossy()),
                Content::Keys {
                    before: Vec::new(),
                    after,
                },
            );
        }
    }

    /// Returns the config file of the repository that git would use. Git takes the nearest folder
    /// that has a `.git`, or is shaped like one.
    fn git_config_file(&self, named: Option<&Word>) -> PathBuf {
        let folder = self.path(&Word::new("."));
        let found = || {
            folder.ancestors().find_map(|folder| {
                let dot_git = folder.join(".git");
                let is_bare = || is_git_dir(&Disk(folder), "".as_ref()).then(|| folder.to_owned());
                if dot_git.exists() {
                    Some(pointed_to(&dot_git, "gitdir: ").unwrap_or(dot_git))
                } else {
                    is_bare()
                }
            })
        };
        let named = named
            .or(self.scope.variables.get("GIT_DIR"))
            .map(|word| self.path(word));
        let git_dir = named.or_else(found).unwrap_or_else(|| folder.join(".git"));
        pointed_to(&git_dir.join("commondir"), "")
            .unwrap_or(git_dir)
            .join("config")
    }

    /// Collects the settings of a git config file and of what it includes. Every conditional
    /// include is taken to apply.
    fn read_settings(&self, file: &Path, depth: usize, entries: &mut Vec<Entry>) {
        let Some(content) = read_small(file).filter(|_| depth <= MAX_INCLUDE_DEPTH) else {
            return;
        };
        let origin = gix::config::file::Metadata::api();
        // Git refuses to run with a file that does not parse.
        let Ok(settings) =
            gix::config::File::from_bytes_no_includes(&content, origin, Default::default())
        else {
            return;
        };
        for section in settings.sections() {
            let (header, body) = (section.header(), section.body());
            let subsection = header
                .subsection_name()
                .map(|name| format!(".{name}"))
                .unwrap_or_default();
            for name in body.value_names() {
                let key = format!("{}{subsection}.{name}", header.name()).to_lowercase();
                for value in body.values(&name).iter().map(ToString::to_string) {
                    if entries.len() >= MAX_SETTINGS {
                        return;
                    }
                    entries.push(Entry {
                        key: key.clone(),
                        value: value.clone(),
                    });
                    if key.starts_with("include") && key.ends_with(".path") {
                        let included = value.strip_prefix("~/").map_or_else(
                            || file.with_file_name(&value),
                            |below| self.site.dirs.home.join(below),
                        );
                        self.read_settings(&included, depth + 1, entries);
                    }
                }
            }
        }
    }
}

fn pointed_to(file: &Path, start: &str) -> Option<PathBuf> {
    let text = String::from_utf8(read_small(file)?).ok()?;
    Some(file.with_file_name(text.strip_prefix(start)?.trim_end()))
}

/// Returns a config file with this one setting. An unknown part of the key makes a file that does
/// not parse.
fn as_file(key: &str, value: &str) -> Vec<u8> {
    let quote = |text: &str| {
        format!(
            "\"{}\"",
            text.replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n")
                .replace(UNKNOWN, "unknown")
        )
    };
    let (section, name) = key.rsplit_once('.').unwrap_or(("", key));
    let header = section
        .split_once('.')
        .map_or(section.to_owned(), |(section, subsection)| {
            format!("{section} {}", quote(subsection))
        });
    format!("[{header}]\n\t{name} = {}\n", quote(value)).into_bytes()
}
