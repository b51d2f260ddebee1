//! Files that the person's settings name, such as a status line's script.

use std::path::{Path, PathBuf};

/// Returns the absolute path that a word of a command is, once a shell has put the home into it.
pub(crate) fn path_in(word: &str, home: &Path) -> Option<PathBuf> {
    let word = word.rsplit_once('=').map_or(word, |(_, value)| value);
    let mut spellings = ["~/", "$HOME/", "${HOME}/"].iter();
    match spellings.find_map(|start| word.strip_prefix(start)) {
        Some(below) => Some(home.join(below)),
        None => word.starts_with('/').then(|| word.into()),
    }
}
