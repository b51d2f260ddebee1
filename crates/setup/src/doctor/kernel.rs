//! What a run needs of the kernel, found out by trying it.

use std::fs;

use anteroom_sandbox::{Backend, Error, Identity, Mount, Sandbox, Source};

use super::Check;

/// Kernel settings that forbid user namespaces, each with the value that does so and its fix.
const SWITCHES: [(&str, &str, &str); 4] = [
    (
        "user.max_user_namespaces",
        "0",
        "run `sudo sysctl user.max_user_namespaces=16384`",
    ),
    (
        "user.max_net_namespaces",
        "0",
        "run `sudo sysctl user.max_net_namespaces=16384`",
    ),
    (
        "kernel.unprivileged_userns_clone",
        "0",
        "run `sudo sysctl kernel.unprivileged_userns_clone=1`",
    ),
    (
        "kernel.apparmor_restrict_unprivileged_userns",
        "1",
        "install the .deb, or give anteroom an AppArmor profile with `userns,`, as docs/install.md shows",
    ),
];

fn try_sandbox(mounts: Vec<Mount>) -> Result<(), Error> {
    Sandbox::spawn(Backend::Namespaces)?
        .restrict(mounts, |_, _| Ok::<_, Error>(()))
        .map(drop)
}

/// Turns a sandbox's error into a problem. The sandbox's errors give their cause on the first line,
/// and their remedy on the second.
fn failed(name: &'static str, error: &Error) -> Check {
    let text = error.to_string();
    let (detail, fix) = text
        .split_once('\n')
        .unwrap_or((&text, "`--isolation none` runs without kernel enforcement"));
    Check::problem(name, detail, fix.trim())
}

pub fn sandbox() -> Check {
    let Err(error) = try_sandbox(Vec::new()) else {
        return Check::ok("sandbox", "namespaces, mounts and the private network work");
    };
    let is_set = |name: &str, value: &str| {
        fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/")))
            .is_ok_and(|now| now.trim() == value)
    };
    match (
        SWITCHES.iter().find(|(name, value, _)| is_set(name, value)),
        &error,
    ) {
        (Some((name, value, fix)), _) => Check::problem(
            "sandbox",
            format!("namespaces are refused, and {name} is {value}"),
            *fix,
        ),
        (None, Error::Namespaces { cause }) => Check::problem(
            "sandbox",
            format!(
                "namespaces are refused ({cause}), most likely by a container's seccomp profile"
            ),
            "start the container with `--security-opt seccomp=unconfined --security-opt systempaths=unconfined`",
        ),
        (None, _) => failed("sandbox", &error),
    }
}

pub fn view() -> Check {
    match try_sandbox(vec![Mount {
        target: "/view".into(),
        source: Source::View,
    }]) {
        Ok(()) => Check::ok("live hold", "FUSE works"),
        Err(error) => failed("live hold", &error),
    }
}

pub fn user() -> Option<Check> {
    let detail = "you are root, so what an agent writes in the workspace belongs to root";
    Identity::current().is_root().then(|| {
        Check::note(
            "user",
            detail,
            "run agents as an ordinary user where you can",
        )
    })
}
