//! A node's file moving between the host and the store, with the descriptors that are open on it.

use std::io;
use std::path::Path;

use crate::admission::Admitted;
use crate::disk;
use crate::nodes::NodeId;
use crate::tree::Tree;
use anteroom_hold::Layer;

impl Tree {
    /// Moves the node at `path`, and its descriptors, to the copy that the admission has made.
    pub fn follow(&mut self, path: &Path, to: io::Result<Admitted>) {
        let Some(id) = self.nodes.at_path(path) else {
            return;
        };
        self.follow_to(id, path, to);
    }

    /// A descriptor that cannot follow is closed all the same: it must not reach the old file.
    pub fn follow_to(&mut self, id: NodeId, path: &Path, to: io::Result<Admitted>) {
        if let Some(open) = self.files.open.get_mut(&id) {
            open.reading = None;
            if let Some(writing) = &mut open.writing {
                let to = to.as_ref().ok();
                writing.file = to.and_then(|to| to.open().ok());
                writing.pin = to
                    .filter(|to| to.layer() == Layer::Store)
                    .and_then(|_| self.hold.pin(path).ok());
            }
        }
        if let Ok(found) = to.and_then(|to| to.found()) {
            let _ = self.note_change(id, &found);
            self.expire_stat(id);
        }
    }

    /// Takes in what the admission's judging has done with a node's file.
    pub fn follow_judged(&mut self, id: NodeId) {
        let Ok(found) = self
            .nodes
            .path(id)
            .and_then(|path| disk::find(&self.hold, &path))
        else {
            return;
        };
        let Ok(node) = self.nodes.get(id) else { return };
        if !node.stamp.is_same_file(&found.stamp()) {
            if self.files.is_written(id) || node.stamp.kind != found.kind() {
                return;
            }
            node.stale = true;
            self.files
                .open
                .entry(id)
                .and_modify(|open| open.reading = None);
            self.expire_stat(id);
        }
        let _ = self.note_change(id, &found);
    }
}
