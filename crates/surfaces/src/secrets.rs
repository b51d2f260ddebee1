//! Stand-ins for hidden files, and the way back from one.

use std::collections::HashSet;

use anteroom_base::split_bom;
use anteroom_policy::config::Disposition;
use anteroom_secrets::{is_secret, may_hold_secret};
use bstr::ByteSlice;

use super::judge::Format;
use super::judge::dotenv::{Assignment, Statement, statements};
use super::placeholders::{PLACEHOLDER, Placeholders, is_placeholder, placeholders_in};
use super::{Judge, Surface};

/// Why edited content cannot get its real values back.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum StrayPlaceholder {
    #[error(
        "it has a placeholder that stands for no value here, and placeholders are never written to the host"
    )]
    Unknown,
    #[error("it has a placeholder in a place where the agent could read the hidden value")]
    Readable,
}

/// One assignment of a `.env` file. It has no `Debug`, since its value may be a secret.
pub struct EnvVariable<'a> {
    pub name: &'a str,
    /// As written, less its quotes.
    pub value: &'a str,
    /// Whether the agent reads a placeholder instead, unless `hold.reveal` names the variable.
    pub is_masked: bool,
}

/// The assignments of a `.env` file, in order. A name may occur twice.
pub fn env_variables(text: &str) -> impl Iterator<Item = EnvVariable<'_>> {
    let assignments = statements(split_bom(text).1).filter_map(|line| line.assignment);
    assignments.map(|found| EnvVariable {
        name: found.name,
        value: unquote(found.value),
        is_masked: has_secret(&found),
    })
}

impl Surface {
    /// Returns whether the agent would read a stand-in in place of `content`.
    pub fn hides_any_of(&self, content: &[u8], revealed: &[String]) -> bool {
        self.mask(content, &Placeholders::new([0; 32], revealed))
            .is_some()
    }

    /// Returns what the agent reads in place of `content`, or `None` where there is nothing to hide.
    pub fn mask(&self, content: &[u8], placeholders: &Placeholders) -> Option<Vec<u8>> {
        if self.disposition != Disposition::Hide
            || content.is_empty()
            || Placeholders::is_whole_file(content)
        {
            return None;
        }
        let masked = match (self.mask_judge(), str::from_utf8(content)) {
            (Some(judge), Ok(text)) if judge.format == Format::Dotenv => {
                let (bom, body) = split_bom(text);
                let mut masked = bom.to_owned();
                for statement in statements(body) {
                    match Hidden::within(statement, placeholders) {
                        Some(hidden) => masked.extend([
                            hidden.lead,
                            &hidden.placeholder,
                            line_ending(statement.text),
                        ]),
                        None => masked.push_str(statement.text),
                    }
                }
                masked
            }
            (Some(judge), Ok(text)) if !judge.hold.matches(text) => return None,
            _ => placeholders.whole_file(content),
        };
        (masked.as_bytes() != content).then(|| masked.into_bytes())
    }

    /// What tells the secret parts from the rest. Without one, all of the file is hidden.
    fn mask_judge(&self) -> Option<&'static Judge> {
        self.rule.judge().filter(|_| !self.hidden_whole)
    }

    /// Returns `edited` with the real values back in place. They are taken from `sources`, of which the
    /// first is the host's version of the same file.
    pub fn unmask(
        &self,
        edited: &[u8],
        sources: &[&[u8]],
        placeholders: &Placeholders,
    ) -> Result<Vec<u8>, StrayPlaceholder> {
        if self.disposition != Disposition::Hide || !edited.contains_str(PLACEHOLDER) {
            return Ok(edited.to_owned());
        }
        let has_values = self
            .mask_judge()
            .is_some_and(|judge| judge.format == Format::Dotenv);
        let (true, Ok(edited)) = (has_values, str::from_utf8(edited)) else {
            return Err(StrayPlaceholder::Unknown);
        };
        let texts = sources
            .iter()
            .map(|source| split_bom(str::from_utf8(source).unwrap_or_default()).1);
        let own_lines: HashSet<_> = texts.clone().take(1).flat_map(str::lines).collect();
        let mut values: Vec<_> = texts
            .flat_map(statements)
            .filter_map(|it| Hidden::within(it, placeholders))
            .collect();

        let (bom, body) = split_bom(edited);
        let mut restored = bom.to_owned();
        let mut used = Vec::new();
        for statement in statements(body) {
            let line = without_ending(statement.text);
            if !line.contains(PLACEHOLDER) {
                restored.push_str(statement.text);
                continue;
            }
            // A tool that rewrites the file may quote or indent the placeholder in its own way.
            let (lead, placeholder, tail) = match assignment_in(statement) {
                Some((lead, found)) => (Some(lead), unquote(found.value), found.tail),
                None => (
                    None,
                    line.trim_start_matches(['#', ' ', '\t']).trim_end(),
                    line_ending(statement.text),
                ),
            };
            let fits = |value: &Hidden<'_>| {
                value.placeholder == placeholder && value.is_whole_line == lead.is_none()
            };
            // One value may stand in two lines, each with quotes and a comment of its own.
            let same_line = values
                .iter()
                .position(|value| fits(value) && lead.is_none_or(|lead| lead == value.lead));
            match same_line.or_else(|| values.iter().position(fits)) {
                Some(at) => {
                    let value = values.remove(at);
                    restored.extend([lead.unwrap_or_default(), value.text, tail]);
                    values.push(value);
                    used.push(placeholder.as_bytes());
                }
                // The person's own file has this text, as after a checkout of the agent's commit.
                None if own_lines.contains(line) => restored.push_str(statement.text),
                None => return Err(StrayPlaceholder::Unknown),
            }
        }

        let masked = self
            .mask(restored.as_bytes(), placeholders)
            .unwrap_or_default();
        let mut hidden_again: Vec<_> = placeholders_in(&masked).collect();
        for placeholder in used {
            let at = hidden_again
                .iter()
                .position(|it| *it == placeholder)
                .ok_or(StrayPlaceholder::Readable)?;
            hidden_again.swap_remove(at);
        }
        Ok(restored.into_bytes())
    }
}

/// The part of one statement that a placeholder stands for.
struct Hidden<'a> {
    /// What the agent reads before the placeholder.
    lead: &'a str,
    /// The value with its quotes and its comment, which some consumers read as part of it.
    text: &'a str,
    placeholder: String,
    is_whole_line: bool,
}

impl<'a> Hidden<'a> {
    fn within(statement: Statement<'a>, placeholders: &Placeholders) -> Option<Self> {
        let line = without_ending(statement.text);
        let Some((lead, found)) = assignment_in(statement) else {
            let is_harmless = statement.is_comment_or_blank()
                && (is_placeholder(line.trim_start_matches(['#', ' ']))
                    || !comment_has_secret(statement.text));
            let placeholder = placeholders.of(line.as_bytes());
            return (!is_harmless).then_some(Self {
                lead: "# ",
                text: line,
                placeholder,
                is_whole_line: true,
            });
        };
        let is_revealed = statement.assignment.is_some() && placeholders.reveals(found.name);
        if is_revealed || !has_secret(&found) {
            return None;
        }
        let comment = if comment_has_secret(found.tail) {
            found.tail.trim()
        } else {
            ""
        };
        let placeholder = placeholders.of([unquote(found.value), comment].join("\n").as_bytes());
        Some(Self {
            lead,
            text: &line[lead.len()..],
            placeholder,
            is_whole_line: false,
        })
    }
}

/// Returns a statement's assignment, also one that is commented out, with all that comes before its value.
fn assignment_in(statement: Statement<'_>) -> Option<(&str, Assignment<'_>)> {
    if let Some(found) = statement.assignment {
        return Some((found.head, found));
    }
    let body = statement.text.trim_start_matches(['#', ' ', '\t']);
    let found = statements(body)
        .next()?
        .assignment
        .filter(|_| statement.is_comment_or_blank())?;
    // In prose, what stands before an `=` can itself be the secret.
    let is_name = found
        .name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !may_hold_secret(found.name);
    is_name.then(|| {
        (
            &statement.text[..statement.text.len() - body.len() + found.head.len()],
            found,
        )
    })
}

fn without_ending(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}

fn line_ending(line: &str) -> &str {
    &line[without_ending(line).len()..]
}

fn has_secret(assignment: &Assignment<'_>) -> bool {
    let is_masked_already = is_placeholder(unquote(assignment.value));
    !is_masked_already && is_secret(assignment.name, assignment.value)
        || comment_has_secret(assignment.tail)
}

/// Old credentials are often commented out and still valid.
fn comment_has_secret(comment: &str) -> bool {
    let body = comment.trim_start_matches(['#', ' ', '\t']);
    let assignment = statements(body)
        .next()
        .and_then(|statement| statement.assignment);
    assignment.map_or_else(
        || may_hold_secret(body),
        |found| is_secret(found.name, found.value) || may_hold_secret(found.tail),
    )
}

fn unquote(value: &str) -> &str {
    value.trim_matches(['"', '\''])
}
