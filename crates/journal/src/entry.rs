//! One line of a segment: a sealed batch of records, its place in the chain, and a signature.

use std::fmt;
use std::str::FromStr;

use ring::aead::{Aad, LessSafeKey, Nonce};
use ring::digest::{SHA256, digest};
use ring::signature::{ED25519, Ed25519KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Serialize};

use crate::Record;

pub(crate) const VERSION: u32 = 1;

/// An entry's number and hash, which vouch for it and for all before it. Its text is `NUMBER:HASH`.
/// The default is the place before the first entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Anchor {
    pub entry: u64,
    hash: [u8; 32],
}

#[derive(Debug, thiserror::Error)]
#[error("an anchor is NUMBER:HASH, as in the `anchor` key of `anteroom audit export`")]
pub struct BadAnchor;

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub version: u32,
    pub previous: Anchor,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<Mark>,
    /// The number of the entry, in this segment, that carries this one's key.
    pub key_entry: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "base64_text")]
    pub wrapped_key: Vec<u8>,
    #[serde(with = "base64_text")]
    pub records: Vec<u8>,
}

/// What a verifier must know, and so is not encrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mark {
    /// Retention removes the entries up to and including this one.
    PrunedThrough(u64),
    /// The writer found no head, so it cannot say that nothing was cut before this entry.
    HeadLost,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Line {
    pub entry: Entry,
    #[serde(with = "base64_text")]
    signature: Vec<u8>,
}

pub(crate) enum Unparsed {
    Damaged,
    Newer,
}

impl Entry {
    pub fn number(&self) -> u64 {
        self.previous.entry.saturating_add(1)
    }

    pub fn anchor(&self) -> Anchor {
        let hash = digest(&SHA256, &to_json(self))
            .as_ref()
            .try_into()
            .expect("SHA-256 gives 32 bytes");
        Anchor {
            entry: self.number(),
            hash,
        }
    }

    /// Encrypts the records into the entry. The entry's number is the nonce, so a key must never
    /// seal the same number twice.
    pub fn seal(&mut self, key: &LessSafeKey, records: &[Record]) {
        self.records = to_json(&records);
        key.seal_in_place_append_tag(
            self.nonce(),
            Aad::from(self.previous.hash),
            &mut self.records,
        )
        .expect("a batch is far below the cipher's limit");
    }

    pub fn open(mut self, key: &LessSafeKey) -> Option<Vec<Record>> {
        let plain = key
            .open_in_place(
                self.nonce(),
                Aad::from(self.previous.hash),
                &mut self.records,
            )
            .ok()?;
        serde_json::from_slice(plain).ok()
    }

    fn nonce(&self) -> Nonce {
        let mut nonce = [0; 12];
        nonce[4..].copy_from_slice(&self.number().to_be_bytes());
        Nonce::assume_unique_for_key(nonce)
    }

    /// Signs the entry. Returns the bytes to append, and the chain's new end.
    pub fn sign(self, signer: &Ed25519KeyPair) -> (Vec<u8>, Anchor) {
        let anchor = self.anchor();
        let signature = signer.sign(&anchor.hash).as_ref().to_vec();
        (
            Line {
                entry: self,
                signature,
            }
            .to_bytes(),
            anchor,
        )
    }
}

impl Line {
    /// Accepts only the exact bytes that a writer makes, so no byte escapes the signature.
    pub fn parse(bytes: &[u8]) -> Result<Self, Unparsed> {
        let line: Self = serde_json::from_slice(bytes).map_err(|_| Unparsed::Damaged)?;
        if line.entry.version > VERSION {
            return Err(Unparsed::Newer);
        }
        if line.to_bytes() == bytes {
            Ok(line)
        } else {
            Err(Unparsed::Damaged)
        }
    }

    pub fn is_signed(&self, anchor: &Anchor, public_key: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, public_key)
            .verify(&anchor.hash, &self.signature)
            .is_ok()
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = to_json(self);
        bytes.push(b'\n');
        bytes
    }
}

/// Returns true if these bytes are what a crash leaves: a write that stopped, or pages that never
/// arrived.
pub(crate) fn looks_torn(line: &[u8]) -> bool {
    !line.ends_with(b"\n") || line.contains(&0)
}

pub(crate) fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}

pub(crate) fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the journal's types are all valid JSON")
}

impl fmt::Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.entry, hex::encode(self.hash))
    }
}

impl FromStr for Anchor {
    type Err = BadAnchor;

    fn from_str(text: &str) -> Result<Self, BadAnchor> {
        let (entry, hash) = text.trim().split_once(':').ok_or(BadAnchor)?;
        let hash = hex::FromHex::from_hex(hash).map_err(|_| BadAnchor)?;
        Ok(Self {
            entry: entry.parse().map_err(|_| BadAnchor)?,
            hash,
        })
    }
}

impl TryFrom<String> for Anchor {
    type Error = BadAnchor;

    fn try_from(text: String) -> Result<Self, BadAnchor> {
        text.parse()
    }
}

impl From<Anchor> for String {
    fn from(anchor: Anchor) -> Self {
        anchor.to_string()
    }
}

mod base64_text {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD
            .decode(<&str>::deserialize(deserializer)?)
            .map_err(D::Error::custom)
    }
}
