//! A world with its own processes, network and `/etc`, so that an audit sees only what a test made.

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use anteroom_testkit::{World, world};
use serde_json::Value;

/// `await COMMAND` polls until it succeeds, and `is_named PID NAME` tells when a job runs its program.
const PRELUDE: &str = r#"
mount --bind ../../etc /etc
for folder in /run /usr/etc /usr/local/etc /usr/local/share /usr/lib/environment.d /usr/share/ca-certificates; do
  if [ -d $folder ]; then mount -t tmpfs none $folder; fi
done
await() { for _ in $(seq 3000); do if "$@"; then return; fi; sleep 0.02; done; exit 99; }
is_named() { [ "$(cat /proc/$1/comm)" = "$2" ]; }
"#;

pub struct Machine(World);

impl Machine {
    pub fn new() -> Self {
        let world = world!();
        world.write(world.root.join("etc/passwd"), "tester:x:0:0::/:/bin/sh\n");
        world.write(world.root.join("etc/hosts"), "127.0.0.1 localhost\n");
        fs::create_dir(world.root.join("bin")).unwrap();
        symlink(&world.binary, world.root.join("bin/anteroom")).unwrap();
        // A real process with an agent's name, which only waits.
        symlink("/bin/sleep", world.root.join("bin/claude")).unwrap();
        Self(world)
    }

    /// Runs a shell script as pid 1. Whatever it starts ends with it.
    pub fn script(&self, script: &str) -> Command {
        let mut command = self.command("unshare");
        command.args([
            "--pid",
            "--kill-child",
            "--mount-proc",
            "sh",
            "-ec",
            &format!("{PRELUDE}{script}"),
        ]);
        command.env("PATH", format!("{}/bin:/usr/bin:/bin", self.root.display()));
        anteroom_sandbox::in_private_network(&mut command);
        command
    }

    pub fn write_program(&self, path: &str, content: &str) -> String {
        let path = self.write(path, content);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path.display().to_string()
    }

    pub fn pid_in(&self, file: &str) -> u32 {
        self.read(file).unwrap().trim().parse().unwrap()
    }
}

impl Deref for Machine {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

/// The value of `key` in each object of a list.
pub fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[key].as_str().unwrap())
        .collect()
}

pub fn certificate(common_name: &str) -> String {
    let mut params = rcgen::CertificateParams::default();
    params
        .distinguished_name
        .push(rcgen::DnType::CommonName, common_name);
    params
        .self_signed(&rcgen::KeyPair::generate().unwrap())
        .unwrap()
        .pem()
}

/// Listens on 127.0.0.1:3128, then creates the file `listening`.
pub const LISTENER: &str = "import socket, time
server = socket.create_server(('127.0.0.1', 3128))
open('listening', 'w')
time.sleep(600)";
