//! The encodings and containers that a value can hide in.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layer {
    Base64,
    Base32,
    Hex,
    HexDump,
    Percent,
    HtmlEntity,
    /// Backslash escapes: JSON's, and the `\xNN` and octal forms of C and Python.
    JsonEscape,
    Utf16,
    Terminal,
    Recording,
    Gzip,
    Zlib,
    Zstd,
    Xz,
    Bzip2,
    Brotli,
    Zip,
    Tar,
    SqliteRow,
    /// A database's pages, where no current row accounts for the copy.
    SqlitePage,
    SqliteWal,
    GitObject,
    GitPack,
    /// The name of a file or of an archive's member.
    Name,
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
