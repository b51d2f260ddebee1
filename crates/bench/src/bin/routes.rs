//! `proxy audit` against `ps ax`, in a pid namespace and with an `/etc` of the benchmark's own.
//! `--scale N` multiplies the number of processes.

use std::path::Path;
use std::process::{Child, Command};
use std::{env, fs};

use anteroom_bench::{in_turns, row, timed, with_peak_mib};
use anteroom_testkit::{World, wait_for};
use anyhow::{Context, Result, ensure};
use rustix::mount::{MountFlags, mount, mount_bind};

const ROUNDS: usize = 40;
const TARGET: f64 = 10.0;
const PROXY: &str = "http://127.0.0.1:3128";

fn main() -> Result<()> {
    if std::process::id() != 1 {
        let namespaces = [
            "--map-root-user",
            "--net",
            "--pid",
            "--kill-child",
            "--mount-proc",
        ];
        let status = Command::new("unshare")
            .args(namespaces)
            .arg(env::current_exe()?)
            .args(env::args_os().skip(1))
            .status()?;
        ensure!(status.success(), "the benchmark failed in its namespaces");
        return Ok(());
    }
    let world = World::new(env::var_os("ANTEROOM_BIN").context("run this through scripts/bench")?);
    furnish(&world)?;
    let _proxy = std::net::TcpListener::bind("0.0.0.0:3128")?;
    // They end with this process, which is their namespace's init.
    let agent = start_agent(&world)?;
    let pid = agent.id().to_string();
    let scale = anteroom_bench::scale()?;
    let mut others = Vec::new();
    for count in [10 * scale, 300 * scale] {
        while others.len() < count {
            others.push(world.command("sleep").arg("3600").spawn()?);
        }
        for (label, flags) in [
            ("this shell", &[][..]),
            ("--pid", &["--pid", &pid]),
            ("--agents", &["--agents"]),
        ] {
            let mut audit = world.anteroom(&[&["proxy", "audit"], flags].concat());
            let [audit, ps] = in_turns(ROUNDS, |side| match side {
                0 => timed(&mut audit, 1),
                _ => timed(world.command("ps").arg("ax"), 0),
            })?;
            let (_, mib) = with_peak_mib(&world, &[&["proxy", "audit"], flags].concat(), "")?;
            let ratio = audit.div_duration_f64(ps);
            let figure = format!("{ratio:.1}x: {audit:.1?}, ps {ps:.1?}, {mib:.0} MiB");
            row(
                &format!("audit {label}, {count} other processes"),
                &figure,
                "under 10x",
                ratio < TARGET,
            );
        }
    }
    Ok(())
}

/// The distribution's own profiles and roots, and a home with a proxy in several files.
fn furnish(world: &World) -> Result<()> {
    let mut bundle = Vec::new();
    for root in fs::read_dir("/usr/share/ca-certificates/mozilla")? {
        bundle.extend(fs::read(root?.path())?);
    }
    let etc = world.root.join("etc");
    world.write(etc.join("ssl/certs/ca-certificates.crt"), bundle);
    world.write(etc.join("passwd"), "tester:x:0:0::/:/bin/sh\n");
    world.write(
        etc.join("profile"),
        fs::read("/usr/share/base-files/profile")?,
    );
    let bashrc =
        fs::read_to_string("/etc/skel/.bashrc")? + &format!("export https_proxy={PROXY}\n");
    world.write("../.bashrc", bashrc);
    world.write("../.profile", fs::read("/etc/skel/.profile")?);
    world.write("../.npmrc", format!("https-proxy={PROXY}\n"));
    world.write(
        "../.claude/settings.json",
        format!(r#"{{"env": {{"HTTPS_PROXY": "{PROXY}"}}}}"#),
    );
    mount_bind(etc, "/etc")?;
    for folder in ["/usr/etc", "/usr/local/etc", "/usr/local/share"] {
        if Path::new(folder).is_dir() {
            mount("none", folder, "tmpfs", MountFlags::empty(), None)?;
        }
    }
    Ok(())
}

fn start_agent(world: &World) -> Result<Child> {
    let program = world.root.join("claude");
    std::os::unix::fs::symlink("/bin/sleep", &program)?;
    let agent = world
        .command(program)
        .arg("3600")
        .env("https_proxy", PROXY)
        .spawn()?;
    let name = || fs::read_to_string(format!("/proc/{}/comm", agent.id())).ok();
    wait_for("the agent", || name().filter(|name| name == "claude\n"));
    Ok(agent)
}
