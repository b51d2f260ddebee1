//! Whether a change is held.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    Catalogue, Files, Finding, Index, Kind, Proposal, Resolved, Step, Surface, Tree, Verdict, fold,
    is_git_dir,
};

/// The surfaces of one state of a workspace.
#[derive(Clone, Copy)]
pub struct Surfaces<'a> {
    pub catalogue: &'a Catalogue,
    pub index: &'a Index,
    pub files: &'a dyn Files,
}

/// What is at a path.
#[derive(Clone, Copy, Debug)]
pub enum Node<'a> {
    File {
        /// `None` where the bytes are not known, are too many, or are those of a pipe or a device.
        bytes: Option<&'a [u8]>,
        is_executable: bool,
    },
    Link(&'a Path),
    Folder,
    /// Something that cannot be looked into and may have anything below it, such as a submodule.
    Opaque,
}

/// A change to one path. `None` stands for its absence.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    pub path: &'a Path,
    pub before: Option<Node<'a>>,
    pub after: Option<Node<'a>>,
    /// Other versions that the person has. A key may take the value that it has in one of them.
    pub known: &'a [Vec<u8>],
}

#[derive(Debug)]
pub enum Outcome {
    Pass,
    /// The change passes, and the person is told of it.
    Flag(Surface),
    /// The findings are the keys or lines at fault. There are none where any change would be held.
    Hold(Surface, Vec<Finding>),
}

/// Decides what becomes of a change that leads from one state of a workspace to the other.
pub fn decide(before: &Surfaces<'_>, after: &Surfaces<'_>, change: &Change<'_>) -> Outcome {
    if let Some(surface) = held_for_its_effect(before, after, change) {
        return Outcome::Hold(surface, Vec::new());
    }
    let old = before.at(change.path, change.kind());
    let new = after.at(change.path, change.kind());
    // Nobody has judged what a file contained while it was no surface, so all of it counts as new.
    let was_held = old.as_ref().is_some_and(Surface::is_held);
    let change = Change {
        before: change.before.filter(|_| was_held),
        ..*change
    };
    let mut outcome = Outcome::Pass;
    for (surface, index) in [(new, after.index), (old, before.index)] {
        let Some(surface) = surface else { continue };
        if surface.is_held()
            && let Verdict::Hold { findings, .. } =
                (Surfaces { index, ..*after }).judge(&surface, &change)
        {
            return Outcome::Hold(surface, findings);
        }
        if surface.is_flagged() {
            outcome = Outcome::Flag(surface);
        }
    }
    outcome
}

/// Returns the rule that governs a change, without looking at the content that it writes.
pub fn surface_of(
    before: &Surfaces<'_>,
    after: &Surfaces<'_>,
    change: &Change<'_>,
) -> Option<Surface> {
    held_for_its_effect(before, after, change).or_else(|| after.at(change.path, change.kind()))
}

/// Finds the changes that are held whatever their path: a link to where the agent writes unjudged, and
/// the step that turns harmful files into surfaces.
fn held_for_its_effect(
    before: &Surfaces<'_>,
    after: &Surfaces<'_>,
    change: &Change<'_>,
) -> Option<Surface> {
    if let Node::Link(target) = change.after?
        && let Some(surface) = after.unjudged_link(change.path, target)
    {
        return Some(surface);
    }
    // Creating a file also creates the folders above it.
    let mut armed = change
        .path
        .ancestors()
        .flat_map(|step| armed_files(before, after, step));
    let (harmful, _) = armed.find(|(path, surface)| !after.passes_as_it_is(path, surface))?;
    Some(Surface::arming(&harmful))
}

/// The names that complete a git directory, in lower case.
const GIT_DIR_PARTS: [&str; 4] = ["head", "objects", "refs", "commondir"];

/// Returns false where the names in a path show that creating it [`arms`] nothing.
pub fn may_arm(path: &Path) -> bool {
    path.iter()
        .map(fold)
        .any(|name| name == ".git" || GIT_DIR_PARTS.contains(&name.as_ref()))
}

/// Returns true if creating `path` makes a git directory of the folder that it is in, or a worktree of
/// one that has a folder of hooks.
pub fn arms(before: &Surfaces<'_>, after: &Surfaces<'_>, path: &Path) -> bool {
    let Some((folder, name)) = path.parent().zip(path.file_name()) else {
        return false;
    };
    match fold(name).as_ref() {
        ".git" => !before.has(path) && before.index.has_hook_folder_in(folder, before),
        name if GIT_DIR_PARTS.contains(&name) => {
            is_git_dir(after, folder) && !is_git_dir(before, folder)
        }
        _ => false,
    }
}

/// Returns the existing files that become surfaces when `path` is created.
pub fn armed_files(
    before: &Surfaces<'_>,
    after: &Surfaces<'_>,
    path: &Path,
) -> Vec<(PathBuf, Surface)> {
    let mut armed = Vec::new();
    if let Some(folder) = path.parent()
        && arms(before, after, path)
    {
        before.files.walk(folder, &mut |inner, kind| {
            if before.held(inner, kind).is_some() {
                return Step::Skip;
            }
            armed.extend(
                after
                    .held(inner, kind)
                    .map(|surface| (inner.to_owned(), surface)),
            );
            Step::Enter
        });
    }
    armed
}

impl Surfaces<'_> {
    /// Returns the rule for a path, be it the catalogue's or that of a surface which names the path.
    pub fn at(&self, path: &Path, kind: Kind) -> Option<Surface> {
        self.index.classify(self.catalogue, path, kind, self)
    }

    /// Returns the rule for a path if it holds changes.
    pub fn held(&self, path: &Path, kind: Kind) -> Option<Surface> {
        self.at(path, kind).filter(Surface::is_held)
    }

    /// Returns the surface that a link is if it leads to where the agent writes unjudged.
    pub fn unjudged_link(&self, path: &Path, target: &Path) -> Option<Surface> {
        let route = self.files.follow(&path.parent()?.join(target));
        if !self.files.leads_to_unjudged(target, &route) {
            return None;
        }
        let trigger =
            "use of a path through it; it leads to where the agent's writes are not judged";
        Some(Surface::named(
            "any tool that follows the link".into(),
            trigger.into(),
            None,
            None,
        ))
    }

    /// Judges the content of a change to a held surface. Only a change from one readable file to another
    /// can pass, and only if the surface has a judge for its keys.
    pub fn judge(&self, surface: &Surface, change: &Change<'_>) -> Verdict {
        if let Some(Node::File {
            is_executable: false,
            ..
        }) = change.before
            && let Some(Node::File {
                is_executable: true,
                ..
            }) = change.after
        {
            return Verdict::held_whole("it is made executable");
        }
        let host = change.before.map(Node::bytes);
        let proposed = change.after.map(Node::bytes);
        // A tracked `config` was no surface until its folder became a git directory, so nobody chose its keys.
        let known = if surface.rule.is_within_git_dir() {
            &[]
        } else {
            change.known
        };
        match surface.judge() {
            Some(judge) if host != Some(None) && proposed != Some(None) => judge.judge(&Proposal {
                path: change.path,
                host: host.flatten(),
                proposed: proposed.flatten(),
                known,
                called_scripts: &self.index.called_scripts(),
                tree: self,
            }),
            _ => Verdict::Hold {
                findings: Vec::new(),
                passing: None,
            },
        }
    }

    /// Returns true if what is at `path` would pass if the agent wrote it anew.
    pub fn passes_as_it_is(&self, path: &Path, surface: &Surface) -> bool {
        let bytes = self.files.read(path);
        let after = Some(Node::File {
            bytes: bytes.as_deref(),
            is_executable: false,
        });
        self.files.kind(path).is_none()
            || self.judge(
                surface,
                &Change {
                    path,
                    before: None,
                    after,
                    known: &[],
                },
            ) == Verdict::Pass
    }
}

impl Tree for Surfaces<'_> {
    fn has(&self, path: &Path) -> bool {
        self.files.has(path)
    }

    fn resolve(&self, path: &Path) -> Resolved {
        self.files.resolve(path)
    }

    fn is_named_git_dir(&self, folder: &Path) -> bool {
        self.index.is_git_dir(folder)
    }
}

impl<'a> Node<'a> {
    fn bytes(self) -> Option<&'a [u8]> {
        if let Self::File { bytes, .. } = self {
            bytes
        } else {
            None
        }
    }
}

impl Change<'_> {
    /// A link on either side makes it a change to a link, which is the stricter reading.
    fn kind(&self) -> Kind {
        match (self.before, self.after) {
            (Some(Node::Link(_) | Node::Opaque), _) | (_, Some(Node::Link(_) | Node::Opaque)) => {
                Kind::Link
            }
            (None | Some(Node::Folder), Some(Node::Folder)) | (Some(Node::Folder), None) => {
                Kind::Folder
            }
            _ => Kind::File,
        }
    }
}

/// What `check` and a hook answer, ordered from the loosest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        })
    }
}
