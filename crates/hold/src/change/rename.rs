//! Renames that start or end at a surface, or carry one along.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use anteroom_base::files::Durability;
use anteroom_surfaces::Kind;
use rustix::fs::FileType;
use rustix::io::Errno;

use super::{Change, Handled, Intent, Moved};
use crate::folder::Step;
use crate::store::ItemKind;
use crate::workspace::{Workspace, kind_of};
use crate::{Layer, environment};

impl Change<'_> {
    /// Renames and judges. A folder with surfaces in it moves one entry at a time, each to the layer
    /// in which it belongs under its new name.
    pub fn rename(
        &mut self,
        from: &Path,
        to: &Path,
        moved: &mut dyn FnMut(&Path, Layer),
    ) -> io::Result<Handled> {
        if self.is_plain_rename(from, to)? {
            self.hold.host.create_parents(to)?;
            return Ok(Handled::No);
        }
        if self.is_folder(to) && !self.names(to)?.is_empty() {
            return Err(Errno::NOTEMPTY.into());
        }
        self.carry(from, to, moved).map(|()| Handled::Yes)
    }

    /// Whether nothing is held or a surface at or below either path, before or after.
    pub fn is_plain_rename(&self, from: &Path, to: &Path) -> io::Result<bool> {
        let (hold, store) = (self.hold, &self.hold.store);
        if [from, to].iter().any(|path| store.covering(path).is_some() || store.has_items_in(path))
            || hold.arms(to)
        {
            return Ok(false);
        }
        let (before, after) = (hold.tree(), Workspace { hold, pending: Some(to), renamed: Some((from, to)) });
        let is_plain = |old: &Path, new: &Path, file_type| {
            let kind = kind_of(file_type);
            let link = (kind == Kind::Link).then(|| hold.host.read(old).ok()?).flatten();
            let leads_astray = link.is_some_and(|link| {
                link.link_target().is_some_and(|target| hold.unjudged_link(new, target).is_some())
            });
            !leads_astray
                && hold.held_surface(old, kind, &before).is_none()
                && hold.held_surface(new, kind, &after).is_none()
        };
        let replaced =
            hold.host.kind(to).and_then(|file_type| hold.held_surface(to, kind_of(file_type), &before));
        let file_type = hold.host.kind(from).ok_or(Errno::NOENT)?;
        let mut plain = replaced.is_none() && is_plain(from, to, file_type);
        if plain && file_type == FileType::Directory {
            // What cannot be listed cannot be judged.
            let is_listable =
                |folder: &Path| hold.host.stat(folder).is_some_and(|stat| stat.st_mode & 0o500 == 0o500);
            plain = is_listable(from);
            hold.host.walk(from, |old, file_type| {
                let new = to.join(old.strip_prefix(from).unwrap_or(old));
                plain &=
                    is_plain(old, &new, file_type) && (file_type != FileType::Directory || is_listable(old));
                if plain { Step::Enter } else { Step::Stop }
            });
        }
        Ok(plain)
    }

    fn carry(&mut self, from: &Path, to: &Path, moved: Moved<'_>) -> io::Result<()> {
        if self.is_folder(from) {
            self.carry_folder(from, to, moved)
        } else {
            self.carry_file(from, to, moved)
        }
    }

    fn carry_file(&mut self, from: &Path, to: &Path, moved: Moved<'_>) -> io::Result<()> {
        let (hold, store) = (self.hold, &self.hold.store);
        let layer = hold.locate(from);
        let is_link = hold.layer(layer).kind(from) == Some(FileType::Symlink);
        let link = if is_link { hold.layer(layer).read(from)? } else { None };
        let intent =
            link.as_ref().and_then(|link| link.link_target()).map_or(Intent::CreateFile, Intent::CreateLink);
        // A held link is replaced as a deletion is, even by a file that would be no surface.
        if hold.host.kind(to) == Some(FileType::Symlink) {
            self.prepare(to, Intent::Modify, &mut |_, _| {})?;
        }
        let target = self.prepare(to, intent, &mut |path, layer| {
            if path != to {
                moved(path, layer);
            }
        })?;
        // Arming may have taken the source to the store.
        let layer = hold.locate(from);
        if (layer, target) == (Layer::Store, Layer::Store) {
            self.removed_after(from, to, moved, |from| store.files.rename(from, &store.files, to))?;
            return self.settle(to);
        }
        let in_environment = store.covering(to).is_some_and(|(_, kind)| kind == ItemKind::Folder);
        let durability = if in_environment { Durability::Cached } else { Durability::Synced };
        // An item that was begun for `to` must not outlast a failure.
        hold.copy_across(layer, from, target, to, durability).inspect_err(|_| drop(self.settle(to)))?;
        moved(to, target);
        // The source may be a lock file, which must outlast the update that it guards.
        self.settle(to)?;
        self.remove_anywhere(from)
    }

    fn carry_folder(&mut self, from: &Path, to: &Path, moved: Moved<'_>) -> io::Result<()> {
        let (hold, store) = (self.hold, &self.hold.store);
        let mode = hold.stat(from).ok_or(Errno::NOENT)?.st_mode;
        let is_special = store.covering(to).is_some() || hold.arms(to);
        if is_special || hold.held_surface(to, Kind::Folder, &hold.tree()).is_some() {
            let layer = self.prepare(to, Intent::CreateFolder, moved)?;
            let in_held_folder =
                |path| store.covering(path).is_some_and(|(_, kind)| kind == ItemKind::Folder);
            if in_held_folder(from) && in_held_folder(to) && (!hold.host.has(from) || store.is_gone(from)) {
                if hold.host.has(to) {
                    store.mark_gone(to)?;
                }
                return self.removed(from, |from| store.files.rename(from, &store.files, to));
            }
            hold.layer(layer).create_parents(&to.join("_"))?;
            self.settle(to)?;
        }
        let mut names = self.names(from)?;
        // The file that shows a folder to be an environment goes first, so that the rest follows it.
        names.sort_by_key(|name| !environment::is_marker(name));
        for name in names {
            let (old, new) = (from.join(&name), to.join(&name));
            if self.is_plain_rename(&old, &new)? {
                hold.host.rename(&old, &hold.host, &new)?;
            } else {
                self.carry(&old, &new, moved)?;
            }
        }
        // Until something passes, the host does not get the folder either.
        if hold.stat(to).is_none() {
            hold.host.create_parents(&to.join("_"))?;
        }
        hold.layer(hold.locate(to)).set_mode(to, (mode | 0o700) as _)?;
        if hold.stat(from).is_some() { self.remove_anywhere(from) } else { Ok(()) }
    }

    /// Moves a file within the store, and tells the caller before either path is judged.
    fn removed_after(
        &mut self,
        from: &Path,
        to: &Path,
        moved: Moved<'_>,
        rename: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        self.removed(from, |from| rename(from).map(|()| moved(to, Layer::Store)))
    }

    fn remove_anywhere(&mut self, path: &Path) -> io::Result<()> {
        match self.remove(path)? {
            Handled::Yes => Ok(()),
            Handled::No => self.hold.host.remove(path),
        }
    }

    fn is_folder(&self, path: &Path) -> bool {
        self.hold.layer(self.hold.locate(path)).is_dir(path)
    }

    fn names(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        match self.hold.entries(folder)? {
            Some(names) => Ok(names),
            None => Ok(self.hold.host.list(folder)?.into_iter().map(|(name, _)| name).collect()),
        }
    }
}
