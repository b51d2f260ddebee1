//! Files that are searched line by line: each tool's own dialect of `key = value`, and scripts in
//! any language.

use std::sync::LazyLock;

use regex::Regex;

use super::{COMPUTED, Entry};
use crate::Role;
use crate::variables::role_in_file;

const KEY_AND_VALUE: &str = r"^(?:export\s+)?(?<key>[\w.-]+)(?:\[\])?\s*[=:\s]\s*(?<value>.*)";

/// Returns the keys that `pattern`, or else the usual `key = value`, finds outside comments.
pub(super) fn entries(text: &str, pattern: Option<&str>) -> Vec<Entry> {
    static USUAL: LazyLock<Regex> = LazyLock::new(|| regex(KEY_AND_VALUE));
    let own = pattern.map(regex);
    let pattern = own.as_ref().unwrap_or_else(|| &USUAL);
    let mut section = None;
    let mut entries = Vec::new();
    for (line, content) in uncommented(text) {
        if let Some((name, _)) = content
            .strip_prefix('[')
            .and_then(|rest| rest.split_once(']'))
        {
            section = Some(name.to_owned());
            continue;
        }
        for found in pattern.captures_iter(content) {
            // A key with no value at all is a switch.
            let mut value = found
                .name("value")
                .map_or("true".to_owned(), |value| unquoted(value.as_str()));
            if let Some(port) = found.name("port") {
                value = format!("{value}:{}", port.as_str());
            }
            let key = section
                .iter()
                .cloned()
                .chain([found["key"].to_owned()])
                .collect();
            entries.push(Entry {
                key,
                value,
                line: Some(line),
                is_variable: false,
            });
        }
    }
    entries
}

/// Returns what looks like an assignment to a routing variable, in text that starts on line `first`.
pub(super) fn mentions(text: &str, first: usize) -> Vec<Entry> {
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r#"^(?:["'\]]*\s*[=:]\s*|["'],\s*)(?:"([^"]*)"|'([^']*)'|(\$\{\{.*?\}\}|[^\s"'=][^\s"']*))"#,
        )
    });
    let mut entries = Vec::new();
    for (line, content) in uncommented(text) {
        for (name, role, rest) in variable_names(content) {
            let found = ASSIGNMENT.captures(rest);
            let Some(value) = found.and_then(|found| found.iter().skip(1).flatten().next()) else {
                continue;
            };
            // In a program, a bare word on the right is a name of its own and no host.
            let is_literal =
                role != Role::Proxy || value.is_empty() || value.as_str().contains(':');
            let value = if is_literal { value.as_str() } else { COMPUTED };
            entries.push(Entry::variable(name, value, Some(first + line - 1)));
        }
    }
    entries
}

/// Returns each word that names a routing variable, with its role and the text after it.
pub(super) fn variable_names(text: &str) -> impl Iterator<Item = (&str, Role, &str)> {
    let is_boundary = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let mut end = 0;
    text.split_inclusive(is_boundary).filter_map(move |piece| {
        let start = end;
        let word = piece.trim_end_matches(is_boundary);
        end += piece.len();
        let role = role_in_file(word)?;
        (!text[..start].ends_with(['$', '{'])
            || text[..start].ends_with(" {")
            || text[..start].ends_with("={"))
        .then(|| (word, role, &text[start + word.len()..]))
    })
}

/// Returns how many `@` in `text` could end a URL's user info. Those of `"$@"`, of a package's scope
/// and of a mail address in a comment cannot.
pub(super) fn user_info_ends(text: &str) -> usize {
    static OTHER_USE: LazyLock<Regex> =
        LazyLock::new(|| regex(r"\$@(?:[^\w\[$@]|$)|\[@\]|\$\{@[}:]|\s@[\w-]+/\w"));
    static HOST_AND_PORT: LazyLock<Regex> = LazyLock::new(|| regex(r"@(?:\[|[\w.-]+:\w)"));
    if !text.contains('@') {
        return 0;
    }
    let (code, comment) = text.split_once(" # ").unwrap_or((text, ""));
    code.matches('@').count() - OTHER_USE.find_iter(code).count()
        + HOST_AND_PORT.find_iter(comment).count()
}

fn uncommented(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_comment = |line: &str| line.starts_with(['#', ';']) || line.starts_with("//");
    (1..)
        .zip(text.lines().map(str::trim))
        .filter(move |(_, line)| !line.is_empty() && !is_comment(line))
}

fn unquoted(value: &str) -> String {
    let value = value.trim();
    let quoted = value
        .starts_with(['"', '\''])
        .then(|| shlex::Shlex::new(value).next())
        .flatten();
    let comment = [" #", " ;", "\t#", "\t;"]
        .iter()
        .filter_map(|mark| value.find(mark))
        .min();
    quoted.unwrap_or_else(|| {
        value[..comment.unwrap_or(value.len())]
            .trim_end()
            .to_owned()
    })
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("built-in patterns are valid")
}
