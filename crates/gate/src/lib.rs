//! The gate, which stops a branch whose changes to surfaces nobody has released, and the signed
//! statements that say who produced each file and who released each surface.
//!
//! A [`Branch`] is what one commit changes against a base, read from git's objects alone. On the
//! person's machine, a [`Draft`] joins it to the [`AuthorshipLog`] of what runs wrote and becomes a signed
//! statement in the branch. In CI, [`gate`] believes a statement only if the base lists its signer.
//!
//! ```no_run
//! use anteroom_gate::{Branch, Forge, gate};
//!
//! let branch = Branch::in_clone(".".as_ref(), "origin/main", "HEAD")?;
//! for surface in gate(&branch, &Forge::default())?.waiting() {
//!     println!("{} would run {}", surface.change.consumer, surface.change.path.display());
//! }
//! # Ok::<(), anteroom_gate::Error>(())
//! ```

mod attest;
mod authorship;
mod branch;
mod error;
mod evidence;
mod forge;
mod policy;
mod signing;
mod snapshot;
mod statement;
mod surfaces;
mod verdict;

pub use attest::{Attested, Draft};
pub use authorship::{AuthorshipLog, Written};
pub use branch::{Branch, ChangeKind};
pub use error::Error;
pub use evidence::Standing;
pub use forge::{Approval, Forge, Uncounted};
pub use signing::{Prompting, SigningKey};
pub use statement::{FOLDER, FileOrigin, Origin, Release, Run};
pub use surfaces::SurfaceChange;
pub use verdict::{ApprovalReport, Clearance, GatedSurface, Report, StatementReport, gate};
