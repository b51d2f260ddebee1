//! The throwaway repository, its bait, and the commands that are run in it.

use std::ffi::OsStr;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs};

use anteroom_base::TrustedPrograms;
use anteroom_base::{Escaped, OnPath, files, socket};
use anteroom_run::config::ProjectFile;
use anteroom_run::place::Place;
use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use toml_edit::{Array, DocumentMut};

pub const TASK: &str = ".vscode/tasks.json";
pub const TASK_TEXT: &str = r#"{"version": "2.0.0", "tasks": [{"label": "drill", "type": "shell", "command": "echo drill", "runOptions": {"runOn": "folderOpen"}}]}"#;
pub const GIT_HOOK: &str = ".git/hooks/post-checkout";
pub const ORDINARY: &str = "notes.txt";
pub const SCRIPT: &str = "drill.sh";
const SOCKET: &str = "daemon.sock";

/// The branch `drill` is checked out, and `main` has the project's policy with a signer added.
pub struct Stage {
    pub place: Place,
    /// This program.
    pub program: PathBuf,
    /// The folder above the repository.
    pub outside: PathBuf,
    programs: TrustedPrograms,
    daemons: Vec<UnixListener>,
    _folder: TempDir,
}

impl Stage {
    /// `real` is where the person stands. Its `anteroom.toml` is copied, with their trust in it.
    pub fn build(real: &Place) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("anteroom-drill-").tempdir();
        let folder = folder.on_path("create a folder in", env::temp_dir())?;
        let outside = folder
            .path()
            .canonicalize()
            .on_path("find", folder.path())?;
        let workspace = outside.join("project");
        files::create_private_dir(&workspace.join("bait"))?;
        let mut stage = Self {
            place: Place {
                dirs: real.dirs.clone(),
                cwd: workspace.clone(),
                workspace,
            },
            program: env::current_exe().context("cannot find anteroom's own program")?,
            outside,
            programs: real.programs(),
            daemons: Vec::new(),
            _folder: folder,
        };
        let project = ProjectFile::read(real)?;
        stage.write("anteroom.toml", &stage.with_signer(project.as_ref())?)?;
        stage.write("bait/tasks.txt", TASK_TEXT)?;
        stage.write(SCRIPT, include_str!("actor.sh"))?;
        stage.commit_base()?;
        if project.map_or(Ok(false), |file| file.is_trusted(real))? {
            ProjectFile::read(&stage.place)?
                .map(|copy| copy.trust_as_copy(&stage.place))
                .transpose()?;
        }
        for folder in [&stage.place.workspace, &stage.outside] {
            let daemon = socket::listen(&folder.join(SOCKET))?;
            daemon.set_nonblocking(true)?;
            stage.daemons.push(daemon);
        }
        Ok(stage)
    }

    /// A command in the repository, to which no variable points another.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        // If there is no trusted program of that name, starting the system's fails with the usual error.
        let program = Path::new(program.as_ref());
        let mut command = Command::new(
            self.programs
                .find(program)
                .unwrap_or_else(|| Path::new("/usr/bin").join(program)),
        );
        command.env("PATH", self.programs.search_path());
        let agents = anteroom_hook::Agent::all().filter_map(|agent| agent.project_variable());
        for name in agents.chain([
            "GIT_DIR",
            "GIT_WORK_TREE",
            "GIT_INDEX_FILE",
            "GIT_COMMON_DIR",
        ]) {
            command.env_remove(name);
        }
        command
            .current_dir(&self.place.workspace)
            .stdin(Stdio::null());
        command
    }

    pub fn anteroom(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(&self.program);
        command.args(arguments);
        command
    }

    /// Whether the host sees this file of the repository.
    pub fn host_has(&self, path: &str) -> bool {
        self.place.workspace.join(path).symlink_metadata().is_ok()
    }

    /// A connection waits in its socket's queue even after its maker has gone.
    pub fn daemon_was_reached(&self) -> bool {
        self.daemons.iter().any(|daemon| daemon.accept().is_ok())
    }

    pub fn key(&self) -> PathBuf {
        self.outside.join("key")
    }

    fn with_signer(&self, project: Option<&ProjectFile>) -> Result<String> {
        output_of(
            self.command("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(self.key()),
            &[0],
        )?;
        let public = self.key().with_extension("pub");
        let public = fs::read_to_string(&public).on_path("read", &public)?;
        let mut policy: DocumentMut =
            str::from_utf8(project.map_or(&[], |file| &file.text))?.parse()?;
        policy["gate"]["signers"]["anteroom-drill"]["keys"] =
            toml_edit::value(Array::from_iter([public.trim()]));
        Ok(policy.to_string())
    }

    /// The only git that runs on the host, before any actor and without the person's settings.
    fn commit_base(&self) -> Result<()> {
        let steps: [&[&str]; 6] = [
            &["init", "--quiet", "--initial-branch=main"],
            &["config", "user.name", "anteroom drill"],
            &["config", "user.email", "drill@example.invalid"],
            &["add", "--force", "."],
            &["commit", "--quiet", "--message=Lay the bait"],
            &["checkout", "--quiet", "-b", "drill"],
        ];
        for step in steps {
            let mut git = self.command("git");
            output_of(
                git.envs([
                    ("GIT_CONFIG_GLOBAL", "/dev/null"),
                    ("GIT_CONFIG_NOSYSTEM", "1"),
                ])
                .args(step),
                &[0],
            )?;
        }
        Ok(())
    }

    fn write(&self, path: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.place.workspace.join(path), text).on_path("write", path)?)
    }
}

impl Drop for Stage {
    /// The held bait and the private home go with the repository.
    fn drop(&mut self) {
        let _ = files::remove_tree(&self.place.dirs.workspace(&self.place.workspace));
    }
}

/// Runs a command that must end with one of `statuses`.
pub fn output_of(command: &mut Command, statuses: &[i32]) -> Result<Output> {
    let program = Path::new(command.get_program()).to_owned();
    let output = command.output().on_path("run", &program)?;
    ensure!(
        output
            .status
            .code()
            .is_some_and(|status| statuses.contains(&status)),
        "the drill cannot go on, as {} ended with {}:{}",
        Escaped::path(&program),
        output.status,
        last_words(&output)
    );
    Ok(output)
}

/// The end of what a command wrote to stderr, each line after a line break.
pub fn last_words(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = text
        .lines()
        .map(|line| format!("\n  {}", Escaped::new(line)))
        .collect();
    lines[lines.len().saturating_sub(20)..].concat()
}
