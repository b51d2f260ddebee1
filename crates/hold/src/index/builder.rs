//! Finding what the host's surfaces name, and what that names in turn.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anteroom_surfaces::{
    self as surfaces, Follow, Judge, Kind, Reference, Surface, folded, normalize, package_script_references,
};

use super::{Index, Named, Origin, Role};
use crate::Hold;
use crate::content::Content;
use crate::folder::{Step, parent_of};
use crate::workspace::kind_of;

const GIT_CONFIG: &str = ".git/config";
/// Git looks under the prefix that it was built for.
const SYSTEM_GIT_CONFIGS: [&str; 3] =
    ["/etc/gitconfig", "/usr/local/etc/gitconfig", "/opt/homebrew/etc/gitconfig"];

impl Index {
    /// Walks the workspace, its shared git directory and the person's own git configuration.
    pub fn build(hold: &Hold) -> Self {
        let mut builder = Builder { hold, index: Self::default(), queue: Vec::new(), read: BTreeSet::new() };
        builder.scan(hold, hold.scope(), Path::to_owned);
        if let Some(shared) = hold.shared() {
            builder.scan(shared, shared.scope(), |path| {
                hold.relative(&shared.root().join(path)).unwrap_or_default()
            });
        }
        builder.read_global_git_config();
        builder.finish()
    }

    /// Adds what one changed surface names.
    pub fn extend(&mut self, hold: &Hold, path: &Path, surface: Surface) {
        let queue = vec![(path.to_owned(), surface)];
        *self = Builder { hold, index: std::mem::take(self), queue, read: BTreeSet::new() }.finish();
    }
}

struct Builder<'a> {
    hold: &'a Hold,
    index: Index,
    /// Surfaces whose content is still to be read.
    queue: Vec<(PathBuf, Surface)>,
    /// Each with whether it was read for commands too.
    read: BTreeSet<(PathBuf, bool)>,
}

impl Builder<'_> {
    fn scan(&mut self, part: &Hold, start: &Path, to_workspace: impl Fn(&Path) -> PathBuf) {
        let tree = self.hold.tree();
        part.host.walk(start, |path, file_type| {
            let path = to_workspace(path);
            if path.ends_with(".git/objects") {
                return Step::Skip;
            }
            let kind = kind_of(file_type);
            let named = || self.index.surface(&self.hold.catalogue, &path, kind, &tree);
            match self.hold.catalogue.classify(&path, kind, &tree).or_else(named) {
                Some(surface) if surface.unit.is_some() => return Step::Skip,
                Some(surface) if surface.is_held() => self.queue.push((path, surface)),
                _ => {}
            }
            Step::Enter
        });
    }

    /// A relative `core.hooksPath` there names a folder of every repository.
    fn read_global_git_config(&mut self) {
        let usual = self.hold.dirs.git_configs().into_iter().chain(SYSTEM_GIT_CONFIGS.map(PathBuf::from));
        let chosen = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"].map(env::var_os).into_iter().flatten();
        let Some(surface) = self.git_config() else { return };
        for file in usual.chain(chosen.map(PathBuf::from)) {
            // In a repository of dotfiles, the file is a link into the workspace.
            self.take(Reference::GitConfig(file.clone()), &Origin::of(&surface, &file));
        }
    }

    /// Git reads an included file wherever it lies, and what that names may be in the workspace.
    fn read_git_config_outside(&mut self, file: &Path) {
        let route = self.hold.follow(file);
        let is_small = |found: fs::Metadata| found.is_file() && found.len() <= Judge::MAX_BYTES as u64;
        let is_outside = !route.unknown && self.hold.relative(&route.end).is_none();
        if !is_outside
            || !route.end.metadata().is_ok_and(is_small)
            || !self.read.insert((route.end.clone(), true))
        {
            return;
        }
        let (Some(surface), Ok(content)) = (self.git_config(), fs::read(&route.end)) else { return };
        for reference in surfaces::references(&surface, GIT_CONFIG.as_ref(), &content, &self.hold.tree()) {
            let reference = match reference {
                // It was read as if it lay in `.git`.
                Reference::GitConfig(path) => Reference::GitConfig(
                    path.strip_prefix(".git").map_or(path.clone(), |name| parent_of(file).join(name)),
                ),
                other => other,
            };
            self.take(reference, &Origin::of(&surface, file));
        }
    }

    fn git_config(&self) -> Option<Surface> {
        self.hold.catalogue.classify(GIT_CONFIG.as_ref(), Kind::File, &self.hold.tree())
    }

    fn finish(mut self) -> Index {
        let mut scripts_read = BTreeSet::new();
        loop {
            while let Some((path, surface)) = self.queue.pop() {
                if self.read.insert((path.clone(), surface.rule.follow == Some(Follow::Commands))) {
                    self.read_surface(&path, &surface);
                }
            }
            let called: Vec<_> = self
                .index
                .called
                .clone()
                .into_iter()
                .filter(|(name, _)| scripts_read.insert(name.clone()))
                .collect();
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
        let Some(content) = self.content(path) else { return };
        let origin = Origin::of(surface, path);
        if content.link_target().is_some() {
            let is_listed = self.hold.catalogue.classify(path, Kind::Link, &self.hold.tree()).is_some();
            let role =
                if is_listed { Role::TargetOf(path.to_string_lossy().into_owned()) } else { Role::Programs };
            return self.name(path, role, &origin);
        }
        if path.ends_with("package.json") {
            self.index.packages.insert(path.to_owned());
        }
        for reference in
            surfaces::references(surface, path, content.text().unwrap_or_default(), &self.hold.tree())
        {
            self.take(reference, &origin);
        }
    }

    fn read_package_scripts(&mut self, package: &Path, called: &[(String, Origin)]) {
        let surface = self.hold.catalogue.classify(package, Kind::File, &self.hold.tree());
        let (Some(surface), Some(content)) = (surface, self.content(package)) else { return };
        let is_called =
            |name: &str| called.iter().find(|(called, _)| called == name).map(|(_, origin)| origin);
        for (script, references) in
            package_script_references(&surface, package, content.text().unwrap_or_default())
        {
            if let Some(origin) = is_called(&script) {
                references.into_iter().for_each(|reference| self.take(reference, origin));
            }
        }
    }

    fn take(&mut self, reference: Reference, origin: &Origin) {
        match reference {
            Reference::Script(path) => self.name(&path, Role::Script, origin),
            Reference::Programs(path) => {
                let hooks = normalize(&self.hold.with_home(&path)).filter(|_| origin.consumer == "git");
                let hooks = hooks.filter(|hooks| hooks.file_name().is_some() && !hooks.starts_with(".git"));
                self.index.hook_folders.extend(hooks.map(|hooks| (folded(&hooks), origin.clone())));
                self.name(&path, Role::Programs, origin);
            }
            Reference::GitConfig(path) => {
                self.name(&path, Role::GitConfig, origin);
                self.read_git_config_outside(&self.hold.with_home(&path));
            }
            Reference::GitDir(path) => self.name(&path, Role::GitDir, origin),
            Reference::PackageScript(name) => {
                self.index.called.entry(name).or_insert_with(|| origin.clone());
            }
        }
    }

    fn name(&mut self, path: &Path, role: Role, origin: &Origin) {
        let path = self.hold.with_home(path);
        let route = self.hold.follow(&path);
        for link in route.links.iter().filter_map(|link| self.hold.relative(link)) {
            self.index
                .named
                .entry(folded(&link))
                .or_insert_with(|| Named { role: Role::Link, origin: origin.clone() });
        }
        // A linked worktree's `.git` is a file, so nothing resolves below it.
        let lexical = || normalize(&path).filter(|path| path.starts_with(".git"));
        let Some(target) = self.hold.relative(&route.end).or_else(lexical) else { return };
        if role == Role::Script && self.hold.host.is_dir(&target) {
            return;
        }
        let rank = |named: &Named| {
            (named.role != Role::Link, named.role != Role::Script, named.origin.follows_commands)
        };
        let named = Named { role: role.clone(), origin: origin.clone() };
        if self.index.named.get(&folded(&target)).is_some_and(|old| rank(old) >= rank(&named)) {
            return;
        }
        self.index.named.insert(folded(&target), named);
        let hold = self.hold;
        if hold.host.is_dir(&target) {
            if role != Role::GitDir && target.file_name().is_some() {
                self.scan(hold, &target, Path::to_owned);
            }
        } else if role != Role::Script || surfaces::is_shell(&target) {
            let surface = self.index.surface(&hold.catalogue, &target, Kind::File, &hold.tree());
            self.queue.extend(surface.map(|surface| (target, surface)));
        }
    }

    fn content(&self, path: &Path) -> Option<Content> {
        let shared = self.hold.shared().zip(path.strip_prefix(".git").ok()).filter(|_| parent_of(path) != "");
        match shared {
            Some((shared, below)) => shared.host.read(&shared.scope().join(below)),
            None => self.hold.host.read(path),
        }
        .ok()?
    }
}
