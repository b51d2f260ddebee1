//! Stand-ins for hidden files, and the way back from one.

use anteroom_policy::config::Disposition;
use anteroom_secrets::{is_secret, may_hold_secret};
use bstr::ByteSlice;

use super::judge::Format;
use super::judge::dotenv::{Assignment, Statement, statements};
use super::{Judge, Surface};

/// What a hidden value reads as.
pub const PLACEHOLDER: &str = "anteroom-hidden-value";

/// Content that has a placeholder for which the host's file has no value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it has a placeholder in place of a hidden value, and placeholders are never written to the host")]
pub struct StrayPlaceholder;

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
    let assignments = statements(text.trim_start_matches('\u{feff}')).filter_map(|line| line.assignment);
    assignments.map(|found| EnvVariable {
        name: found.name,
        value: unquote(found.value),
        is_masked: has_secret(&found),
    })
}

impl Surface {
    /// What the agent reads in place of `content`, or `None` where there is nothing to hide.
    /// `revealed` names the variables that keep their values.
    pub fn mask(&self, content: &[u8], revealed: &[String]) -> Option<Vec<u8>> {
        if self.disposition != Disposition::Hide || content.is_empty() {
            return None;
        }
        let masked = match (self.mask_judge(), str::from_utf8(content)) {
            (Some(judge), Ok(text)) if judge.format == Format::Dotenv => {
                let body = text.trim_start_matches('\u{feff}');
                let lines = statements(body).map(|statement| mask_statement(statement, revealed));
                [text[..text.len() - body.len()].to_owned()].into_iter().chain(lines).collect()
            }
            (Some(judge), Ok(text)) if !judge.hold.matches(text) => return None,
            _ => format!("# {PLACEHOLDER}: this file holds a secret, which anteroom hides from the agent\n"),
        };
        (masked.as_bytes() != content).then(|| masked.into_bytes())
    }

    /// What tells the secret parts from the rest. Without one, all of the file is hidden.
    fn mask_judge(&self) -> Option<&'static Judge> {
        self.rule.judge().filter(|_| !self.hidden_whole)
    }

    /// `edited`, which descends from the stand-in of `real`, with the real values back in place.
    pub fn unmask(
        &self,
        edited: &[u8],
        real: &[u8],
        revealed: &[String],
    ) -> Result<Vec<u8>, StrayPlaceholder> {
        if self.disposition != Disposition::Hide || !edited.contains_str(PLACEHOLDER) {
            return Ok(edited.to_owned());
        }
        let has_values = self.mask_judge().is_some_and(|judge| judge.format == Format::Dotenv);
        let (true, Ok(edited), Ok(real)) = (has_values, str::from_utf8(edited), str::from_utf8(real)) else {
            return Err(StrayPlaceholder);
        };
        let mut hidden: Vec<_> = statements(real.trim_start_matches('\u{feff}'))
            .map(|statement| (mask_statement(statement, revealed), statement))
            .filter(|(masked, _)| masked.contains(PLACEHOLDER))
            .collect();
        let body = edited.trim_start_matches('\u{feff}');
        let mut restored = edited[..edited.len() - body.len()].to_owned();
        for statement in statements(body) {
            if !statement.text.contains(PLACEHOLDER) {
                restored.push_str(statement.text);
                continue;
            }
            let same_line = hidden.iter().position(|(masked, _)| masked.trim() == statement.text.trim());
            if let Some(at) = same_line {
                let ending = &statement.text[statement.text.trim_end_matches(['\r', '\n']).len()..];
                restored.extend([hidden.remove(at).1.text.trim_end_matches(['\r', '\n']), ending]);
                continue;
            }
            // A tool that rewrites the file may quote or indent the placeholder in its own way.
            let new = statement
                .assignment
                .filter(|new| unquote(new.value) == PLACEHOLDER)
                .ok_or(StrayPlaceholder)?;
            let same_name = |old: &Statement<'_>| old.assignment.is_some_and(|old| old.name == new.name);
            let at = hidden.iter().position(|(_, old)| same_name(old)).ok_or(StrayPlaceholder)?;
            restored.extend([
                new.head,
                hidden.remove(at).1.assignment.ok_or(StrayPlaceholder)?.value,
                new.tail,
            ]);
        }
        Ok(restored.into_bytes())
    }
}

fn mask_statement(statement: Statement<'_>, revealed: &[String]) -> String {
    let ending = &statement.text[statement.text.trim_end_matches(['\r', '\n']).len()..];
    match statement.assignment {
        Some(Assignment { name, .. }) if revealed.iter().any(|shown| shown == name) => {
            statement.text.to_owned()
        }
        // The comment goes too: some consumers read it as part of the value.
        Some(found) if has_secret(&found) => format!("{}{PLACEHOLDER}{ending}", found.head),
        Some(_) => statement.text.to_owned(),
        None if statement.is_comment_or_blank() && !comment_has_secret(statement.text) => {
            statement.text.to_owned()
        }
        None => format!("# {PLACEHOLDER}{ending}"),
    }
}

fn has_secret(assignment: &Assignment<'_>) -> bool {
    is_secret(assignment.name, assignment.value) || comment_has_secret(assignment.tail)
}

/// Old credentials are often commented out and still valid.
fn comment_has_secret(comment: &str) -> bool {
    let body = comment.trim_start_matches(['#', ' ', '\t']);
    let assignment = statements(body).next().and_then(|statement| statement.assignment);
    assignment.map_or_else(
        || may_hold_secret(body),
        |found| is_secret(found.name, found.value) || may_hold_secret(found.tail),
    )
}

fn unquote(value: &str) -> &str {
    value.trim_matches(['"', '\''])
}
