//! Keys that are inert for some values only.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use gix::url::Scheme;
use serde::Deserialize;

use super::Format;
use crate::{PLACEHOLDER, Resolved, Tree, fold, is_git_dir};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Check {
    /// A remote's name, a network URL, or a path whose hooks are judged. No remote helper.
    GitRemote,
    /// The `core.worktree` that git gives a submodule.
    SubmoduleWorktree,
    /// False, or true with no worktree. Git would run a worktree's hooks from wherever the person
    /// stands, so that their relative paths led to files that nobody has judged.
    BareRepository,
    InsideWorkspace,
    /// A version or channel, and no path or URL.
    PlainVersion,
    /// No secret, and nothing that a shell would expand or run.
    PlainValue,
}

/// The file in which a value stands.
pub(super) struct Site<'a> {
    pub path: &'a Path,
    pub tree: &'a dyn Tree,
}

impl Site<'_> {
    pub fn passes(&self, check: Check, name: &str, value: &str) -> bool {
        match check {
            Check::GitRemote => self.is_plain_remote(value),
            Check::SubmoduleWorktree => self.is_submodule_worktree(value),
            Check::BareRepository => value == "false" || !self.has_worktree(),
            Check::InsideWorkspace => self.inside(self.folder().join(value)).is_some(),
            Check::PlainVersion => value
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-+@".contains(c)),
            Check::PlainValue => is_plain_value(name, value),
        }
    }

    /// Returns true if a gitfile or `commondir` leads where git itself would make it lead.
    pub fn is_usual_pointer(&self, format: Format, content: &[u8]) -> bool {
        let Some(target) =
            pointer_target(format, self.path, content).and_then(|path| self.inside(path))
        else {
            return false;
        };
        let owner_of = |folder: &Path, kinds: &[&str]| {
            let kind = folder
                .file_name()
                .is_some_and(|name| kinds.iter().any(|kind| name == *kind));
            folder
                .parent()
                .filter(|owner| kind && is_git_dir(self.tree, owner))
                .map(Path::to_owned)
        };
        if format == Format::Commondir {
            return self
                .folder()
                .parent()
                .and_then(|folder| owner_of(folder, &["worktrees"]))
                == Some(target);
        }
        target.ends_with(".git")
            || target
                .ancestors()
                .skip(1)
                .any(|folder| owner_of(folder, &["worktrees", "modules"]).is_some())
    }

    fn is_plain_remote(&self, value: &str) -> bool {
        let Ok(url) = gix::url::parse(value) else {
            return false;
        };
        if value.starts_with(['-', '~']) || value.contains("::") && !value.contains("[") {
            return false;
        }
        match url.scheme {
            Scheme::Http | Scheme::Https | Scheme::Git | Scheme::Ssh => {
                let plain = |text: &str| {
                    !text.starts_with('-')
                        && text
                            .chars()
                            .all(|c| c.is_alphanumeric() || "._-:[]@".contains(c))
                };
                url.host().is_some_and(plain) && url.user().is_none_or(plain)
            }
            Scheme::File => {
                let worktree = if self.folder().ends_with(".git") {
                    self.folder().parent()
                } else {
                    None
                };
                let path = worktree
                    .unwrap_or(self.folder())
                    .join(OsStr::from_bytes(&url.path));
                // Git also tries the path with `.git` appended.
                let paths = [path.with_added_extension("git"), path];
                paths
                    .iter()
                    .all(|path| self.tree.resolve(path) != Resolved::Outside)
            }
            _ => false,
        }
    }

    /// Returns true if `value` is the worktree that git gives this submodule.
    /// `.git/modules/a/modules/b/config` belongs to the worktree `a/b`.
    fn is_submodule_worktree(&self, value: &str) -> bool {
        let names = self.folder().iter();
        let expected: PathBuf = names
            .filter(|name| *name != ".git" && *name != "modules")
            .collect();
        self.folder().iter().any(|name| name == "modules")
            && self.inside(self.folder().join(value)) == Some(expected)
    }

    fn has_worktree(&self) -> bool {
        self.folder().iter().any(|name| fold(name) == ".git")
            || self.tree.is_named_git_dir(self.folder())
    }

    fn inside(&self, path: PathBuf) -> Option<PathBuf> {
        match self.tree.resolve(&path) {
            Resolved::Inside(path) => Some(path),
            Resolved::Nowhere | Resolved::Outside => None,
        }
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(self.path)
    }
}

/// Returns the folder that the gitfile or `commondir` at `path` names, not yet resolved.
pub(crate) fn pointer_target(format: Format, path: &Path, content: &[u8]) -> Option<PathBuf> {
    let line = if format == Format::Gitfile {
        content.strip_prefix(b"gitdir: ")?
    } else {
        content
    };
    let line = line.trim_end_with(|c| matches!(c, '\r' | '\n'));
    let plain = !line.is_empty() && !line.iter().any(u8::is_ascii_control);
    plain.then_some(path.parent()?.join(OsStr::from_bytes(line)))
}

fn is_plain_value(name: &str, value: &str) -> bool {
    let quoted = ['"', '\'']
        .iter()
        .find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
    let special = if quoted.is_some() {
        "$`\\\"'\r\n"
    } else {
        "$`\\\"'\r\n;&|<>() \t"
    };
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name
        && !quoted.unwrap_or(value).contains(|c| special.contains(c))
        && !value.contains(PLACEHOLDER)
        && !anteroom_secrets::is_secret(name, value)
}
