//! HTTPS through a run: injection against srt, a plain tunnel against tinyproxy, and a 1 GiB body.
//!
//! Everything runs in a network namespace of its own. This program is also the client (`load.rs`).

mod load;
mod site;

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use anteroom_bench::{median, peak_mib, row};
use anteroom_testkit::tool;
use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::site::{HOST, Site};

const ROUNDS: usize = 7;
const CONNECTIONS: u64 = 16;
const LARGE: u64 = 1 << 30;

#[derive(Clone, Copy)]
enum Way {
    Direct,
    Tunnel,
    Tinyproxy,
    Injection,
    Srt,
}

struct Figures {
    per_second: f64,
    /// The median, with one connection.
    latency_ms: f64,
}

/// Usage: `egress [tunnel|injection|stream] [--scale N]`.
fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let scale = anteroom_bench::scale()? as u64;
    let wanted = anteroom_bench::wanted(["tunnel", "injection", "stream"]);
    match arguments.first().map(String::as_str) {
        Some("load") => load::requests(CONNECTIONS * scale),
        Some("transfer") => load::stream(LARGE * scale),
        Some("isolated") => {
            let site = Site::start(scale)?;
            let measures = [tunnel, injection, stream];
            wanted
                .into_iter()
                .zip(measures)
                .filter(|(wanted, _)| *wanted)
                .try_for_each(|(_, measure)| measure(&site))
        }
        _ => site::isolate(&[&["isolated".into()], &arguments[..]].concat()),
    }
}

fn tunnel(site: &Site) -> Result<()> {
    let [own, peer] = compare(site, [Way::Tunnel, Way::Tinyproxy])?;
    let what = format!("tunnel, {} connections", CONNECTIONS * site.scale);
    row(
        &what,
        &rates(&own, "tinyproxy", &peer),
        "1x or more",
        own.per_second >= peer.per_second,
    );
    println!(
        "added latency of a tunnel: {:+.3} ms, tinyproxy {:+.3} ms",
        own.latency_ms, peer.latency_ms
    );
    Ok(())
}

fn injection(site: &Site) -> Result<()> {
    let [own, peer] = compare(site, [Way::Injection, Way::Srt])?;
    let what = format!("injection, {} connections", CONNECTIONS * site.scale);
    row(
        &what,
        &rates(&own, "srt", &peer),
        "3x or more",
        own.per_second >= 3.0 * peer.per_second,
    );
    let latencies = format!("{:+.3} ms, srt {:+.3} ms", own.latency_ms, peer.latency_ms);
    row(
        "injection, added latency",
        &latencies,
        "less than srt",
        own.latency_ms < peer.latency_ms,
    );
    println!(
        "one synced append on the journal's disk: {:.3} ms",
        sync_ms(site)?
    );
    Ok(())
}

/// The latency of each is what it adds to a direct connection's.
fn compare(site: &Site, [own, peer]: [Way; 2]) -> Result<[Figures; 2]> {
    let ways = [Way::Direct, own, peer];
    let mut samples = ways.map(|_| Vec::new());
    // They take turns, so that noise hits all alike.
    for _ in 0..ROUNDS {
        for (way, samples) in ways.iter().zip(&mut samples) {
            samples.push(measure(client(site, *way, "load")?)?);
        }
    }
    let [direct, own, peer] = samples.map(|samples| Figures {
        per_second: median(samples.iter().map(|it| it.per_second)),
        latency_ms: median(samples.iter().map(|it| it.latency_ms)),
    });
    println!(
        "direct: {:.0} requests/s, {:.3} ms",
        direct.per_second, direct.latency_ms
    );
    Ok([own, peer].map(|it| Figures {
        latency_ms: it.latency_ms - direct.latency_ms,
        ..it
    }))
}

fn rates(own: &Figures, name: &str, peer: &Figures) -> String {
    let (own, peer) = (own.per_second, peer.per_second);
    format!("{own:.0}/s, {name} {peer:.0}/s: {:.2}x", own / peer)
}

/// Every injected request waits for one, which no tuning of the broker can take away.
fn sync_ms(site: &Site) -> Result<f64> {
    let mut file = fs::File::create(site.world.state().join("probe"))?;
    let once = |_| {
        let started = Instant::now();
        file.write_all(&[b'x'; 600])
            .and_then(|()| file.sync_data())
            .map(|()| started.elapsed())
    };
    Ok(median((0..500).map(once).collect::<Result<Vec<_>, _>>()?).as_secs_f64() * 1e3)
}

fn client(site: &Site, way: Way, task: &str) -> Result<Command> {
    let Site {
        world,
        token,
        authority,
        ..
    } = site;
    // In the workspace, where each sandbox can see it.
    let program = world.workspace.join("client");
    if !program.exists() {
        fs::copy(env::current_exe()?, &program)?;
    }
    let mut command = match way {
        Way::Direct | Way::Tinyproxy => world.command("env"),
        Way::Tunnel => world.anteroom(&["run", "--allow-host", HOST, "--allow-env", "TOKEN", "--"]),
        Way::Injection => world.anteroom(&["run", "--secret", &format!("TOKEN@{HOST}"), "--"]),
        Way::Srt => {
            let settings = json!({
                "network": {"allowedDomains": [HOST], "deniedDomains": [], "tlsTerminate": {}},
                "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []},
                "credentials": {"envVars": [{"name": "TOKEN", "mode": "mask", "injectHosts": [HOST]}]},
            });
            let mut srt = world.command(tool("node22/bin/node"));
            srt.arg(tool("srt/node_modules/.bin/srt")).arg("--settings");
            srt.arg(world.write(world.root.join("srt.json"), settings.to_string()));
            srt.env("NODE_EXTRA_CA_CERTS", authority);
            srt
        }
    };
    if let Way::Tinyproxy = way {
        command.env("HTTPS_PROXY", site::TINYPROXY);
    }
    command
        .arg(program)
        .args([task, "--scale", &site.scale.to_string()]);
    command.env("TOKEN", token).env("SSL_CERT_FILE", authority);
    Ok(command)
}

fn measure(mut client: Command) -> Result<Figures> {
    let output = client.output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let [per_second, latency_ms] = serde_json::from_slice(&output.stdout)?;
    Ok(Figures {
        per_second,
        latency_ms,
    })
}

fn stream(site: &Site) -> Result<()> {
    let mut run = client(site, Way::Injection, "transfer")?;
    let mut run = run
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let speeds = BufReader::new(run.stdout.take().context("no pipe")?)
        .lines()
        .next();
    let peak = peak_mib(run.id());
    let output = run.wait_with_output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let (peak, speeds) = (peak?, speeds.context("the client said nothing")??);
    let what = format!("supervisor, {} GiB down and up, injecting", site.scale);
    row(
        &what,
        &format!("{peak:.1} MiB ({speeds})"),
        "under 50 MiB",
        peak < 50.0,
    );
    Ok(())
}
