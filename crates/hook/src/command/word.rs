//! Words, expanded as far as that can be done without running anything.

use tree_sitter::Node;

use super::shell::{Source, children};
use super::{Reader, pattern, secrets};

/// Stands for text that only running the command would tell. No argument can hold this character.
pub(super) const UNKNOWN: char = '\0';
/// A longer value is unknown, so that doubling one in a loop costs nothing.
const MAX_VALUE_BYTES: usize = super::MAX_BYTES;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Word {
    pub text: String,
    /// Part of it comes from the environment, so it is not literal.
    pub inherited: bool,
    /// Part of it comes from a variable that is named like a credential.
    pub secret: bool,
}

impl Word {
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn unknown() -> Self {
        Self::new(UNKNOWN)
    }

    pub fn joined(words: &[Self], separator: &str) -> Self {
        let mut all = Self::default();
        for (at, word) in words.iter().enumerate() {
            all.text += if at > 0 { separator } else { "" };
            all.push(word);
        }
        all
    }

    pub fn is_known(&self) -> bool {
        !self.text.contains(UNKNOWN)
    }

    pub fn with_text(&self, text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            inherited: self.inherited,
            secret: self.secret,
        }
    }

    pub fn after(&self, bytes: usize) -> Self {
        self.with_text(&self.text[bytes..])
    }

    /// Returns the part after the last slash.
    pub fn name(&self) -> &str {
        self.text
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .unwrap_or_default()
    }

    pub fn push(&mut self, other: &Self) {
        if self.text.len() + other.text.len() > MAX_VALUE_BYTES {
            self.text.push(UNKNOWN);
        } else {
            self.text += &other.text;
        }
        self.inherited |= other.inherited;
        self.secret |= other.secret;
    }
}

/// A word on its way to becoming fields. Its text has a backslash before each quoted character that
/// a pattern would act on, and before quoted white space.
#[derive(Default)]
struct Unsplit {
    word: Word,
    has_quotes: bool,
}

impl Unsplit {
    fn quoted(&mut self, word: &Word) {
        self.word.push(&word.with_text(pattern::escape(&word.text)));
        self.has_quotes = true;
    }
}

impl Reader<'_> {
    /// Returns the arguments that a run of nodes becomes, with braces and patterns expanded.
    pub(super) fn fields(&mut self, source: Source<'_>, nodes: &[Node<'_>]) -> Vec<Word> {
        // The grammar ends a word at a continued line, and the shell does not.
        let is_one_word = |left: &Node<'_>, right: &Node<'_>| {
            source
                .0
                .get(left.end_byte()..right.start_byte())
                .is_some_and(|gap| gap.split("\\\n").all(str::is_empty))
        };
        let mut fields = Vec::new();
        for parts in nodes.chunk_by(is_one_word) {
            let mut unsplit = Unsplit::default();
            parts
                .iter()
                .for_each(|part| self.expand(source, *part, false, &mut unsplit));
            let texts = pattern::expand(&unsplit.word.text, &self.scope.folders[0]);
            self.steps += texts.len();
            if texts.is_empty() && unsplit.has_quotes {
                fields.push(Word::default());
            }
            fields.extend(texts.into_iter().map(|text| unsplit.word.with_text(text)));
        }
        fields
    }

    /// Returns a node as one word, as on the right of an assignment.
    pub(super) fn value(&mut self, source: Source<'_>, node: Node<'_>) -> Word {
        let mut unsplit = Unsplit::default();
        self.expand(source, node, false, &mut unsplit);
        unsplit
            .word
            .with_text(pattern::unescape(&unsplit.word.text))
    }

    /// Returns the text between two offsets of a string or here-document, with its expansions.
    pub(super) fn interpolate(
        &mut self,
        source: Source<'_>,
        node: Node<'_>,
        mut at: usize,
        end: usize,
    ) -> Word {
        let mut word = Word::default();
        let is_text =
            |child: &Node<'_>| matches!(child.kind(), "string_content" | "heredoc_content");
        for child in children(node).into_iter().filter(|child| !is_text(child)) {
            // The grammar counts the spaces before an expansion as part of it.
            let spaces = source.of(child).len() - source.of(child).trim_start().len();
            word.push(
                &self.quoted_text(
                    source
                        .0
                        .get(at..child.start_byte() + spaces)
                        .unwrap_or_default(),
                ),
            );
            word.push(&self.value(source, child));
            at = child.end_byte();
        }
        word.push(&self.quoted_text(source.0.get(at..end).unwrap_or_default()));
        word
    }

    /// Reads the plain text of a string or a here-document. The grammar leaves a here-document's
    /// backquotes as text, and the shell runs them.
    fn quoted_text(&mut self, text: &str) -> Word {
        let (mut word, mut characters) = (Word::default(), text.chars());
        while let Some(character) = characters.next() {
            match (character, characters.clone().next()) {
                ('\\', Some('\n')) => _ = characters.next(),
                ('\\', Some('$' | '`' | '"' | '\\')) => word.text.extend(characters.next()),
                ('`', _) => {
                    let command: String = characters
                        .by_ref()
                        .take_while(|next| *next != '`')
                        .collect();
                    self.in_subshell(|reader| reader.script(&command, None));
                    word.text.push(UNKNOWN);
                }
                _ => word.text.push(character),
            }
        }
        word
    }

    fn expand(&mut self, source: Source<'_>, node: Node<'_>, is_inner: bool, into: &mut Unsplit) {
        let text = source.of(node);
        let inside = |start: usize| {
            text.get(start..text.len().saturating_sub(1))
                .unwrap_or_default()
        };
        self.deeper(|reader| match node.kind() {
            "word" if !is_inner && (text == "~" || text.starts_with("~/")) => {
                into.quoted(&reader.variable("HOME"));
                into.word.text += &text[1..];
            }
            "word" | "number" | "variable_name" | "brace_expression"
                if !text.contains(['$', '`']) =>
            {
                into.word.text += text
            }
            "raw_string" => into.quoted(&Word::new(inside(1))),
            "ansi_c_string" => into.quoted(&Word::new(pattern::decode_escapes(inside(2)))),
            "string" => into.quoted(&reader.interpolate(
                source,
                node,
                node.start_byte() + 1,
                node.end_byte() - 1,
            )),
            "concatenation" | "command_name" | "translated_string" => {
                for (at, part) in children(node).into_iter().enumerate() {
                    reader.expand(source, part, is_inner || at > 0, into);
                }
            }
            "simple_expansion" | "expansion" => {
                let value = reader.parameter(source, node);
                into.word
                    .push(&value.with_text(value.text.replace('\\', r"\\")));
            }
            "command_substitution" => {
                let output = reader
                    .in_subshell(|reader| reader.sequence(source, node, None))
                    .unwrap_or_else(Word::unknown);
                into.word.push(
                    &output.with_text(output.text.trim_end_matches('\n').replace('\\', r"\\")),
                );
            }
            "process_substitution" => {
                let input = text.starts_with('>').then(Word::unknown);
                let output = reader.in_subshell(|reader| reader.sequence(source, node, input));
                into.word.text += &reader.pipe_with(output);
            }
            _ if node.named_child_count() == 0 => into.word.text += text,
            _ => {
                reader.sequence(source, node, None);
                into.word.text.push(UNKNOWN);
            }
        });
    }

    fn parameter(&mut self, source: Source<'_>, node: Node<'_>) -> Word {
        let parts = children(node);
        let Some((name, operands)) = parts.split_first() else {
            return Word::unknown();
        };
        let value = self.variable(source.of(*name));
        let operands: Vec<_> = operands
            .iter()
            .map(|operand| self.value(source, *operand))
            .collect();
        if name.kind() == "subscript" {
            self.sequence(source, *name, None);
        }
        let operator = node
            .child_by_field_name("operator")
            .map(|operator| source.of(operator));
        let operand = Word::joined(&operands, "");
        let stripped = |rest: Option<&str>| rest.map(|rest| value.with_text(rest));
        let known = match operator {
            None | Some(":?" | "?") => Some(value.clone()),
            Some(":-" | "-" | ":=" | "=")
                if value.text.is_empty() || !self.is_set(source.of(*name)) =>
            {
                Some(operand)
            }
            Some(":-" | "-" | ":=" | "=") => Some(value.clone()),
            Some("%" | "%%") => stripped(value.text.strip_suffix(&operand.text)),
            Some("#" | "##") if !operands.is_empty() => {
                stripped(value.text.strip_prefix(&operand.text))
            }
            Some(_) => None,
        };
        let mut word = known.unwrap_or_else(Word::unknown);
        word.secret |= secrets::names_secret(source.of(*name));
        word
    }
}
