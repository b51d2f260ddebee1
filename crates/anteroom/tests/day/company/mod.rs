//! A company's network and a person's machine within it, all on the test's own loopback.

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anteroom_testkit::{Finish, World, fake_secret, tool, wait_for};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

const HOSTS: [&str; 5] = [
    "packages.test",
    "forge.test",
    "handbook.test",
    "tracker.test",
    "api.anthropic.com",
];
const TOKENS: [&str; 12] = [
    "npm", "python", "cargo", "gh", "git", "handbook", "tracker", "desk", "model", "refresh",
    "database", "payments",
];

pub struct Company {
    /// What its servers keep. No run can see it.
    pub folder: PathBuf,
    pub tokens: BTreeMap<&'static str, String>,
    /// The person's shell has these.
    pub variables: Vec<(&'static str, String)>,
    servers: Vec<Child>,
}

impl Company {
    pub fn open(world: &World) -> Self {
        let folder = world.root.join("company");
        let path = |name: &str| folder.join(name).display().to_string();
        let tools = [
            "claude/node_modules/.bin",
            "uv/bin/uv",
            "rustup/rustup/toolchains/tested/bin",
        ]
        .map(tool);
        world.sh(&format!(
            "mkdir -p ~/.local/bin; ln -s {} ~/.local/bin/",
            tools[1].display()
        ));
        let own = [
            world.binary.parent().unwrap(),
            &world.home.join(".local/bin"),
            &tools[0],
            &tools[2],
        ]
        .map(|it| it.display().to_string());
        let variables = vec![
            (
                "PATH",
                format!("{}:/usr/local/bin:/usr/bin:/bin", own.join(":")),
            ),
            ("https_proxy", "http://127.0.0.1:3128".into()),
            ("NODE_EXTRA_CA_CERTS", path("ca.pem")),
            ("GIT_SSL_CAINFO", path("ca.pem")),
            ("SSH_AUTH_SOCK", path("agent")),
        ];
        let tokens = TOKENS.map(|name| (name, fake_secret())).into();
        let mut company = Self {
            folder,
            tokens,
            variables,
            servers: Vec::new(),
        };
        company.start_proxy(world);
        company.start_database(world);
        company.serve(world.command("ssh-agent").args(["-D", "-a", "agent"]));
        wait_for("ssh-agent", || {
            company.folder.join("agent").exists().then_some(())
        });

        let mut person = world.command("sh");
        person
            .args(["-ec", include_str!("person.sh")])
            .envs(company.variables.clone())
            .envs(&company.tokens);
        person
            .env("SERVER", crate::install_server(world))
            .finish()
            .ok();
        company
    }

    fn start_proxy(&mut self, world: &World) {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "company authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let (key, params) = (
            KeyPair::generate().unwrap(),
            CertificateParams::new(HOSTS.map(String::from)).unwrap(),
        );
        world.write(self.folder.join("ca.pem"), authority.pem());
        world.write(
            self.folder.join("proxy.pem"),
            params.signed_by(&key, &authority).unwrap().pem() + &key.serialize_pem(),
        );
        world.write(
            self.folder.join("tokens.json"),
            json!(self.tokens).to_string(),
        );

        let mut publish = world.command("python3");
        publish
            .args(["-c", include_str!("publish.py")])
            .arg(tool("husky-files/node_modules/husky"));
        publish.current_dir(&self.folder).finish().ok();
        world.sh(&format!(
            "git init -q --bare {}/forge/acme/shop.git",
            self.folder.display()
        ));
        self.serve(
            world
                .command("node")
                .args(["-e", include_str!("proxy.js")])
                .env("NODE_PATH", tool("mcp-sdk/node_modules")),
        );
        wait_for("the proxy", || TcpStream::connect("127.0.0.1:3128").ok());
    }

    /// PostgreSQL refuses to run as root, so it is someone else in a namespace of its own.
    fn start_database(&mut self, world: &World) {
        world.write(self.folder.join("password"), &self.tokens["database"]);
        let script = "cd $(ls -d /usr/lib/postgresql/*/bin | tail -1)
            ./initdb -D $OLDPWD/db -U shop --pwfile $OLDPWD/password -A scram-sha-256 --no-sync >/dev/null
            exec ./postgres -D $OLDPWD/db -k '' -c fsync=off -c log_min_messages=fatal";
        self.serve(world.command("unshare").args([
            "--map-user=1000",
            "--map-group=1000",
            "sh",
            "-ec",
            script,
        ]));
        wait_for("PostgreSQL", || {
            (world
                .command("pg_isready")
                .args(["-h", "localhost"])
                .finish()
                .code
                == Some(0))
            .then_some(())
        });
    }

    fn serve(&mut self, command: &mut Command) {
        command
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(Stdio::null());
        self.servers.push(command.spawn().unwrap());
    }
}

impl Drop for Company {
    fn drop(&mut self) {
        for server in &mut self.servers {
            let _ = kill_process(Pid::from_child(server), Signal::INT).map(|()| server.wait());
        }
    }
}
