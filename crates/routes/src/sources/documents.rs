//! Structured files, flattened to keys and values by each format's own parser.

use std::borrow::Cow;
use std::io::Cursor;

use bstr::ByteSlice;
use gix::config::parse::{EventRef, Events};
use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use saphyr_parser::{Event, ScalarStyle};
use toml::de::{DeTable, DeValue};

use super::{COMPUTED, Entry, lines};

/// Far deeper than any settings file.
const MAX_DEPTH: usize = 128;

/// The file is not in its format. A parser's own message can quote a password, so none is kept.
pub(super) struct Unparsed;

type Entries = Result<Vec<Entry>, Unparsed>;

pub(super) fn git(text: &str) -> Entries {
    let events = Events::from_str(text).map_err(|_| Unparsed)?;
    let mut flat = Flattener::default();
    let mut line = 1;
    let mut key_line = 1;
    let mut value = Vec::new();
    let mut name = String::new();
    for event in events.iter() {
        match event {
            EventRef::Newline(breaks) => line += breaks.find_iter("\n").count(),
            EventRef::SectionHeader {
                name,
                subsection_name,
                ..
            } => {
                flat.key = [Some(name), subsection_name]
                    .iter()
                    .flatten()
                    .map(ToString::to_string)
                    .collect();
            }
            EventRef::SectionValueName(key) => (name, key_line) = (key.to_string(), line),
            EventRef::ValueNotDone(part) => value.extend_from_slice(part),
            EventRef::Value(part) | EventRef::ValueDone(part) => {
                value.extend_from_slice(part);
                flat.key.push(name.clone());
                flat.leaf(
                    gix::config::value::normalize(value.as_bstr()).to_string(),
                    Some(key_line),
                );
                flat.key.pop();
                value.clear();
            }
            _ => {}
        }
    }
    Ok(flat.entries)
}

pub(super) fn json(text: &str) -> Entries {
    fn walk(node: &ast::Value, lines: &LineIndex, flat: &mut Flattener) -> Result<(), Unparsed> {
        let line = Some(lines.at(node.start()));
        match node {
            ast::Value::Object(object) => {
                for property in &object.properties {
                    flat.under(property.name.as_str(), |flat| {
                        walk(&property.value, lines, flat)
                    })?;
                }
            }
            ast::Value::Array(array) => array
                .elements
                .iter()
                .try_for_each(|item| walk(item, lines, flat))?,
            ast::Value::StringLit(text) => flat.leaf(&*text.value, line),
            ast::Value::NumberLit(number) => flat.leaf(number.value, line),
            ast::Value::BooleanLit(switch) => flat.leaf(switch.value.to_string(), line),
            ast::Value::NullKeyword(_) => {}
        }
        Ok(())
    }
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
    let mut flat = Flattener::default();
    if let Some(root) = &parsed.map_err(|_| Unparsed)?.value {
        walk(root, &LineIndex::of(text), &mut flat)?;
    }
    Ok(flat.entries)
}

pub(super) fn toml(text: &str) -> Entries {
    fn walk(
        node: &DeValue,
        start: usize,
        lines: &LineIndex,
        flat: &mut Flattener,
    ) -> Result<(), Unparsed> {
        let line = Some(lines.at(start));
        match node {
            DeValue::Table(table) => {
                for (key, item) in table {
                    flat.under(key.get_ref(), |flat| {
                        walk(item.get_ref(), item.span().start, lines, flat)
                    })?;
                }
            }
            DeValue::Array(array) => {
                array
                    .iter()
                    .try_for_each(|item| walk(item.get_ref(), item.span().start, lines, flat))?;
            }
            DeValue::String(text) => flat.leaf(&**text, line),
            DeValue::Boolean(switch) => flat.leaf(switch.to_string(), line),
            DeValue::Integer(number) => flat.leaf(number.as_str(), line),
            DeValue::Float(_) | DeValue::Datetime(_) => {}
        }
        Ok(())
    }
    let root = DeValue::Table(DeTable::parse(text).map_err(|_| Unparsed)?.into_inner());
    let mut flat = Flattener::default();
    walk(&root, 0, &LineIndex::of(text), &mut flat)?;
    Ok(flat.entries)
}

pub(super) fn yaml(text: &str) -> Entries {
    #[derive(PartialEq)]
    enum Awaiting {
        Key,
        Value,
        Item,
    }
    let mut flat = Flattener::default();
    let mut open = Vec::new();
    for event in saphyr_parser::Parser::new_from_str(text) {
        let (event, span) = event.map_err(|_| Unparsed)?;
        // A block's text starts on the line after its `|`.
        let is_block = matches!(
            event,
            Event::Scalar(_, ScalarStyle::Literal | ScalarStyle::Folded, ..)
        );
        let line = span.start.line() + usize::from(is_block);
        let scalar = match event {
            Event::MappingStart(..) | Event::SequenceStart(..) if open.len() == MAX_DEPTH => {
                return Err(Unparsed);
            }
            Event::MappingStart(..) => {
                open.push(Awaiting::Key);
                continue;
            }
            Event::SequenceStart(..) => {
                open.push(Awaiting::Item);
                continue;
            }
            Event::MappingEnd | Event::SequenceEnd => open.pop().and(None),
            Event::Scalar(text, ..) => Some(text),
            Event::Alias(_) => Some(Cow::Borrowed(COMPUTED)),
            _ => continue,
        };
        if let Some(awaiting @ Awaiting::Key) = open.last_mut() {
            *awaiting = Awaiting::Value;
            flat.key.push(scalar.unwrap_or_default().into_owned());
            continue;
        }
        if let Some(text) = scalar {
            // A pipeline's steps are scripts.
            flat.entries.extend(lines::mentions(&text, line));
            flat.leaf(text, Some(line));
        }
        if let Some(awaiting @ Awaiting::Value) = open.last_mut() {
            *awaiting = Awaiting::Key;
            flat.key.pop();
        }
    }
    Ok(flat.entries)
}

/// Reads a property list. The entries of a binary one have no line numbers.
pub(super) fn plist(bytes: &[u8]) -> Entries {
    fn walk(node: &plist::Value, text: &[u8], flat: &mut Flattener) -> Result<(), Unparsed> {
        let line_of = |needle: &str| {
            text.lines()
                .position(|line| line.contains_str(needle))
                .map(|at| at + 1)
        };
        let line = flat
            .key
            .last()
            .and_then(|key| line_of(&format!("<key>{key}</key>")));
        match node {
            plist::Value::Dictionary(table) => {
                table
                    .iter()
                    .try_for_each(|(key, item)| flat.under(key, |flat| walk(item, text, flat)))?;
            }
            plist::Value::Array(items) => {
                let arguments: Vec<_> = items.iter().filter_map(plist::Value::as_string).collect();
                for (name, value) in set_by_launchctl(&arguments) {
                    flat.entries
                        .push(Entry::variable(&name, &value, line_of(&name)));
                }
                items.iter().try_for_each(|item| walk(item, text, flat))?;
            }
            plist::Value::String(value) => flat.leaf(value, line),
            plist::Value::Integer(number) => flat.leaf(number.to_string(), line),
            _ => {}
        }
        Ok(())
    }
    let root = plist::Value::from_reader(Cursor::new(bytes)).map_err(|_| Unparsed)?;
    let mut flat = Flattener::default();
    walk(
        &root,
        if bytes.starts_with(b"bplist") {
            b""
        } else {
            bytes
        },
        &mut flat,
    )?;
    Ok(flat.entries)
}

/// Returns each `setenv NAME VALUE`, as separate arguments or in one that is a script.
fn set_by_launchctl(arguments: &[&str]) -> Vec<(String, String)> {
    let pairs = |words: Vec<String>| -> Vec<(String, String)> {
        let commands = words.windows(3).filter(|words| words[0] == "setenv");
        commands
            .map(|words| (words[1].clone(), words[2].trim_end_matches(';').to_owned()))
            .collect()
    };
    let mut found = pairs(arguments.iter().map(|word| (*word).to_owned()).collect());
    for script in arguments {
        let set = pairs(shlex::split(script).unwrap_or_default());
        // An `@` outside every value may be the rest of a login that a space cut short.
        let inside: usize = set
            .iter()
            .map(|(_, value)| value.matches('@').count())
            .sum();
        let is_whole = inside == script.matches('@').count();
        found.extend(
            set.into_iter()
                .map(|(name, value)| (name, if is_whole { value } else { COMPUTED.to_owned() })),
        );
    }
    found
}

/// Reads GNOME's binary settings database.
pub(super) fn dconf(bytes: &[u8]) -> Entries {
    let file = gvdb::read::File::from_bytes(Cow::Borrowed(bytes)).map_err(|_| Unparsed)?;
    let table = file.hash_table().map_err(|_| Unparsed)?;
    let mut flat = Flattener::default();
    for path in table.keys() {
        let path = path.map_err(|_| Unparsed)?;
        let number = || table.get::<i32>(&path).map(|number| number.to_string());
        if let Ok(value) = table.get::<String>(&path).or_else(|_| number()) {
            flat.key = path.split('/').skip(1).map(str::to_owned).collect();
            flat.leaf(value, None);
        }
    }
    Ok(flat.entries)
}

/// The entries so far, and the keys that lead to the node being read.
#[derive(Default)]
struct Flattener {
    key: Vec<String>,
    entries: Vec<Entry>,
}

impl Flattener {
    fn under(
        &mut self,
        name: &str,
        walk: impl FnOnce(&mut Self) -> Result<(), Unparsed>,
    ) -> Result<(), Unparsed> {
        if self.key.len() == MAX_DEPTH {
            return Err(Unparsed);
        }
        self.key.push(name.to_owned());
        walk(self)?;
        self.key.pop();
        Ok(())
    }

    fn leaf(&mut self, value: impl Into<String>, line: Option<usize>) {
        let mut key = self.key.clone();
        // A variable can be written `{ name = NAME, value = VALUE }` or `NAME = { value = VALUE }`.
        if key.pop_if(|last| last == "value").is_some() {
            let names_it =
                |entry: &&Entry| entry.key.split_last() == Some((&"name".to_owned(), &key));
            let name = self
                .entries
                .last()
                .filter(names_it)
                .map(|entry| entry.value.clone());
            key.extend(name);
        }
        self.entries.push(Entry {
            key,
            value: value.into(),
            line,
            is_variable: false,
        });
    }
}

/// The offsets of a text's line breaks.
struct LineIndex(Vec<usize>);

impl LineIndex {
    fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|line_break| *line_break < offset) + 1
    }
}
