//! The pre-tool hook, which guards surfaces for an agent that runs without the sandbox.
//!
//! An agent describes each tool [`Call`] before it makes it. The call is judged at a [`Site`], which is
//! a workspace with its catalogue, and the [`Ruling`] goes back as a [`reply`] in that agent's own
//! protocol. [`command::judge`] works out what a shell command would write, without running it.
//! [`install`] adds the hook to an agent's settings.
//!
//! ```no_run
//! use anteroom_hook::{Site, command};
//! use anteroom_surfaces::Decision;
//!
//! let project = std::path::Path::new("/home/me/project");
//! let site = Site::new(anteroom_base::Dirs::from_env()?, project.into(), Default::default());
//! let ruling = command::judge(&site, project, "git show --output=.git/config");
//! assert_eq!(ruling.decision(), Decision::Deny);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod agent;
mod call;
pub mod command;
pub mod install;
mod patch;
mod ruling;
mod site;

pub use agent::{Agent, reply};
pub use call::{BadCall, Call};
pub use ruling::{Concern, ConcernKind, Ruling};
pub use site::{Setting, Site};
