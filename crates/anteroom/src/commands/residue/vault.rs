//! The search for the vault's values. While the vault is unlocked the broker does it, and this
//! process never sees them.

use anteroom_base::Dirs;
use anteroom_broker::Control;
use anteroom_residue::{Cause, Job, Report, Skipped};
use anyhow::Result;

use crate::commands::custody::{Access, Passphrase};

pub enum Vault {
    Open(Access),
    Locked,
}

impl Vault {
    /// `None` where there is no vault. It never asks for the passphrase.
    pub fn reach(dirs: &Dirs, passphrase: &Passphrase) -> Result<Option<Self>> {
        if passphrase.passphrase_file.is_some() {
            return Ok(Some(Self::Open(Access::open(dirs, passphrase)?)));
        }
        if !anteroom_broker::Vault::exists(dirs) {
            return Ok(None);
        }
        Ok(Some(
            Control::connect(dirs)?
                .map_or(Self::Locked, |control| Self::Open(Access::Broker(control))),
        ))
    }

    pub fn run(&mut self, job: &Job) -> Result<Report> {
        Ok(match (self, job) {
            (Self::Open(Access::Broker(control)), _) => control.residue(job)?,
            (Self::Open(Access::Direct(vault)), _) => vault.residue(job)?,
            (Self::Locked, Job::Scan(_)) => {
                let reason = "is locked, so its values were not looked for; run `anteroom vault unlock`, or \
                              give --passphrase-file or --no-vault";
                let skipped = vec![Skipped::new("the vault", Cause::Encrypted, reason)];
                Report {
                    skipped,
                    ..Report::default()
                }
            }
            (Self::Locked, Job::Scrub(_)) => Report::default(),
        })
    }
}
