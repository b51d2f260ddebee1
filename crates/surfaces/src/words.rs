//! The word lists of `data/words.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anteroom_data::built_in;
use serde::Deserialize;

use super::pattern::Patterns;

pub(super) static WORDS: LazyLock<Words> = LazyLock::new(|| built_in!("data/words.toml"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Words {
    pub interpreters: Patterns,
    pub launchers: Patterns,
    pub shell_scripts: Patterns,
    pub other_scripts: Patterns,
    pub package_managers: Patterns,
    pub path_adders: Patterns,
    pub task_files: BTreeMap<String, Vec<String>>,
}
