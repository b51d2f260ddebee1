//! Resolving a path one name at a time, for those who must see each link on the way, or who read
//! links from something other than the disk.

use std::path::{Component, Path, PathBuf};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

pub struct Resolving {
    /// Where the names taken so far lead.
    pub end: PathBuf,
    rest: PathBuf,
    links: usize,
}

impl Resolving {
    /// Starts to resolve `path`. A relative one starts at `folder`.
    pub fn new(folder: &Path, path: &Path) -> Self {
        Self {
            end: folder.to_owned(),
            rest: path.to_owned(),
            links: 0,
        }
    }

    /// Appends the next name to `end`. Returns false if none is left.
    pub fn advance(&mut self) -> bool {
        let mut components = self.rest.components();
        match components.next() {
            None => return false,
            Some(Component::ParentDir) => _ = self.end.pop(),
            Some(Component::CurDir) => {}
            Some(name) => self.end.push(name),
        }
        self.rest = components.as_path().to_owned();
        true
    }

    /// Goes on as if `end` were a link to `target`. After too many links it changes nothing, and
    /// returns false.
    #[must_use]
    pub fn follow(&mut self, target: &Path) -> bool {
        let is_allowed = self.links < MAX_LINKS;
        if is_allowed {
            self.end.pop();
            (self.rest, self.links) = (target.join(&self.rest), self.links + 1);
        }
        is_allowed
    }
}

/// Resolves the links in the part of `path` that exists, and appends the rest unchanged.
pub fn canonical_so_far(path: &Path) -> PathBuf {
    let resolved = path
        .ancestors()
        .filter(|above| above.exists())
        .find_map(|existing| {
            let rest = path.strip_prefix(existing).ok()?;
            Some(
                existing
                    .canonicalize()
                    .ok()?
                    .components()
                    .chain(rest.components())
                    .collect(),
            )
        });
    resolved.unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn end_of(path: &str) -> Option<PathBuf> {
        let links = [
            ("/p/up", "../q/deep"),
            ("/p/root", "/r"),
            ("/p/loop", "loop"),
        ];
        let mut resolving = Resolving::new("/p".as_ref(), path.as_ref());
        while resolving.advance() {
            if let Some((_, target)) = links
                .iter()
                .find(|(link, _)| resolving.end == Path::new(link))
            {
                resolving.follow(target.as_ref()).then_some(())?;
            }
        }
        Some(resolving.end)
    }

    #[test]
    fn a_parent_is_that_of_the_links_target_and_a_loop_ends() {
        assert_eq!(end_of("./up/../a"), Some("/q/a".into()));
        assert_eq!(end_of("root/a"), Some("/r/a".into()));
        assert_eq!(end_of("/../a"), Some("/a".into()));
        assert_eq!(end_of("loop/a"), None);
    }
}
