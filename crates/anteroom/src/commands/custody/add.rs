//! The flags of `anteroom vault add`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anteroom_base::{Dirs, Escaped, Secret};
use anteroom_broker::{BadCredential, Binding, Description, Kind, Name, input, known_host_keys};
use anteroom_policy::network::{Endpoint, HostRule};
use anteroom_run::place::programs_here;
use anyhow::{Context, Result, bail, ensure};

#[derive(clap::Args)]
pub struct Add {
    name: Name,
    /// A host that it may be sent to; can be repeated
    #[arg(long, required = true, value_name = "H[:P]", value_delimiter = ',')]
    host: Vec<HostRule>,
    /// How it authenticates [default: bearer, or what the other flags imply]
    #[arg(long)]
    kind: Option<KindFlag>,
    /// Only for this method; can be repeated
    #[arg(long, value_delimiter = ',')]
    method: Vec<String>,
    /// Only for this path and those below it; can be repeated
    #[arg(long, value_name = "PREFIX")]
    path: Vec<String>,
    /// Ask on every use, showing the exact action
    #[arg(long)]
    ask_every_use: bool,
    /// Store no value, but this command that prints it
    #[arg(long, value_name = "SHELL")]
    pub command: Option<String>,
    /// Give runs a placeholder in this variable, for tools that want one; can be repeated
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// The user, for basic and ssh
    #[arg(long)]
    user: Option<String>,
    /// The header that carries the value, such as X-Api-Key
    #[arg(long, value_name = "NAME")]
    header: Option<String>,
    /// The region, for aws-sigv4
    #[arg(long)]
    region: Option<String>,
    /// The service's signing name, such as s3, for aws-sigv4
    #[arg(long)]
    service: Option<String>,
    /// The SSH server's public key, as "TYPE BASE64"; can be repeated
    #[arg(long, value_name = "KEY")]
    host_key: Vec<String>,
    /// Pin the SSH server's keys from this file [default: ~/.ssh/known_hosts]
    #[arg(long, value_name = "FILE", conflicts_with = "host_key")]
    known_hosts: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum KindFlag {
    Bearer,
    Basic,
    Header,
    #[value(alias = "sigv4")]
    AwsSigv4,
    Ssh,
}

impl Add {
    pub fn description(&self, dirs: &Dirs) -> Result<Description> {
        let description = Description {
            name: self.name.clone(),
            kind: self.kind(dirs)?,
            binding: Binding {
                hosts: self.host.clone(),
                methods: self.method.clone(),
                paths: self.path.clone(),
            },
            ask_every_use: self.ask_every_use,
            fetched: self.command.is_some(),
            variables: self.env.clone(),
        };
        Ok(description.checked()?)
    }

    fn kind(&self, dirs: &Dirs) -> Result<Kind> {
        let given: [(&str, bool, &[KindFlag]); 4] = [
            ("--header", self.header.is_some(), &[KindFlag::Header]),
            (
                "--region or --service",
                self.region.is_some() || self.service.is_some(),
                &[KindFlag::AwsSigv4],
            ),
            (
                "--host-key or --known-hosts",
                !self.host_key.is_empty() || self.known_hosts.is_some(),
                &[KindFlag::Ssh],
            ),
            (
                "--user",
                self.user.is_some(),
                &[KindFlag::Basic, KindFlag::Ssh],
            ),
        ];
        let given = given.into_iter().filter(|(_, is_given, _)| *is_given);
        let kind = self
            .kind
            .or(given.clone().map(|(_, _, kinds)| kinds[0]).next())
            .unwrap_or(KindFlag::Bearer);
        if let Some((flag, ..)) = given.clone().find(|(_, _, kinds)| !kinds.contains(&kind)) {
            bail!("{flag} does not go with this kind of credential");
        }
        let needed = |value: &Option<String>, flag: &str| {
            let value = value
                .as_deref()
                .map(str::trim)
                .filter(|value| !value.is_empty());
            value
                .map(String::from)
                .with_context(|| format!("this kind of credential needs {flag}"))
        };
        Ok(match kind {
            KindFlag::Bearer => Kind::Bearer,
            KindFlag::Basic => Kind::Basic {
                user: self.user.clone(),
            },
            KindFlag::Header => Kind::Header {
                header: needed(&self.header, "--header")?,
            },
            KindFlag::AwsSigv4 => Kind::AwsSigv4 {
                region: needed(&self.region, "--region")?,
                service: needed(&self.service, "--service")?,
            },
            KindFlag::Ssh => Kind::Ssh {
                user: needed(&self.user, "--user")?,
                host_keys: self.host_keys(dirs)?,
            },
        })
    }

    fn host_keys(&self, dirs: &Dirs) -> Result<Vec<String>> {
        if !self.host_key.is_empty() {
            return Ok(self.host_key.iter().map(|key| key.trim().into()).collect());
        }
        let endpoint = Endpoint {
            host: self.host[0]
                .pattern
                .exact()
                .ok_or(BadCredential::SshBinding)?
                .clone(),
            port: self.host[0].port.unwrap_or(anteroom_broker::SSH_PORT),
        };
        let file = self
            .known_hosts
            .clone()
            .unwrap_or_else(|| dirs.home.join(".ssh/known_hosts"));
        let keys = known_host_keys(&programs_here(), &file, &endpoint)?;
        let file = Escaped::path(&file);
        ensure!(
            !keys.is_empty(),
            "{file} has no key for {endpoint}; connect once with ssh, or give --host-key"
        );
        Ok(keys)
    }
}

/// The command, or else the value from stdin.
pub fn value(name: &Name, command: Option<String>) -> Result<Secret> {
    let value = match command {
        Some(command) => Ok(Secret::new(command)),
        None if io::stdin().is_terminal() => input::ask(&format!("Value of {name}: ")),
        None => input::read(io::stdin()),
    };
    value.with_context(|| format!("cannot take {name} from stdin"))
}
