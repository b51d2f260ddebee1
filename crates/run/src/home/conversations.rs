//! Telling this project's conversations from those of the person's other projects.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anteroom_policy::environment::{Conversations, PathTemplate};
use serde_json::Value;

use crate::Draft;

/// Stands in a path for the name that the agent gives to a project's folder.
const PROJECT: &str = "{project}";
/// How far into a transcript the name of its folder is looked for.
const HEAD_BYTES: u64 = 4 << 20;

/// Returns the template with each name by which the agent may know this project: the workspace's path
/// and the current folder's, with a dash for all but letters and digits.
pub(super) fn for_this_project(draft: &Draft, template: &PathTemplate) -> Vec<PathTemplate> {
    let name = |folder: &Path| {
        let text = folder.to_string_lossy();
        let plain = |c: char| match c.is_ascii_alphanumeric() {
            true => c.to_string(),
            false => "-".repeat(c.len_utf16()),
        };
        template.filled(PROJECT, &text.chars().map(plain).collect::<String>())
    };
    let mut all = vec![name(&draft.place.workspace), name(&draft.place.cwd)];
    all.dedup();
    all
}

/// Returns true unless the folder `entry` has to say whose it is, and names another project.
pub(super) fn is_own_folder(draft: &Draft, conversations: &Conversations, entry: &Path) -> bool {
    conversations.marker.as_ref().is_none_or(|marker| {
        let owner = std::fs::read_to_string(entry.join(marker));
        owner.is_ok_and(|owner| Path::new(owner.trim()).starts_with(&draft.place.workspace))
    })
}

/// Returns true if a file belongs to a conversation that began in this workspace.
pub(super) fn is_own_file(draft: &Draft, conversations: &Conversations, file: &Path) -> bool {
    let is_transcript = file.extension().is_some_and(|it| it == "jsonl");
    let Some(at) = conversations.folder_at.as_ref().filter(|_| is_transcript) else {
        return conversations.with_other_files;
    };
    let Ok(transcript) = File::open(file) else {
        return false;
    };
    let folder = |line: Vec<u8>| {
        let record: Value = serde_json::from_slice(&line).ok()?;
        Some(record.pointer(at.as_str())?.as_str()?.to_owned())
    };
    let lines = BufReader::new(transcript.take(HEAD_BYTES)).split(b'\n');
    let began_in = lines.map_while(Result::ok).find_map(folder);
    began_in.is_some_and(|folder| Path::new(&folder).starts_with(&draft.place.workspace))
}
