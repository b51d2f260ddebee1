//! The paths of a commit that are surfaces because another surface names them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anteroom_base::{Escaped, Resolving};
use anteroom_surfaces::{
    Catalogue, Follow, Judge, Kind, Reference, Surface, folded, is_shell, package_script_references,
    references, trigger_through,
};

use crate::Error;
use crate::snapshot::{Snapshot, kind_of};
use anteroom_repo::Repository;

#[derive(Default)]
pub(crate) struct Named {
    /// By case-folded path. One name can have several roles.
    paths: HashMap<PathBuf, Vec<(Role, Surface)>>,
    /// The scripts of `package.json` that a hook calls, each with that hook.
    called: BTreeMap<String, Surface>,
}

#[derive(Clone, PartialEq, Eq)]
enum Role {
    Script,
    /// A file, or a folder with all that it holds.
    Programs,
    /// What a link leads to is whatever surface the link's own path is.
    TargetOf(PathBuf),
    /// A link that is followed to reach one of the others.
    OnTheWay,
}

impl Named {
    /// `held` are the surfaces that the catalogue finds among `files`.
    pub fn read(
        repository: &Repository,
        catalogue: &Catalogue,
        files: &Snapshot,
        held: Vec<(PathBuf, Surface)>,
    ) -> Result<Self, Error> {
        let packages: Vec<_> =
            held.iter().filter(|(path, _)| path.ends_with("package.json")).cloned().collect();
        let mut reader = Reader { repository, catalogue, files, named: Self::default(), queue: held };
        let (mut read, mut scripts_read) = (HashSet::new(), BTreeSet::new());
        loop {
            while let Some((path, surface)) = reader.queue.pop() {
                if read.insert((path.clone(), surface.rule.follow.map(|follow| follow == Follow::Commands))) {
                    reader.read_surface(&path, &surface)?;
                }
            }
            let mut called = reader.named.called.clone();
            called.retain(|name, _| scripts_read.insert(name.clone()));
            if called.is_empty() {
                return Ok(reader.named);
            }
            for (path, surface) in &packages {
                for (script, found) in package_script_references(surface, path, &reader.content(path)?) {
                    let Some(origin) = called.get(&script) else { continue };
                    found.into_iter().try_for_each(|reference| reader.take(reference, origin))?;
                }
            }
        }
    }

    pub fn called_scripts(&self) -> impl Iterator<Item = String> {
        self.called.keys().cloned()
    }

    pub fn surface(
        &self,
        catalogue: &Catalogue,
        files: &Snapshot,
        path: &Path,
        kind: Kind,
    ) -> Option<Surface> {
        if self.paths.is_empty() {
            return None;
        }
        let key = folded(path);
        for (depth, above) in key.ancestors().enumerate() {
            let found = self.paths.get(above).into_iter().flatten().filter_map(|(role, origin)| match role {
                Role::TargetOf(link) => {
                    let through: PathBuf =
                        link.iter().chain(path.iter().skip(above.iter().count())).collect();
                    catalogue.classify(&through, kind, files)
                }
                // With the root as the folder of programs, only its files without an extension are.
                Role::Programs if above != "" || depth == 1 && path.extension().is_none() => {
                    Some(origin.clone())
                }
                _ => (depth == 0).then(|| origin.clone()),
            });
            if let Some(surface) = { found }.find(Surface::is_held) {
                return Some(surface);
            }
        }
        let replaced = self.paths.iter().filter(|(named, _)| named.starts_with(&key));
        (kind == Kind::Link)
            .then(|| replaced.min_by_key(|(named, _)| *named))?
            .map(|(_, roles)| roles[0].1.clone())
    }
}

struct Reader<'a> {
    repository: &'a Repository,
    catalogue: &'a Catalogue,
    files: &'a Snapshot,
    named: Named,
    /// Surfaces whose content is still to be read.
    queue: Vec<(PathBuf, Surface)>,
}

impl Reader<'_> {
    fn read_surface(&mut self, path: &Path, surface: &Surface) -> Result<(), Error> {
        let is_link = self.files.get(path).is_some_and(|entry| entry.is_link());
        if !is_link && surface.rule.follow.is_none() {
            return Ok(());
        }
        let trigger = trigger_through(&surface.rule.trigger, Escaped::path(path));
        let follow = surface.rule.follow.or(Some(Follow::Scripts));
        let origin = Surface::named(surface.rule.consumer.clone(), trigger, follow, None);
        if is_link {
            let is_listed = self.catalogue.classify(path, Kind::Link, self.files).is_some();
            return self.name(
                path,
                if is_listed { Role::TargetOf(path.into()) } else { Role::Programs },
                &origin,
            );
        }
        let found = references(surface, path, &self.content(path)?, self.files);
        found.into_iter().try_for_each(|reference| self.take(reference, &origin))
    }

    fn take(&mut self, reference: Reference, origin: &Surface) -> Result<(), Error> {
        match reference {
            Reference::Script(path) | Reference::GitConfig(path) => self.name(&path, Role::Script, origin),
            Reference::Programs(path) | Reference::GitDir(path) => self.name(&path, Role::Programs, origin),
            Reference::PackageScript(name) => {
                self.named.called.entry(name).or_insert_with(|| origin.clone());
                Ok(())
            }
        }
    }

    fn name(&mut self, path: &Path, role: Role, origin: &Surface) -> Result<(), Error> {
        let Some(target) = self.follow(path, origin)? else { return Ok(()) };
        if !self.note(&target, role.clone(), origin) {
            return Ok(());
        }
        let itself = self.files.get(&target).filter(|_| role != Role::Script || is_shell(&target));
        let contents = self.files.below(&target).filter(|_| role != Role::Script);
        for (path, entry) in itself.map(|entry| (&*target, entry)).into_iter().chain(contents) {
            let surface = match role {
                Role::Script => Some(origin.clone()),
                _ => self.named.surface(self.catalogue, self.files, path, kind_of(entry)),
            };
            self.queue.extend(surface.map(|surface| (path.to_owned(), surface)));
        }
        Ok(())
    }

    /// Whether this is news.
    fn note(&mut self, path: &Path, role: Role, origin: &Surface) -> bool {
        let roles = self.named.paths.entry(folded(path)).or_default();
        let is_known = roles.iter().any(|(known, by)| *known == role && by.rule.follow >= origin.rule.follow);
        roles.extend((!is_known).then(|| (role, origin.clone())));
        !is_known
    }

    /// Where a path leads, with each link on the way noted. `None` where it leaves the repository.
    fn follow(&mut self, path: &Path, origin: &Surface) -> Result<Option<PathBuf>, Error> {
        let root = Path::new("/repository");
        let mut resolving = Resolving::new(root, path);
        while resolving.advance() {
            let Ok(end) = resolving.end.strip_prefix(root) else { return Ok(None) };
            if self.files.get(end).is_some_and(|entry| entry.is_link()) {
                self.note(end, Role::OnTheWay, origin);
                let target = self.content(end)?;
                if !resolving.follow(OsStr::from_bytes(&target).as_ref()) {
                    return Ok(None);
                }
            }
        }
        Ok(resolving.end.strip_prefix(root).ok().map(Path::to_owned))
    }

    fn content(&self, path: &Path) -> Result<Vec<u8>, Error> {
        let read = self.files.get(path).map(|entry| self.repository.content(entry, Judge::MAX_BYTES));
        Ok(read.transpose()?.flatten().unwrap_or_default())
    }
}
