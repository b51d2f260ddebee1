//! The person's login file, which their agent on the host reads and writes too.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use anteroom_base::files::{self, Lock};
use anteroom_base::{Escaped, OnPath, Secret};
use anteroom_policy::credentials::logins::Pointer;
use serde_json::{Map, Value};
use tempfile::NamedTempFile;

use crate::MAX_VALUE;

#[derive(Clone)]
pub(super) struct LoginFile {
    pub path: PathBuf,
    /// Keeps anteroom's writers apart. The host's agent knows nothing of it.
    pub lock: PathBuf,
    /// Is read in the place of the file, for a login that the agent keeps elsewhere.
    pub content: Option<Secret>,
}

/// Room on the disk for the next version. It is taken before a refresh spends the old token.
pub(super) struct Draft {
    file: NamedTempFile,
    target: PathBuf,
}

impl LoginFile {
    /// Reads the login file. A missing file reads as one with no login.
    pub fn read(&self) -> Result<Value, String> {
        let bytes = match &self.content {
            Some(content) => content.clone(),
            None => {
                let bytes =
                    files::read_if_present(&self.path).map_err(|error| error.to_string())?;
                Secret::new(bytes.unwrap_or_else(|| b"{}".into()))
            }
        };
        let json = anteroom_base::without_bom(bytes.expose());
        let damaged = |_| {
            format!(
                "{} is not a JSON object; log in again",
                Escaped::path(&self.path)
            )
        };
        serde_json::from_slice(json)
            .map(Value::Object)
            .map_err(damaged)
    }

    pub fn lock(&self) -> Result<Lock, String> {
        Lock::wait(&self.lock).map_err(|error| error.to_string())
    }

    pub fn logged_out(&self) -> String {
        format!(
            "{} no longer has this login; log in again",
            Escaped::path(&self.path)
        )
    }
}

impl Draft {
    pub fn beside(login: &LoginFile) -> Result<Self, String> {
        // A link, as a dotfile manager makes, stays a link.
        let target = login
            .path
            .canonicalize()
            .unwrap_or_else(|_| login.path.clone());
        let folder = target.parent().unwrap_or(Path::new("/"));
        let reserve = || {
            let mut file = tempfile::Builder::new()
                .prefix(".anteroom-")
                .tempfile_in(folder)?;
            let size = target.metadata().map_or(0, |file| file.len() as usize) + MAX_VALUE;
            file.as_file_mut()
                .write_all(&vec![b' '; size])
                .map(|()| file)
        };
        let file =
            files::create_private_dir(folder).and_then(|()| reserve().on_path("write", &target));
        Ok(Self {
            file: file.map_err(|error| error.to_string())?,
            target,
        })
    }

    pub fn replace_with(self, content: &Value) -> Result<(), String> {
        let Self { mut file, target } = self;
        let write = || -> io::Result<()> {
            let bytes = Secret::new(serde_json::to_vec_pretty(content)?);
            let plain = file.as_file_mut();
            plain.rewind()?;
            plain.write_all(bytes.expose())?;
            plain.set_len(bytes.expose().len() as u64)?;
            plain.sync_all()?;
            file.persist(&target)?;
            target
                .parent()
                .map_or(Ok(()), |folder| File::open(folder)?.sync_all())
        };
        write()
            .on_path("write", &target)
            .map_err(|error| error.to_string())
    }
}

pub(super) fn text<'a>(document: &'a Value, pointer: &Pointer) -> Option<&'a str> {
    document
        .pointer(pointer.as_str())?
        .as_str()
        .filter(|text| !text.is_empty())
}

/// Makes the objects on the way, in the place of whatever else is there.
pub(super) fn set(document: &mut Value, pointer: &Pointer, value: Value) {
    let place = pointer.keys().fold(document, |parent, key| {
        if !parent.is_object() {
            *parent = Map::new().into();
        }
        &mut parent[key]
    });
    *place = value;
}
