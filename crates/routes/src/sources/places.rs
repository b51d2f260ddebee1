//! The catalogue of files that can set a route, and what their keys mean.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anteroom_data::built_in;
use glob::{MatchOptions, Pattern};
use serde::Deserialize;

use super::Entry;
use crate::Role;
use crate::variables::role_in_file;

pub(super) static PLACES: LazyLock<Vec<Place>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Catalogue {
        place: Vec<Place>,
    }
    let catalogue: Catalogue = built_in!("../../data/places.toml");
    catalogue.place
});

/// One family of files. `data/places.toml` explains the fields.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Place {
    pub kind: String,
    pub format: Format,
    pub paths: Vec<String>,
    pub pattern: Option<String>,
    pub mentions: bool,
    variables: bool,
    keys: BTreeMap<String, Rule>,
    includes: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Format {
    #[default]
    Shell,
    Lines,
    Git,
    Json,
    Toml,
    Yaml,
    Plist,
    Dconf,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Rule {
    Plain(Role),
    Qualified {
        role: Role,
        port: Option<String>,
        when: Condition,
    },
}

#[derive(Deserialize)]
struct Condition {
    key: String,
    is: String,
}

/// An entry that bears on the route.
pub(super) struct Setting {
    /// A variable's name, or the catalogue's spelling of a key: the file's own can hold a URL.
    pub name: String,
    pub is_variable: bool,
    pub role: Role,
    pub raw: String,
}

impl Place {
    pub fn script(kind: &str, format: Format) -> Self {
        Self {
            kind: kind.to_owned(),
            format,
            mentions: format == Format::Lines,
            ..Self::default()
        }
    }

    /// Returns what `entry` sets, given the other entries of its file.
    pub fn setting(&self, entry: &Entry, file: &[Entry]) -> Option<Setting> {
        let name = entry.key.last()?;
        if let Some(role) = role_in_file(name)
            && (entry.is_variable || self.variables)
        {
            return Some(Setting {
                name: name.clone(),
                is_variable: true,
                role,
                raw: entry.value.clone(),
            });
        }
        let (pattern, rule) = self
            .keys
            .iter()
            .find(|(pattern, _)| matches(pattern, entry))?;
        let mut raw = entry.value.clone();
        let role = match rule {
            Rule::Plain(role) => *role,
            Rule::Qualified { role, port, when } => {
                neighbour(entry, &when.key, file).filter(|value| *value == when.is)?;
                if let Some(port) = port.as_ref().and_then(|key| neighbour(entry, key, file)) {
                    raw = if raw.is_empty() {
                        raw
                    } else {
                        format!("{raw}:{port}")
                    };
                }
                *role
            }
        };
        let name = pattern.trim_start_matches(['*', '.']).replace("[_-]", "_");
        Some(Setting {
            name,
            is_variable: false,
            role,
            raw,
        })
    }

    pub fn is_include(&self, entry: &Entry) -> bool {
        self.includes.iter().any(|pattern| matches(pattern, entry))
    }
}

fn matches(pattern: &str, entry: &Entry) -> bool {
    let any_case = MatchOptions {
        case_sensitive: false,
        ..MatchOptions::new()
    };
    Pattern::new(pattern).is_ok_and(|pattern| pattern.matches_with(&entry.key.join("."), any_case))
}

/// Returns the value of the key `name` beside `entry`, or in a table around it.
fn neighbour<'a>(entry: &Entry, name: &str, file: &'a [Entry]) -> Option<&'a str> {
    let is_near = |other: &&Entry| {
        other
            .key
            .split_last()
            .is_some_and(|(last, parent)| last == name && entry.key.starts_with(parent))
    };
    file.iter()
        .filter(is_near)
        .max_by_key(|other| other.key.len())
        .map(|other| other.value.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_in_the_catalogue_compiles() {
        for place in PLACES.iter() {
            place
                .pattern
                .iter()
                .for_each(|pattern| drop(regex::Regex::new(pattern).unwrap()));
            for key in place.keys.keys().chain(&place.includes).chain(&place.paths) {
                Pattern::new(key).unwrap();
            }
        }
    }
}
