//! Finding what the surfaces name, and what that names in turn.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs, mem};

use super::{Index, Origin, Role};
use crate::references::{is_shell, package_script_references};
use crate::{
    Catalogue, Files, Follow, Judge, Kind, Node, Reference, Step, Surface, Surfaces, folded,
    normalize, references,
};

const GIT_CONFIG: &str = ".git/config";
/// Git looks under the prefix that it was built for.
const SYSTEM_GIT_CONFIGS: [&str; 3] = [
    "/etc/gitconfig",
    "/usr/local/etc/gitconfig",
    "/opt/homebrew/etc/gitconfig",
];
/// [`Surfaces::newly_named`] lists at most this many files of one folder.
const MAX_NEWLY_NAMED: usize = 1000;

impl Index {
    /// Walks the files below `start`. On a machine, it also reads the shared git directory and the
    /// person's own git configuration.
    pub fn build(catalogue: &Catalogue, files: &dyn Files, start: &Path) -> Self {
        let mut builder = Builder::new(catalogue, files, Self::default());
        builder.scan(start);
        if files.location().shared_git_dir.is_some() {
            builder.scan(Path::new(".git"));
        }
        builder.read_global_git_config();
        builder.finish()
    }

    /// Adds what one changed surface names.
    pub fn extend(
        &mut self,
        catalogue: &Catalogue,
        files: &dyn Files,
        path: &Path,
        surface: Surface,
    ) {
        let mut builder = Builder::new(catalogue, files, mem::take(self));
        builder.queue.push((path.to_owned(), surface));
        *self = builder.finish();
    }
}

impl Surfaces<'_> {
    /// Returns the ordinary files that would become surfaces if the surface at `path` were `node`.
    pub fn newly_named(&self, path: &Path, surface: &Surface, node: Node<'_>) -> Vec<PathBuf> {
        let named = match node {
            Node::Link(target) => vec![Reference::Programs(path.with_file_name(target))],
            Node::File {
                bytes: Some(bytes), ..
            } => references(surface, path, bytes, self),
            _ => Vec::new(),
        };
        let location = self.files.location();
        let mut files = BTreeSet::new();
        for reference in &named {
            let (Reference::Script(target)
            | Reference::GitConfig(target)
            | Reference::Programs(target)) = reference
            else {
                continue;
            };
            let Some(target) =
                location.relative(&self.files.follow(&location.with_home(target)).end)
            else {
                continue;
            };
            if matches!(reference, Reference::Programs(_)) && target.file_name().is_some() {
                self.files.walk(&target, &mut |inner, _| {
                    files.insert(inner.to_owned());
                    if files.len() < MAX_NEWLY_NAMED {
                        Step::Enter
                    } else {
                        Step::Stop
                    }
                });
            }
            files.insert(target);
        }
        let is_ordinary = |file: &PathBuf| match self.files.kind(file) {
            None | Some(Kind::Folder) => false,
            Some(kind) => self
                .at(file, kind)
                .is_none_or(|surface| !surface.is_held() && surface.unit.is_none()),
        };
        files.into_iter().filter(is_ordinary).collect()
    }
}

struct Builder<'a> {
    catalogue: &'a Catalogue,
    files: &'a dyn Files,
    index: Index,
    /// The surfaces whose content is still to be read.
    queue: Vec<(PathBuf, Surface)>,
    /// The files that were read, each with how far it was followed and whether it was read by key.
    read: BTreeSet<(PathBuf, Option<Follow>, bool)>,
}

impl<'a> Builder<'a> {
    fn new(catalogue: &'a Catalogue, files: &'a dyn Files, index: Index) -> Self {
        Self {
            catalogue,
            files,
            index,
            queue: Vec::new(),
            read: BTreeSet::new(),
        }
    }

    /// Returns the surfaces that are known so far.
    fn known(&self) -> Surfaces<'_> {
        Surfaces {
            catalogue: self.catalogue,
            index: &self.index,
            files: self.files,
        }
    }

    fn listed(&self, path: &Path, kind: Kind) -> Option<Surface> {
        self.catalogue.classify(path, kind, &self.known())
    }

    fn named(&self, path: &Path, kind: Kind) -> Option<Surface> {
        self.index
            .named_surface(self.catalogue, path, kind, &self.known())
    }

    /// Queues the held surfaces below a folder. Environments and build output are not read.
    fn scan(&mut self, folder: &Path) {
        let files = self.files;
        files.walk(folder, &mut |path, kind| {
            if path.ends_with(".git/objects") {
                return Step::Skip;
            }
            let listed = self
                .listed(path, kind)
                .filter(|surface| surface.is_held() || surface.unit.is_some());
            match listed.or_else(|| self.named(path, kind)) {
                Some(surface) if surface.unit.is_some() => return Step::Skip,
                Some(surface) => self.queue.push((path.to_owned(), surface)),
                None => {}
            }
            Step::Enter
        });
    }

    /// A relative `core.hooksPath` in the person's own configuration names a folder of every repository.
    fn read_global_git_config(&mut self) {
        let Some(dirs) = self.files.location().dirs else {
            return;
        };
        let Some(surface) = self.listed(GIT_CONFIG.as_ref(), Kind::File) else {
            return;
        };
        let usual = dirs
            .git_configs()
            .into_iter()
            .chain(SYSTEM_GIT_CONFIGS.map(PathBuf::from));
        let chosen = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"]
            .map(env::var_os)
            .into_iter()
            .flatten();
        for file in usual.chain(chosen.map(PathBuf::from)) {
            // In a repository of dotfiles, the file is a link into the workspace.
            self.take(
                Reference::GitConfig(file.clone()),
                &Origin::of(&surface, &file),
            );
        }
    }

    /// Git reads an included file wherever it lies, and what that names may be in the workspace.
    fn read_git_config_outside(&mut self, file: &Path) {
        let location = self.files.location();
        let route = self.files.follow(file);
        let is_outside =
            location.dirs.is_some() && !route.unknown && location.relative(&route.end).is_none();
        let is_small =
            |found: fs::Metadata| found.is_file() && found.len() <= Judge::MAX_BYTES as u64;
        if !is_outside
            || !route.end.metadata().is_ok_and(is_small)
            || !self.read.insert((route.end.clone(), None, true))
        {
            return;
        }
        let Some(surface) = self.listed(GIT_CONFIG.as_ref(), Kind::File) else {
            return;
        };
        let Ok(content) = fs::read(&route.end) else {
            return;
        };
        for mut reference in references(&surface, GIT_CONFIG.as_ref(), &content, &self.known()) {
            // The file was read as if it lay in `.git`, but its includes start at its own folder.
            if let Reference::GitConfig(path) = &mut reference
                && let Ok(name) = path.strip_prefix(".git")
            {
                *path = file.with_file_name(name);
            }
            self.take(reference, &Origin::of(&surface, file));
        }
    }

    /// Reads the queued surfaces, and the package scripts that they call, until nothing new is named.
    fn finish(mut self) -> Index {
        let mut scripts_read = BTreeSet::new();
        loop {
            while let Some((path, surface)) = self.queue.pop() {
                if self.read.insert((
                    path.clone(),
                    surface.rule.follow,
                    surface.rule.judge.is_some(),
                )) {
                    self.read_surface(&path, &surface);
                }
            }
            let mut called = self.index.called.clone();
            called.retain(|name, _| scripts_read.insert(name.clone()));
            if called.is_empty() {
                return self.index;
            }
            for package in self.index.packages.clone() {
                self.read_package_scripts(&package, &called);
            }
        }
    }

    fn read_surface(&mut self, path: &Path, surface: &Surface) {
        self.index.sources.insert(path.to_owned());
        let origin = Origin::of(surface, path);
        if self.files.kind(path) == Some(Kind::Link) {
            let role = match self.listed(path, Kind::Link) {
                Some(_) => Role::TargetOf(path.to_string_lossy().into_owned()),
                None => Role::Programs,
            };
            return self.name(path, role, &origin);
        }
        if path.ends_with("package.json") {
            self.index.packages.insert(path.to_owned());
        }
        if !surface.names_others() {
            return;
        }
        let Some(content) = self.files.read(path) else {
            return;
        };
        for reference in references(surface, path, &content, &self.known()) {
            self.take(reference, &origin);
        }
    }

    fn read_package_scripts(&mut self, package: &Path, called: &BTreeMap<String, Origin>) {
        let Some((surface, content)) = self
            .listed(package, Kind::File)
            .zip(self.files.read(package))
        else {
            return;
        };
        for (script, references) in package_script_references(&surface, package, &content) {
            if let Some(origin) = called.get(&script) {
                references
                    .into_iter()
                    .for_each(|reference| self.take(reference, origin));
            }
        }
    }

    fn take(&mut self, reference: Reference, origin: &Origin) {
        let location = self.files.location();
        match reference {
            Reference::Script(path) => self.name(&path, Role::Script, origin),
            Reference::Programs(path) => {
                if origin.consumer == "git"
                    && let Some(hooks) = normalize(&location.with_home(&path))
                    && hooks.file_name().is_some()
                    && !hooks.starts_with(".git")
                {
                    self.index
                        .hook_folders
                        .insert(folded(&hooks), origin.clone());
                }
                self.name(&path, Role::Programs, origin);
            }
            Reference::GitConfig(path) => {
                self.name(&path, Role::GitConfig, origin);
                self.read_git_config_outside(&location.with_home(&path));
            }
            Reference::GitDir(path) => self.name(&path, Role::GitDir, origin),
            Reference::PackageScript(name) => {
                self.index
                    .called
                    .entry(name)
                    .or_insert_with(|| origin.clone());
            }
        }
    }

    /// Records where a path leads and each link on the way, and queues what may name more.
    fn name(&mut self, path: &Path, role: Role, origin: &Origin) {
        let location = self.files.location();
        let path = location.with_home(path);
        let route = self.files.follow(&path);
        for link in route
            .links
            .iter()
            .filter_map(|link| location.relative(link))
        {
            self.index.insert(&link, Role::Link, origin);
        }
        // A linked worktree's `.git` is a file, so nothing resolves below it.
        let below_dot_git = || normalize(&path).filter(|path| path.starts_with(".git"));
        let Some(target) = location.relative(&route.end).or_else(below_dot_git) else {
            return;
        };
        let is_folder = self.files.kind(&target) == Some(Kind::Folder);
        if role == Role::Script && is_folder || !self.index.insert(&target, role.clone(), origin) {
            return;
        }
        let surface = match role {
            Role::GitDir => None,
            _ if is_folder && target.file_name().is_some() => return self.scan(&target),
            Role::Script => is_shell(&target).then(|| origin.surface(None)),
            Role::GitConfig => Some(origin.surface(Some("git-config"))),
            _ => self.named(&target, Kind::File),
        };
        self.queue.extend(surface.map(|surface| (target, surface)));
    }
}
