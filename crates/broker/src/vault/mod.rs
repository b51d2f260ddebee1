//! The vault's file. Its contents are encrypted to a key, and that key to the passphrase.

mod keyring;

use std::path::PathBuf;

use age::{pq, scrypt};
use anteroom_base::TrustedPrograms;
use anteroom_base::files::{self, Durability, Lock};
use anteroom_base::stored::Stored;
use anteroom_base::{Dirs, Secret};
use anteroom_journal::{Event, Journal, ReaderKey, VaultChange};
use anteroom_residue::{Job, Report};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::wire::{Blob, Exposed};
use crate::{Credential, Description, Error, Name};

const MAX_WORK_FACTOR: u8 = 20;

/// The key to the vault. Having it opens the vault, but is no proof of the person.
#[derive(Clone)]
pub struct Vault {
    dirs: Dirs,
    key: pq::Identity,
}

#[derive(Serialize, Deserialize)]
struct File {
    /// Whether the person chose to keep the key in the OS keyring too.
    keyring: bool,
    key: Blob,
    contents: Blob,
}

impl Stored for File {
    const VERSION: u32 = 1;
}

#[derive(Serialize, Deserialize)]
struct Contents {
    journal_key: Option<Exposed>,
    credentials: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    description: Description,
    stored: Exposed,
}

#[derive(Serialize, Deserialize)]
pub struct Change(Edit);

#[derive(Serialize, Deserialize)]
enum Edit {
    Add(Box<Entry>),
    Rotate(Name, Exposed),
    Remove(Name),
}

impl Change {
    /// Makes the edit that adds a credential. `input` is its value or, for a fetched one, the command.
    pub fn add(description: Description, input: Secret) -> Self {
        Self(Edit::Add(Box::new(Entry {
            description,
            stored: Exposed(input),
        })))
    }

    pub fn rotate(name: Name, input: Secret) -> Self {
        Self(Edit::Rotate(name, Exposed(input)))
    }

    pub fn remove(name: Name) -> Self {
        Self(Edit::Remove(name))
    }

    pub(crate) fn name(&self) -> &Name {
        match &self.0 {
            Edit::Add(entry) => &entry.description.name,
            Edit::Rotate(name, _) | Edit::Remove(name) => name,
        }
    }

    pub(crate) fn kind(&self) -> VaultChange {
        match self.0 {
            Edit::Add(_) => VaultChange::Added,
            Edit::Rotate(..) => VaultChange::Rotated,
            Edit::Remove(_) => VaultChange::Removed,
        }
    }
}

impl Vault {
    /// scrypt's cost, as a power of two: 128 MiB for each guess.
    pub const WORK_FACTOR: u8 = 17;

    pub fn path(dirs: &Dirs) -> PathBuf {
        dirs.state.join("vault.json")
    }

    pub fn exists(dirs: &Dirs) -> bool {
        Self::path(dirs).exists()
    }

    /// Makes an empty vault, and moves the journal's reader key into it.
    pub fn create(dirs: &Dirs, passphrase: &Secret, work_factor: u8) -> Result<Self, Error> {
        let journal = Journal::open(dirs)?;
        let _lock = lock(dirs)?;
        if Self::exists(dirs) {
            return Err(Error::Exists(Self::path(dirs)));
        }
        let vault = Self {
            dirs: dirs.clone(),
            key: pq::Identity::generate(),
        };
        let mut recipient = scrypt::Recipient::new(text(passphrase)?);
        recipient.set_work_factor(work_factor);
        let journal_key = ReaderKey::load(dirs)?.map(|key| Exposed(key.to_secret()));
        let contents = vault.seal(&Contents {
            journal_key,
            credentials: Vec::new(),
        });
        journal.commit(Event::Vault {
            change: VaultChange::Created,
            credential: None,
        })?;
        vault.save(&File {
            keyring: false,
            key: encrypt(&recipient, &vault.key()),
            contents,
        })?;
        ReaderKey::remove_file(dirs)?;
        Ok(vault)
    }

    /// Success is the proof of the person. A wrong passphrase is journalled.
    pub fn with_passphrase(dirs: &Dirs, passphrase: &Secret) -> Result<Self, Error> {
        let mut identity = scrypt::Identity::new(text(passphrase)?);
        identity.set_max_work_factor(MAX_WORK_FACTOR);
        match age::decrypt(&identity, &load(dirs)?.key.0) {
            Ok(key) => Self::with_key(dirs, &Secret::new(key)),
            Err(age::DecryptError::DecryptionFailed | age::DecryptError::KeyDecryptionFailed) => {
                Journal::open(dirs)?.append(Event::Vault {
                    change: VaultChange::WrongPassphrase,
                    credential: None,
                })?;
                Err(Error::WrongPassphrase)
            }
            Err(_) => Err(Error::Damaged(Self::path(dirs))),
        }
    }

    /// Opens the vault with the key in the OS keyring. Returns `None` unless the person chose the
    /// keyring.
    pub fn with_keyring(programs: &TrustedPrograms, dirs: &Dirs) -> Result<Option<Self>, Error> {
        load(dirs)?
            .keyring
            .then(|| Self::with_key(dirs, &keyring::fetch(programs, dirs)?))
            .transpose()
    }

    pub(crate) fn with_key(dirs: &Dirs, key: &Secret) -> Result<Self, Error> {
        let key = str::from_utf8(key.expose())
            .ok()
            .and_then(|key| key.trim().parse().ok());
        let vault = Self {
            dirs: dirs.clone(),
            key: key.ok_or_else(|| Error::Damaged(Self::path(dirs)))?,
        };
        // A crash during `create` can leave the journal's key in both places.
        if let (Some(wrapped), Some(bare)) = (vault.contents()?.journal_key, ReaderKey::load(dirs)?)
            && wrapped.0.expose() == bare.to_secret().expose()
        {
            ReaderKey::remove_file(dirs)?;
        }
        Ok(vault)
    }

    pub fn uses_keyring(dirs: &Dirs) -> Result<bool, Error> {
        Ok(load(dirs)?.keyring)
    }

    /// Puts the key in the OS keyring, or takes it out.
    pub fn use_keyring(&self, programs: &TrustedPrograms, wanted: bool) -> Result<(), Error> {
        let _lock = lock(&self.dirs)?;
        let file = load(&self.dirs)?;
        match (wanted, file.keyring) {
            (true, _) => keyring::store(programs, &self.dirs, &self.key())?,
            (false, true) => keyring::clear(programs, &self.dirs)?,
            (false, false) => {}
        }
        self.save(&File {
            keyring: wanted,
            ..file
        })
    }

    pub fn list(&self) -> Result<Vec<Description>, Error> {
        Ok(self
            .contents()?
            .credentials
            .into_iter()
            .map(|entry| entry.description)
            .collect())
    }

    pub fn apply(&self, change: Change) -> Result<(), Error> {
        let _lock = lock(&self.dirs)?;
        let mut contents = self.contents()?;
        let name = change.name().clone();
        let entries = &mut contents.credentials;
        let event = Event::Vault {
            change: change.kind(),
            credential: Some(name.to_string()),
        };
        match (
            change.0,
            entries
                .iter()
                .position(|entry| entry.description.name == name),
        ) {
            (Edit::Add(_), Some(_)) => return Err(Error::Duplicate(name)),
            (Edit::Add(entry), None) => {
                let description = entry.description.checked()?;
                entries.push(Entry {
                    stored: Exposed(description.stored_form(&entry.stored.0)?),
                    description,
                });
                entries.sort_by(|a, b| a.description.name.cmp(&b.description.name));
            }
            (_, None) => return Err(Error::Unknown(name)),
            (Edit::Rotate(_, input), Some(place)) => {
                entries[place].stored = Exposed(entries[place].description.stored_form(&input.0)?);
            }
            (Edit::Remove(_), Some(place)) => drop(entries.remove(place)),
        }
        Journal::open(&self.dirs)?.commit(event)?;
        self.save(&File {
            contents: self.seal(&contents),
            ..load(&self.dirs)?
        })
    }

    pub fn residue(&self, job: &Job) -> Result<Report, Error> {
        Ok(job.run(
            self.credentials()?
                .iter()
                .flat_map(Credential::residue)
                .collect(),
        ))
    }

    pub fn journal_key(&self) -> Result<ReaderKey, Error> {
        self.contents()?
            .journal_key
            .and_then(|key| ReaderKey::from_secret(&key.0))
            .ok_or(Error::NoJournalKey)
    }

    pub(crate) fn credentials(&self) -> Result<Vec<Credential>, Error> {
        let entries = self.contents()?.credentials.into_iter();
        Ok(entries
            .map(|entry| Credential::new(entry.description, entry.stored.0))
            .collect())
    }

    pub(crate) fn key(&self) -> Secret {
        Secret::new(self.key.to_string().expose_secret())
    }

    fn contents(&self) -> Result<Contents, Error> {
        let plain = age::decrypt(&self.key, &load(&self.dirs)?.contents.0)
            .ok()
            .map(Secret::new);
        let contents = plain.and_then(|plain| serde_json::from_slice(plain.expose()).ok());
        contents.ok_or_else(|| Error::Damaged(Self::path(&self.dirs)))
    }

    fn seal(&self, contents: &Contents) -> Blob {
        let plain =
            Secret::new(serde_json::to_vec(contents).expect("the vault's types are valid JSON"));
        encrypt(&self.key.to_public(), &plain)
    }

    fn save(&self, file: &File) -> Result<(), Error> {
        Ok(file.save(&Self::path(&self.dirs), Durability::Synced)?)
    }
}

fn load(dirs: &Dirs) -> Result<File, Error> {
    File::load(&Vault::path(dirs))?.ok_or(Error::NoVault)
}

fn lock(dirs: &Dirs) -> Result<Lock, Error> {
    files::create_private_dir(&dirs.state)?;
    Ok(Lock::wait(&dirs.state.join("vault.lock"))?)
}

fn encrypt(recipient: &impl age::Recipient, plain: &Secret) -> Blob {
    Blob(
        age::encrypt(recipient, plain.expose())
            .expect("encrypting to memory cannot fail")
            .into(),
    )
}

fn text(passphrase: &Secret) -> Result<SecretString, Error> {
    str::from_utf8(passphrase.expose())
        .ok()
        .filter(|text| !text.is_empty())
        .map(Into::into)
        .ok_or(Error::BadPassphrase)
}
