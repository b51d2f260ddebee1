//! `proxy probe`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::Command;
use std::time::Duration;

use anteroom_routes::probe::{self, CommandProbe, Ended, Lab, Network, Probed, Taken};
use anteroom_routes::{Environment, Scheme};
use anteroom_run::place::programs_here;
use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::matrix;
use crate::output::{self, JsonFlag, Outcome, STRONG, WARN};

#[derive(clap::Args)]
pub struct Args {
    /// Ask for this internal name: as things are, with its exception, and without any
    #[arg(long, value_name = "NAME[:PORT]", requires = "command")]
    host: Option<String>,
    /// The URL's scheme [default: http for a command, both for the matrix]
    #[arg(long, value_parser = PossibleValuesParser::new(["http", "https"])
        .map(|name| if name == "http" { Scheme::Http } else { Scheme::Https }))]
    scheme: Option<Scheme>,
    /// Limit the matrix to this client; may be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "command",
        value_parser = PossibleValuesParser::new(probe::client_names()))]
    client: Vec<String>,
    /// How long one command may take
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    timeout: u32,
    /// Pass the command's output to stderr
    #[arg(long, requires = "command")]
    show_output: bool,
    #[command(flatten)]
    format: JsonFlag,
    /// A command with {url} in an argument. Without one, every installed client is measured
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Result<Outcome> {
        let target = self
            .host
            .map(|host| host.parse())
            .transpose()
            .context("bad --host")?;
        let timeout = Duration::from_secs(self.timeout.into());
        // The link works even where the program's own folder is out of a namespace's reach.
        let program = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        let lab = Lab::start(|| {
            let mut helper = Command::new(&program);
            helper.args(["proxy", "probe-helper"]);
            // A command that the person names is theirs to choose. The table's clients are anteroom's choice.
            if self.command.is_empty() {
                helper.env("PATH", programs_here().search_path());
            }
            helper
        })?;
        if self.command.is_empty() {
            let schemes = self
                .scheme
                .map_or(vec![Scheme::Http, Scheme::Https], |scheme| vec![scheme]);
            return matrix::run(&self.client, &schemes, timeout, lab, self.format);
        }
        let scheme = self.scheme.unwrap_or(Scheme::Http);
        let probe = CommandProbe {
            command: self.command,
            scheme,
            target,
            timeout,
            show_output: self.show_output,
        };
        let probed = probe.run(&Environment::current(), lab)?;
        if self.format.json {
            output::print_json(&probed)?;
        } else {
            report(&mut output::stdout(), &probed)?;
        }
        Ok(Outcome::findings_if(probed.observed.route == Taken::None))
    }
}

fn report(out: &mut impl Write, probed: &Probed) -> io::Result<()> {
    let observed = &probed.observed;
    let url = format!("{}://{}", probed.scheme.name(), probed.host);
    let detail = match (observed.route, &observed.variable) {
        (Taken::None, _) => {
            format!("the command asked neither the origin nor a proxy variable for {url}")
        }
        (_, Some(variable)) => format!("the request for {url} went to the proxy in {variable}"),
        (_, None) => format!("the request for {url} went straight to the origin"),
    };
    writeln!(out, "{STRONG}{}{STRONG:#}: {detail}", name(observed.route))?;
    if let (Some(with), Some(without)) = (probed.with_exception, probed.without_exception) {
        writeln!(
            out,
            "  with {} as an exception: {}",
            probed.host,
            name(with)
        )?;
        writeln!(out, "  with no exception: {}", name(without))?;
    }
    if observed.both {
        writeln!(out, "  It then took the other route as well.")?;
    }
    for host in &observed.other_hosts {
        writeln!(out, "  It also asked the proxy for {host}.")?;
    }
    if observed.route == Taken::None {
        match observed.ended {
            Ended::Exited { status } => writeln!(
                out,
                "  It exited with {status}; --show-output shows what it said."
            )?,
            Ended::TimedOut => writeln!(out, "  It was stopped after --timeout.")?,
            Ended::Signalled | Ended::NotStarted { .. } => writeln!(out, "  A signal ended it.")?,
        }
        writeln!(
            out,
            "  A proxy in its own config is out of the probe's reach; `anteroom proxy audit` finds those."
        )?;
    } else if !probed
        .variables
        .iter()
        .any(|variable| variable.value.routes())
    {
        writeln!(out, "  No proxy variable is set.")?;
    } else if observed.route == Taken::Direct && probed.scheme == Scheme::Http {
        writeln!(
            out,
            "  HTTPS may go another way; `--scheme https` tests it."
        )?;
    }
    warn_if_shared(out, &probed.network)
}

pub fn warn_if_shared(out: &mut impl Write, network: &Network) -> io::Result<()> {
    let Network::Shared { refusal } = network else {
        return Ok(());
    };
    writeln!(
        out,
        "{WARN}The kernel refused a private network ({refusal}).{WARN:#} Only loopback was asked for, which \
         some clients exempt, and nothing kept a client from other hosts."
    )
}

fn name(route: Taken) -> &'static str {
    match route {
        Taken::Proxy => "proxy",
        Taken::Direct => "direct",
        Taken::None => "none",
    }
}
