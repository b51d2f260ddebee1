//! The paths that are surfaces because another surface names them.

mod builder;

use std::collections::{BTreeMap, BTreeSet};
use std::iter;
use std::path::{Path, PathBuf};

use anteroom_base::Escaped;
use serde::{Deserialize, Serialize};

use crate::{Catalogue, Follow, Kind, Surface, Tree, folded, is_git_dir};

/// What the surfaces of a workspace name. It only grows, so that a file which was named at any time in a
/// run stays a surface to its end. An at-exit run stores it in `baseline.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Index {
    /// By case-folded path.
    named: BTreeMap<PathBuf, Namings>,
    /// The scripts of `package.json` that a hook calls, each with who runs that hook.
    called: BTreeMap<String, Origin>,
    /// Each relative `core.hooksPath`, case-folded. It names a folder in every worktree, and in every
    /// git directory, from which git runs the hooks of a push that it receives.
    #[serde(default)]
    hook_folders: BTreeMap<PathBuf, Origin>,
    /// Every `package.json` that was read.
    #[serde(skip)]
    packages: BTreeSet<PathBuf>,
    /// Every surface that was read.
    #[serde(skip)]
    sources: BTreeSet<PathBuf>,
}

/// All the ways in which one path is named. Two links may lead to the same folder, for example.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Namings {
    #[serde(flatten)]
    first: Naming,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    others: Vec<Naming>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Naming {
    role: Role,
    origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Role {
    /// A link on the way to a named path, which must keep leading where it does.
    Link,
    /// What a link leads to is whatever surface the link's own path is.
    TargetOf(String),
    Script,
    /// A file, or a folder with all that it holds.
    Programs,
    GitConfig,
    GitDir,
}

/// The surface that names a path.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Origin {
    consumer: String,
    trigger: String,
    by: String,
    follows_commands: bool,
}

impl Index {
    /// Returns the rule for a path: the catalogue's, raised to a hold if a surface names the path.
    pub fn classify(
        &self,
        catalogue: &Catalogue,
        path: &Path,
        kind: Kind,
        tree: &dyn Tree,
    ) -> Option<Surface> {
        let listed = catalogue.classify(path, kind, tree);
        if listed
            .as_ref()
            .is_some_and(|surface| surface.is_held() || surface.unit.is_some())
        {
            return listed;
        }
        // Git and the supervisor both read a git directory, and neither may be led out of it.
        if kind == Kind::Link
            && path
                .ancestors()
                .skip(1)
                .any(|folder| is_git_dir(tree, folder))
        {
            return Some(Surface::named(
                "git".into(),
                "any git command follows the link".into(),
                None,
                None,
            ));
        }
        self.named_surface(catalogue, path, kind, tree).or(listed)
    }

    /// Returns the case-folded paths at or below which a file may be a surface.
    pub fn named_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.named.keys()
    }

    /// Returns the case-folded folders that hold hooks in any repository of the workspace.
    pub fn hook_folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.hook_folders.keys()
    }

    /// Returns the surfaces that were read to build the index.
    pub fn sources(&self) -> impl Iterator<Item = &PathBuf> {
        self.sources.iter()
    }

    /// Returns the scripts of `package.json` that a hook calls.
    pub fn called_scripts(&self) -> BTreeSet<String> {
        self.called.keys().cloned().collect()
    }

    /// Returns true if a gitfile or a `commondir` sends git to this folder.
    pub fn is_git_dir(&self, folder: &Path) -> bool {
        !self.named.is_empty()
            && self
                .namings(&folded(folder))
                .any(|naming| naming.role == Role::GitDir)
    }

    /// Returns true if `folder` would have hooks as a worktree.
    pub(crate) fn has_hook_folder_in(&self, folder: &Path, tree: &dyn Tree) -> bool {
        self.hook_folders
            .keys()
            .any(|hooks| tree.has(&folder.join(hooks)))
    }

    fn namings(&self, key: &Path) -> impl Iterator<Item = &Naming> + use<'_> {
        self.named
            .get(key)
            .into_iter()
            .flat_map(|all| iter::once(&all.first).chain(&all.others))
    }

    /// Records a naming. Returns false if the path already had this role, and is followed as far.
    fn insert(&mut self, path: &Path, role: Role, origin: &Origin) -> bool {
        let key = folded(path);
        let covers = |old: &Naming| {
            old.role == role && old.origin.follows_commands >= origin.follows_commands
        };
        if self.namings(&key).any(covers) {
            return false;
        }
        let naming = Naming {
            role,
            origin: origin.clone(),
        };
        match self.named.get_mut(&key) {
            Some(all) => all.others.push(naming),
            None => drop(self.named.insert(
                key,
                Namings {
                    first: naming,
                    others: Vec::new(),
                },
            )),
        }
        true
    }

    /// Returns the strictest of the surfaces that a path is for being named.
    fn named_surface(
        &self,
        catalogue: &Catalogue,
        path: &Path,
        kind: Kind,
        tree: &dyn Tree,
    ) -> Option<Surface> {
        if self.named.is_empty() || kind == Kind::Folder {
            return None;
        }
        let key = folded(path);
        let mut found = Vec::new();
        for named in key.ancestors() {
            found.extend(
                self.namings(named)
                    .filter_map(|naming| naming.surface(named, catalogue, path, kind, tree)),
            );
        }
        found.retain(Surface::is_held);
        // A link stands for all that is named at or below it.
        if kind == Kind::Link
            && let Some((below, namings)) = self.named.range(key.clone()..).next()
            && below.starts_with(&key)
        {
            found.push(namings.first.origin.surface(None));
        }
        let laxity = |surface: &Surface| {
            (
                surface.judge().is_some(),
                surface.rule.follow != Some(Follow::Commands),
            )
        };
        let strictest = if kind == Kind::Link {
            found.into_iter().next()
        } else {
            found.into_iter().min_by_key(laxity)
        };
        strictest.or_else(|| self.hook_of_a_repository(path, &key, tree))
    }

    fn hook_of_a_repository(&self, path: &Path, key: &Path, tree: &dyn Tree) -> Option<Surface> {
        let is_in = |hooks: &Path| {
            key.ancestors()
                .skip(1)
                .filter(|above| above.ends_with(hooks))
                .any(|above| {
                    let top: PathBuf = path
                        .iter()
                        .take(above.iter().count() - hooks.iter().count())
                        .collect();
                    tree.has(&top.join(".git")) || is_git_dir(tree, &top)
                })
        };
        self.hook_folders
            .iter()
            .find(|(hooks, _)| is_in(hooks))
            .map(|(_, origin)| origin.surface(None))
    }
}

impl Naming {
    /// Returns the surface that this naming of `named` makes of `path`, which lies at or below it.
    fn surface(
        &self,
        named: &Path,
        catalogue: &Catalogue,
        path: &Path,
        kind: Kind,
        tree: &dyn Tree,
    ) -> Option<Surface> {
        let length = named.iter().count();
        let depth = path.iter().count().saturating_sub(length);
        match &self.role {
            Role::Script if depth == 0 => Some(self.origin.surface(None)),
            Role::GitConfig if depth == 0 => Some(self.origin.surface(Some("git-config"))),
            // With the root as the folder of programs, only its files without an extension are programs.
            Role::Programs if length > 0 || depth == 1 && path.extension().is_none() => {
                Some(self.origin.surface(None))
            }
            Role::TargetOf(link) => {
                let through: PathBuf = Path::new(link)
                    .iter()
                    .chain(path.iter().skip(length))
                    .collect();
                let mut surface = catalogue.classify(&through, kind, tree)?;
                surface.unit = surface.unit.map(|_| path.iter().take(length).collect());
                Some(surface)
            }
            _ => None,
        }
    }
}

impl Origin {
    fn of(surface: &Surface, path: &Path) -> Self {
        Self {
            consumer: surface.rule.consumer.clone(),
            trigger: surface.rule.trigger.clone(),
            by: Escaped::path(path).to_string(),
            follows_commands: surface.rule.follow == Some(Follow::Commands),
        }
    }

    /// A script that a script names keeps the first trigger, and is said to be named by the nearest.
    fn surface(&self, judge: Option<&str>) -> Surface {
        const NAMED_BY: &str = "; named by ";
        let first = self.trigger.split(NAMED_BY).next().unwrap_or_default();
        let follow = if self.follows_commands {
            Follow::Commands
        } else {
            Follow::Scripts
        };
        Surface::named(
            self.consumer.clone(),
            format!("{first}{NAMED_BY}{}", self.by),
            Some(follow),
            judge,
        )
    }
}
