//! Signs commits and tags with the person's own key, and signs nothing else.
//!
//! The key stays with their SSH or GPG agent. The run chooses the object, and neither the key, the
//! program nor the signature's namespace.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use anteroom_base::Escaped;
use anteroom_base::TrustedPrograms;
use anteroom_journal::{Action, Status};
use gix::objs::{CommitRef, TagRef};

use crate::pipeline::Pipeline;
use crate::program;
use crate::{Failure, Name};

pub struct Signer {
    /// `gpg`, `gpgsm`, `ssh-keygen`, or the person's stand-in for one.
    pub program: OsString,
    pub key: SigningKey,
}

pub enum SigningKey {
    /// A key's id or its owner, as GPG takes it.
    Gpg(OsString),
    /// The file of a public or a private key.
    SshFile(PathBuf),
    /// A public key whose private half is in the agent.
    SshPublic(String),
    /// A shell command whose first line is such a key.
    SshCommand(OsString),
}

impl Signer {
    pub(crate) async fn sign(
        &self,
        pipeline: &Pipeline,
        object: &[u8],
    ) -> Result<Vec<u8>, Failure> {
        let kind = kind_of(object).ok_or(Failure::Invalid(
            "only a git commit or tag can be signed".into(),
        ))?;
        let name: Name = "signing-key".parse().expect("it is a valid name");
        let (_intent, mut outcome) = pipeline
            .intend(
                &name,
                Action::Sign {
                    object: kind.into(),
                },
            )
            .await?;
        let signed = self.run(&pipeline.programs, object).await;
        outcome.status = if signed.is_ok() {
            Status::Exit(0)
        } else {
            Status::Failed
        };
        signed.map_err(|why| {
            Failure::Failed(format!(
                "{} could not sign: {why}",
                Escaped::path(&self.program)
            ))
        })
    }

    /// Runs the signing program. No prompt may appear on the terminal, which the agent's interface
    /// owns.
    async fn run(&self, programs: &TrustedPrograms, object: &[u8]) -> Result<Vec<u8>, String> {
        let mut command = program::command(programs, &self.program)?;
        let failed = |error: std::io::Error| error.to_string();
        if let SigningKey::Gpg(key) = &self.key {
            return succeed(
                command
                    .args(["--batch", "-bsau"])
                    .arg(key)
                    .env_remove("GPG_TTY"),
                object,
            )
            .await;
        }
        // Git hands both over as files, and a password manager's stand-in for ssh-keygen relies on that.
        let folder = tempfile::tempdir().map_err(failed)?;
        let [public, payload, signature] =
            ["key.pub", "object", "object.sig"].map(|name| folder.path().join(name));
        command
            .args(["-Y", "sign", "-n", "git", "-f"])
            .env("SSH_ASKPASS_REQUIRE", "force");
        if let SigningKey::SshFile(file) = &self.key {
            command.arg(file);
        } else {
            fs::write(&public, self.public_key(programs).await?).map_err(failed)?;
            command.arg(&public).arg("-U");
        }
        fs::write(&payload, object).map_err(failed)?;
        succeed(command.arg(&payload), b"").await?;
        fs::read(signature).map_err(failed)
    }

    async fn public_key(&self, programs: &TrustedPrograms) -> Result<String, String> {
        let listed = match &self.key {
            SigningKey::SshPublic(key) => key.clone().into_bytes(),
            SigningKey::SshCommand(line) => {
                succeed(program::command(programs, "sh")?.arg("-c").arg(line), b"").await?
            }
            SigningKey::Gpg(_) | SigningKey::SshFile(_) => Vec::new(),
        };
        let first = String::from_utf8_lossy(&listed)
            .lines()
            .next()
            .map(|key| key.trim_start_matches("key::").into());
        first.ok_or("git's settings name no key".into())
    }
}

async fn succeed(command: &mut tokio::process::Command, input: &[u8]) -> Result<Vec<u8>, String> {
    let output = program::run(command, input).await?;
    let complaint = || {
        format!(
            "{}: {}",
            output.status,
            Escaped::new(output.stderr.trim_ascii())
        )
    };
    output
        .status
        .success()
        .then(|| output.stdout.clone())
        .ok_or_else(complaint)
}

/// Returns the kind of a well-formed commit or tag, and `None` for anything else.
pub(crate) fn kind_of(object: &[u8]) -> Option<&'static str> {
    // Both kinds of object start with a word and an id, whose length tells the hash.
    let id = object.split(u8::is_ascii_whitespace).nth(1)?;
    let hash = gix::ObjectId::from_hex(id).ok()?.kind();
    let is_tag = || TagRef::from_bytes(object, hash).is_ok_and(|tag| tag.tagger.is_some());
    CommitRef::from_bytes(object, hash)
        .is_ok()
        .then_some("commit")
        .or_else(|| is_tag().then_some("tag"))
}
