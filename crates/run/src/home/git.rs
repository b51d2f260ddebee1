//! The person's git identity and habits, without the helpers, URLs and headers that carry credentials.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anteroom_base::Escaped;
use anteroom_policy::environment::HOST;
use anyhow::Result;
use cap_std::fs::Dir;
use gix::config::file::{Metadata, includes, init};
use gix::config::{File, Source, path::interpolate};

use super::{Plan, write};
use crate::Remarks;
use crate::layout::OWN_PROGRAMS;

/// Git reads these before `~/.gitconfig`, which stays the agent's to write.
const CONFIG: &str = ".config/git/config";
const IGNORE: &str = ".config/git/ignore";

/// What git runs in the place of `gpg` and `ssh-keygen`. It takes no arguments there, hence a script.
const SIGNER: &str = ".config/git/anteroom-sign";
const SIGNING_KEYS: [&str; 5] = [
    "user.signingKey",
    "gpg.format",
    "commit.gpgSign",
    "tag.gpgSign",
    "tag.forceSignAnnotated",
];

pub struct Settings {
    /// The person's own files, with their includes as they apply to this workspace.
    pub personal: File,
    /// Those, and the repository's config over them.
    pub effective: File,
}

impl Settings {
    /// Reads the person's git settings. Returns `None` if they cannot be read, or if there is no
    /// private home and git reads them itself.
    pub fn of(plan: &Plan, remarks: &mut Remarks) -> Option<Self> {
        let read = plan.enforced().private_home.then(|| Self::read(plan))?;
        read.map_err(|error| note_failure(remarks, &error)).ok()
    }

    fn read(plan: &Plan) -> Result<Self> {
        let git_dir = plan.place.workspace.join(".git");
        let git_dir = gix::discover::path::from_gitdir_file(&git_dir).unwrap_or(git_dir);
        let personal = read_global(plan, &git_dir)?.unwrap_or_default();
        let common =
            gix::discover::path::from_plain_file(&git_dir.join("commondir")).and_then(Result::ok);
        let local = git_dir.join(common.unwrap_or_default()).join("config");
        let mut effective = personal.clone();
        if local.symlink_metadata().is_ok_and(|found| found.is_file()) {
            effective.append(File::from_path_no_includes(local, Source::Local)?)?;
        }
        Ok(Self {
            personal,
            effective,
        })
    }

    pub fn signs(&self, key: &str) -> bool {
        matches!(self.effective.boolean(key), Ok(Some(true)))
    }
}

pub(super) fn copy_identity(plan: &Plan, remarks: &mut Remarks, settings: &Settings, home: &Dir) {
    copy(plan, settings, home).unwrap_or_else(|error| note_failure(remarks, &error));
}

/// A run works without an identity, so a failure is a note and no refusal.
fn note_failure(remarks: &mut Remarks, error: &anyhow::Error) {
    let cause = Escaped::new(&error.to_string()).to_string();
    remarks.notes.push(format!(
        "your git settings, signing included, were not copied: {cause}"
    ));
}

fn copy(
    plan: &Plan,
    Settings {
        personal: persons,
        effective,
    }: &Settings,
    home: &Dir,
) -> Result<()> {
    let real_home = &plan.place.dirs.home;
    let xdg = plan.place.dirs.config.with_file_name("git");

    let mut kept = File::default();
    for section in persons.sections() {
        let name = section.header().name().to_string().to_ascii_lowercase();
        let subsection = section.header().subsection_name();
        for key in section.value_names().map(|key| key.to_string()) {
            let within = subsection.map_or_else(|| key.to_ascii_lowercase(), ToString::to_string);
            let passes = HOST
                .git
                .iter()
                .any(|listed| *listed == name || *listed == format!("{name}.{within}"));
            if passes && let Some(value) = section.value(&key) {
                kept.set_raw_value_by(&name, subsection, key, bstr::BStr::new(&value))?;
            }
        }
    }
    if SIGNING_KEYS.iter().any(|key| {
        effective.string(*key).is_some() || effective.boolean(*key).is_ok_and(|it| it.is_some())
    }) {
        route_signing(persons, &mut kept, home, real_home)?;
    }
    write(home, CONFIG.as_ref(), &kept.to_bstring(), 0o600)?;
    if home.symlink_metadata(".gitconfig").is_err() {
        write(home, ".gitconfig".as_ref(), b"", 0o600)?;
    }

    let context = interpolate::Context {
        home_dir: Some(real_home),
        ..Default::default()
    };
    let named = persons
        .path("core.excludesFile")
        .and_then(|path| path.interpolate(context).ok());
    if let Ok(patterns) = fs::read(named.map_or_else(|| xdg.join("ignore"), PathBuf::from)) {
        write(home, IGNORE.as_ref(), &patterns, 0o600)?;
    }
    Ok(())
}

/// Keeps signing as the person has it, with the broker as the program that signs.
fn route_signing(persons: &File, kept: &mut File, home: &Dir, real_home: &Path) -> Result<()> {
    for key in SIGNING_KEYS {
        // A switch with no `=` is on.
        let switch = || persons.boolean(key).ok()?.map(|on| on.to_string().into());
        if let Some(value) = persons
            .string(key)
            .map(|value| value.to_vec())
            .filter(|it| !it.is_empty())
            .or_else(switch)
        {
            kept.set_raw_value(key, bstr::BStr::new(&value))?;
        }
    }
    let script = real_home.join(SIGNER);
    for format in ["openpgp", "x509", "ssh"] {
        kept.set_raw_value_by(
            "gpg",
            Some(format.into()),
            "program",
            bstr::BStr::new(script.as_os_str().as_bytes()),
        )?;
    }
    if persons.string("gpg.ssh.defaultKeyCommand").is_some() {
        kept.set_raw_value("gpg.ssh.defaultKeyCommand", "echo key::the-broker-chooses")?;
    }
    let text = format!("#!/bin/sh\nexec {OWN_PROGRAMS}/anteroom git-sign -- \"$@\"\n");
    Ok(write(home, SIGNER.as_ref(), text.as_bytes(), 0o700)?)
}

fn read_global(plan: &Plan, git_dir: &Path) -> Result<Option<File>> {
    let home = &plan.place.dirs.home;
    let xdg = plan.place.dirs.config.with_file_name("git");
    let paths = match plan.inherited.get("GIT_CONFIG_GLOBAL") {
        Some(path) => vec![path.into()],
        None => vec![xdg.join("config"), home.join(".gitconfig")],
    };
    let files = paths
        .into_iter()
        .filter(|path| path.is_file())
        .map(|path| Metadata::from(Source::User).at(path));
    let includes = includes::Options::follow(
        interpolate::Context {
            home_dir: Some(home),
            ..Default::default()
        },
        includes::conditional::Context {
            git_dir: Some(git_dir),
            branch_name: None,
        },
    );
    Ok(File::from_paths_metadata(
        files,
        init::Options {
            includes,
            ..Default::default()
        },
    )?)
}
