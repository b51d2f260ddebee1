//! What the fuzz targets share.

use std::sync::LazyLock;
use std::{env, fs, process};

use anteroom_base::Dirs;

/// A home of this process's own, in the temporary folder. A fuzzer exits without removing it.
pub fn scratch() -> &'static Dirs {
    static DIRS: LazyLock<Dirs> = LazyLock::new(|| {
        let root = env::temp_dir().join(format!("anteroom-fuzz-{}", process::id()));
        fs::create_dir_all(root.join("home")).unwrap();
        let root = root.canonicalize().unwrap();
        Dirs {
            home: root.join("home"),
            config: root.join("config"),
            state: root.join("state"),
        }
    });
    &DIRS
}
