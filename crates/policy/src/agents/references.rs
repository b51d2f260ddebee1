//! How agents' settings point at a value that is kept elsewhere.

use std::sync::LazyLock;

use regex::{Captures, Regex};

#[derive(Clone, Copy, Debug)]
pub enum Reference<'a> {
    /// `$NAME`, `${NAME}`, `${NAME:-default}` or `{env:NAME}`.
    Variable(&'a str),
    /// `{file:PATH}`.
    File(&'a str),
}

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"\$\{(?<a>\w+)(:-(?<default>[ -|]*))?\}|\$(?<b>\w+)|\{env:(?<c>\w+)\}|\{file:(?<file>[ -|~]+)\}";
    Regex::new(&format!("(?-u){forms}")).expect("a valid pattern")
});

/// Replaces each reference by its value. One that has no value stays, since the agent may know one.
pub fn expand(text: &str, mut resolve: impl FnMut(Reference<'_>) -> Option<String>) -> String {
    if !text.contains(['$', '{']) {
        return text.to_owned();
    }
    let value = |found: &Captures<'_>| {
        let group = |name| found.name(name).map(|group| group.as_str());
        let variable = ["a", "b", "c"]
            .into_iter()
            .find_map(group)
            .map(Reference::Variable);
        let reference = variable.or(group("file").map(Reference::File));
        reference
            .and_then(&mut resolve)
            .unwrap_or_else(|| group("default").unwrap_or(&found[0]).to_owned())
    };
    REFERENCE.replace_all(text, value).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agents_spelling_is_resolved_and_an_unknown_name_stays() {
        let resolve = |reference: Reference<'_>| match reference {
            Reference::Variable("A") => Some("a".to_owned()),
            Reference::File("~/key") => Some("k".to_owned()),
            _ => None,
        };
        let text = "$A ${A} ${A:-x} {env:A} {file:~/key} ${B:-x} ${B} $B";
        assert_eq!(expand(text, resolve), "a a a a k x ${B} $B");
    }
}
