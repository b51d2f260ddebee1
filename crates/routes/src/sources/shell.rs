//! What a shell script assigns and which files it reads, worked out without running it.
//!
//! Every branch and function counts, taken or not. bash's grammar also reads sh and most of zsh,
//! and fish's `set` and csh's `setenv` are ordinary commands in it.

use std::collections::HashMap;
use std::path::Path;

use tree_sitter::{Node, Parser};

use super::{COMPUTED, Entry, lines};
use crate::variables::looks_secret;

/// A loop's variable stands for each of its words at once, up to this many combinations.
const MAX_ALTERNATIVES: usize = 64;
/// A value that feeds on itself doubles with each line.
const MAX_VALUE_BYTES: usize = 64 << 10;
const MAX_NESTING: usize = 16;

/// The values that each shell variable may have.
pub(super) type Scope = HashMap<String, Vec<String>>;

/// Another file that a script names.
pub(super) struct MentionedFile {
    pub path: String,
    pub line: usize,
    pub how: Use,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Sourced,
    Executed,
}

/// Returns the script's assignments. `follow` gets each file that it names, at the point where it does.
pub(super) fn entries(
    text: &str,
    path: &Path,
    scope: &mut Scope,
    follow: &mut dyn FnMut(MentionedFile, &mut Scope),
) -> Vec<Entry> {
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .expect("the grammar fits its parser");
    let Some(tree) = parser.parse(text, None) else {
        return lines::mentions(text, 1);
    };
    let mut script = Script {
        text,
        path,
        scope,
        follow,
        entries: Vec::new(),
    };
    let mut cursor = tree.walk();
    'nodes: loop {
        script.visit(cursor.node());
        if cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                break 'nodes;
            }
        }
    }
    if tree.root_node().has_error() {
        script.read_line_by_line();
    }
    script.entries
}

struct Script<'a> {
    text: &'a str,
    path: &'a Path,
    scope: &'a mut Scope,
    follow: &'a mut dyn FnMut(MentionedFile, &mut Scope),
    entries: Vec<Entry>,
}

impl Script<'_> {
    fn visit(&mut self, node: Node) {
        let line = node.start_position().row + 1;
        match node.kind() {
            "variable_assignment" => {
                let Some(name) = node.child_by_field_name("name") else {
                    return;
                };
                let name = self.text[name.byte_range()].to_owned();
                let value = node.child_by_field_name("value");
                self.assign(
                    &name,
                    value.map_or(vec![String::new()], |value| self.expand(value, 0)),
                    line,
                );
            }
            "for_statement" => {
                let Some(name) = node.child_by_field_name("variable") else {
                    return;
                };
                let words = self.words(node.children_by_field_name("value", &mut node.walk()));
                self.scope
                    .insert(self.text[name.byte_range()].to_owned(), words);
            }
            "command" => {
                let name = node
                    .child_by_field_name("name")
                    .and_then(|name| name.named_child(0));
                let mut cursor = node.walk();
                let words = self.words(
                    name.into_iter()
                        .chain(node.children_by_field_name("argument", &mut cursor)),
                );
                self.command(&words, line);
            }
            // `export "NAME=value"`, and `export {http,https}_proxy=value`.
            "declaration_command" => {
                let mut cursor = node.walk();
                let quoted = node
                    .named_children(&mut cursor)
                    .filter(|word| word.kind() != "variable_assignment");
                let words = self.words(quoted);
                self.assignments_among(&words, line);
            }
            _ => {}
        }
    }

    fn command(&mut self, words: &[String], line: usize) {
        let words: Vec<_> = words
            .iter()
            .filter(|word| !word.starts_with('-'))
            .cloned()
            .collect();
        let borrowed: Vec<_> = words.iter().map(String::as_str).collect();
        match borrowed[..] {
            [
                "."
                | "source"
                | "source_env"
                | "source_env_if_exists"
                | "dotenv"
                | "dotenv_if_exists",
                ref paths @ ..,
            ] => {
                for path in paths {
                    (self.follow)(
                        MentionedFile {
                            path: (*path).to_owned(),
                            line,
                            how: Use::Sourced,
                        },
                        self.scope,
                    );
                }
            }
            ["set" | "setenv", name, ref value @ ..]
            | ["launchctl", "setenv", name, ref value @ ..] => {
                self.assign(name, vec![value.join(" ")], line);
            }
            ["alias" | "eval", ref code @ ..] => {
                self.entries.extend(lines::mentions(&code.join(" "), line))
            }
            ["echo" | "printf" | "grep" | "sed", ..] => {}
            _ => {
                self.assignments_among(&words, line);
                for path in words
                    .into_iter()
                    .filter(|word| word.contains('/') || word.ends_with(".sh"))
                {
                    (self.follow)(
                        MentionedFile {
                            path,
                            line,
                            how: Use::Executed,
                        },
                        self.scope,
                    );
                }
            }
        }
    }

    /// Records each `NAME=value` that is an argument, as `env` and `sudo` take it.
    fn assignments_among(&mut self, words: &[String], line: usize) {
        let pairs = words.iter().filter_map(|word| word.split_once('='));
        self.entries
            .extend(pairs.map(|(name, value)| Entry::variable(name, value, Some(line))));
    }

    fn assign(&mut self, name: &str, values: Vec<String>, line: usize) {
        self.entries.extend(
            values
                .iter()
                .map(|value| Entry::variable(name, value, Some(line))),
        );
        // No report needs a credential's value, so none is carried to later lines.
        self.scope.insert(
            name.to_owned(),
            if looks_secret(name) {
                vec![COMPUTED.to_owned()]
            } else {
                values
            },
        );
    }

    /// Recovers, from a script in another dialect, the lines that its syntax errors swallowed.
    fn read_line_by_line(&mut self) {
        for (line, content) in (1..).zip(self.text.lines()) {
            let understood = self.entries.iter().any(|entry| entry.line == Some(line));
            if understood || lines::variable_names(content).next().is_none() {
                continue;
            }
            match shlex::split(content)
                .filter(|words| words.first().is_some_and(|word| word.starts_with("set")))
            {
                Some(words) => self.command(&words, line),
                None => self.entries.extend(lines::mentions(content, line)),
            }
        }
    }

    fn words<'t>(&self, nodes: impl Iterator<Item = Node<'t>>) -> Vec<String> {
        nodes
            .flat_map(|node| self.expand(node, 0))
            .flat_map(|word| braces(&word))
            .collect()
    }

    /// Returns what a word may expand to. What only running the script would tell becomes [`COMPUTED`].
    fn expand(&self, node: Node, nesting: usize) -> Vec<String> {
        let source = &self.text[node.byte_range()];
        let names_this_script =
            source.contains("$0") || source.contains("${0") || source.contains("BASH_SOURCE");
        let one = |text: &str| vec![text.to_owned()];
        match node.kind() {
            _ if nesting > MAX_NESTING => one(COMPUTED),
            "word" | "number" | "raw_string" | "variable_name" => one(&shlex::Shlex::new(source)
                .next()
                .unwrap_or_else(|| source.to_owned())),
            "string_content" => one(source),
            "string" | "concatenation" => {
                node.named_children(&mut node.walk())
                    .fold(one(""), |starts, part| {
                        let ends = self.expand(part, nesting + 1);
                        let joined = starts
                            .iter()
                            .flat_map(|start| ends.iter().map(move |end| format!("{start}{end}")));
                        let bounded = |text: String| {
                            if text.len() > MAX_VALUE_BYTES {
                                COMPUTED.to_owned()
                            } else {
                                text
                            }
                        };
                        joined.take(MAX_ALTERNATIVES).map(bounded).collect()
                    })
            }
            "command_substitution" | "expansion"
                if names_this_script
                    && ["dirname", "%/*", ":h"]
                        .iter()
                        .any(|folder| source.contains(folder)) =>
            {
                one(&self.path.parent().unwrap_or(self.path).to_string_lossy())
            }
            "simple_expansion" | "expansion" => self
                .parameter(node, nesting)
                .unwrap_or_else(|| one(COMPUTED)),
            _ => one(COMPUTED),
        }
    }

    /// Expands `$NAME`, `${NAME}` or `${NAME:-default}`.
    fn parameter(&self, node: Node, nesting: usize) -> Option<Vec<String>> {
        let known = self
            .scope
            .get(&self.text[node.named_child(0)?.byte_range()])
            .cloned();
        match node
            .child_by_field_name("operator")
            .map(|operator| operator.kind())
        {
            None => known,
            Some(":-" | "-" | ":=" | "=") => known.or_else(|| {
                Some(node.named_child(1).map_or(vec![String::new()], |default| {
                    self.expand(default, nesting + 1)
                }))
            }),
            Some(_) => None,
        }
    }
}

/// Expands braces: `~/.{aliases,exports}` becomes two words.
fn braces(word: &str) -> Vec<String> {
    let list = word
        .split_once('{')
        .and_then(|(start, rest)| Some((start, rest.split_once('}')?)));
    match list {
        // Past a `:`, the braces may be part of a password.
        Some((start, (items, end))) if items.contains(',') && !start.contains(':') => items
            .split(',')
            .take(MAX_ALTERNATIVES)
            .map(|item| format!("{start}{item}{end}"))
            .collect(),
        _ => vec![word.to_owned()],
    }
}
