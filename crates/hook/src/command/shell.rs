//! Walking the syntax tree: lists, pipes, branches, loops and redirections.

use tree_sitter::{Node, Parser};

use super::files::Mode;
use super::word::{UNKNOWN, Word};
use super::{Reader, Stream};
use crate::ConcernKind;

/// A loop over more words is read once, with an unknown one.
const MAX_UNROLLED: usize = 500;

/// The text that a tree was parsed from.
#[derive(Clone, Copy)]
pub(super) struct Source<'a>(pub &'a str);

impl<'a> Source<'a> {
    pub fn of(self, node: Node<'_>) -> &'a str {
        self.0.get(node.byte_range()).unwrap_or_default()
    }
}

pub(super) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk())
        .filter(|child| child.kind() != "comment")
        .collect()
}

fn field<'t>(node: Node<'t>, name: &str) -> Vec<Node<'t>> {
    node.children_by_field_name(name, &mut node.walk())
        .collect()
}

/// Finds the assignments that stand on lines before a command. The grammar takes a line of several
/// assignments for a prefix of the next line's command.
fn earlier_assignments<'t>(source: Source<'_>, node: Node<'t>) -> Vec<Node<'t>> {
    let ends_line = |pair: &[Node<'_>]| {
        let gap = source
            .0
            .get(pair[0].end_byte()..pair[1].start_byte())
            .unwrap_or_default();
        pair[0].kind() == "variable_assignment" && gap.replace("\\\n", "").contains('\n')
    };
    let mut parts = if node.kind() == "command" {
        children(node)
    } else {
        Vec::new()
    };
    parts.truncate(parts.windows(2).rposition(ends_line).map_or(0, |at| at + 1));
    parts
}

/// One command's redirections. The grammar hangs on them whatever follows on the line.
#[derive(Default)]
struct Redirections<'t> {
    input: Option<Stream>,
    outputs: Vec<Output>,
    arguments: Vec<Node<'t>>,
    piped_to: Vec<Node<'t>>,
    followed_by: Vec<Node<'t>>,
}

struct Output {
    target: Word,
    mode: Mode,
    is_stdout: bool,
}

impl Reader<'_> {
    /// Reads shell text, and gives what it prints.
    pub(super) fn script(&mut self, text: &str, input: Stream) -> Stream {
        // In text that came from a word, what is unknown stays so.
        let text = text.replace(UNKNOWN, "${?}");
        let mut parser = Parser::new();
        parser
            .set_language(&tree_sitter_bash::LANGUAGE.into())
            .expect("the grammar fits the library");
        self.steps += text.len() / 64;
        self.deeper(|reader| {
            let tree = parser.parse(&text, None).expect("nothing cancels the parser");
            if tree.root_node().has_error() {
                let reason = "The command does not parse as shell, so what it does cannot be told. Correct it, or write it more plainly.";
                reader.ask(ConcernKind::Unreadable, reason);
            }
            reader.sequence(Source(&text), tree.root_node(), input)
        })
    }

    /// Reads a node's children in order, and gives what they print together.
    pub(super) fn sequence(&mut self, source: Source<'_>, node: Node<'_>, input: Stream) -> Stream {
        let outputs: Vec<_> = children(node)
            .into_iter()
            .map(|child| self.statement(source, child, input.clone(), &[]))
            .collect();
        Some(Word::joined(
            &outputs.into_iter().collect::<Option<Vec<_>>>()?,
            "",
        ))
    }

    fn statement<'t>(
        &mut self,
        source: Source<'_>,
        node: Node<'t>,
        input: Stream,
        redirects: &[Node<'t>],
    ) -> Stream {
        self.deeper(|reader| match node.kind() {
            "redirected_statement" => {
                let body = node.child_by_field_name("body");
                let own = children(node)
                    .into_iter()
                    .filter(|child| Some(*child) != body);
                let all: Vec<_> = own.chain(redirects.iter().copied()).collect();
                match body {
                    Some(body) => reader.statement(source, body, input, &all),
                    None => reader.redirected(source, None, input, &all),
                }
            }
            "list" => reader.list(source, node, input, redirects),
            "pipeline" => reader.pipeline(source, &children(node), input, redirects),
            "file_redirect" => reader.redirected(source, None, input, &[node]),
            "command" => reader.redirected(
                source,
                Some(node),
                input,
                &[&field(node, "redirect"), redirects].concat(),
            ),
            _ => reader.redirected(source, Some(node), input, redirects),
        })
    }

    /// Reads a list or a pipeline. The grammar gives a redirection to the whole list or pipeline,
    /// and the shell to its last command.
    fn list<'t>(
        &mut self,
        source: Source<'_>,
        node: Node<'t>,
        input: Stream,
        redirects: &[Node<'t>],
    ) -> Stream {
        let (mut first, mut rest) = (node, Vec::new());
        while let ("list", [left, right]) = (first.kind(), children(first).as_slice()) {
            rest.push(*right);
            first = *left;
        }
        if rest.is_empty() {
            return self.sequence(source, node, input);
        }
        self.statement(source, first, input.clone(), &[]);
        self.maybe(|reader| {
            for (from_end, part) in rest.iter().enumerate().rev() {
                reader.statement(
                    source,
                    *part,
                    input.clone(),
                    if from_end == 0 { redirects } else { &[] },
                );
            }
        });
        None
    }

    fn pipeline<'t>(
        &mut self,
        source: Source<'_>,
        parts: &[Node<'t>],
        mut stream: Stream,
        redirects: &[Node<'t>],
    ) -> Stream {
        for assignment in parts
            .first()
            .into_iter()
            .flat_map(|first| earlier_assignments(source, *first))
        {
            self.construct(source, assignment, None);
        }
        for (at, part) in parts.iter().enumerate() {
            let redirects = if at + 1 == parts.len() {
                redirects
            } else {
                &[]
            };
            let input = if at == 0 {
                stream
            } else {
                stream.or_else(|| Some(Word::unknown()))
            };
            stream = self.in_subshell(|reader| reader.statement(source, *part, input, redirects));
        }
        stream
    }

    fn redirected<'t>(
        &mut self,
        source: Source<'_>,
        body: Option<Node<'t>>,
        input: Stream,
        redirects: &[Node<'t>],
    ) -> Stream {
        for assignment in body
            .iter()
            .flat_map(|body| earlier_assignments(source, *body))
        {
            self.construct(source, assignment, None);
        }
        let mut found = Redirections::default();
        redirects
            .iter()
            .for_each(|redirect| self.redirection(source, *redirect, &mut found));
        let (input, folders) = (found.input.unwrap_or(input), self.scope.folders.clone());
        let mut output = match body {
            Some(body) if body.kind() == "command" => {
                self.command(source, body, &found.arguments, input)
            }
            Some(body) => self.construct(source, body, input),
            None => Some(Word::default()),
        };
        // The shell opens the files before the command can change folder.
        let after = std::mem::replace(&mut self.scope.folders, folders);
        for Output {
            target,
            mode,
            is_stdout,
        } in &found.outputs
        {
            self.write_text(target, output.as_ref().filter(|_| *is_stdout), *mode);
        }
        self.scope.folders = after;
        if found.outputs.iter().any(|output| output.is_stdout) {
            output = Some(Word::default());
        }
        if !found.piped_to.is_empty() {
            output = self.pipeline(
                source,
                &found.piped_to,
                output.or_else(|| Some(Word::unknown())),
                &[],
            );
        }
        for next in found.followed_by {
            output = self.statement(source, next, None, &[]).and(None);
        }
        output
    }

    fn redirection<'t>(
        &mut self,
        source: Source<'_>,
        node: Node<'t>,
        found: &mut Redirections<'t>,
    ) {
        match node.kind() {
            "herestring_redirect" => {
                let text = children(node).pop().map(|word| self.value(source, word));
                found.input = Some(text.map(|text| text.with_text(format!("{}\n", text.text))));
            }
            "heredoc_redirect" => self.here_document(source, node, found),
            _ => {
                let destinations = field(node, "destination");
                let Some((first, arguments)) = destinations.split_first() else {
                    return;
                };
                found.arguments.extend(arguments);
                let spelled = source
                    .0
                    .get(node.start_byte()..first.start_byte())
                    .unwrap_or_default()
                    .trim();
                let operator = spelled.trim_start_matches(|digit: char| digit.is_ascii_digit());
                let mut targets = self.fields(source, &[*first]);
                // `>!` is zsh's way to overwrite.
                if source.of(*first) == "!" {
                    targets = self.fields(source, arguments);
                }
                for target in targets {
                    self.check_socket(&target);
                    if operator == "<" {
                        found.input = Some(Some(self.read(&target).unwrap_or_else(Word::unknown)));
                    } else if !(operator.contains('&')
                        && target.text.chars().all(|c| c.is_ascii_digit() || c == '-'))
                    {
                        let mode = if operator.ends_with(">>") {
                            Mode::Append
                        } else {
                            Mode::Replace
                        };
                        found.outputs.push(Output {
                            target,
                            mode,
                            is_stdout: operator == spelled || spelled.starts_with('1'),
                        });
                    }
                }
            }
        }
    }

    fn here_document<'t>(
        &mut self,
        source: Source<'_>,
        node: Node<'t>,
        found: &mut Redirections<'t>,
    ) {
        let (mut is_quoted, mut body) = (false, Word::default());
        found.arguments.extend(field(node, "argument"));
        found.followed_by.extend(field(node, "right"));
        field(node, "redirect")
            .into_iter()
            .for_each(|redirect| self.redirection(source, redirect, found));
        for child in children(node) {
            match child.kind() {
                "heredoc_start" => is_quoted = source.of(child).contains(['\'', '"', '\\']),
                "pipeline" if node.child_by_field_name("right") != Some(child) => {
                    found.piped_to.extend(children(child))
                }
                "heredoc_body" if is_quoted => body = Word::new(source.of(child)),
                "heredoc_body" => {
                    body = self.interpolate(source, child, child.start_byte(), child.end_byte())
                }
                _ => {}
            }
        }
        found.input = Some(Some(body));
    }

    fn command<'t>(
        &mut self,
        source: Source<'_>,
        node: Node<'t>,
        more: &[Node<'t>],
        input: Stream,
    ) -> Stream {
        let nodes = [field(node, "name"), field(node, "argument"), more.to_vec()].concat();
        let words = self.fields(source, &nodes);
        let mut shadowed = Vec::new();
        for child in children(node)
            .into_iter()
            .skip(earlier_assignments(source, node).len())
        {
            match (child.kind(), child.child_by_field_name("name")) {
                ("variable_assignment", Some(name)) => {
                    shadowed.push((
                        source.of(name),
                        self.scope.variables.get(source.of(name)).cloned(),
                    ));
                    self.construct(source, child, None);
                }
                ("subshell" | "ERROR", _) => _ = self.statement(source, child, None, &[]),
                _ => {}
            }
        }
        let output = self.invoke(&words, input);
        for (name, before) in shadowed {
            match before {
                Some(value) => self.scope.variables.insert(name.to_owned(), value),
                None => self.scope.variables.remove(name),
            };
        }
        output
    }

    fn construct(&mut self, source: Source<'_>, node: Node<'_>, input: Stream) -> Stream {
        match node.kind() {
            "subshell" | "command_substitution" | "process_substitution" => {
                return self.in_subshell(|reader| reader.sequence(source, node, input));
            }
            "compound_statement" | "negated_command" => return self.sequence(source, node, input),
            "variable_assignment" => {
                let name = source.of(node.child_by_field_name("name")?);
                let mut value = if source.of(node)[name.len()..].starts_with('+') {
                    self.variable(name)
                } else {
                    Word::default()
                };
                field(node, "value")
                    .into_iter()
                    .for_each(|part| value.push(&self.value(source, part)));
                self.assign(name, value);
                return Some(Word::default());
            }
            "declaration_command" => {
                for child in children(node) {
                    if child.kind() == "variable_assignment" {
                        self.construct(source, child, None);
                    } else {
                        self.fields(source, &[child])
                            .iter()
                            .for_each(|word| _ = self.assign_from(word));
                    }
                }
            }
            "function_definition" => {
                let (name, body) = (
                    node.child_by_field_name("name")?,
                    node.child_by_field_name("body")?,
                );
                let text = source.0.get(body.start_byte()..node.end_byte())?;
                self.scope
                    .functions
                    .insert(source.of(name).to_owned(), text.to_owned());
            }
            "for_statement" => self.for_loop(source, node, input),
            "if_statement" | "elif_clause" | "else_clause" | "case_item" | "while_statement" => {
                self.maybe(|reader| _ = reader.sequence(source, node, input));
            }
            _ => _ = self.sequence(source, node, input),
        }
        None
    }

    fn for_loop(&mut self, source: Source<'_>, node: Node<'_>, input: Stream) {
        let name = node
            .child_by_field_name("variable")
            .map_or("", |name| source.of(name));
        let mut values = self.fields(source, &field(node, "value"));
        if values.is_empty() || values.len() > MAX_UNROLLED {
            values = vec![Word::unknown()];
        }
        for value in values {
            self.assign(name, value);
            field(node, "body")
                .into_iter()
                .for_each(|body| _ = self.sequence(source, body, input.clone()));
        }
    }

    /// Reads what may or may not run, so that both outcomes count afterwards.
    fn maybe(&mut self, read: impl FnOnce(&mut Self)) {
        let before = self.scope.clone();
        read(self);
        self.may_be_in(before.folders);
        for (name, old) in before.variables {
            if let Some(new) = self
                .scope
                .variables
                .get_mut(&name)
                .filter(|new| **new != old)
            {
                new.text = UNKNOWN.into();
            }
        }
    }
}
