//! Any file with keys, seen as a flat map.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

/// The names from the top of a file down to one value. An array is one value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(pub Vec<String>);

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

pub(crate) type Entries = BTreeMap<Key, Value>;

pub(super) trait Syntax: Sync {
    /// Returns the keys with their values, or `None` where the content does not parse.
    fn entries(&self, content: &[u8]) -> Option<Entries>;

    /// Returns `onto` with each of `keys` as it is in `from`, or removed where `from` lacks it.
    fn copy_keys(&self, onto: &[u8], from: Option<&[u8]>, keys: &[Key]) -> Option<Vec<u8>>;
}

/// [`Syntax::copy_keys`], with the result parsed again to prove that nothing else changed.
pub(super) fn transplant(
    syntax: &dyn Syntax,
    onto: &[u8],
    from: Option<&[u8]>,
    keys: &[Key],
) -> Option<Vec<u8>> {
    let source = from.map_or_else(|| Some(Entries::new()), |bytes| syntax.entries(bytes))?;
    let mut expected = syntax.entries(onto)?;
    for key in keys {
        match source.get(key) {
            Some(value) => expected.insert(key.clone(), value.clone()),
            None => expected.remove(key),
        };
    }
    syntax
        .copy_keys(onto, from, keys)
        .filter(|result| syntax.entries(result) == Some(expected))
}

pub(super) fn changed_keys(old: &Entries, new: &Entries) -> Vec<Key> {
    let removed = old.keys().filter(|key| !new.contains_key(key));
    removed
        .chain(new.keys().filter(|key| old.get(key) != new.get(key)))
        .cloned()
        .collect()
}

/// Returns the leaves of an object, or `None` for any other value.
pub(super) fn flatten(root: Value) -> Option<Entries> {
    fn descend(names: Vec<String>, value: Value, entries: &mut Entries) {
        match value {
            Value::Object(members) => {
                for (name, member) in members {
                    descend([names.as_slice(), &[name]].concat(), member, entries);
                }
            }
            leaf => drop(entries.insert(Key(names), leaf)),
        }
    }
    let mut entries = Entries::new();
    root.is_object()
        .then(|| descend(Vec::new(), root, &mut entries))?;
    Some(entries)
}

/// Returns a value's text, or that of each of its elements.
pub(crate) fn strings(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(elements) => elements.iter().flat_map(strings).collect(),
        other => vec![other.to_string()],
    }
}

/// Returns a UTF-8 file's byte order mark, which may be empty, and its text.
pub(super) fn split_bom(content: &[u8]) -> Option<(&str, &str)> {
    str::from_utf8(content).ok().map(anteroom_base::split_bom)
}
