//! The variables that steer which code other programs run, for `.env` files and shell commands alike.

use std::sync::LazyLock;

use anteroom_data::built_in;
use serde::Deserialize;

use crate::pattern::Patterns;

/// What setting a variable makes a later program do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    /// It runs the value as a command.
    Runs,
    /// It loads code or settings that the value names.
    Loads,
}

/// The keys are described in `data/variables.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    names: Patterns,
    effect: Option<Effect>,
    when: Option<Patterns>,
    #[serde(default)]
    unless: Patterns,
}

static GROUPS: LazyLock<Vec<Group>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        group: Vec<Group>,
    }
    let file: File = built_in!("data/variables.toml");
    file.group
});

/// Returns what a shell command brings about by setting this variable, if it is worth a question.
pub fn effect_of(name: &str, value: &str) -> Option<Effect> {
    // Only npm reads variables in lower case. Others, such as `editor`, are a script's own.
    let is_read_by_programs =
        name == name.to_uppercase() || name.to_lowercase().starts_with("npm_config_");
    if !is_read_by_programs {
        return None;
    }
    let fits = |group: &&Group| {
        group.names.matches(name)
            && group.when.as_ref().is_none_or(|when| when.matches(value))
            && !group.unless.matches(value)
    };
    GROUPS.iter().find(fits)?.effect
}

/// Returns true if some value of this variable could change what a program runs.
pub(crate) fn steers_programs(name: &str) -> bool {
    GROUPS.iter().any(|group| group.names.matches(name))
}
