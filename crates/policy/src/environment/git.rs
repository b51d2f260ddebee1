//! Which of the person's git settings pass into a run.

use anteroom_secrets::{carries_secret, has_known_format, is_secret, url_login};
use serde::Deserialize;

/// The lists under `[git]` in `host.toml`. An entry is `section` or `section.key`, in lower case, and
/// fits whatever subsection stands between the two.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GitRules {
    plain: Vec<String>,
    commands: Vec<String>,
    files: Vec<String>,
    programs: Vec<String>,
    replaced: Vec<String>,
    left_out: Vec<LeftOut>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct LeftOut {
    keys: Vec<String>,
    fix: String,
}

/// What becomes of one setting.
#[derive(Debug, PartialEq, Eq)]
pub enum Passage<'a> {
    Plain,
    /// It passes, and the scripts that it names are needed.
    Command,
    /// It passes, and the file or folder that it names is needed.
    Path {
        executes: bool,
    },
    /// The run has its own way to do this.
    Replaced,
    /// `runs` says that it is a hook or a filter, without which a commit would differ.
    LeftOut {
        fix: &'a str,
        runs: bool,
    },
}

const HAS_SECRET: &str = "it seems to hold a secret, so move that to a credential helper";
const NO_SSH: &str = "`anteroom init` offers git over SSH";

impl GitRules {
    /// Decides on one value. `has_ssh` says whether git can use SSH in this run.
    pub fn passage(
        &self,
        section: &str,
        subsection: Option<&str>,
        key: &str,
        value: &str,
        has_ssh: bool,
    ) -> Passage<'_> {
        let lists = |entries: &[String]| {
            entries.iter().any(|entry| match entry.split_once('.') {
                Some(parts) => parts == (section, key),
                None => entry == section,
            })
        };
        let subsection = subsection.unwrap_or_default();
        let left_out = |fix| Passage::LeftOut {
            fix,
            runs: ["filter", "hook"].contains(&section),
        };
        // The user in `ssh://git@host` is no secret.
        let has_secret = |text: &str| {
            let text = text.replace("://git@", "://");
            url_login(&text).is_some() || carries_secret(&text) || has_known_format(&text)
        };
        let passage = if lists(&self.plain) {
            Passage::Plain
        } else if lists(&self.files) || lists(&self.programs) {
            let executes = lists(&self.programs);
            return Passage::Path { executes };
        } else if lists(&self.replaced) {
            return Passage::Replaced;
        } else if let Some(entry) = self.left_out.iter().find(|it| lists(&it.keys)) {
            return left_out(&entry.fix);
        } else if lists(&self.commands) {
            Passage::Command
        } else if is_secret(key, value) {
            return left_out(HAS_SECRET);
        } else {
            Passage::Plain
        };
        if has_secret(subsection) || has_secret(value) {
            left_out(HAS_SECRET)
        } else if section == "url" && !has_ssh && is_over_ssh(subsection) {
            // It would turn a fetch that works into one that cannot.
            left_out(NO_SSH)
        } else {
            passage
        }
    }
}

fn is_over_ssh(url: &str) -> bool {
    url.starts_with("ssh://") || url.contains(':') && !url.contains("://")
}
