//! Signing with the person's own `ssh-keygen`, so that an SSH agent or a hardware key works.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs};

use anteroom_base::{OnPath, TrustedPrograms};
use ssh_key::{HashAlg, PrivateKey, PublicKey};

use crate::statement::NAMESPACE;
use crate::{Error, evidence};

pub struct SigningKey {
    pub(crate) public: PublicKey,
    /// `None` for a key that only an SSH agent has.
    file: Option<PathBuf>,
}

/// Whether `ssh-keygen` may ask for a passphrase or a PIN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prompting {
    Allowed,
    Never,
}

const USUAL_FILES: [&str; 5] = [
    "id_ed25519",
    "id_ed25519_sk",
    "id_ecdsa",
    "id_ecdsa_sk",
    "id_rsa",
];

impl SigningKey {
    /// Returns the key that the person signs commits with, or else their default SSH key. A
    /// repository's own git configuration has no say.
    pub fn find(home: &Path) -> Result<Self, Error> {
        let git = gix::config::File::from_globals().ok();
        let setting = |key: &str| Some(git.as_ref()?.string(key)?.to_string());
        if let Some(value) =
            setting("user.signingKey").filter(|_| setting("gpg.format").as_deref() == Some("ssh"))
        {
            return match PublicKey::from_openssh(value.trim_start_matches("key::")) {
                Ok(public) => Ok(Self { public, file: None }),
                Err(_) => Self::at(&home.join(value.trim_start_matches("~/"))),
            };
        }
        let usual = USUAL_FILES.iter().map(|name| home.join(".ssh").join(name));
        let mut candidates =
            usual.flat_map(|file| [file.clone(), file.with_added_extension("pub")]);
        Self::at(&candidates.find(|file| file.is_file()).ok_or(Error::NoKey)?)
    }

    /// Reads a private key's file, or the `.pub` file of a key in the SSH agent.
    pub fn at(file: &Path) -> Result<Self, Error> {
        let file = file.canonicalize().on_path("read the key", file)?;
        let public = PublicKey::read_openssh_file(&file)
            .or_else(|_| PrivateKey::read_openssh_file(&file).map(|key| key.public_key().clone()))
            .or_else(|_| PublicKey::read_openssh_file(file.with_added_extension("pub")))
            .map_err(|_| Error::BadKey(file.clone()))?;
        Ok(Self {
            public,
            file: Some(file),
        })
    }

    pub fn fingerprint(&self) -> String {
        self.public.fingerprint(HashAlg::Sha256).to_string()
    }

    /// Returns the public key in the form that `gate.signers` takes.
    pub fn public_line(&self) -> String {
        PublicKey::from(self.public.key_data().clone()).to_string()
    }

    pub(crate) fn sign(
        &self,
        text: &[u8],
        workspace: &Path,
        prompting: Prompting,
    ) -> Result<Vec<u8>, Error> {
        let folder = tempfile::tempdir().on_path("create a folder in", env::temp_dir())?;
        let (message, public) = (
            folder.path().join("statement"),
            folder.path().join("key.pub"),
        );
        fs::write(&message, text).on_path("write", &message)?;
        fs::write(&public, self.public_line()).on_path("write", &public)?;

        let keygen = TrustedPrograms::outside([workspace]).command("ssh-keygen");
        let mut command = keygen.map_err(|_| {
            Error::NotSigned("it is not on PATH; install the OpenSSH client".into())
        })?;
        command
            .args(["-Y", "sign", "-n", NAMESPACE, "-f"])
            .arg(self.file.as_ref().unwrap_or(&public));
        command.arg(&message).current_dir(folder.path());
        match prompting {
            // Its requests, such as for a touch, go to stderr.
            Prompting::Allowed => command.stdin(Stdio::inherit()).stderr(Stdio::inherit()),
            Prompting::Never => command
                .env("SSH_ASKPASS_REQUIRE", "force")
                .env("SSH_ASKPASS", "false"),
        };
        let output = command.output().on_path("run", "ssh-keygen")?;
        let signature = fs::read(message.with_extension("sig")).map_err(|_| {
            let said = String::from_utf8_lossy(&output.stderr);
            Error::NotSigned(
                said.lines()
                    .last()
                    .map_or_else(|| output.status.to_string(), str::to_owned),
            )
        })?;
        match evidence::key_that_signed(text, &signature) {
            Some(key) if key == *self.public.key_data() => Ok(signature),
            _ => Err(Error::NotSigned(
                "the signature is not one of this key that the gate can check".into(),
            )),
        }
    }
}
