//! The offer to bind a key in a `.env` file to its provider's hosts, so that it works while it stays hidden.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use anteroom_base::Escaped;
use anteroom_base::secret::random_hex;
use anteroom_policy::credentials::DotenvVariable;
use anteroom_secrets::{Format, format_of};
use anteroom_surfaces::env_variables;
use serde_json::json;

use super::edit::File;
use super::interview::Interview;

/// Offers each key whose provider has fixed hosts. Returns the names of the variables that are bound.
pub fn offer<'a>(
    interview: &mut Interview<'_>,
    files: &'a [(PathBuf, String)],
) -> io::Result<BTreeSet<&'a str>> {
    let mut bound = BTreeSet::new();
    for (file, text) in files {
        let hidden = env_variables(text).filter(|it| it.is_masked);
        let values: BTreeMap<_, _> = hidden.map(|it| (it.name, it.value)).collect();
        for (name, value) in values {
            let format = format_of(name, value).filter(|format| !format.provider.hosts.is_empty());
            let is_revealed = interview.config.hold.reveal.iter().any(|it| it == name);
            if let Some(format) = format.filter(|_| !is_revealed)
                && (is_bound(interview, file, name) || offer_one(interview, file, name, format)?)
            {
                bound.insert(name);
            }
        }
    }
    Ok(bound)
}

fn is_bound(interview: &Interview<'_>, file: &Path, name: &str) -> bool {
    let is_this = |it: &DotenvVariable| it.file == file && it.name == name;
    interview.config.credentials.values().any(|section| {
        interview.place.is_covered_by(section) && section.dotenv_variable().is_some_and(is_this)
    })
}

fn offer_one(
    interview: &mut Interview<'_>,
    file: &Path,
    name: &str,
    format: &Format,
) -> io::Result<bool> {
    let hosts = format.provider.hosts;
    let what = format!(
        "use the {} in {} of {} toward {} alone, while it stays hidden",
        format.title,
        Escaped::new(name),
        Escaped::path(file),
        hosts.join(", ")
    );
    // A live key moves real money, so nobody accepts it unasked.
    let accepted = if format.title.contains("live") {
        interview.offer_by(what, "`anteroom init` on a terminal".into(), false)?
    } else {
        interview.offer(what)?
    };
    if accepted {
        let section = json!({
            "hosts": hosts,
            "from": { "dotenv": { "file": file.to_string_lossy(), "name": name } },
            "workspaces": [interview.place.workspace.to_string_lossy()],
        });
        // Other projects have keys of the same format, each with a section of its own.
        let credential = format!("{:.56}-{}", format.id, random_hex::<3>());
        interview.set(File::Personal, &["credentials", &credential], section);
    }
    Ok(accepted)
}
