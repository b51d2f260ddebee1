//! Starts the broker process, and hands it the vault's key once it cannot be dumped or traced.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anteroom_base::TrustedPrograms;
use anteroom_base::files::Lock;
use anteroom_base::threads;
use anteroom_base::{Dirs, OnPath, socket};
use anteroom_journal::{Event, VaultChange};

use serde::{Deserialize, Serialize};

use super::{Custody, Timeouts};
use crate::wire::{self, Exposed};
use crate::{Authorities, Error, Failure, Vault};

#[derive(Serialize, Deserialize)]
struct Handover {
    key: Exposed,
    timeouts: Timeouts,
}

/// Starts the broker process, and waits until it answers on its socket. `broker` is a command that
/// calls [`serve`].
pub fn start(
    mut broker: Command,
    programs: &TrustedPrograms,
    vault: &Vault,
    timeouts: Timeouts,
) -> Result<(), Error> {
    broker.current_dir("/").env("PATH", programs.search_path());
    broker
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = broker
        .spawn()
        .map_err(threads::explain)
        .on_path("start", broker.get_program())?;
    let (Some(mut input), Some(mut output)) = (child.stdin.take(), child.stdout.take()) else {
        unreachable!("both are piped")
    };
    wire::receive_blocking::<Result<(), Failure>>(&mut output)??;
    wire::send_blocking(
        &mut input,
        &Handover {
            key: Exposed(vault.key()),
            timeouts,
        },
    )?;
    Ok(wire::receive_blocking::<Result<(), Failure>>(&mut output)??)
}

/// Runs the broker process from start to end. Its parent waits in [`start`].
pub fn serve(
    dirs: &Dirs,
    programs: TrustedPrograms,
    authorities: Authorities,
) -> Result<(), Error> {
    report(harden().map_err(|error| Failure::because("cannot protect the broker", &error).into()))?;
    let Handover { key, timeouts } = wire::receive_blocking(&mut io::stdin())?;
    let path = wire::socket(dirs);
    let (_only_one, custody, listener, runtime) = report((|| {
        let only_one = Lock::attempt(&wire::presence(dirs))?.ok_or(Error::AlreadyUnlocked)?;
        let custody = Arc::new(Custody::new(
            dirs,
            Vault::with_key(dirs, &key.0)?,
            timeouts,
            programs,
            authorities,
        )?);
        custody.journal.append(Event::Vault {
            change: VaultChange::Unlocked,
            credential: None,
        })?;
        // A broker that was killed leaves its socket behind.
        let _ = fs::remove_file(&path);
        let listener = socket::listen(&path)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).on_path("protect", &path)?;
        listener.set_nonblocking(true).on_path("listen on", &path)?;
        Ok((
            only_one,
            custody,
            listener,
            threads::catch_refusal(tokio::runtime::Runtime::new)
                .flatten()
                .on_path("listen on", &path)?,
        ))
    })())?;
    drop(key);

    let served = runtime.block_on(async { custody.clone().serve(listener.try_into()?).await });
    let still_there = fs::remove_file(&path).is_ok();
    runtime.shutdown_timeout(Duration::from_secs(1));
    if still_there {
        custody.journal.append(Event::Vault {
            change: VaultChange::Locked,
            credential: None,
        })?;
    }
    Ok(served.on_path("listen on", &path)?)
}

fn harden() -> io::Result<()> {
    anteroom_base::process::shield()?;
    rustix::process::setsid()?;
    Ok(())
}

/// Tells the parent how a step went.
fn report<T>(step: Result<T, Error>) -> Result<T, Error> {
    let mut parent = io::stdout();
    wire::send_blocking(&mut parent, &step.as_ref().map(drop).map_err(Failure::from))?;
    parent.flush().map_err(wire::lost)?;
    step
}
