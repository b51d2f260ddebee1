//! Work for the process that holds the vault, so that its values never leave it.

use serde::{Deserialize, Serialize};

use crate::scrub::{Change, Plan};
use crate::{Cause, Known, Progress, Report, Rules, Scanner, Scope, Skipped};

/// Neither a job nor its report holds a value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Job {
    Scan(Scope),
    /// The report lists, as skipped, the changes that could not be made.
    Scrub(Vec<Change>),
}

impl Job {
    pub fn run(&self, values: Vec<Known>) -> Report {
        let scanner = Scanner::new(&values, Rules::Off);
        match self {
            Self::Scan(scope) => {
                let mut report = scanner.scan(scope, &Progress::default());
                report
                    .skipped
                    .extend(
                        values
                            .iter()
                            .filter(|known| !known.is_searchable())
                            .map(|known| {
                                let reason = format!(
                                    "the value of {} is too short or too long to search for",
                                    known.identity.name
                                );
                                Skipped::new("the vault", Cause::Limit, reason)
                            }),
                    );
                report
            }
            Self::Scrub(changes) => {
                let mut plan = Plan {
                    changes: changes.clone(),
                    ..Plan::default()
                };
                plan.apply(&scanner);
                Report {
                    skipped: plan.left.into_iter().collect(),
                    ..Report::default()
                }
            }
        }
    }
}
