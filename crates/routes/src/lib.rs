//! Where a process's traffic would go, and whether that is the approved route.
//!
//! | Type | Answers |
//! |---|---|
//! | [`Preflight`] | which variables of an [`Environment`] depart from the approved route |
//! | [`Auditor`] | that, for any process, with the parent, file and line behind each |
//! | [`probe`] | which route a client really takes |
//! | [`Incident`] | what a proxy could have read, and which credentials to rotate |
//!
//! A value is reduced to a [`Value`] as it is read, and that type has no room for a password.
//!
//! ```
//! use anteroom_routes::{Environment, Preflight};
//!
//! let environment = Environment::from_iter([("https_proxy", "http://me:word@proxy.example:3128")]);
//! let checked = Preflight::check(&environment, &Default::default());
//! assert_eq!(checked.unapproved[0].value.to_string(), "http://proxy.example:3128");
//! ```

mod audit;
mod endpoint;
mod exceptions;
mod finding;
mod incident;
mod known;
mod preflight;
pub mod probe;
mod process;
mod sockets;
mod sources;
mod system;
mod tls;
mod value;
mod variables;

use std::path::{Path, PathBuf};

use anteroom_base::Escaped;
use serde::{Serialize, Serializer};

pub use audit::{Audit, Auditor, Difference, Traced};
pub use endpoint::{Endpoint, Scheme};
pub use exceptions::{Doubt, Shape};
pub use finding::{Finding, Gap};
pub use incident::{Credential, Exposure, Incident, Rotate, Stopped, Travels};
pub use known::Split;
pub use preflight::Preflight;
pub use process::{NoProcess, Process, running_agents};
pub use sockets::{Listener, Owner};
pub use sources::{Location, Source};
pub use tls::{AddedRoot, Effect, Trust, TrustVariable};
pub use value::{Role, Value};
pub use variables::{Environment, Variable};

/// Serialises a path as a terminal shows it, so that one that is not UTF-8 cannot fail a report.
fn as_shown<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&Escaped::path(path))
}

fn as_shown_if_any<S: Serializer>(
    path: &Option<PathBuf>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    path.as_ref()
        .map(|path| Escaped::path(path).to_string())
        .serialize(serializer)
}
