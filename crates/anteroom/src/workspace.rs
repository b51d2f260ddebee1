//! Which folder a command is about.

use std::env;
use std::path::{Path, PathBuf};

use anteroom_base::{Dirs, OnPath};
use anteroom_hold::GitFolders;
use anteroom_policy::credentials::CredentialSection;
use anyhow::{Context as _, Result, ensure};

/// Where the person stands: their folders, the current folder, and the workspace around it.
#[derive(Clone, Debug)]
pub struct Place {
    pub dirs: Dirs,
    pub cwd: PathBuf,
    /// The repository's root, or the current folder where there is none or it is the home folder.
    pub workspace: PathBuf,
}

impl Place {
    pub fn here() -> Result<Self> {
        let dirs = Dirs::from_env()?;
        let cwd = env::current_dir().context("the current folder is gone; change to one that exists")?;
        let home = dirs.home.canonicalize().on_path("find the home folder", &dirs.home)?;
        let workspace =
            repository_root(&cwd).filter(|root| !home.starts_with(root)).unwrap_or(&cwd).to_owned();
        Ok(Self { dirs, cwd, workspace })
    }

    /// Whether an agent that works here could choose what is at `path`.
    pub fn could_be_planted(&self, path: &Path) -> bool {
        let is_project = !canonical_so_far(&self.dirs.home).starts_with(&self.workspace);
        is_project && leads_through(path, &self.workspace)
    }

    /// `PATH` without the folders that an agent could have filled.
    pub fn trusted_path(&self) -> Vec<PathBuf> {
        let path = env::var_os("PATH").unwrap_or_default();
        env::split_paths(&path)
            .filter(|folder| folder.is_absolute() && !self.could_be_planted(folder))
            .collect()
    }

    pub fn is_covered_by(&self, CredentialSection { workspaces, .. }: &CredentialSection) -> bool {
        workspaces.is_empty()
            || workspaces.iter().any(|folder| self.workspace.starts_with(canonical_so_far(folder)))
    }

    /// `None` also where reading it might never end.
    pub fn repository(&self) -> Option<gix::Repository> {
        let options = gix::open::Options::isolated().config_overrides(["core.useReplaceRefs=false"]);
        GitFolders::of(&self.workspace).are_plain().then(|| gix::open_opts(&self.workspace, options).ok())?
    }
}

/// The nearest folder at or above `folder` that holds a `.git`.
pub fn repository_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").symlink_metadata().is_ok())
}

/// Whether `path`, or any folder on the way to it, is really within `folder`.
pub fn leads_through(path: &Path, folder: &Path) -> bool {
    let folder = canonical_so_far(folder);
    path.ancestors().any(|part| canonical_so_far(part).starts_with(&folder))
}

/// The path with the links of its existing part resolved, and the rest as it is.
pub fn canonical_so_far(path: &Path) -> PathBuf {
    let resolved = path.ancestors().filter(|above| above.exists()).find_map(|existing| {
        let rest = path.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.components().chain(rest.components()).collect())
    });
    resolved.unwrap_or_else(|| path.to_owned())
}

/// A courtesy and no protection: inside a run, the state that such a command would change is out of reach.
pub fn refuse_inside_a_run(command: &str) -> Result<()> {
    ensure!(
        env::var_os("ANTEROOM_RUN").is_none(),
        "`anteroom {command}` is the person's to run, outside the sandbox"
    );
    Ok(())
}
