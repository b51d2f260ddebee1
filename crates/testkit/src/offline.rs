//! A test in a network namespace that has nothing but loopback.

use std::process::Command;
use std::{env, thread};

use crate::Finish;

const INSIDE: &str = "ANTEROOM_TEST_LOOPBACK_ONLY";

/// Runs the calling test again in a new network namespace, as the same user, and only there runs `body`.
pub fn loopback_only(body: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        return body();
    }
    let test = thread::current()
        .name()
        .expect("a test's thread has its name")
        .to_owned();
    let enter = r#"PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec setpriv --ambient-caps=-all --inh-caps=-all "$@""#;
    let mut command = Command::new("unshare");
    command.args([
        "--map-current-user",
        "--net",
        "--keep-caps",
        "sh",
        "-c",
        enter,
        "sh",
    ]);
    command
        .arg(env::current_exe().unwrap())
        .args(["--exact", &test])
        .env(INSIDE, "1");
    command.finish().ok().says("1 passed");
}
