//! The journal: what anteroom did, encrypted to a public key, hash-chained and signed.
//!
//! [`Journal`] writes [`Event`]s and needs no secret of the person's, so it works while the vault is
//! locked and before there is one. [`verify`] checks the chain with no secret either. Only [`read`]
//! needs the [`ReaderKey`].
//!
//! ```no_run
//! use anteroom_journal::{Event, Journal};
//!
//! let journal = Journal::open(&anteroom_base::Dirs::from_env()?)?;
//! journal.commit(Event::Trusted { path: "/src/app/anteroom.toml".into() })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! On disk, records are written in batches. A batch is one *entry*: one line of a segment file, with
//! one signature. Each writer wraps a key of its own to the reader once per segment, so a record
//! costs no public-key work.

mod entry;
mod head;
mod journal;
mod keys;
mod layout;
mod projection;
mod read;
mod record;
mod segment;
mod verify;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;

use anteroom_base::stored::StoredError;
use anteroom_base::{Escaped, FileError};

pub use entry::{Anchor, BadAnchor};
pub use journal::{Durable, Journal};
pub use keys::ReaderKey;
pub use layout::folder;
pub use projection::{Activity, Ending, Session, activity, sessions};
pub use read::{Exported, read, read_after};
pub use record::*;
pub use verify::{Problem, Verdict, verify};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Stored(#[from] StoredError),
    #[error("{} does not hold the journal's key; restore it from a backup", Escaped::path(.0))]
    BadKey(PathBuf),
    #[error(
        "the journal has entries but its keys are gone; restore {}, or move the journal away",
        Escaped::path(.0)
    )]
    KeysLost(PathBuf),
    #[error("{} was written by a newer anteroom; upgrade to open it", Escaped::path(.0))]
    Newer(PathBuf),
    #[error("entry {0} of the journal does not open with this key; run `anteroom audit verify`")]
    Sealed(u64),
    #[error("the journal's writer has stopped")]
    Stopped,
    /// The failure of a write that several callers waited for.
    #[error(transparent)]
    Batch(Arc<Error>),
}
