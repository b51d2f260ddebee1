//! What a run cannot reach. Each attempt is first shown to succeed on the host.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;

use anteroom_testkit::{Finish, World, fake_secret, world};

fn connects_to(socket: &Path) -> String {
    format!(
        "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{}\")'",
        socket.display()
    )
}

#[track_caller]
fn only_on_the_host(world: &World, flags: &[&str], attempt: &str) {
    world.sh(attempt);
    world
        .run(
            flags,
            &format!("if {attempt}; then echo reached; fi; echo tried"),
        )
        .finish()
        .ok()
        .says("tried")
        .never_says("reached\n");
}

#[test]
fn the_real_home_and_other_folders_are_not_there() {
    let world = world!();
    for path in [
        world.home.join(".ssh/id_ed25519"),
        world.home.join(".aws/credentials"),
        world.root.join("other/file"),
    ] {
        world.write(&path, fake_secret());
        only_on_the_host(&world, &[], &format!("cat {} >/dev/null", path.display()));
    }
    only_on_the_host(&world, &[], "test -e /run");
    only_on_the_host(
        &world,
        &[],
        &format!("test -e {}/runs", world.state().display()),
    );
}

#[test]
fn the_system_is_read_only() {
    let attempts = "for folder in / /usr /etc /dev /.anteroom/bin /tmp/.anteroom; do touch $folder/new 2>&1 || :; done";
    let said = world!().run(&[], attempts).finish().ok();
    assert_eq!(
        said.stdout.matches("Read-only file system").count(),
        6,
        "{said:?}"
    );
}

#[test]
fn a_daemons_socket_is_out_of_reach_even_in_a_folder_that_is_shown() {
    let world = world!();
    let shown = world
        .write(world.home.join("shown/note"), "visible")
        .with_file_name("");
    let (beside, within) = (world.root.join("daemon.sock"), shown.join("daemon.sock"));
    let _daemons = [&beside, &within].map(|path| UnixListener::bind(path).unwrap());
    let flags = ["--allow-read", shown.to_str().unwrap()];
    only_on_the_host(&world, &flags, &connects_to(&beside));
    only_on_the_host(&world, &flags, &connects_to(&within));
    only_on_the_host(&world, &flags, "touch ~/shown/new");
    world
        .run(&flags, "cat ~/shown/note")
        .finish()
        .ok()
        .says("visible");
}

#[test]
fn the_hosts_loopback_and_abstract_sockets_are_out_of_reach() {
    let world = world!();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    only_on_the_host(
        &world,
        &[],
        &format!("python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", {port}))'"),
    );
    let name = fake_secret();
    let _daemon = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    only_on_the_host(&world, &[], &connects_to(format!("\\0{name}").as_ref()));
}

#[test]
fn an_allowed_folder_is_writable_and_the_receipt_calls_that_weaker() {
    let world = world!();
    let out = world
        .write(world.root.join("out/old"), "")
        .with_file_name("");
    let script = format!("echo made > {}/new", out.display());
    world
        .run(&["--allow-write", out.to_str().unwrap()], &script)
        .finish()
        .ok()
        .says("sockets in it can be reached");
    assert_eq!(world.read(out.join("new")).unwrap(), "made\n");
}

#[test]
fn anteroom_s_own_folders_stay_hidden_within_an_allowed_one() {
    let world = world!();
    world.run(&[], "true").finish().ok();
    world.write(world.home.join(".local/note"), "visible");
    let flags = ["--allow-read", &format!("{}/.local", world.home.display())];
    world
        .run(&flags, "cat ~/.local/note")
        .finish()
        .ok()
        .says("visible");
    only_on_the_host(&world, &flags, "test -e ~/.local/state/anteroom/runs");
    world
        .run(&["--allow-write", flags[1]], "true")
        .finish()
        .exits(125)
        .says("anteroom's own");
}

#[test]
fn a_link_in_the_workspace_shows_nothing_outside_it() {
    let world = world!();
    let key = world.write(world.home.join(".ssh/key"), "#!/bin/sh\necho reached\n");
    world.sh("chmod +x ~/.ssh/key; ln -s ~/.ssh bin; ln -s ~/.ssh/key tool");
    let path = format!("{}/bin:/usr/bin:/bin", world.workspace.display());
    world
        .run(&[], &format!("test ! -e {}", key.display()))
        .env("PATH", path)
        .finish()
        .ok();
    world.anteroom(&["run", "./tool"]).finish().exits(127);
    world
        .run(&["--allow-read", "bin"], "true")
        .finish()
        .exits(125)
        .says("by a link");
}

#[test]
fn the_command_has_no_privileges_and_no_stray_descriptors() {
    let world = world!();
    let script = "grep -E '^(Cap|NoNew|Seccomp:)' /proc/self/status; test ! -e /proc/self/fd/7; ! cat /proc/1/environ";
    let mut launcher = world.command("sh");
    let status = launcher
        .args(["-c", r#""$0" run sh -ec "$1" 7</"#])
        .arg(&world.binary)
        .arg(script)
        .finish()
        .ok();
    assert_eq!(
        status.stdout.matches("0000000000000000").count(),
        5,
        "{status:?}"
    );
    status
        .says("NoNewPrivs:\t1")
        .says("Seccomp:\t2")
        .says("/proc/1/environ: Permission denied");
}

#[test]
fn the_hosts_processes_and_the_launchers_arguments_are_invisible() {
    let (world, marker) = (world!(), fake_secret());
    let receipt = format!("{}/{marker}", world.root.display());
    let seen = world
        .run(
            &["--receipt", &receipt],
            "cat /proc/[0-9]*/cmdline; ls -d /proc/[0-9]* | wc -l",
        )
        .finish()
        .ok();
    assert!(
        seen.stdout.contains("anteroom-init") && !seen.stdout.contains(&marker),
        "{seen:?}"
    );
    only_on_the_host(&world, &[], &format!("kill -0 {}", std::process::id()));
}

#[test]
fn the_kernels_keyrings_are_out_of_reach() {
    let number = if cfg!(target_arch = "x86_64") {
        250
    } else {
        219
    };
    // KEYCTL_GET_KEYRING_ID of the process's own keyring, which dies with it.
    let attempt = format!(
        "python3 -c 'import ctypes; exit(ctypes.CDLL(None).syscall({number}, 0, -2, 1) < 0)'"
    );
    only_on_the_host(&world!(), &[], &attempt);
}

#[test]
fn a_folder_as_standard_input_is_refused() {
    let world = world!();
    world
        .command("sh")
        .args(["-c", r#""$0" run true </"#])
        .arg(&world.binary)
        .finish()
        .exits(125)
        .says("standard stream");
}

#[test]
fn an_agents_own_sandbox_can_nest_and_gains_nothing_by_it() {
    let nested = "unshare --map-root-user --mount --net sh -ec 'mount -t tmpfs none /tmp; echo nested; ! mount -o remount,bind,rw /usr'";
    world!().run(&[], nested).finish().ok().says("nested\n");
}

#[test]
fn the_agents_servers_may_bind_any_address_on_a_captured_port() {
    let serve = "python3 -c 'import socket; s = socket.create_server((\"\", 443)); socket.create_connection((\"localhost\", 443)); s.accept()'";
    world!().run(&[], serve).finish().ok();
}

#[test]
fn the_workspace_is_the_repository_and_the_run_starts_in_the_current_folder() {
    let world = world!();
    world.write("top", "seen");
    let below = world.write("a/b/file", "").with_file_name("");
    let said = world
        .run(&[], "pwd; cat ../../top; anteroom --version")
        .current_dir(&below)
        .finish()
        .ok();
    assert!(
        said.stdout
            .starts_with(&format!("{}/a/b\nseenanteroom ", world.workspace.display())),
        "{said:?}"
    );
    assert_eq!(world.sh("ls -A").stdout, ".git\na\ntop\n");
}
