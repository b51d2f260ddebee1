//! What every other crate may use: the [`Secret`] type, process identity, the folders that anteroom
//! owns, atomic and versioned files, and text that is safe to put on a terminal.

use std::sync::{Mutex, MutexGuard, PoisonError};

pub mod console;
pub mod dirs;
pub mod files;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod math;
pub mod process;
mod resolving;
pub mod run_id;
pub mod secret;
pub mod socket;
pub mod stored;
pub mod text;
mod tree;

pub use dirs::Dirs;
pub use files::{FileError, OnPath};
pub use process::ProcessId;
pub use resolving::Resolving;
pub use run_id::RunId;
pub use secret::Secret;
pub use text::{Escaped, without_bom};

/// For state that no panic leaves half changed, so that one failed request does not stop the next.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
