//! An agent's JSON settings, edited in their syntax tree so that comments and layout stay.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::{Value, json};

use super::{Agent, Edit, Error, Read, call_of, unusable};
use crate::agent::Form;

pub(super) struct Settings {
    path: PathBuf,
    agent: Agent,
    byte_order_mark: String,
    root: CstRootNode,
}

/// Where a hook stands among those of an event.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Position {
    pub group: usize,
    pub hook: usize,
}

/// What a removal took out.
#[derive(Clone, Copy)]
pub(super) enum Gap {
    Group(usize),
    Hook(Position),
}

impl Settings {
    pub fn read(path: &Path, agent: Agent, read: Read<'_>) -> Result<Self, Error> {
        let text = read(path)?.unwrap_or_default();
        let (byte_order_mark, text) = anteroom_base::split_bom(&text);
        let root = CstRootNode::parse(text, &Default::default()).map_err(|error| {
            unusable(
                path,
                format!("is not valid JSON (line {})", error.line_display()),
            )
        })?;
        Ok(Self {
            path: path.to_owned(),
            agent,
            byte_order_mark: byte_order_mark.to_owned(),
            root,
        })
    }

    pub fn value(&self) -> Value {
        self.root.to_serde_value().unwrap_or_default()
    }

    pub fn default_version(&mut self) {
        if let Some(root) = self
            .root
            .object_value_or_create()
            .filter(|root| root.get("version").is_none())
        {
            root.insert(0, "version", input(&json!(1)));
        }
    }

    pub fn find(&self, event: &str) -> Option<(Position, CstObject)> {
        let is_ours = |hook: &CstNode| {
            hook.to_serde_value().is_some_and(|hook| {
                hook["command"]
                    .as_str()
                    .is_some_and(|text| text.contains(&call_of(self.agent)))
            })
        };
        self.groups(event)?
            .elements()
            .into_iter()
            .enumerate()
            .find_map(|(group, node)| {
                // Cursor lists hooks without groups.
                let hooks = node
                    .as_object()?
                    .array_value("hooks")
                    .map_or_else(|| vec![node], |hooks| hooks.elements());
                let hook = hooks.iter().position(is_ours)?;
                Some((Position { group, hook }, hooks[hook].as_object()?))
            })
    }

    pub fn put(&mut self, event: &str, entry: &Value) -> Result<(), Error> {
        if let Some((_, hook)) = self.find(event) {
            if hook.to_serde_value().as_ref() != Some(entry) {
                hook.replace_with(input(entry));
            }
            return Ok(());
        }
        let hooks = self
            .root
            .object_value_or_create()
            .and_then(|root| root.object_value_or_create("hooks"));
        let groups = hooks.and_then(|hooks| hooks.array_value_or_create(event));
        let groups = groups.ok_or_else(|| {
            unusable(
                &self.path,
                format!("has no place for a list at hooks.{event}"),
            )
        })?;
        let grouped = json!({ "matcher": "*", "hooks": [entry] });
        groups.append(input(if self.agent.0.form == Form::Flat {
            entry
        } else {
            &grouped
        }));
        Ok(())
    }

    /// Removes anteroom's hook, and whatever held nothing else.
    pub fn take(&self, event: &str) -> Option<Gap> {
        let ((position, hook), groups) = (self.find(event)?, self.groups(event)?);
        let group = groups.elements().swap_remove(position.group);
        if group
            .as_object()?
            .array_value("hooks")
            .is_some_and(|hooks| hooks.elements().len() > 1)
        {
            hook.remove();
            return Some(Gap::Hook(position));
        }
        group.remove();
        let is_bare = |text: String| {
            text.chars()
                .all(|c| c.is_whitespace() || "[]{},".contains(c))
        };
        let root = self.root.object_value()?;
        let hooks = root.object_value("hooks")?;
        if is_bare(groups.to_string()) {
            hooks.get(event)?.remove();
        }
        if is_bare(hooks.to_string()) {
            root.get("hooks")?.remove();
        }
        Some(Gap::Group(position.group))
    }

    pub fn edit(&self) -> Edit {
        Edit {
            path: self.path.clone(),
            text: format!("{}{}", self.byte_order_mark, self.root),
        }
    }

    fn groups(&self, event: &str) -> Option<CstArray> {
        self.root
            .object_value()?
            .object_value("hooks")?
            .array_value(event)
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(table) => CstInputValue::Object(
            table
                .iter()
                .map(|(key, value)| (key.clone(), input(value)))
                .collect(),
        ),
    }
}
