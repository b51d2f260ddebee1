//! Refs in the reftable format, which gix cannot read.
//!
//! Git itself reads and writes a private copy of the tables. That copy has a git directory of our own making,
//! so no setting, hook or variable of the person's or the agent's applies.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::Path;
use std::process::Stdio;

use anteroom_base::programs::TrustedPrograms;
use bstr::ByteSlice;
use gix::ObjectId;
use tempfile::TempDir;

use crate::folders::read_plain_within;
use crate::history::bad_refs;
use crate::{Error, Repository, Target};

/// The file that names a stack's tables, oldest first.
pub const TABLES_LIST: &str = "tables.list";
const MAX_TABLE_BYTES: u64 = 256 << 20;

/// A private copy of one stack of tables.
pub struct Stack {
    git_dir: TempDir,
    programs: TrustedPrograms,
}

impl Stack {
    /// Copies the tables that `list` names. `table` reads one by its name.
    pub fn new(
        repository: &Repository,
        list: &[u8],
        table: impl Fn(&str) -> Option<Vec<u8>>,
    ) -> Result<Self, Error> {
        let common = repository.common_dir();
        let make = || {
            let git_dir = tempfile::tempdir()?;
            let path = |name: &str| git_dir.path().join(name);
            for folder in ["objects/info", "refs", "reftable"] {
                fs::create_dir_all(path(folder))?;
            }
            let config = format!(
                "[core]\nrepositoryformatversion=1\nbare=true\n[extensions]\nrefstorage=reftable\nobjectformat={}\n",
                repository.hash()
            );
            fs::write(path("config"), config)?;
            fs::write(path("HEAD"), "ref: refs/heads/.invalid\n")?;
            fs::write(
                path("objects/info/alternates"),
                common.join("objects").as_os_str().as_encoded_bytes(),
            )?;
            fs::write(path("reftable").join(TABLES_LIST), list)?;
            for name in Self::names(list) {
                let bytes = table(name).filter(|_| !name.contains('/') && name.ends_with(".ref"));
                fs::write(
                    path("reftable").join(name),
                    bytes.ok_or(io::ErrorKind::NotFound)?,
                )?;
            }
            io::Result::Ok(git_dir)
        };
        // A run can write the project, and may have been allowed more of the home.
        let project = common
            .ancestors()
            .find(|it| it.ends_with(".git"))
            .and_then(Path::parent)
            .unwrap_or(&common);
        let home = std::env::home_dir().filter(|home| home.parent().is_some());
        let writable = [project.to_owned(), std::env::temp_dir()]
            .into_iter()
            .chain(home);
        Ok(Self {
            git_dir: make().map_err(bad_refs)?,
            programs: TrustedPrograms::outside(writable),
        })
    }

    pub(crate) fn in_git_dir(repository: &Repository, git_dir: &Path) -> Result<Self, Error> {
        let table =
            |name: &str| read_plain_within(&git_dir.join("reftable").join(name), MAX_TABLE_BYTES);
        // Git may compact the stack between the reading of the list and that of a table.
        let copy = || Self::new(repository, &Self::list_in(git_dir)?, table);
        copy().or_else(|_| copy())
    }

    pub(crate) fn list_in(git_dir: &Path) -> Result<Vec<u8>, Error> {
        read_plain_within(&git_dir.join("reftable").join(TABLES_LIST), MAX_TABLE_BYTES)
            .ok_or_else(|| bad_refs("reftable/tables.list is missing"))
    }

    /// Lists the tables that the content of a `tables.list` names.
    pub fn names(list: &[u8]) -> impl Iterator<Item = &str> {
        list.lines()
            .filter(|line| !line.is_empty())
            .map(|line| line.to_str().unwrap_or("/"))
    }

    /// Reads one of the copy's files, which [`set`](Self::set) may have changed.
    pub fn file(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.git_dir.path().join("reftable").join(name))
    }

    pub fn refs(&self) -> Result<BTreeMap<String, Target>, Error> {
        let format = "--format=%(refname) %(objectname) %(symref)";
        let listed = self.git(&["for-each-ref", "--include-root-refs", format])?;
        let parse = |line: &str| {
            let mut words = line.split(' ');
            let (name, id) = (words.next()?, words.next()?.parse().ok()?);
            let symbolic = words.next().filter(|target| !target.is_empty());
            Some((
                name.to_owned(),
                symbolic.map_or(Target::Id(id), |it| Target::Symbolic(it.to_owned())),
            ))
        };
        let mut refs: BTreeMap<_, _> = listed.lines().filter_map(parse).collect();
        // A `HEAD` whose branch is not in this stack is not listed.
        if !refs.contains_key("HEAD")
            && let Ok(branch) = self.git(&["symbolic-ref", "HEAD"])
        {
            refs.insert(
                "HEAD".to_owned(),
                Target::Symbolic(branch.trim().to_owned()),
            );
        }
        Ok(refs)
    }

    /// Lists the entries of the stash, which must exist.
    pub fn stash(&self) -> Result<Vec<ObjectId>, Error> {
        let listed = self.git(&["rev-list", "--walk-reflogs", "refs/stash", "--"])?;
        Ok(listed
            .lines()
            .filter_map(|line| line.parse().ok())
            .collect())
    }

    pub fn set(&self, name: &str, id: ObjectId) -> Result<(), Error> {
        self.git(&["update-ref", "--", name, &id.to_string()])
            .map(drop)
    }

    pub fn delete(&self, name: &str) -> Result<(), Error> {
        self.git(&["update-ref", "--no-deref", "-d", name])
            .map(drop)
    }

    /// Drops the entries of the stash that `is_dropped` names.
    pub fn drop_stashes(&self, is_dropped: impl Fn(ObjectId) -> bool) -> Result<(), Error> {
        let entries = self.stash()?;
        if entries.iter().all(|id| is_dropped(*id)) {
            return self.delete("refs/stash");
        }
        for (number, _) in entries
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, id)| is_dropped(**id))
        {
            self.git(&[
                "reflog",
                "delete",
                "--updateref",
                "--rewrite",
                &format!("refs/stash@{{{number}}}"),
            ])?;
        }
        Ok(())
    }

    fn git(&self, arguments: &[&str]) -> Result<String, Error> {
        let missing = |error| {
            bad_refs(format!(
                "a reftable is read with git 2.45 or later: {error}"
            ))
        };
        let output = self
            .programs
            .command("git")
            .map_err(missing)?
            .env_clear()
            .env("GIT_DIR", self.git_dir.path())
            .envs([
                ("GIT_CONFIG_NOSYSTEM", "1"),
                ("GIT_NO_REPLACE_OBJECTS", "1"),
                ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ])
            .args(arguments)
            .stdin(Stdio::null())
            .output()
            .map_err(missing)?;
        if !output.status.success() {
            return Err(bad_refs(output.stderr.trim().as_bstr()));
        }
        Ok(output.stdout.to_str_lossy().into_owned())
    }
}
