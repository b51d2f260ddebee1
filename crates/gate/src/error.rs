//! Why a branch could not be judged or attested. None of these is a verdict.

use std::path::PathBuf;

use anteroom_base::stored::StoredError;
use anteroom_base::{Escaped, FileError};
use anteroom_policy::config::BadConfig;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Repository(#[from] anteroom_repo::Error),
    #[error(
        "this clone is shallow, so what the branch changed is unknown; run `git fetch --unshallow`, or \
         check out with `fetch-depth: 0` on GitHub or `GIT_DEPTH: 0` on GitLab"
    )]
    Shallow,
    #[error(
        "the {role} `{}` is not a commit of this clone; check its spelling, and fetch it first",
        Escaped::new(revision)
    )]
    NoCommit {
        role: &'static str,
        revision: String,
    },
    #[error("the branch that this one will be merged into is unknown; name it with --base")]
    NoDefaultBase,
    #[error("the branch and its base share no history; check --base")]
    Unrelated,
    #[error("fix anteroom.toml on the base: {0}")]
    Policy(#[from] BadConfig),
    #[error("anteroom.toml on the base is not a plain file of at most 1 MiB; make it one")]
    PolicyFile,
    #[error(
        "fix anteroom.toml on the base: a key of gate.signers.{} {problem}",
        Escaped::new(name)
    )]
    SignerKey { name: String, problem: &'static str },
    #[error(
        "the base's policy sets gate.other_than_author, so the gate must know who opened the request; \
         pass --author NAME"
    )]
    NoAuthor,
    #[error(
        "no SSH key to sign with; pass --key FILE, set git's global user.signingKey with gpg.format = ssh, \
         or make one with `ssh-keygen -t ed25519`"
    )]
    NoKey,
    #[error("{} is not an OpenSSH key, and has no .pub file beside it", Escaped::path(.0))]
    BadKey(PathBuf),
    #[error(
        "ssh-keygen did not sign: {}; a key with a passphrase needs a terminal or `ssh-add`",
        Escaped::new(.0)
    )]
    NotSigned(String),
    #[error(
        "{} is not a surface that the branch's commits change; commit it first, or check its spelling",
        Escaped::path(.0)
    )]
    NothingToRelease(PathBuf),
    #[error("{} is a link or a file, where statements need a folder; remove it", Escaped::path(.0))]
    NotAFolder(PathBuf),
    #[error("the branch's commits change nothing against its base; commit your work first")]
    NothingCommitted,
    #[error("--reason is empty; say why the file is safe to run")]
    NoReason,
    #[error("{} is outside the repository", Escaped::path(.0))]
    Outside(PathBuf),
    #[error(transparent)]
    Journal(#[from] anteroom_journal::Error),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Stored(#[from] StoredError),
}
