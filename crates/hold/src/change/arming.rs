//! The step that completes a git directory, and so turns the files already in it into surfaces.

use std::io;
use std::path::{Path, PathBuf};

use anteroom_surfaces::{Kind, Surface, Tree, Verdict, fold, is_git_dir};

use super::{Change, Moved};
use crate::folder::{Step, parent_of};
use crate::store::ItemKind;
use crate::workspace::{Workspace, kind_of};
use crate::{Hold, Layer};

impl Hold {
    /// Whether creating `path` would make a git directory of the folder that it is in, or a worktree
    /// of one that has a folder of hooks.
    pub(crate) fn arms(&self, path: &Path) -> bool {
        if path.file_name().is_some_and(|name| fold(name) == ".git") {
            return !self.tree().has(path) && self.index().has_hook_folder_in(parent_of(path), &self.tree());
        }
        let completes = |name| matches!(fold(name).as_ref(), "head" | "objects" | "refs" | "commondir");
        let after = Workspace { pending: Some(path), ..self.tree() };
        path.file_name().is_some_and(completes)
            && is_git_dir(&after, parent_of(path))
            && !is_git_dir(&self.tree(), parent_of(path))
    }
}

impl Change<'_> {
    /// Judges the folder that creating `path` arms, and takes what is held off the host. Files from
    /// before the run are the person's and stay: then the step itself is held, as the surface returned.
    pub(super) fn arm(&mut self, path: &Path, moved: Moved<'_>) -> io::Result<Option<Surface>> {
        let hold = self.hold;
        if !hold.arms(path) {
            return Ok(None);
        }
        let (before, after) = (hold.tree(), Workspace { pending: Some(path), ..hold.tree() });
        let mut armed: Vec<(PathBuf, Surface)> = Vec::new();
        hold.host.walk(parent_of(path), |inner, file_type| {
            let kind = kind_of(file_type);
            match (hold.held_surface(inner, kind, &before), hold.held_surface(inner, kind, &after)) {
                (Some(_), _) if kind == Kind::Folder => return Step::Skip,
                (None, Some(surface)) if hold.store.covering(inner).is_none() => {
                    armed.push((inner.to_owned(), surface))
                }
                _ => {}
            }
            Step::Enter
        });
        let mut taken = Vec::new();
        for (inner, surface) in armed {
            hold.room_for_a_copy(Layer::Host, &inner)?;
            let Some(content) = hold.host.read(&inner)? else { continue };
            let verdict = self.judge_keys(&inner, Some(&surface), None, Some(&content), &[]);
            if verdict != Verdict::Pass && !hold.host.stat(&inner).is_some_and(|stat| hold.is_new(&stat)) {
                let trigger = format!(
                    "any git command there; it makes a git directory, and so arms {}",
                    inner.display()
                );
                return Ok(Some(Surface::named("git".into(), trigger, None, None)));
            }
            taken.push((inner, surface, content));
        }
        // Even a file that passes gets a new node, since the old one may be open for writing.
        for (inner, surface, content) in taken {
            hold.room_for_an_item()?;
            self.put(self.new_item(&inner, ItemKind::File, &surface), None, Some(&content))?;
            moved(&inner, Layer::Store);
            hold.host.remove(&inner)?;
            self.settle_as(&inner, &after)?;
        }
        Ok(None)
    }
}
