//! The last measured routes of each client, to tell what an upgrade changed.

use anteroom_base::Dirs;
use anteroom_base::files::{self, Durability, Lock};
use anteroom_base::stored::Stored;
use serde::{Deserialize, Serialize};

use super::{Column, Matrix, Network, Outcome, ProbeError};
use crate::Scheme;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub clients: Vec<Column>,
}

impl Stored for Record {
    const VERSION: u32 = 1;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Change {
    /// The record had nothing of this client.
    New { client: String },
    Version {
        client: String,
        before: String,
        after: String,
    },
    Route {
        client: String,
        scheme: Scheme,
        case: String,
        before: Outcome,
        after: Outcome,
    },
}

impl Record {
    /// Saves what `matrix` measured in full, and returns how that differs from what was saved.
    pub fn update(dirs: &Dirs, matrix: &Matrix) -> Result<Vec<Change>, ProbeError> {
        if matrix.network != Network::Private {
            return Ok(Vec::new());
        }
        files::create_private_dir(&dirs.state)?;
        let _lock = Lock::wait(&dirs.state.join("probes.lock"))?;
        let path = dirs.state.join("probes.json");
        let mut record = Self::load(&path)?.unwrap_or_default();
        let mut changes = Vec::new();
        for column in matrix.clients.iter().filter(|column| column.worked()) {
            changes.extend(
                record
                    .replace(column)
                    .into_iter()
                    .filter(|it| !changes.contains(it))
                    .collect::<Vec<_>>(),
            );
        }
        record.save(&path, Durability::Cached)?;
        Ok(changes)
    }

    fn replace(&mut self, now: &Column) -> Vec<Change> {
        let client = || now.client.clone();
        let Some(saved) = self
            .clients
            .iter_mut()
            .find(|it| (&it.client, it.scheme) == (&now.client, now.scheme))
        else {
            self.clients.push(now.clone());
            return vec![Change::New { client: client() }];
        };
        let before = std::mem::replace(saved, now.clone());
        let mut changes = Vec::new();
        if before.version != now.version {
            changes.push(Change::Version {
                client: client(),
                before: before.version,
                after: now.version.clone(),
            });
        }
        for cell in &now.routes {
            if let Some(old) = before
                .routes
                .iter()
                .find(|old| old.case == cell.case && old.route != cell.route)
            {
                let scheme = now.scheme;
                let case = cell.case.clone();
                changes.push(Change::Route {
                    client: client(),
                    scheme,
                    case,
                    before: old.route,
                    after: cell.route,
                });
            }
        }
        changes
    }
}
