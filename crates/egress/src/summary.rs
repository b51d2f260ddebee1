//! Where a run went, for its receipt.

use anteroom_policy::network::{Host, HostRule};
use serde::{Deserialize, Serialize};

use crate::Reason;

/// Where a run went. Each list is sorted by host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub reached: Vec<Reached>,
    pub refused: Vec<Refused>,
    /// Allowed, but out of reach.
    pub failed: Vec<Failed>,
    /// Connections and look-ups that are in no list, because it was full.
    pub unlisted: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reached {
    pub host: Host,
    pub port: u16,
    /// From the run. Those that the broker makes for an action are in the journal.
    pub connections: u64,
    /// Bytes from the run.
    pub sent: u64,
    /// Bytes to the run.
    pub received: u64,
    /// Whether the broker spoke to the host for the run.
    pub brokered: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refused {
    pub host: Host,
    /// `None` for a name that was looked up, and then not connected to.
    pub port: Option<u16>,
    pub reason: Reason,
    pub attempts: u64,
    /// The rule that would lift the refusal, where one can.
    pub allow: Option<HostRule>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failed {
    pub host: Host,
    pub port: u16,
    /// The latest cause.
    pub cause: String,
    pub attempts: u64,
}
