//! Programs that take a script: shells, interpreters, `sed`, `awk` and package managers.

use std::sync::LazyLock;

use anteroom_surfaces::Decision;

use regex::Regex;

use super::data::Operands;
use super::invoke::Invocation;
use super::word::{UNKNOWN, Word};
use super::{Reader, Stream, WORDS};
use crate::site::Content;
use crate::{ConcernKind, Ruling};

/// A longer word in inline code is no path.
const MAX_PATH_BYTES: usize = 255;

impl Reader<'_> {
    pub(super) fn shell(&mut self, call: &Invocation<'_>) -> Stream {
        let (arguments, operands) = (&call.arguments, call.operands());
        let is_sourced = matches!(self.program.as_deref(), Some("source" | "."));
        let outer = self.scope.clone();
        self.scope.tracing |= arguments.has_any(&call.program.traces);
        let output = match operands
            .split_first()
            .filter(|(first, _)| first.text != "-" && !arguments.has(&["-s"]))
        {
            Some((text, rest)) if arguments.has(&["-c"]) => {
                self.set_parameters(rest.get(1..).unwrap_or_default());
                self.shell_text(text, call.input.clone())
            }
            Some((file, rest)) => {
                self.run_if_just_written(file, rest);
                None
            }
            None => call
                .input
                .as_ref()
                .and_then(|text| self.shell_text(text, None)),
        };
        if !is_sourced {
            self.scope = outer;
        }
        output
    }

    pub(super) fn shell_text(&mut self, text: &Word, input: Stream) -> Stream {
        if text.text.trim().chars().eq([UNKNOWN]) {
            self.ask_what_runs();
            return None;
        }
        self.script(&text.text, input)
    }

    /// Judges a script that the same command has written. A script that is already on the disk is
    /// ordinary source, and is not read.
    pub(super) fn run_if_just_written(&mut self, file: &Word, parameters: &[Word]) {
        let path = self.path(file);
        match self.planned.files.get(&path).cloned() {
            Some(Content::Known(text)) => {
                let text = String::from_utf8_lossy(&text);
                if text
                    .lines()
                    .next()
                    .is_none_or(|first| !first.starts_with("#!") || first.contains("sh"))
                {
                    self.in_subshell(|reader| {
                        reader.set_parameters(parameters);
                        reader.script(&text, None)
                    });
                }
            }
            Some(Content::Unknown) if path.starts_with("/dev/fd") => self.ask_what_runs(),
            _ => {}
        }
    }

    fn ask_what_runs(&mut self) {
        let reason = format!(
            "{} runs text that cannot be read in advance. Save it to a file and read it first, or write the commands out.",
            self.program_label()
        );
        self.ask(ConcernKind::Unresolved, reason);
    }

    /// Judges an interpreter's inline code. Another language is not parsed. Its inline code asks if
    /// it both writes and names a surface.
    pub(super) fn check_code(&mut self, call: &Invocation<'_>) {
        let (
            Invocation {
                program, arguments, ..
            },
            operands,
        ) = (call, call.operands());
        if let Some(module) = arguments.values(&program.source).next() {
            // A module, as in `python -m pytest`, takes the arguments of the program of its name.
            let rest = call
                .words
                .iter()
                .skip_while(|word| !word.text.ends_with(&module.text))
                .skip(1);
            self.invoke(
                &[module]
                    .into_iter()
                    .chain(rest)
                    .cloned()
                    .collect::<Vec<_>>(),
                call.input.clone(),
            );
            return;
        }
        let mut code: Vec<_> = arguments.values(&program.code).cloned().collect();
        let has_script = operands.first().is_some_and(|first| first.text != "-");
        self.edit_in_place(
            call,
            operands
                .get(usize::from(code.is_empty())..)
                .unwrap_or_default(),
        );
        if code.is_empty() && !has_script {
            code.extend(call.input.clone());
        }
        for code in code {
            self.check_socket(&code);
            if code.text.chars().eq([UNKNOWN]) {
                self.ask_what_runs();
            } else if WORDS.writing_calls.occurs_in(&code.text) {
                let quoted = code
                    .text
                    .split(['"', '\'', '`'])
                    .skip(1)
                    .map(|text| text.trim_start_matches(['>', ' ']));
                let is_path = |text: &&str| {
                    text.len() <= MAX_PATH_BYTES
                        && text.contains(['.', '/'])
                        && !text.contains(['(', ')', '\n'])
                };
                let home = self.variable("HOME").text;
                for text in quoted.filter(is_path).flat_map(str::split_whitespace) {
                    self.deeper(|reader| {
                        reader.may_write(
                            &text
                                .strip_prefix('~')
                                .map_or(text.to_owned(), |below| home.clone() + below),
                        )
                    });
                }
            }
        }
    }

    /// Judges `sed` and `awk`, whose scripts can write files and run commands.
    pub(super) fn check_filter(&mut self, call: &Invocation<'_>) {
        let (
            Invocation {
                program, arguments, ..
            },
            mut files,
        ) = (call, call.operands());
        let mut scripts: Vec<_> = arguments.values(&program.code).cloned().collect();
        scripts.extend(
            arguments
                .values(&program.source)
                .map(|file| self.read(file).unwrap_or_default()),
        );
        // BSD's `sed -i ''` and gawk's `-i inplace` have a word of their own.
        if files
            .first()
            .is_some_and(|first| matches!(first.text.as_str(), "" | "inplace"))
        {
            files = &files[1..];
        }
        if scripts.is_empty() {
            scripts.extend(files.split_off_first().cloned());
        }
        self.edit_in_place(call, files);
        for script in scripts {
            if program.operands == Operands::Sed {
                self.check_sed(&script.text)
            } else {
                self.check_awk(&script.text)
            }
        }
    }

    fn check_sed(&mut self, script: &str) {
        for command in sed_commands(script) {
            match command {
                SedCommand::Write(file) => self.write(&Word::new(file), Content::Unknown),
                SedCommand::Run(text) => self.runs(
                    "The `e` of this sed script",
                    &Word::new(if text.is_empty() { "sh" } else { text }),
                ),
            }
        }
    }

    fn check_awk(&mut self, script: &str) {
        static EFFECT: LazyLock<Regex> = LazyLock::new(|| {
            let string = r#"\s*(?:"([^"]*)")?"#;
            let print = r#"\bprintf?\b(?:"(?:\\.|[^"\\])*"|\([^()]*\)|[^;}"(|>])*"#;
            Regex::new(&format!(
                r"(?:{print}(>>?|\|)|(\bsystem\s*\(|[^|]\|\s*getline)){string}"
            ))
            .expect("a valid pattern")
        });
        if !script.contains(['>', '|']) && !script.contains("system") {
            return;
        }
        for found in EFFECT.captures_iter(script) {
            let target = found.get(3).map(|text| Word::new(text.as_str()));
            if found
                .get(1)
                .is_some_and(|operator| operator.as_str().starts_with('>'))
            {
                self.write(&target.unwrap_or_else(Word::unknown), Content::Unknown);
            } else {
                self.runs(
                    "This awk script",
                    &target.unwrap_or_else(|| Word::new("sh")),
                );
            }
        }
    }

    /// Judges a script of `package.json` that the command runs. The project's own scripts are
    /// everyday commands, so only what would be denied outright counts.
    pub(super) fn check_package_script(&mut self, call: &Invocation<'_>) {
        let mut operands = call.operands().iter().map(|word| word.text.as_str());
        let Some(name) = operands.find(|word| !matches!(*word, "run" | "run-script")) else {
            return;
        };
        let manifest = self.read(&Word::new("package.json")).unwrap_or_default();
        let manifest: serde_json::Value =
            serde_json::from_str(anteroom_base::split_bom(&manifest.text).1).unwrap_or_default();
        // A script may call itself.
        let mark = format!("running {name}");
        if self.scope.variables.contains_key(&mark) {
            return;
        }
        let outer = std::mem::take(&mut self.ruling);
        for text in ["pre", "", "post"]
            .iter()
            .filter_map(|when| manifest["scripts"][format!("{when}{name}")].as_str())
        {
            self.in_subshell(|reader| {
                reader.scope.variables.insert(mark.clone(), Word::default());
                reader.script(text, None)
            });
        }
        let inner: Ruling = std::mem::replace(&mut self.ruling, outer);
        self.ruling.extend(
            inner
                .concerns()
                .iter()
                .filter(|concern| concern.decision != Decision::Ask)
                .cloned(),
        );
    }
}

enum SedCommand<'a> {
    Write(&'a str),
    Run(&'a str),
}

/// Skips over addresses, patterns and text, to find the commands and flags that reach outside.
fn sed_commands(mut script: &str) -> Vec<SedCommand<'_>> {
    let mut found = Vec::new();
    while let Some(letter) = script.chars().next() {
        script = &script[letter.len_utf8()..];
        match letter {
            '/' => script = after_delimiter(script, '/'),
            '\\' | 's' | 'y' => {
                let Some(delimiter) = script.chars().next() else {
                    break;
                };
                script = after_delimiter(&script[delimiter.len_utf8()..], delimiter);
                if letter != '\\' {
                    script = after_delimiter(script, delimiter).trim_start_matches(|flag: char| {
                        "gpiImM".contains(flag) || flag.is_ascii_digit()
                    });
                }
            }
            'b' | 't' | 'T' | ':' => {
                script = script.split_once([';', '\n']).map_or("", |(_, rest)| rest)
            }
            'w' | 'W' | 'e' | 'a' | 'i' | 'c' | 'r' | 'R' | '#' => {
                let (line, rest) = script.split_once('\n').unwrap_or((script, ""));
                script = rest;
                match letter {
                    'w' | 'W' => found.push(SedCommand::Write(line.trim())),
                    'e' => found.push(SedCommand::Run(line.trim())),
                    _ => {
                        let mut line = line;
                        while line.ends_with('\\') {
                            (line, script) = script.split_once('\n').unwrap_or(("", ""));
                        }
                    }
                }
            }
            _ => {}
        }
    }
    found
}

fn after_delimiter(text: &str, delimiter: char) -> &str {
    let mut characters = text.chars();
    while let Some(character) = characters
        .next()
        .filter(|character| *character != delimiter)
    {
        if character == '\\' {
            characters.next();
        }
    }
    characters.as_str()
}
