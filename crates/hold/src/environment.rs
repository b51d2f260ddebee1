//! Environments: folders such as `node_modules`, which are held as one item and rebuilt on the host.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;

use anteroom_base::{Escaped, TrustedPrograms};
use anteroom_data::built_in;
use rustix::fs::FileType;
use serde::Deserialize;

use crate::Hold;
use crate::folder::{Folder, Step, parent_of};
use crate::store::Item;

/// The commands that make an environment anew on the host, with install scripts off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rebuild {
    pub commands: Vec<Vec<OsString>>,
    folder: PathBuf,
    environment: BTreeMap<String, String>,
}

impl Rebuild {
    /// `None` for a folder that no known installer makes.
    pub(crate) fn plan(hold: &Hold, root: &Path) -> Option<Self> {
        let fits = |recipe: &&Recipe| {
            recipe.folder.as_ref().is_none_or(|name| root.ends_with(name))
                && recipe.beside.as_ref().is_none_or(|name| hold.host.has(&root.with_file_name(name)))
                && recipe.inside.as_ref().is_none_or(|name| hold.stat(&root.join(name)).is_some())
        };
        let recipe = KNOWN.recipe.iter().find(fits).filter(|_| hold.stat(root).is_some())?;
        let (folder, packages) = (hold.root().join(root), python_packages(&hold.store.files, root));
        let expand = |word: &String| match word.strip_prefix("{folder}") {
            Some(rest) => vec![[folder.as_os_str(), rest.as_ref()].into_iter().collect()],
            None if word == "{packages}" => packages.iter().map(OsString::from).collect(),
            None => vec![word.into()],
        };
        let needed = recipe
            .commands
            .iter()
            .filter(|words| !packages.is_empty() || !words.iter().any(|word| word == "{packages}"));
        Some(Self {
            commands: needed.map(|words| words.iter().flat_map(expand).collect()).collect(),
            folder: hold.root().join(parent_of(root)),
            environment: recipe.environment.clone(),
        })
    }

    /// The commands' output goes to stderr.
    pub(crate) fn run(&self, workspace: &Path) -> Result<(), String> {
        let programs = TrustedPrograms::outside([workspace]);
        for (program, arguments) in self.commands.iter().filter_map(|words| words.split_first()) {
            let status = programs.command(program).and_then(|mut command| {
                command.args(arguments).current_dir(&self.folder).envs(&self.environment);
                command.stdin(Stdio::null()).stdout(io::stderr()).status()
            });
            match status {
                Ok(status) if status.success() => {}
                Ok(status) => return Err(format!("{} ended with {status}", Escaped::path(program))),
                Err(error) => return Err(format!("cannot start {}: {error}", Escaped::path(program))),
            }
        }
        Ok(())
    }
}

/// The state of the host's installation at `root`, or `None` where it has none.
pub(crate) fn installation(host: &Folder, root: &Path) -> Option<String> {
    let stats = KNOWN.markers.iter().filter_map(|name| host.stat(&root.join(name)));
    let stamps: Vec<_> = stats.map(|stat| format!("{}.{}", stat.st_mtime, stat.st_mtime_nsec)).collect();
    (!stamps.is_empty()).then(|| stamps.join(" "))
}

pub(crate) fn was_reinstalled(host: &Folder, item: &Item) -> bool {
    installation(host, &item.path).is_some_and(|now| Some(now) != item.installation)
}

pub(crate) fn is_marker(name: &OsStr) -> bool {
    KNOWN.markers.iter().any(|marker| name == marker.as_str())
}

pub(crate) fn is_cache(path: &Path) -> bool {
    path.iter().any(|name| KNOWN.caches.iter().any(|cache| name == cache.as_str()))
}

/// The files in which a held folder differs from the host's, caches aside, up to `limit`.
pub(crate) fn changed_files(hold: &Hold, root: &Path, limit: usize) -> Vec<PathBuf> {
    let store = &hold.store;
    let mut changed = Vec::from_iter(store.is_gone(root).then(|| root.to_owned()));
    let mut collect = |layer: &Folder, counts: &dyn Fn(&Path) -> bool| {
        layer.walk(root, |path, kind| {
            if changed.len() >= limit {
                return Step::Stop;
            } else if is_cache(path.strip_prefix(root).unwrap_or(path)) {
                return Step::Skip;
            } else if kind != FileType::Directory && counts(path) {
                changed.push(path.to_owned());
            }
            Step::Enter
        });
    };
    collect(&store.files, &|path| !is_as_on_host(hold, path));
    collect(&store.gone, &|path| store.files.kind(path).is_none_or(|kind| kind == FileType::Directory));
    changed
}

/// An install with nothing to do still writes some files again.
fn is_as_on_host(hold: &Hold, path: &Path) -> bool {
    let layers = [&hold.host, &hold.store.files];
    let [host_size, size] = layers.map(|layer| layer.stat(path).map(|stat| stat.st_size));
    host_size == size && {
        let [host, agent] = layers.map(|layer| Some(layer.read(path).ok()??.fingerprint()));
        host.is_some() && host == agent
    }
}

/// Whether the host's `root` has only what an installer made in this run before its marker.
pub(crate) fn is_fresh_skeleton(hold: &Hold, root: &Path) -> bool {
    let is_new = |path: &Path| hold.host.stat(path).is_some_and(|stat| hold.is_new(&stat));
    let mut fresh = hold.host.is_dir(root) && is_new(root);
    hold.host.walk(root, |path, kind| {
        let is_note = path.ends_with(".gitignore") || path.ends_with("CACHEDIR.TAG");
        fresh &= is_new(path) && (kind != FileType::RegularFile || is_note);
        if fresh { Step::Enter } else { Step::Stop }
    });
    fresh
}

/// `name==version` for each distribution that came from an index, other than the installer's own.
fn python_packages(files: &Folder, root: &Path) -> BTreeSet<String> {
    let mut packages = BTreeSet::new();
    for (python, _) in files.list(&root.join("lib")).unwrap_or_default() {
        let site = root.join("lib").join(python).join("site-packages");
        for (entry, _) in files.list(&site).unwrap_or_default() {
            let Some((name, version)) =
                entry.to_str().and_then(|name| name.strip_suffix(".dist-info")?.split_once('-'))
            else {
                continue;
            };
            let is_plain =
                [name, version].concat().chars().all(|c| c.is_ascii_alphanumeric() || "._+!".contains(c));
            let is_local = files.has(&site.join(&entry).join("direct_url.json"));
            if is_plain && !is_local && !["", "pip", "setuptools"].contains(&name) {
                packages.insert(format!("{name}=={version}"));
            }
        }
    }
    packages
}

static KNOWN: LazyLock<Known> = LazyLock::new(|| built_in!("environments.toml"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    markers: Vec<String>,
    caches: Vec<String>,
    recipe: Vec<Recipe>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Recipe {
    folder: Option<String>,
    beside: Option<String>,
    inside: Option<String>,
    commands: Vec<Vec<String>>,
    #[serde(default)]
    environment: BTreeMap<String, String>,
}
