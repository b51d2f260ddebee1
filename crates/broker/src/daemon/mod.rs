//! The broker process: the only place where the vault's values are in the clear.
//!
//! It lives exactly as long as the vault is unlocked. Locking ends it, and with it every key,
//! approval and open connection.

mod approvals;
mod attached;
mod requests;
mod start;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anteroom_base::Dirs;
use anteroom_base::TrustedPrograms;
use anteroom_journal::{Journal, VaultChange};
use serde::{Deserialize, Serialize};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

pub(crate) use approvals::AttachedCaller;
pub use approvals::{Approval, CredentialRequest, Pending, Question, Queue};
pub(crate) use attached::identify;
pub use start::{serve, start};

use crate::{Authorities, Change, Credential, Error, Failure, Vault, lock, wire};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Timeouts {
    /// The vault locks when no credential was used for this long. Zero means never.
    pub idle: Duration,
    /// How long an action waits for the person.
    pub approval: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BrokerStatus {
    pub pid: u32,
    pub locks_in_seconds: Option<u64>,
    pub credentials: usize,
    pub pending: usize,
}

pub(crate) struct Custody {
    dirs: Dirs,
    vault: Vault,
    programs: TrustedPrograms,
    authorities: Arc<Authorities>,
    journal: Journal,
    idle: Duration,
    pub approvals: approvals::Approvals,
    /// `None` from the moment of locking.
    credentials: Mutex<Option<Arc<[Arc<Credential>]>>>,
    /// By the wall clock, which goes on while the machine sleeps.
    last_used: Mutex<SystemTime>,
    callers: Mutex<HashMap<String, Arc<attached::Attached>>>,
    /// Passphrases are checked one at a time, which bounds both memory and guessing.
    proving: tokio::sync::Mutex<()>,
    locked: Notify,
}

impl Custody {
    fn new(
        dirs: &Dirs,
        vault: Vault,
        timeouts: Timeouts,
        programs: TrustedPrograms,
        authorities: Authorities,
    ) -> Result<Self, Error> {
        Ok(Self {
            dirs: dirs.clone(),
            journal: Journal::open(dirs)?,
            idle: timeouts.idle,
            approvals: approvals::Approvals::new(timeouts.approval, programs.clone()),
            programs,
            authorities: authorities.into(),
            credentials: Mutex::new(Some(
                vault.credentials()?.into_iter().map(Arc::new).collect(),
            )),
            vault,
            last_used: Mutex::new(SystemTime::now()),
            callers: Mutex::default(),
            proving: tokio::sync::Mutex::default(),
            locked: Notify::new(),
        })
    }

    pub fn credentials(&self) -> Result<Arc<[Arc<Credential>]>, Failure> {
        lock(&self.credentials)
            .clone()
            .filter(|_| self.locks_in() != Some(Duration::ZERO))
            .ok_or(Failure::Locked)
    }

    pub fn touch(&self) {
        *lock(&self.last_used) = SystemTime::now();
    }

    fn locks_in(&self) -> Option<Duration> {
        let unused = lock(&self.last_used).elapsed().unwrap_or_default();
        (!self.idle.is_zero()).then(|| self.idle.saturating_sub(unused))
    }

    fn apply(&self, change: Change) -> Result<(), Error> {
        let name = change.name().clone();
        let kind = change.kind();
        let mut slot = lock(&self.credentials);
        let before = slot.clone().ok_or(Failure::Locked)?;
        self.vault.apply(change)?;
        // The others stay as they are, with what they have fetched.
        let kept = |fresh: Credential| {
            let same = before
                .iter()
                .find(|old| old.description == fresh.description && fresh.description.name != name);
            same.cloned().unwrap_or_else(|| Arc::new(fresh))
        };
        *slot = Some(self.vault.credentials()?.into_iter().map(kept).collect());
        if kind != VaultChange::Rotated {
            self.approvals.forget_credential(&name);
        }
        self.touch();
        Ok(())
    }

    /// Serves until the vault is locked, by the person, by idleness or by a signal.
    async fn serve(self: Arc<Self>, listener: UnixListener) -> std::io::Result<()> {
        let mut terminated = signal(SignalKind::terminate())?;
        let mut tick = tokio::time::interval(Duration::from_secs(1));
        let socket = wire::socket(&self.dirs);
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => drop(tokio::spawn(requests::serve(self.clone(), stream))),
                    // Out of descriptors, until some connection ends.
                    Err(_) => drop(tick.tick().await),
                },
                // Without its socket, nobody could ever lock it.
                _ = tick.tick() => if self.credentials().is_err() || !socket.exists() { break },
                _ = terminated.recv() => break,
                () = self.locked.notified() => break,
            }
        }
        *lock(&self.credentials) = None;
        Ok(())
    }
}
