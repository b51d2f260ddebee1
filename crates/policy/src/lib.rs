//! Configuration and agent profiles: decisions without side effects.
//!
//! [`config::Config`] is the sum of the config files and flags. Its parts answer one question each:
//! [`environment`] what a run inherits, [`network`] where it may connect, [`credentials`] which of the
//! person's it may use, and [`agents`] what a known agent needs.
//!
//! ```
//! use anteroom_policy::config::{Config, Layer, Layers};
//!
//! let project = Layer::parse(b"[sandbox]\nephemeral = true")?;
//! let config = Config::of(Layers { project, ..Layers::default() })?;
//! assert!(config.sandbox.ephemeral);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod agents;
pub mod config;
pub mod credentials;
pub mod environment;
pub mod network;
