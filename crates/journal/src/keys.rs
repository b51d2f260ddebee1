//! The key that reads the journal, and the keys that write it.

use std::fs;
use std::io::ErrorKind;

use age::pq;
use anteroom_base::files::{self, Durability};
use anteroom_base::secret::random_bytes;
use anteroom_base::stored::Stored;
use anteroom_base::{Dirs, OnPath, Secret};
use ring::aead::{CHACHA20_POLY1305, LessSafeKey, UnboundKey};
use ring::signature::Ed25519KeyPair;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::layout::Layout;

/// Decrypts the journal. It lies in a 0600 file until the vault takes it over.
#[derive(Clone)]
pub struct ReaderKey(pq::Identity);

impl ReaderKey {
    /// Reads the key's file. Returns `None` if there is no journal yet, or if the vault holds the
    /// key.
    pub fn load(dirs: &Dirs) -> Result<Option<Self>, Error> {
        let path = Layout::new(dirs).reader_key();
        let text = files::read_if_present(&path)?.map(Secret::new);
        text.map(|text| Self::from_secret(&text).ok_or(Error::BadKey(path)))
            .transpose()
    }

    /// Removes the key's file. Call it only once a wrapped copy is durable.
    pub fn remove_file(dirs: &Dirs) -> Result<(), Error> {
        let path = Layout::new(dirs).reader_key();
        match fs::remove_file(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
            removed => Ok(removed.on_path("remove", path)?),
        }
    }

    pub fn from_secret(text: &Secret) -> Option<Self> {
        str::from_utf8(text.expose())
            .ok()?
            .trim()
            .parse()
            .ok()
            .map(Self)
    }

    pub fn to_secret(&self) -> Secret {
        Secret::new(self.0.to_string().expose_secret())
    }

    pub(crate) fn unwrap_key(&self, wrapped: &[u8]) -> Option<LessSafeKey> {
        cipher(&Secret::new(age::decrypt(&self.0, wrapped).ok()?))
    }
}

/// What a writer needs. None of it decrypts anything.
pub(crate) struct WriterKeys {
    recipient: pq::Recipient,
    pub signer: Ed25519KeyPair,
}

#[derive(Serialize, Deserialize)]
struct WriterFile {
    recipient: String,
    #[serde(with = "hex")]
    signing_seed: [u8; 32],
}

impl Stored for WriterFile {
    const VERSION: u32 = 1;
}

impl WriterKeys {
    /// `None` where nothing was ever written.
    pub fn load(layout: &Layout) -> Result<Option<Self>, Error> {
        let path = layout.writer_keys();
        let Some(file) = WriterFile::load(&path)? else {
            return if layout.segments()?.is_empty() {
                Ok(None)
            } else {
                Err(Error::KeysLost(path))
            };
        };
        match (
            file.recipient.parse(),
            Ed25519KeyPair::from_seed_unchecked(&file.signing_seed),
        ) {
            (Ok(recipient), Ok(signer)) => Ok(Some(Self { recipient, signer })),
            _ => Err(Error::BadKey(path)),
        }
    }

    /// Makes and saves the journal's keys. The writer's file comes last, so that nothing is
    /// encrypted to a key that a crash could lose.
    pub fn create(layout: &Layout) -> Result<Self, Error> {
        let reader = ReaderKey(pq::Identity::generate());
        files::write_atomic(
            &layout.reader_key(),
            reader.to_secret().expose(),
            0o600,
            Durability::Synced,
        )?;
        let file = WriterFile {
            recipient: reader.0.to_public().to_string(),
            signing_seed: random_bytes(),
        };
        file.save(&layout.writer_keys(), Durability::Synced)?;
        Self::load(layout)?.ok_or_else(|| Error::BadKey(layout.writer_keys()))
    }

    /// Returns a fresh key, and the same wrapped to the reader.
    pub fn new_key(&self) -> (LessSafeKey, Vec<u8>) {
        let key = Secret::new(random_bytes::<32>());
        let wrapped =
            age::encrypt(&self.recipient, key.expose()).expect("encrypting to memory cannot fail");
        (
            cipher(&key).expect("the key has the cipher's length"),
            wrapped,
        )
    }
}

fn cipher(key: &Secret) -> Option<LessSafeKey> {
    UnboundKey::new(&CHACHA20_POLY1305, key.expose())
        .ok()
        .map(LessSafeKey::new)
}
