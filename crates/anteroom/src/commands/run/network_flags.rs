//! The network's arguments of `anteroom run`.

use anteroom_policy::network::{HostRule, Interception, Mode, NetworkSection, Port, Route};
use anyhow::{Context, Result};

#[derive(clap::Args)]
pub struct NetworkFlags {
    /// Allow this host, or *.suffix; without a port, on 80 and 443
    #[arg(long, value_name = "H[:P]")]
    allow_host: Vec<String>,
    /// Let the run reach this port of this machine's loopback
    #[arg(long, value_name = "N")]
    allow_port: Vec<Port>,
    /// Let this machine reach this port of the run's loopback
    #[arg(long, value_name = "N")]
    expose: Vec<Port>,
    /// Keep this variable outside, and add its value to the run's HTTPS requests to this host
    #[arg(long, value_name = "NAME@H[:P]")]
    pub secret: Vec<String>,
    /// `open` allows any public host, on 80, 443 and the ports that rules name
    #[arg(long, value_name = "allowlist|open")]
    network: Option<Mode>,
    // Text, because clap's own message for a bad value would repeat its password.
    /// The route: through this proxy, or direct
    #[arg(long, value_name = "URL|none")]
    proxy: Option<String>,
    /// Say who runs the proxy, and so let credentials pass through it
    #[arg(long, value_name = "NAME")]
    proxy_owner: Option<String>,
    /// Let that proxy open the TLS that carries a credential
    #[arg(long)]
    proxy_tls_interception: bool,
}

impl NetworkFlags {
    pub fn section(&self) -> Result<NetworkSection> {
        Ok(NetworkSection {
            mode: self.network,
            allow_hosts: HostRule::from_arguments(&self.allow_host).context("--allow-host")?,
            allow_ports: self.allow_port.clone(),
            expose: self.expose.clone(),
            proxy: self.proxy.as_deref().map(str::parse::<Route>).transpose().context("--proxy")?,
            proxy_owner: self.proxy_owner.clone(),
            proxy_tls_interception: self.proxy_tls_interception.then_some(Interception::Approved),
            ..NetworkSection::default()
        })
    }
}
