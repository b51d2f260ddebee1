//! Why an action did not happen, in words that an agent may read.

use std::error::Error;

use anteroom_journal::{Refusal, Status};
use serde::{Deserialize, Serialize};

use crate::Name;

/// No variant holds a credential: text from a server or a library is scrubbed before it gets here.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Failure {
    #[error(
        "the vault is locked; ask the person to run `anteroom vault unlock` in another terminal"
    )]
    Locked,
    #[error(
        "no credential is bound to {0}; `list_credentials` or `anteroom vault list` shows the bindings"
    )]
    NotBound(String),
    #[error("credentials {0} and {1} are both bound to this; name one, or narrow a binding")]
    Ambiguous(Name, Name),
    #[error("the person denied this use of {0}")]
    Denied(Name),
    #[error(
        "nobody approved this use of {0} in time; ask the person to run `anteroom approve` in another \
         terminal, then try again"
    )]
    Unanswered(Name),
    #[error(
        "{0}; release or discard it with `anteroom review`, or unlock the vault so that `anteroom approve` \
         can ask"
    )]
    CannotAsk(String),
    #[error("too many questions wait for the person; try again when they have answered")]
    Busy,
    #[error("nothing was done, because the intent could not be journalled: {0}")]
    Journal(String),
    #[error("cannot get {0}: {1}")]
    Unreadable(Name, String),
    #[error("{0}")]
    Invalid(String),
    #[error("timed out after {0} s; the action may have happened")]
    TimedOut(u64),
    #[error("{0}")]
    Failed(String),
}

impl Failure {
    /// Makes a failure whose text is `what`, followed by the error and each of its causes.
    pub(crate) fn because(what: impl std::fmt::Display, error: &(dyn Error + 'static)) -> Self {
        let mut parts = vec![what.to_string()];
        parts.extend(
            std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string),
        );
        parts.dedup();
        Self::Failed(parts.join(": "))
    }

    pub(crate) fn refusal(&self) -> Option<Refusal> {
        match self {
            Self::Locked => Some(Refusal::Locked),
            Self::NotBound(_) | Self::Ambiguous(..) => Some(Refusal::NotBound),
            Self::Denied(_) | Self::Unanswered(_) | Self::CannotAsk(_) | Self::Busy => {
                Some(Refusal::NotApproved)
            }
            Self::Journal(_)
            | Self::Unreadable(..)
            | Self::Invalid(_)
            | Self::TimedOut(_)
            | Self::Failed(_) => None,
        }
    }

    pub(crate) fn status(&self) -> Status {
        if matches!(self, Self::TimedOut(_)) {
            Status::TimedOut
        } else {
            Status::Failed
        }
    }
}
