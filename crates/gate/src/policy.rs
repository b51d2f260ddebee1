//! The policy of the base's `anteroom.toml`. Nothing in the branch or on the machine changes it.

use anteroom_policy::config::{GateSection, Layer};
use anteroom_surfaces::Catalogue;
use ssh_key::PublicKey;
use ssh_key::public::KeyData;

use crate::Error;
use crate::snapshot::Snapshot;
use anteroom_repo::Repository;

const MAX_BYTES: usize = 1 << 20;

pub(crate) struct Policy {
    pub catalogue: Catalogue,
    pub gate: GateSection,
    keys: Vec<(KeyData, String)>,
}

impl Policy {
    pub fn read(repository: &Repository, base: &Snapshot) -> Result<Self, Error> {
        let layer = match base.get("anteroom.toml".as_ref()) {
            None => Layer::default(),
            Some(entry) if entry.is_link() || entry.is_submodule() => {
                return Err(Error::PolicyFile);
            }
            Some(entry) => Layer::parse(
                &repository
                    .content(entry, MAX_BYTES)?
                    .ok_or(Error::PolicyFile)?,
            )?,
        };
        let mut policy = Self {
            catalogue: Catalogue::new(&layer.hold),
            gate: layer.gate,
            keys: Vec::new(),
        };
        for (name, signer) in &policy.gate.signers {
            let bad = |problem| Error::SignerKey {
                name: name.clone(),
                problem,
            };
            for line in &signer.keys {
                let key =
                    PublicKey::from_openssh(&line.split_whitespace().collect::<Vec<_>>().join(" "))
                        .map_err(|_| bad("is not the line of an SSH .pub file"))?;
                // Under a second name, an author could pass for someone else.
                if policy
                    .signer_of(key.key_data())
                    .is_some_and(|other| other != name)
                {
                    return Err(bad("is also another signer's"));
                }
                policy.keys.push((key.key_data().clone(), name.clone()));
            }
        }
        Ok(policy)
    }

    pub fn signer_of(&self, key: &KeyData) -> Option<&str> {
        self.keys
            .iter()
            .find(|(listed, _)| listed == key)
            .map(|(_, name)| name.as_str())
    }
}
