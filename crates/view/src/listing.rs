//! Reading a folder. The kernel opens folders without asking, so a position must stand on its own.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::disk::{self, Found};
use crate::nodes::{Name, NodeId};
use crate::tree::{Entry, Tree};
use anteroom_hold::Layer;

const DOTS: [(u64, &str); 2] = [(1, "."), (2, "..")];
const KEPT: usize = 8;

/// Names in the order of their positions. A position is a hash of the name, so that creating or
/// removing other names meanwhile makes a reader neither skip one nor see one twice.
type Listing = Arc<[(u64, OsString)]>;

/// The folders most recently started on.
#[derive(Default)]
pub struct Listings {
    recent: VecDeque<(NodeId, Listing)>,
    positions: RandomState,
}

/// Whether a reply had room for an entry.
#[derive(PartialEq, Eq)]
pub enum Room {
    Added,
    Full,
}

impl Tree {
    /// Offers `add` each entry that comes after the position `after`, with its own position.
    pub fn list(
        &mut self,
        folder: NodeId,
        after: u64,
        mut add: impl FnMut(&Self, u64, &OsStr, &Entry) -> Room,
    ) -> io::Result<()> {
        let mut path = self.enter(folder)?;
        let listing = self.listing(folder, &path, after)?;
        if let dots @ [_, ..] = DOTS.get(after as usize..).unwrap_or_default() {
            let found = disk::find(&self.hold, &path)?;
            for &(position, name) in dots {
                let above = self
                    .nodes
                    .name(folder)
                    .filter(|_| name == "..")
                    .map(|at| at.folder);
                let entry = self.entry(above.unwrap_or(folder), found);
                if add(self, position, name.as_ref(), &entry) == Room::Full {
                    return Ok(());
                }
            }
        }
        let rest = &listing[listing.partition_point(|&(position, _)| position <= after)..];
        if rest.is_empty() {
            return Ok(());
        }
        let on_host = disk::point_at(&self.hold, Layer::Host, &path);
        for (position, name) in rest {
            path.push(name);
            let found = match &on_host {
                Ok(real) if self.hold.locate(&path) == Layer::Host => {
                    Found::within(real, name, Layer::Host)
                }
                _ => disk::find(&self.hold, &path),
            };
            let found = found.and_then(|found| self.glance(&path, found));
            path.pop();
            let Ok(found) = found else { continue };
            let entry = self.bind(Name::new(folder, name), found);
            if add(self, *position, name, &entry) == Room::Full {
                self.forget(entry.id, 1);
                break;
            }
        }
        Ok(())
    }

    fn listing(&mut self, folder: NodeId, path: &Path, after: u64) -> io::Result<Listing> {
        let Listings { recent, positions } = &mut self.listings;
        if let Some((_, listing)) = recent.iter().find(|(id, _)| *id == folder && after > 0) {
            return Ok(listing.clone());
        }
        let place = |name| {
            (
                (positions.hash_one(&name) >> 2) + 1 + DOTS.len() as u64,
                name,
            )
        };
        let mut names: Vec<_> = disk::names(&self.hold, path)?
            .into_iter()
            .map(place)
            .collect();
        names.sort_unstable();
        let listing = Listing::from(names);
        recent.retain(|(id, _)| *id != folder);
        recent.truncate(KEPT - 1);
        recent.push_front((folder, listing.clone()));
        Ok(listing)
    }
}
