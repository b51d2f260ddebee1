//! What the person has outside and a run lacks, each with its fix.

use serde::Serialize;

use crate::Plan;

/// One thing that does not arrive. Both texts are escaped, and hold no value of a setting.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Lack {
    pub what: String,
    pub fix: String,
}

impl Lack {
    pub(crate) fn new(what: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            what: what.into(),
            fix: fix.into(),
        }
    }
}

impl Plan {
    /// Lists what the command has outside and would lack inside.
    pub fn lacks(&self) -> Vec<Lack> {
        self.lacking.clone()
    }
}
