//! The versions that a run replaced, and putting them back.
//!
//! Every change to the host's workspace is made through a [`Writer`]. Before it destroys a version that
//! the run did not write itself, it keeps that version in the run's [`Record`], and it logs each step
//! before it takes it, so a kill loses nothing. A run with no view takes a [`Snapshot`] before its launch
//! instead, and writes the same log when it has ended.
//!
//! A [`History`] is the sum of one log: what each path was, and how the run left it. An [`Undo`] compares
//! that with the workspace as it is now, and carries out the difference through another `Writer`, which
//! makes it undoable in turn.
//!
//! ```no_run
//! # use anteroom_undo::{Records, Request, Rules, Undo};
//! # fn show(host: &anteroom_folder::Folder, rules: &dyn Rules) -> Result<(), Box<dyn std::error::Error>> {
//! let records = Records::open("/home/me/.local/state/anteroom/workspaces/1f/hold/undo".as_ref())?;
//! for record in records.list()? {
//!     let history = records.history(&record, host)?;
//!     let undo = Undo { host, rules, records: &records, record: &record, history: &history };
//!     println!("{} can put back {} paths", record.id, undo.plan(&Request::default()).steps.len());
//! }
//! # Ok(()) }
//! ```

mod apply;
mod differences;
mod git;
mod history;
mod log;
mod moves;
mod plan;
mod recorder;
mod records;
mod refs;
mod snapshot;
mod stamp;
mod writer;

use std::path::{Path, PathBuf};

use anteroom_folder::Content;
use rustix::fs::FileType;

pub use crate::apply::WAITING_ROOM;
pub use crate::differences::{Difference, Side};
pub use crate::history::{History, Version};
pub use crate::plan::{Action, Plan, Request, Skipped, Step, Undo};
pub use crate::recorder::{Recorder, Tally};
pub use crate::records::{Bounds, Record, Records};
pub use crate::snapshot::{GitObjects, Snapshot};
pub use crate::stamp::change_time;
pub use crate::writer::{Editing, Writer};

/// Says whether a path exists, in the workspace as it is or as it was.
pub type Exists<'a> = &'a dyn Fn(&Path) -> bool;

/// What undo needs to know about the files of a workspace. Paths are relative to its root.
pub trait Rules {
    /// Returns the folder of build output, or the environment, that `path` is or lies in.
    fn generated_folder(
        &self,
        path: &Path,
        file_type: FileType,
        exists: Exists<'_>,
    ) -> Option<PathBuf>;

    /// Returns whether a run's write to `path` would be held or hidden.
    fn is_surface(&self, path: &Path, file_type: FileType, exists: Exists<'_>) -> bool;

    /// Lists the host's ordinary files that become surfaces once `path` exists, or has `content`.
    fn armed_by(&self, path: &Path, content: Option<&Content>) -> Vec<PathBuf>;

    /// Returns whether the repository in `git_dir` can be read, and lacks one of the objects `ids`.
    fn lacks_an_object(&self, git_dir: &Path, ids: &[&str]) -> bool;

    /// Returns whether two of git's index files stage the same content.
    fn stage_the_same(&self, first: &Content, second: &Content) -> bool;
}
