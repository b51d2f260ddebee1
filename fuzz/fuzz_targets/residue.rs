//! Residue's layers: no input panics, and none hides a plain copy without saying that it was not all read.
#![no_main]

use std::sync::LazyLock;

use anteroom_base::Secret;
use anteroom_residue::{Known, Rules, Scanner, Source};

const SECRET: &str = "fuzz-canary-0a1b2c3d4e5f";

static SCANNER: LazyLock<Scanner> = LazyLock::new(|| {
    Scanner::new(
        &[Known::new(Source::Canary, "fuzz", Secret::new(SECRET))],
        Rules::On,
    )
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&SCANNER); }, |bytes: &[u8]| {
    let (copies, was_all_read) = SCANNER.count_in(bytes);
    let is_plain = bytes.windows(SECRET.len()).any(|window| window == SECRET.as_bytes());
    assert!(!is_plain || copies > 0 || !was_all_read);
});
