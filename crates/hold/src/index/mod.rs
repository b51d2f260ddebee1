//! The paths that are surfaces because another surface on the host names them.

mod builder;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anteroom_base::Escaped;
use anteroom_surfaces::{self as surfaces, Catalogue, Follow, Kind, Reference, Surface, Tree, folded};
use serde::{Deserialize, Serialize};

use crate::Hold;
use crate::content::Content;
use crate::folder::{Step, parent_of};
use crate::workspace::kind_of;

/// It only grows: what was named at any time in a run stays a surface to its end.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Index {
    /// By case-folded path.
    named: BTreeMap<PathBuf, Named>,
    /// The scripts of `package.json` that a hook calls, each with who runs that hook.
    called: BTreeMap<String, Origin>,
    /// Each relative `core.hooksPath`, case-folded. It names a folder in every worktree, and in every
    /// git directory, from which git runs the hooks of a push that it receives.
    #[serde(default)]
    hook_folders: BTreeMap<PathBuf, Origin>,
    #[serde(skip)]
    packages: BTreeSet<PathBuf>,
    #[serde(skip)]
    sources: BTreeSet<PathBuf>,
}

/// What the host's surfaces name, for a caller that cannot afford the walk each time.
pub struct Naming {
    /// Case-folded. What is at or below one of these may be a surface.
    pub named: Vec<PathBuf>,
    /// The same, in any folder.
    pub hook_folders: Vec<PathBuf>,
    /// The surfaces that were read.
    pub sources: Vec<PathBuf>,
    pub called_scripts: BTreeSet<String>,
}

impl Hold {
    /// The host's ordinary files that would become surfaces if it had `content` at `path`.
    pub(crate) fn armed_by(&self, path: &Path, surface: &Surface, content: &Content) -> Vec<PathBuf> {
        let named = match content.link_target() {
            Some(target) => vec![Reference::Programs(parent_of(path).join(target))],
            None => surfaces::references(surface, path, content.text().unwrap_or_default(), &self.tree()),
        };
        let mut files = BTreeSet::new();
        for reference in named {
            let (Reference::Script(target) | Reference::GitConfig(target) | Reference::Programs(target)) =
                &reference
            else {
                continue;
            };
            let Some(target) = self.relative(&self.follow(&self.with_home(target)).end) else { continue };
            if matches!(reference, Reference::Programs(_)) && target.file_name().is_some() {
                self.host.walk(&target, |inner, _| {
                    files.insert(inner.to_owned());
                    if files.len() < MAX_ARMED { Step::Enter } else { Step::Stop }
                });
            }
            files.insert(target);
        }
        let is_ordinary = |file: &PathBuf| {
            let kind = self.host.kind(file).map(kind_of).filter(|kind| *kind != Kind::Folder);
            kind.is_some_and(|kind| {
                self.surface(file, kind, &self.tree())
                    .is_none_or(|surface| !surface.is_held() && surface.unit.is_none())
            })
        };
        files.into_iter().filter(is_ordinary).collect()
    }

    /// With `~` or `~NAME` expanded, as git and shells do.
    fn with_home(&self, path: &Path) -> PathBuf {
        let mut names = path.iter();
        let home = names.next().and_then(|first| match first.to_str()?.strip_prefix('~')? {
            "" => Some(self.dirs.home.clone()),
            user => gix::config::path::interpolate::home_for_user(user),
        });
        home.map_or_else(|| path.to_owned(), |home| home.join(names.as_path()))
    }

    pub fn naming(&self) -> Naming {
        let index = self.index();
        Naming {
            named: index.named.keys().cloned().collect(),
            hook_folders: index.hook_folders.keys().cloned().collect(),
            sources: index.sources.iter().cloned().collect(),
            called_scripts: index.called_scripts(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Named {
    role: Role,
    origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Role {
    /// A link that must keep leading where it does.
    Link,
    /// What a link leads to is whatever surface the link's own path is.
    TargetOf(String),
    Script,
    Programs,
    GitConfig,
    GitDir,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Origin {
    consumer: String,
    trigger: String,
    by: String,
    follows_commands: bool,
}

impl Index {
    pub fn called_scripts(&self) -> BTreeSet<String> {
        self.called.keys().cloned().collect()
    }

    pub fn is_git_dir(&self, folder: &Path) -> bool {
        !self.named.is_empty()
            && self.named.get(&folded(folder)).is_some_and(|named| named.role == Role::GitDir)
    }

    pub fn surface(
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
        let above = key
            .ancestors()
            .enumerate()
            .filter_map(|(depth, above)| Some((depth, above, self.named.get(above)?)));
        let mut found = above.filter_map(|(depth, above, named)| match &named.role {
            Role::Script if depth == 0 => Some(named.origin.surface(None)),
            Role::GitConfig if depth == 0 => Some(named.origin.surface(Some("git-config"))),
            // With the root as the folder of programs, only its files without an extension are.
            Role::Programs if above.file_name().is_some() || depth == 1 && path.extension().is_none() => {
                Some(named.origin.surface(None))
            }
            Role::TargetOf(link) => {
                let through: PathBuf =
                    Path::new(link).iter().chain(path.iter().skip(above.iter().count())).collect();
                let mut surface = catalogue.classify(&through, kind, tree)?;
                surface.unit = surface.unit.map(|_| path.iter().take(above.iter().count()).collect());
                Some(surface)
            }
            _ => None,
        });
        let on_the_way =
            || self.named.range(key.clone()..).next().filter(|(below, _)| below.starts_with(&key));
        let link =
            (kind == Kind::Link).then(on_the_way).flatten().map(|(_, named)| named.origin.surface(None));
        found.find(Surface::is_held).or(link).or_else(|| self.hook_of_a_repository(path, &key, tree))
    }

    /// Whether `folder`, as a worktree, would have hooks.
    pub fn has_hook_folder_in(&self, folder: &Path, tree: &dyn Tree) -> bool {
        self.hook_folders.keys().any(|hooks| tree.has(&folder.join(hooks)))
    }

    fn hook_of_a_repository(&self, path: &Path, key: &Path, tree: &dyn Tree) -> Option<Surface> {
        let is_in = |hooks: &Path| {
            key.ancestors().skip(1).filter(|above| above.ends_with(hooks)).any(|above| {
                let top: PathBuf = path.iter().take(above.iter().count() - hooks.iter().count()).collect();
                tree.has(&top.join(".git")) || surfaces::is_git_dir(tree, &top)
            })
        };
        self.hook_folders.iter().find(|(hooks, _)| is_in(hooks)).map(|(_, origin)| origin.surface(None))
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

    fn surface(&self, judge: Option<&str>) -> Surface {
        let follow = if self.follows_commands { Follow::Commands } else { Follow::Scripts };
        Surface::named(
            self.consumer.clone(),
            surfaces::trigger_through(&self.trigger, &self.by),
            Some(follow),
            judge,
        )
    }
}

const MAX_ARMED: usize = 1000;
