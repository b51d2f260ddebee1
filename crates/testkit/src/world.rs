//! A temporary home with a git repository in it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::{Finish, Finished};

/// Every command made here starts in the workspace, with this home and nothing of the real one.
pub struct World {
    /// The folder above the home, for what must lie outside it.
    pub root: PathBuf,
    pub home: PathBuf,
    /// An empty git repository on branch `main`.
    pub workspace: PathBuf,
    pub binary: PathBuf,
    _folder: TempDir,
}

impl World {
    /// `ANTEROOM_BIN` overrides `binary`, for a user who cannot reach the build folder.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("anteroom-test-")
            .tempdir()
            .unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (home, workspace) = (root.join("home"), root.join("home/project"));
        fs::create_dir_all(&workspace).unwrap();
        let binary = env::var_os("ANTEROOM_BIN").map_or_else(|| binary.into(), PathBuf::from);
        let world = Self {
            root,
            home,
            workspace,
            binary,
            _folder: folder,
        };
        let identity =
            "[user]\n\tname = Test\n\temail = test@example.test\n[init]\n\tdefaultBranch = main\n";
        world.write(world.home.join(".gitconfig"), identity);
        world.sh("git init -q");
        world
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.workspace)
            .env_clear()
            .env("HOME", &self.home)
            .env("LANG", "C.UTF-8");
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin");
        command
    }

    pub fn anteroom(&self, args: &[&str]) -> Command {
        let mut command = self.command(&self.binary);
        command.args(args);
        command
    }

    /// `anteroom run FLAGS -- sh -ec SCRIPT`.
    pub fn run(&self, flags: &[&str], script: &str) -> Command {
        self.anteroom(&[&["run"], flags, &["--", "sh", "-ec", script]].concat())
    }

    /// Runs a script on the host, as the person would, and asserts that it succeeds.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Finished {
        self.command("sh").args(["-ec", script]).finish().ok()
    }

    /// Writes a file and its parents. A relative path starts at the workspace.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.workspace.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// The host's content of a file, or `None` where it has none.
    pub fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        fs::read_to_string(self.workspace.join(path)).ok()
    }

    pub fn write_user_config(&self, content: impl AsRef<[u8]>) -> PathBuf {
        self.write(self.home.join(".config/anteroom/config.toml"), content)
    }

    pub fn state(&self) -> PathBuf {
        self.home.join(".local/state/anteroom")
    }
}
