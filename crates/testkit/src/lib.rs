//! Throwaway homes, workspaces and servers for tests and benchmarks.
//!
//! ```no_run
//! use anteroom_testkit::{Finish, World};
//!
//! let world = World::new("target/debug/anteroom");
//! world.write("README.md", "hello");
//! assert_eq!(world.run(&[], "cat README.md").finish().ok().stdout, "hello");
//! ```

mod finished;
pub mod model;
mod offline;
mod terminal;
mod world;

use std::env;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use finished::{Finish, Finished};
pub use offline::loopback_only;
pub use terminal::Terminal;
pub use world::World;

/// A [`World`] around the binary that cargo built for this test.
#[macro_export]
macro_rules! world {
    () => {
        $crate::World::new(env!("CARGO_BIN_EXE_anteroom"))
    };
}

/// A file or folder that `scripts/setup` installed. A missing one fails the test.
pub fn tool(relative: &str) -> PathBuf {
    let default = || PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/tools"));
    let path = env::var_os("ANTEROOM_TOOLS")
        .map_or_else(default, PathBuf::from)
        .join(relative);
    path.canonicalize()
        .unwrap_or_else(|_| panic!("{} is missing; run scripts/setup", path.display()))
}

/// How many cases or kills a seeded test makes. `ANTEROOM_ROUNDS` asks for a longer run.
pub fn rounds(usual: u32) -> u32 {
    env::var("ANTEROOM_ROUNDS").map_or(usual, |rounds| {
        rounds.parse().expect("ANTEROOM_ROUNDS is a number")
    })
}

/// A worthless value that no other test shares.
pub fn fake_secret() -> String {
    format!("fake-{}", anteroom_base::secret::random_hex::<16>())
}

/// Polls until `probe` gives a value. The deadline only turns a hang into a failure.
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
