//! JSON files that carry their format's version.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::files::{self, Durability};
use crate::{Escaped, FileError};

/// A record that is kept as one JSON object with a `version` key beside its own fields.
pub trait Stored: Serialize + DeserializeOwned {
    const VERSION: u32;

    /// Reads the record, or returns `None` if the file does not exist.
    fn load(path: &Path) -> Result<Option<Self>, StoredError> {
        let Some(bytes) = files::read_if_present(path)? else {
            return Ok(None);
        };
        let damaged = |cause| StoredError::Damaged {
            path: path.to_owned(),
            cause,
        };
        let Header { version } = serde_json::from_slice(&bytes).map_err(damaged)?;
        if version > Self::VERSION {
            return Err(StoredError::Newer {
                path: path.to_owned(),
                version,
            });
        }
        serde_json::from_slice(&bytes).map(Some).map_err(damaged)
    }

    fn save(&self, path: &Path, durability: Durability) -> Result<(), StoredError> {
        Versioned {
            version: Self::VERSION,
            body: self,
        }
        .save(path, durability)
    }
}

/// Any record with a `version` key put first.
#[derive(Serialize)]
pub struct Versioned<T> {
    pub version: u32,
    #[serde(flatten)]
    pub body: T,
}

impl<T: Serialize> Versioned<T> {
    pub fn save(&self, path: &Path, durability: Durability) -> Result<(), StoredError> {
        Ok(files::stream_atomic(path, 0o600, durability, |out| {
            Ok(serde_json::to_writer_pretty(out, self)?)
        })?)
    }
}

#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum StoredError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(
        "{} is damaged ({cause}); restore it or move it away",
        Escaped::path(path)
    )]
    Damaged {
        path: PathBuf,
        cause: serde_json::Error,
    },
    #[error(
        "{} has format version {version}, from a newer anteroom; upgrade to open it",
        Escaped::path(path)
    )]
    Newer { path: PathBuf, version: u32 },
}

/// For `#[serde(with = "stored::exact_path")]`: a string where the path is UTF-8, and an array of
/// bytes where it is not, so that every file name survives being stored.
pub mod exact_path {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => serializer.serialize_bytes(path.as_os_str().as_bytes()),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(OsString::from_vec(bstr::BString::deserialize(deserializer)?.into()).into())
    }
}
