//! `anteroom vault`.

use std::io::Write;
use std::time::Duration;
use std::{env, process};

use anteroom_base::{Dirs, Escaped};
use anteroom_broker::{
    Authorities, BrokerStatus, Change, Control, Description, Error, Kind, Name, Timeouts, Vault,
};
use anteroom_run::config;
use anteroom_run::place::{programs_here, refuse_inside_a_run};
use anyhow::{Context, Result, ensure};
use jiff::SignedDuration;
use serde_json::json;

use super::add::{self, Add};
use super::{Access, Passphrase};
use crate::output::{self, FAINT, JsonFlag, Outcome, STRONG};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    passphrase: Passphrase,
    #[command(flatten)]
    format: JsonFlag,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make the vault, locked
    Init {
        /// Also keep its key in the OS keyring, so that `unlock` needs no passphrase
        #[arg(long)]
        keyring: bool,
    },
    /// Start the broker, which lets approved callers use the credentials
    Unlock(Unlock),
    /// End the broker, and with it every approval
    Lock,
    /// Say whether the vault is locked
    Status,
    /// Add a credential, with its value on stdin
    Add(Box<Add>),
    /// List names and bindings; no command shows a value
    List,
    /// Replace a credential's value with the one on stdin
    Rotate {
        name: Name,
        /// The new command, for a credential that is fetched
        #[arg(long, value_name = "SHELL")]
        command: Option<String>,
    },
    /// Remove a credential
    Remove { name: Name },
    /// The broker process, which `unlock` starts
    #[command(hide = true)]
    Serve,
}

#[derive(clap::Args)]
struct Unlock {
    /// Lock after this long without a use, such as 30m; 0 is never [default: `idle_minutes`, or 8h]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    idle_timeout: Option<Duration>,
    /// How long an action waits for `approve`
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "45s")]
    approval_timeout: Duration,
    /// From now on, keep the vault's key in the OS keyring
    #[arg(long)]
    keyring: bool,
    /// Take the vault's key out of the OS keyring
    #[arg(long, conflicts_with = "keyring")]
    no_keyring: bool,
}

impl Arguments {
    pub fn run(self) -> Result<Outcome> {
        refuse_inside_a_run("vault")?;
        let Self {
            action,
            passphrase,
            format,
        } = self;
        let dirs = Dirs::from_env()?;
        let changed = |what: &str, name: &Name| {
            let text = format!("{what} {name}");
            if format.json {
                output::print_json(&json!({ what: name }))
            } else {
                writeln!(output::stdout(), "{text}")
            }
        };
        match action {
            Action::Init { keyring } => {
                ensure!(!Vault::exists(&dirs), Error::Exists(Vault::path(&dirs)));
                let vault = Vault::create(&dirs, &passphrase.choose()?, Vault::WORK_FACTOR)?;
                if keyring {
                    vault
                        .use_keyring(&programs_here(), true)
                        .context("the vault was made, and opens with its passphrase")?;
                }
                status(&dirs, format)?;
            }
            Action::Unlock(unlock) => {
                unlock.run(&dirs, &passphrase)?;
                status(&dirs, format)?;
            }
            Action::Lock => {
                Control::connect(&dirs)?
                    .map(|control| control.lock(&dirs))
                    .transpose()?;
                status(&dirs, format)?;
            }
            Action::Status => status(&dirs, format)?,
            Action::Add(add) => {
                let description = add.description(&dirs)?;
                let mut access = Access::open(&dirs, &passphrase)?;
                let name = description.name.clone();
                ensure!(
                    access.list()?.iter().all(|known| known.name != name),
                    Error::Duplicate(name)
                );
                access.apply(
                    &dirs,
                    Change::add(description, add::value(&name, add.command)?),
                )?;
                changed("added", &name)?;
            }
            Action::Rotate { name, command } => {
                let mut access = Access::open(&dirs, &passphrase)?;
                let known = access.list()?.into_iter().find(|known| known.name == name);
                match known.ok_or_else(|| Error::Unknown(name.clone()))?.fetched {
                    true => {
                        ensure!(
                            command.is_some(),
                            "{name} is fetched; give its new command with --command"
                        )
                    }
                    false => ensure!(
                        command.is_none(),
                        "{name} is a stored value; remove it, and add it with --command"
                    ),
                }
                access.apply(
                    &dirs,
                    Change::rotate(name.clone(), add::value(&name, command)?),
                )?;
                changed("rotated", &name)?;
            }
            Action::Remove { name } => {
                Access::open(&dirs, &passphrase)?.apply(&dirs, Change::remove(name.clone()))?;
                changed("removed", &name)?;
            }
            Action::List => list(&Access::open(&dirs, &passphrase)?.list()?, format)?,
            Action::Serve => {
                let authorities =
                    Authorities::new(config::load_personal(&dirs)?.network.ca_file.as_deref())?;
                anteroom_broker::serve(&dirs, programs_here(), authorities)?;
            }
        }
        Ok(Outcome::Clean)
    }
}

impl Unlock {
    fn run(self, dirs: &Dirs, passphrase: &Passphrase) -> Result<()> {
        ensure!(Vault::exists(dirs), Error::NoVault);
        let config = config::load_personal(dirs)?;
        // The broker process has no terminal on which to complain of it.
        Authorities::new(config.network.ca_file.as_deref())?;
        let programs = programs_here();
        let configured = Duration::from_mins(config.broker_idle_minutes.into());
        let timeouts = Timeouts {
            idle: self.idle_timeout.unwrap_or(configured),
            approval: self.approval_timeout,
        };
        let needs_proof = self.keyring || self.no_keyring || passphrase.passphrase_file.is_some();
        if !needs_proof && Control::connect(dirs)?.is_some() {
            return Ok(());
        }
        let with_passphrase =
            |why: &str| anyhow::Ok(Vault::with_passphrase(dirs, &passphrase.get(why)?)?);
        let vault = match if needs_proof {
            Ok(None)
        } else {
            Vault::with_keyring(&programs, dirs)
        } {
            Ok(Some(vault)) => vault,
            Ok(None) => with_passphrase("unlocking needs the passphrase")?,
            Err(error @ Error::Keyring(_)) => with_passphrase(&error.to_string())?,
            Err(error) => return Err(error.into()),
        };
        if self.keyring || self.no_keyring {
            vault.use_keyring(&programs, self.keyring)?;
        }
        if Control::connect(dirs)?.is_none() {
            let mut broker =
                process::Command::new(env::current_exe().context("cannot find anteroom itself")?);
            broker.args(["vault", "serve"]);
            anteroom_broker::start(broker, &programs, &vault, timeouts)?;
        }
        Ok(())
    }
}

/// Such as `90s`, `30m` or `8h`. A bare number is seconds.
pub(super) fn duration(text: &str) -> Result<Duration> {
    let text = text.trim();
    let duration = text
        .parse()
        .map(SignedDuration::from_secs)
        .or_else(|_| text.parse());
    let within_reason = duration
        .ok()
        .filter(|duration| duration.as_hours() <= 24 * 366);
    within_reason
        .and_then(|duration| duration.try_into().ok())
        .context("expected a time such as 90s, 30m or 8h")
}

fn status(dirs: &Dirs, format: JsonFlag) -> Result<()> {
    let exists = Vault::exists(dirs);
    let keyring = exists && Vault::uses_keyring(dirs)?;
    let broker = Control::connect(dirs)?
        .map(|mut control| control.status())
        .transpose()?;
    let (state, text) = match &broker {
        Some(BrokerStatus {
            locks_in_seconds,
            credentials,
            pending,
            ..
        }) => {
            let left = locks_in_seconds
                .map(|seconds| SignedDuration::from_secs(seconds.cast_signed() + 1));
            let idle = left.map_or("never locks by itself".into(), |left| {
                format!("locks after {left:#} unused")
            });
            (
                "unlocked",
                format!(
                    "unlocked, {idle}; credentials: {credentials}, waiting for `anteroom approve`: {pending}"
                ),
            )
        }
        None if exists => ("locked", "locked; `anteroom vault unlock` opens it".into()),
        None => ("absent", "no vault; `anteroom vault init` makes one".into()),
    };
    if format.json {
        let report = json!({ "state": state, "locked": broker.is_none(), "keyring": keyring, "broker": broker });
        return Ok(output::print_json(&report)?);
    }
    Ok(writeln!(output::stdout(), "{text}")?)
}

fn list(credentials: &[Description], format: JsonFlag) -> Result<()> {
    if format.json {
        return Ok(output::print_json(&json!({ "credentials": credentials }))?);
    }
    let mut out = output::stdout();
    if credentials.is_empty() {
        writeln!(
            out,
            "no credentials; `anteroom vault add NAME --host HOST` adds one"
        )?;
    }
    let width = credentials
        .iter()
        .map(|credential| credential.name.as_str().len())
        .max()
        .unwrap_or(0);
    for Description {
        name,
        kind,
        binding,
        ask_every_use,
        fetched,
        ..
    } in credentials
    {
        let mut notes = vec![match kind {
            Kind::Bearer => "bearer".into(),
            Kind::Basic { .. } => "basic".into(),
            Kind::Header { header } => format!("header {header}"),
            Kind::AwsSigv4 { region, service } => format!("aws-sigv4 {service} {region}"),
            Kind::Ssh { user, .. } => format!("ssh as {user}"),
        }];
        notes.extend(fetched.then(|| "fetched by a command".into()));
        notes.extend(ask_every_use.then(|| "asks on every use".into()));
        let hosts = binding.hosts.iter().map(ToString::to_string);
        let bound: Vec<_> = hosts
            .chain(binding.methods.clone())
            .chain(binding.paths.clone())
            .collect();
        let bound = bound.join(" ");
        let notes = notes.join(", ");
        writeln!(
            out,
            "{STRONG}{name:width$}{STRONG:#}  {}  {FAINT}{}{FAINT:#}",
            Escaped::new(&bound),
            Escaped::new(&notes)
        )?;
    }
    Ok(())
}
