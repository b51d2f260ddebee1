//! Which hosts the installed package managers download from. They are asked; no list is built in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::{env, fs, thread};

use anteroom_base::threads;
use anteroom_policy::network::{Endpoint, HostRule};
use anteroom_run::place::Place;
use serde::Serialize;
use url::Url;

use super::interview::answer_of;
use super::packages::Settings;

/// A manager, its program, the arguments that make it print its registry, and the words before that URL.
const QUESTIONS: [(&str, &str, &[&str], &str); 6] = [
    ("npm", "npm", &["config", "get", "registry"], ""),
    ("pnpm", "pnpm", &["config", "get", "registry"], ""),
    ("yarn", "yarn", &["config", "get", "registry"], ""),
    ("pip", "pip3", &["download", "--help"], "--index-url <url>"),
    (
        "uv",
        "uv",
        &["pip", "install", "--help"],
        "--default-index <",
    ),
    ("go", "go", &["env", "GOPROXY"], ""),
];

/// Python's public index keeps its files on a second host, which only pip's own code names.
const PYTHON_HOSTS: &str =
    "from pip._internal.models.index import PyPI as p; print(p.netloc, p.file_storage_domain)";

#[derive(Serialize)]
pub struct Registry {
    pub manager: String,
    pub hosts: BTreeSet<HostRule>,
}

pub fn discover(place: &Place, managers: &[Settings]) -> Vec<Registry> {
    let mut found = BTreeMap::<String, BTreeSet<HostRule>>::new();
    let answers = thread::scope(|scope| {
        let ask = |(manager, program, arguments, lead): (&'static str, _, _, &str)| {
            let answer = answer_of(place, program, arguments)?;
            Some((manager, first_host(&answer[answer.find(lead)?..])?))
        };
        let asked =
            QUESTIONS.map(|question| (question, threads::spawn_in(scope, move || ask(question))));
        asked.map(|(question, thread)| {
            thread.map_or_else(|_| ask(question), |thread| thread.join().ok().flatten())
        })
    });
    for (manager, host) in answers.into_iter().flatten() {
        found.entry(manager.into()).or_default().insert(host);
    }
    for Settings {
        manager,
        registries,
        ..
    } in managers
    {
        let hosts = registries
            .iter()
            .filter_map(|(_, url)| Some(Endpoint::of_url(url)?.rule()));
        found.entry(manager.to_string()).or_default().extend(hosts);
    }
    found
        .entry("cargo".into())
        .or_default()
        .extend(cargo_hosts(place));
    if let Some((index, files)) = python_hosts(place) {
        found
            .values_mut()
            .filter(|hosts| hosts.contains(&index))
            .for_each(|hosts| _ = hosts.insert(files.clone()));
    }
    found.retain(|_, hosts| !hosts.is_empty());
    found
        .into_iter()
        .map(|(manager, hosts)| Registry { manager, hosts })
        .collect()
}

pub fn cargo_home(place: &Place) -> PathBuf {
    env::var_os("CARGO_HOME").map_or_else(|| place.dirs.home.join(".cargo"), PathBuf::from)
}

fn python_hosts(place: &Place) -> Option<(HostRule, HostRule)> {
    let answer = answer_of(place, "python3", &["-c", PYTHON_HOSTS])?;
    let (index, files) = answer.trim().split_once(' ')?;
    index.parse().ok().zip(files.parse().ok())
}

/// Returns the hosts of the registries that cargo has used. It cannot be asked, but it keeps each
/// index in a folder named `HOST-HASH`, with the download URL in it.
fn cargo_hosts(place: &Place) -> BTreeSet<HostRule> {
    let indexes = fs::read_dir(cargo_home(place).join("registry/index"))
        .into_iter()
        .flatten()
        .flatten();
    let hosts = indexes.filter_map(|index| {
        let settings: serde_json::Value =
            serde_json::from_slice(&fs::read(index.path().join("config.json")).ok()?).ok()?;
        Some([
            index.file_name().to_str()?.rsplit_once('-')?.0.parse().ok(),
            first_host(settings["dl"].as_str()?),
        ])
    });
    hosts.flatten().flatten().collect()
}

/// Returns the host of the first URL in `text`, so that a token in that URL goes no further.
fn first_host(text: &str) -> Option<HostRule> {
    let words = text.split(|c: char| c.is_whitespace() || "(),|<>".contains(c));
    words
        .filter(|word| word.starts_with("http"))
        .find_map(|word| Some(Endpoint::of_url(&Url::parse(word).ok()?)?.rule()))
}
