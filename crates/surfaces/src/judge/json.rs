//! JSON, with the comments and trailing commas that editors accept.

use std::collections::HashSet;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::Value;

use super::keys::{Entries, Key, Syntax, flatten, split_bom};

pub(super) struct Json;

const JSONC: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Deeper nesting does not parse, which keeps the recursion here within any thread's stack.
const MAX_DEPTH: usize = 64;

impl Syntax for Json {
    fn entries(&self, content: &[u8]) -> Option<Entries> {
        match parse(content)?.value() {
            Some(root) => flatten(value_of(&root)?),
            None => Some(Entries::new()),
        }
    }

    fn copy_keys(&self, onto: &[u8], from: Option<&[u8]>, keys: &[Key]) -> Option<Vec<u8>> {
        let (root, source) = (parse(onto)?, self.entries(from.unwrap_or_default())?);
        let top = root.object_value_or_create()?;
        for key in keys.iter().filter(|key| !source.contains_key(key)) {
            remove(&top, &key.0);
        }
        for (key, value) in keys.iter().filter_map(|key| Some((key, source.get(key)?))) {
            let (name, parents) = key.0.split_last()?;
            let object = parents.iter().fold(top.clone(), |object, parent| {
                object.object_value_or_set(parent)
            });
            match object.get(name) {
                Some(property) => property.set_value(input(value)),
                None => drop(object.append(name, input(value))),
            }
        }
        Some(format!("{}{root}", split_bom(onto)?.0).into_bytes())
    }
}

fn parse(content: &[u8]) -> Option<CstRootNode> {
    let (_, text) = split_bom(content)?;
    // Parsers disagree on whether these end a comment.
    if text.contains(['\u{2028}', '\u{2029}']) || text.replace("\r\n", "").contains('\r') {
        return None;
    }
    let mut scanner = jsonc_parser::Scanner::new(text, &Default::default());
    let mut depth = 0_usize;
    while let Some(token) = scanner.scan().ok()? {
        use jsonc_parser::tokens::Token::{CloseBrace, CloseBracket, OpenBrace, OpenBracket};
        match token {
            OpenBrace | OpenBracket if depth == MAX_DEPTH => return None,
            OpenBrace | OpenBracket => depth += 1,
            CloseBrace | CloseBracket => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    CstRootNode::parse(text, &JSONC).ok()
}

/// Converts a node. Returns `None` for an object with a repeated name, on whose value consumers
/// disagree.
fn value_of(node: &CstNode) -> Option<Value> {
    let Some(object) = node.as_object() else {
        return node.to_serde_value();
    };
    let (mut seen, mut members) = (HashSet::new(), serde_json::Map::new());
    for property in object.properties() {
        let name = property.decoded_name()?;
        // `"//"` is the customary comment of package.json, and often repeats.
        if name != "//" {
            seen.insert(name.clone()).then_some(())?;
            members.insert(name, value_of(&property.value()?)?);
        }
    }
    Some(members.into())
}

fn remove(object: &CstObject, names: &[String]) {
    let Some(property) = names.first().and_then(|name| object.get(name)) else {
        return;
    };
    match property.object_value().filter(|_| names.len() > 1) {
        Some(inner) => {
            remove(&inner, &names[1..]);
            if inner.properties().is_empty() {
                property.remove();
            }
        }
        None => property.remove(),
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(elements) => CstInputValue::Array(elements.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members
                .iter()
                .map(|(name, member)| (name.clone(), input(member)))
                .collect(),
        ),
    }
}
