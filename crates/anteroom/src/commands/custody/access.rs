//! How a command gets at the vault: through the broker, or with the passphrase while it is locked.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anteroom_base::{Dirs, OnPath, Secret};
use anteroom_broker::{Change, Control, Description, Error, Vault, input};
use anyhow::{Context, Result, ensure};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Passphrase {
    /// Read the vault's passphrase from this file, instead of asking
    #[arg(long, value_name = "FILE", global = true)]
    pub passphrase_file: Option<PathBuf>,
}

impl Passphrase {
    /// `why` says what needs it, for when there is nobody to ask.
    pub fn get(&self, why: &str) -> Result<Secret> {
        self.get_with("Vault passphrase: ", why)
    }

    /// A typed one is asked for twice.
    pub fn choose(&self) -> Result<Secret> {
        let first = self.get_with("New vault passphrase: ", "a vault needs a passphrase")?;
        let same =
            self.passphrase_file.is_some() || input::ask("Again: ")?.expose() == first.expose();
        ensure!(same, "the two passphrases differ; nothing was made");
        Ok(first)
    }

    fn get_with(&self, prompt: &str, why: &str) -> Result<Secret> {
        if let Some(path) = &self.passphrase_file {
            return Ok(File::open(path)
                .and_then(input::read)
                .on_path("read a passphrase from", path)?);
        }
        // Not stdin, which may carry a value.
        ensure!(
            io::stderr().is_terminal(),
            "{why}; without a terminal, give --passphrase-file FILE"
        );
        input::ask(prompt).context("cannot read the passphrase")
    }
}

pub enum Access {
    Broker(Control),
    /// Open for this command alone. The vault stays locked.
    Direct(Box<Vault>),
}

impl Access {
    pub fn open(dirs: &Dirs, passphrase: &Passphrase) -> Result<Self> {
        ensure!(Vault::exists(dirs), Error::NoVault);
        let why = "the vault is locked, so run `anteroom vault unlock` first";
        match Control::connect(dirs)? {
            Some(mut control) => {
                if passphrase.passphrase_file.is_some() {
                    control.prove(&passphrase.get(why)?)?;
                }
                Ok(Self::Broker(control))
            }
            None => Ok(Self::Direct(
                Vault::with_passphrase(dirs, &passphrase.get(why)?)?.into(),
            )),
        }
    }

    pub fn list(&mut self) -> Result<Vec<Description>> {
        Ok(match self {
            Self::Broker(control) => control.list()?,
            Self::Direct(vault) => vault.list()?,
        })
    }

    pub fn apply(self, dirs: &Dirs, change: Change) -> Result<()> {
        match (self, Control::connect(dirs)?) {
            // One that was unlocked meanwhile must hear of the change too.
            (Self::Broker(mut control), _) | (_, Some(mut control)) => Ok(control.apply(change)?),
            (Self::Direct(vault), None) => Ok(vault.apply(change)?),
        }
    }
}
