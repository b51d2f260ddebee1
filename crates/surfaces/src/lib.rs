//! Surfaces: the files that a host runs by itself, and what happens to an agent's write to one.
//!
//! The [`Catalogue`] maps a path to a [`Surface`]. Where its [`Rule`] has a [`Judge`], that splits a
//! change into the keys that pass and those that are held. [`references`] finds the further paths
//! that a surface makes the host run, and [`Surface::mask`] makes the stand-in for a hidden file.
//! Nothing here touches a disk: questions about the workspace go to a [`Tree`].
//!
//! ```
//! use anteroom_policy::config::{Disposition, HoldSection};
//! use anteroom_surfaces::{Catalogue, Kind, PathList};
//!
//! let catalogue = Catalogue::new(&HoldSection::default());
//! let tree = PathList::default();
//! let surface = catalogue.classify(".vscode/tasks.json".as_ref(), Kind::File, &tree).unwrap();
//! assert_eq!(surface.disposition, Disposition::Hold);
//! assert!(catalogue.classify("src/main.rs".as_ref(), Kind::File, &tree).is_none());
//! ```

mod catalogue;
mod judge;
mod lookup;
mod pattern;
mod references;
mod rule;
mod secrets;
mod tree;
mod words;

#[cfg(test)]
mod tests;

pub use catalogue::{Catalogue, Kind};
pub use judge::{Finding, Judge, Proposal, Verdict};
pub use pattern::{fold, folded};
pub use references::{Reference, is_shell, package_script_references, references};
pub use rule::{Follow, Rule, Surface, Tier, Unit, trigger_through};
pub use secrets::{EnvVariable, PLACEHOLDER, StrayPlaceholder, env_variables};
pub use tree::{PathList, Resolved, Tree, is_git_dir, is_venv, normalize};
