//! The person's shell aliases. Their own start-up files stay out, since those export secrets too.

use std::io;
use std::path::Path;

use cap_std::fs::Dir;

use super::{Plan, read_to_amend, write};

const FILE: &str = ".anteroom-aliases";
const START_UP_FILES: [&str; 2] = [".bashrc", ".zshrc"];

/// Writes the config's aliases into the private home, and has the shells there read them.
pub(super) fn install(plan: &Plan, home: &Dir) -> io::Result<()> {
    let aliases = &plan.config.sandbox.aliases;
    if aliases.is_empty() && home.symlink_metadata(FILE).is_err() {
        return Ok(());
    }
    let mut text = String::new();
    for (name, command) in aliases {
        let definition = format!("{name}={command}");
        let quoted = shlex::try_quote(&definition).map_err(io::Error::other)?;
        text += &format!("alias -- {quoted}\n");
    }
    write(home, FILE.as_ref(), text.as_bytes(), 0o600)?;
    let line = format!(". ~/{FILE}\n");
    for file in START_UP_FILES.map(Path::new) {
        let present = read_to_amend(home, file)?.unwrap_or_default();
        if !String::from_utf8_lossy(&present).contains(&line) {
            write(home, file, &[line.as_bytes(), &present].concat(), 0o600)?;
        }
    }
    Ok(())
}
