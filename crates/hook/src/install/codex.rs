//! Codex skips a hook in silence unless `hooks.state` of its `config.toml` has the hook's hash, under
//! a key made of the hook's file and position.

use std::path::{Path, PathBuf};

use anteroom_base::split_bom;
use serde_json::json;
use sha2::{Digest, Sha256};
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::settings::{Gap, Position, Settings};
use super::{Edit, Error, Read, unusable};

const EVENT: &str = "PreToolUse";

pub(super) struct Trust {
    path: PathBuf,
    /// What the keys of this event's hooks start with.
    prefix: String,
    original: String,
    document: DocumentMut,
}

impl Trust {
    pub fn read(hooks_file: &Path, read: Read<'_>) -> Result<Self, Error> {
        let path = hooks_file.with_file_name("config.toml");
        let original = read(&path)?.unwrap_or_default();
        let document = original.parse().map_err(|error: toml_edit::TomlError| {
            let before = original
                .get(..error.span().map_or(0, |span| span.start))
                .unwrap_or_default();
            unusable(
                &path,
                format!(
                    "is not valid TOML (line {})",
                    before.matches('\n').count() + 1
                ),
            )
        })?;
        Ok(Self {
            path,
            prefix: format!("{}:pre_tool_use:", hooks_file.display()),
            original,
            document,
        })
    }

    pub fn covers(&self, settings: &Settings) -> bool {
        let state = |key: &str| self.document.get("hooks")?.get("state")?.get(key);
        self.identify(settings).is_some_and(|(key, hash)| {
            let field = |name| state(&key)?.get(name);
            field("trusted_hash").and_then(Item::as_str) == Some(&hash)
                && field("enabled").and_then(Item::as_bool) != Some(false)
        })
    }

    pub fn granted(mut self, settings: &Settings) -> Result<Self, Error> {
        let Some((key, hash)) = self.identify(settings).filter(|_| !self.covers(settings)) else {
            return Ok(self);
        };
        let hooks = table_in(self.document.as_table_mut(), "hooks");
        let own = hooks.and_then(|hooks| table_in(table_in(hooks, "state")?, &key));
        let own =
            own.ok_or_else(|| unusable(&self.path, "has no place for a table at hooks.state"))?;
        own.insert("trusted_hash", toml_edit::value(hash));
        own.remove("enabled");
        Ok(self)
    }

    /// Forgets a removed hook. Those after it have moved up, and would lose their trust.
    pub fn close(&mut self, gap: Gap) {
        let state = self
            .document
            .get_mut("hooks")
            .and_then(Item::as_table_like_mut)
            .and_then(|hooks| hooks.get_mut("state"));
        let Some(state) = state.and_then(Item::as_table_like_mut) else {
            return;
        };
        let position = |key: &str| {
            let (group, hook) = key.strip_prefix(&self.prefix)?.split_once(':')?;
            Some(Position {
                group: group.parse().ok()?,
                hook: hook.parse().ok()?,
            })
        };
        let mut moved = Vec::new();
        for at in state
            .iter()
            .filter_map(|(key, _)| position(key))
            .collect::<Vec<_>>()
        {
            let now = match gap {
                Gap::Group(group) if at.group == group => None,
                Gap::Group(group) if at.group > group => Some(Position {
                    group: at.group - 1,
                    ..at
                }),
                Gap::Hook(removed) if at == removed => None,
                Gap::Hook(removed) if at.group == removed.group && at.hook > removed.hook => {
                    Some(Position {
                        hook: at.hook - 1,
                        ..at
                    })
                }
                _ => continue,
            };
            moved.extend(now.zip(state.remove(&key(&self.prefix, at))));
        }
        for (now, item) in moved {
            state.insert(&key(&self.prefix, now), item);
        }
    }

    /// Returns the file's new text, with the byte order mark and line endings that `toml_edit`
    /// drops.
    pub fn edit(&self) -> Edit {
        let mut text = self.document.to_string();
        if self.original.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        let text = [split_bom(&self.original).0, split_bom(&text).1].concat();
        Edit {
            path: self.path.clone(),
            text,
        }
    }

    /// Returns the key and hash of anteroom's hook: SHA-256 of its group as JSON, with the keys in
    /// order.
    fn identify(&self, settings: &Settings) -> Option<(String, String)> {
        let (position, hook) = settings.find(EVENT)?;
        let hook = hook.to_serde_value()?;
        let hooks = json!([{ "async": false, "command": hook["command"], "timeout": hook["timeout"].as_u64().unwrap_or(600), "type": "command" }]);
        let mut group = json!({ "event_name": "pre_tool_use", "hooks": hooks });
        if let Some(matcher) = settings.value()["hooks"][EVENT][position.group].get("matcher") {
            group["matcher"] = matcher.clone();
        }
        Some((
            key(&self.prefix, position),
            format!("sha256:{}", hex::encode(Sha256::digest(group.to_string()))),
        ))
    }
}

fn key(prefix: &str, Position { group, hook }: Position) -> String {
    format!("{prefix}{group}:{hook}")
}

/// Returns the table `name`, which is created if it is missing. A new table gets a header only once
/// it has a value of its own.
fn table_in<'a>(parent: &'a mut dyn TableLike, name: &str) -> Option<&'a mut dyn TableLike> {
    if !parent.contains_key(name) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(name, Item::Table(table));
    }
    parent.get_mut(name)?.as_table_like_mut()
}
