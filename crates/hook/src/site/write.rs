//! Judging one write before it happens.

use std::path::{Path, PathBuf};

use anteroom_surfaces::{
    Change, Decision, Finding, Index, Location, Node, Outcome, Surface, Surfaces, Verdict, decide,
    normalize,
};

use super::{Overlay, Planned, Setting, Site, follow, read_small};
use crate::{Concern, ConcernKind};

/// What a path would hold afterwards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Known(Vec<u8>),
    Unknown,
    /// A symbolic link, with its target as it is spelled.
    Link(PathBuf),
    /// An empty folder.
    Folder,
    /// A folder of unknown files.
    Tree,
    Removed,
    /// A change of some keys, shown as a file of only those keys, before and after.
    Keys {
        before: Vec<u8>,
        after: Vec<u8>,
    },
}

impl Site {
    /// Returns the concern about a write to an absolute path, where it lands or else as it is spelled.
    pub(crate) fn judge_write(
        &self,
        path: &Path,
        content: &Content,
        planned: &Planned,
    ) -> Option<Concern> {
        let landed = match (content, path.parent().zip(path.file_name())) {
            (Content::Removed | Content::Link(_) | Content::Tree, Some((folder, name))) => {
                follow(folder).join(name)
            }
            _ => follow(path),
        };
        let spelled = path
            .strip_prefix("/")
            .ok()
            .and_then(normalize)
            .map(|path| Path::new("/").join(path));
        let spelled = spelled.filter(|spelled| *spelled != landed);
        [landed]
            .into_iter()
            .chain(spelled)
            .find_map(|path| self.judge_at(&path, content, planned))
    }

    fn judge_at(&self, path: &Path, content: &Content, planned: &Planned) -> Option<Concern> {
        let at = self.locate(path);
        if !at.in_workspace && (path.starts_with("/dev") || self.setting == Setting::ConfinedRun) {
            return None;
        }
        let current = read_small(path);
        let file = |bytes| Node::File {
            bytes,
            is_executable: false,
        };
        let on_disk = path.exists().then(|| file(current.as_deref()));
        let (before, after) = match content {
            Content::Known(new) if current.as_ref() == Some(new) => return None,
            Content::Known(new) => (on_disk, Some(file(Some(new)))),
            Content::Keys { before, after } => (Some(file(Some(before))), Some(file(Some(after)))),
            Content::Unknown => (on_disk, Some(file(None))),
            Content::Link(target) if at.in_workspace => (on_disk, Some(Node::Link(target))),
            Content::Link(_) | Content::Tree => (on_disk, Some(Node::Opaque)),
            Content::Folder => (None, Some(Node::Folder)),
            Content::Removed if path.is_symlink() => (Some(Node::Opaque), None),
            Content::Removed => (on_disk, None),
        };
        let change = Change {
            path: &at.inside,
            before,
            after,
            known: &[],
        };

        let nothing_named = Index::default();
        let (location, index) = if at.in_workspace {
            (self.location(), self.index_for(&at.inside))
        } else {
            (
                Location {
                    root: &at.root,
                    shared_git_dir: None,
                    dirs: Some(&self.dirs),
                },
                None,
            )
        };
        let files = Overlay {
            location,
            planned,
            pending: None,
        };
        let before = Surfaces {
            catalogue: &self.catalogue,
            index: index.unwrap_or(&nothing_named),
            files: &files,
        };
        let after = Surfaces {
            files: &Overlay {
                pending: Some(&at.inside),
                ..files
            },
            ..before
        };
        let outcome = match self.machine_surface(path) {
            Some(surface) if *content != Content::Folder => match after.judge(&surface, &change) {
                Verdict::Pass => Outcome::Pass,
                Verdict::Hold { findings, .. } => Outcome::Hold(surface, findings),
            },
            _ => decide(&before, &after, &change),
        };
        let Outcome::Hold(surface, findings) = outcome else {
            return None;
        };
        // An environment is emptied and made again all the time, and neither step plants anything.
        if surface.unit.is_some() && matches!(content, Content::Removed | Content::Folder) {
            return None;
        }
        Some(self.concern(path, &surface, &findings))
    }

    /// Words the concern about a held change. There are no findings where it could not be judged by key.
    fn concern(&self, path: &Path, surface: &Surface, findings: &[Finding]) -> Concern {
        let shown = self.shown(path);
        let rule = &surface.rule;
        let keys: Vec<_> = findings
            .iter()
            .take(5)
            .map(|finding| format!("{:.80}", finding.key))
            .collect();
        let unjudged = keys.is_empty() && surface.judge().is_some();
        let keys = if keys.is_empty() {
            String::new()
        } else {
            format!(" ({})", keys.join(", "))
        };
        let what = format!("{}{keys}", shown.display());
        let who = format!("Consumer: {}. Trigger: {}", rule.consumer, rule.trigger);
        let concern = if self.setting != Setting::Host && path.starts_with(&self.workspace) {
            let part = if unjudged {
                "Whatever can run a program in a change"
            } else {
                "A change"
            };
            let reason = format!(
                "{part} to {what} is held: you see it, and the host gets it once the person releases it with `anteroom review`. {who}. Carry on, and mention it when you finish."
            );
            Concern::new(Decision::Allow, ConcernKind::Held, reason)
        } else if unjudged && surface.is_flagged() {
            // Most edits of such a file are harmless, so only the way of making it is in question.
            let reason = format!(
                "This changes {what} in a way that cannot be read in advance, and some of its keys run programs. {who}. Make the change with your edit tool, which is judged key by key."
            );
            Concern::new(Decision::Ask, ConcernKind::Surface, reason)
        } else {
            let reason = format!(
                "This changes {what}, which the host acts on by itself. {who}. Leave it as it is and show the person the change, so that they can make it, or restart you under `anteroom run`, where it is held for review."
            );
            Concern::new(Decision::Deny, ConcernKind::Surface, reason)
        };
        concern.at(shown, &rule.consumer)
    }
}
