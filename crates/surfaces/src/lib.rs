//! The one place that says whether a change is held, and what a surface names.
//!
//! A [`Surface`] is a file that the host runs by itself. The [`Catalogue`] knows some by their paths, and
//! the [`Index`] adds the files that those name, such as a hook's scripts. Both are about one state of a
//! workspace, which a disk, a store or a commit offers as [`Files`]. The three make up [`Surfaces`].
//!
//! [`decide`] takes the state before a [`Change`] and the state after it. The hook and the gate call it
//! whole. A run must know where a write goes before it has the content, so it calls the same steps one
//! at a time: first those of [`surface_of`], and later [`Surfaces::judge`].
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
mod decide;
mod files;
mod index;
mod judge;
mod lookup;
mod pattern;
mod placeholders;
mod references;
mod rule;
mod screen;
mod secrets;
mod tree;
mod variables;
mod words;

#[cfg(test)]
mod tests;

pub use catalogue::{Catalogue, Kind};
pub use decide::{
    Change, Decision, Node, Outcome, Surfaces, armed_files, arms, decide, may_arm, surface_of,
};
pub use files::{Files, Location, Route, Step, follow};
pub use index::Index;
pub use judge::{Finding, Judge, Proposal, Verdict};
pub use pattern::{fold, folded};
pub use placeholders::{
    PLACEHOLDER, Placeholders, placeholder_spans, placeholders_in, stand_in_of_version_1,
    upgrade_from_version_1,
};
pub use references::{Reference, references};
pub use rule::{Follow, Rule, Surface, Tier, Unit};
pub use screen::{Exemptions, NoExemptions, Screen};
pub use secrets::{EnvVariable, StrayPlaceholder, env_variables};
pub use tree::{PathList, Resolved, Tree, is_git_dir, is_venv, normalize};
pub use variables::{Effect, effect_of};
