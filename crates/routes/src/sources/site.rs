//! The file system as one process sees it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use glob::Pattern;
use rustix::fs::OFlags;

use crate::Environment;

/// Larger files are reported as unread.
pub(crate) const MAX_FILE_BYTES: u64 = 16 << 20;

/// Where to look for a process's files.
#[derive(Clone)]
pub(crate) struct Site {
    /// `/`, or the way into the process's own mount namespace.
    pub root: PathBuf,
    pub home: PathBuf,
    pub cwd: PathBuf,
    pub environment: Environment,
    /// The names that the catalogue's paths may use beside the environment's.
    derived: Vec<(&'static str, PathBuf)>,
}

impl Site {
    pub fn new(
        root: PathBuf,
        home: PathBuf,
        cwd: PathBuf,
        environment: Environment,
        unit: Option<String>,
    ) -> Self {
        let derived = vec![("XDG_CONFIG_HOME", home.join(".config"))];
        let mut site = Self {
            root,
            home,
            cwd,
            environment,
            derived,
        };
        site.derived.extend(unit.map(|unit| ("UNIT", unit.into())));
        site.derived
            .extend(site.git_folders().into_iter().flatten());
        site
    }

    /// Returns the files that a path of the catalogue stands for. They need not exist.
    pub fn files(&self, template: &str) -> Vec<PathBuf> {
        let mut literal = PathBuf::new();
        let mut components = template.split('/');
        let starts: Vec<&Path> = match components.clone().next() {
            Some("~") => vec![&self.home],
            Some(".") => self.cwd.ancestors().collect(),
            _ => vec![&self.cwd],
        };
        let mut wild = Vec::new();
        for component in components.by_ref() {
            match component.strip_prefix('$') {
                _ if component.contains('*') || !wild.is_empty() => wild.push(component),
                Some(name) => match self.lookup(name) {
                    Some(value) => literal.push(value),
                    None => return Vec::new(),
                },
                None if component.is_empty() => literal.push("/"),
                None if matches!(component, "~" | ".") => {}
                None => literal.push(component),
            }
        }
        starts
            .iter()
            .flat_map(|start| matching(self.outside(&start.join(&literal)), &wild.join("/")))
            .collect()
    }

    /// Returns the files that a path written in a file stands for, where relative ones start at
    /// `folder`.
    pub fn resolve(&self, written: &str, folder: &Path) -> Vec<PathBuf> {
        if is_too_wide(written) {
            return Vec::new();
        }
        let path = match written.strip_prefix("~/").or(written.strip_prefix("%h/")) {
            Some(rest) => self.outside(&self.home.join(rest)),
            None if written.starts_with('/') => self.outside(Path::new(written)),
            None => folder.join(written),
        };
        let is_literal = |part: &&Path| !part.as_os_str().as_encoded_bytes().contains(&b'*');
        let literal = path.ancestors().find(is_literal).unwrap_or(&path);
        let wild = path
            .strip_prefix(literal)
            .unwrap_or(&path)
            .to_string_lossy();
        matching(literal.components().collect(), &wild)
    }

    /// Returns the path by which this process reaches what the audited one calls `path`.
    pub fn outside(&self, path: &Path) -> PathBuf {
        if path.starts_with(&self.root) {
            path.to_owned()
        } else {
            self.root.join(path.strip_prefix("/").unwrap_or(path))
        }
    }

    fn lookup(&self, name: &str) -> Option<&OsStr> {
        let derived = || {
            self.derived
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, path)| path.as_os_str())
        };
        self.environment
            .get(name)
            .filter(|value| !value.is_empty())
            .or_else(derived)
    }

    /// Returns the repository's own folder and the one that it shares with its other worktrees.
    fn git_folders(&self) -> Option<[(&'static str, PathBuf); 2]> {
        let cwd = self.outside(&self.cwd);
        let mut own = cwd
            .ancestors()
            .map(|folder| folder.join(".git"))
            .find(|entry| entry.exists())?;
        if own.is_file() {
            own = self.outside(&gix::discover::path::from_gitdir_file(&own).ok()?);
        }
        let common = read(&own.join("commondir")).ok().flatten();
        let common = common.map_or(own.clone(), |path| {
            own.join(String::from_utf8_lossy(&path).trim())
        });
        Some([
            (
                "GIT_COMMON_DIR",
                fs::canonicalize(&common).unwrap_or(common),
            ),
            ("GIT_DIR", own),
        ])
    }
}

/// Returns true if a pattern in someone's file could send the search through a whole disk.
pub(super) fn is_too_wide(written: &str) -> bool {
    written.contains("**")
        || written
            .split('/')
            .filter(|part| part.contains(['*', '?', '[']))
            .count()
            > 2
}

/// Returns what `wild` matches below `folder`. A folder that cannot be listed stands for itself, so
/// that reading it reports the cause.
fn matching(folder: PathBuf, wild: &str) -> Vec<PathBuf> {
    if wild.is_empty() {
        return vec![folder];
    }
    if !folder.is_dir() {
        return Vec::new();
    }
    let pattern = format!("{}/{wild}", Pattern::escape(&folder.to_string_lossy()));
    let found = glob::glob(&pattern).into_iter().flatten();
    found
        .map(|path| path.unwrap_or_else(|error| error.path().to_owned()))
        .collect()
}

/// Returns a regular file's bytes. `None` where there is none; a pipe or a device is never waited on.
pub(crate) fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let metadata = match fs::metadata(path) {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound
                    | ErrorKind::NotADirectory
                    | ErrorKind::InvalidFilename
                    | ErrorKind::InvalidInput
            ) =>
        {
            return Ok(None);
        }
        metadata => metadata?,
    };
    if metadata.is_dir() {
        return fs::read_dir(path).map(|_| None);
    }
    if !metadata.is_file() {
        return Ok(None);
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!(
            "it is over {} MiB",
            MAX_FILE_BYTES >> 20
        )));
    }
    let file = File::options()
        .read(true)
        .custom_flags(OFlags::NONBLOCK.bits().cast_signed())
        .open(path)?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}
