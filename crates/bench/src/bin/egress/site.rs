//! The servers: nginx with TLS, which answers only the real token, and tinyproxy.

use std::convert::Infallible;
use std::fs::File;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, thread};

use anteroom_testkit::{World, fake_secret, wait_for};
use anyhow::{Context, Result, ensure};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::{LARGE, load};

pub const HOST: &str = "bench.test";
pub const TINYPROXY: &str = "http://127.0.0.1:3128";

pub struct Site {
    pub world: World,
    pub token: String,
    pub authority: PathBuf,
    pub scale: u64,
}

/// Runs this program again in namespaces with no way out, whose end is the end of every server.
/// The host's address is answered there, and is a public one because srt refuses any other.
pub fn isolate(arguments: &[String]) -> Result<()> {
    let hosts = tempfile::NamedTempFile::new()?;
    std::fs::write(&hosts, format!("127.0.0.1 localhost\n1.2.3.4 {HOST}\n"))?;
    let enter = r#"PATH=$PATH:/usr/sbin:/sbin
        ip link set lo up
        ip route add local 1.2.3.4 dev lo src 127.0.0.1
        mount --no-mtab --bind "$0" /etc/hosts
        "$@""#;
    let mut command = Command::new("unshare");
    command.args([
        "--map-root-user",
        "--net",
        "--mount-proc",
        "--pid",
        "--kill-child",
        "sh",
        "-ec",
        enter,
    ]);
    ensure!(
        command
            .arg(hosts.path())
            .arg(env::current_exe()?)
            .args(arguments)
            .status()?
            .success(),
        "it failed"
    );
    Ok(())
}

impl Site {
    pub fn start(scale: u64) -> Result<Self> {
        let world =
            World::new(env::var_os("ANTEROOM_BIN").context("run this through scripts/bench")?);
        let save = |name: &str, content: String| world.write(world.root.join(name), content);
        let token = fake_secret();

        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "benchmark authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let (issuer, key) = (
            CertifiedIssuer::self_signed(params, KeyPair::generate()?)?,
            KeyPair::generate()?,
        );
        let certificate = CertificateParams::new([HOST.to_owned()])?.signed_by(&key, &issuer)?;
        save("server.pem", certificate.pem() + &key.serialize_pem());
        File::create(world.root.join("large"))?.set_len(LARGE * scale)?;

        let nginx = include_str!("nginx.conf").replace("@ROOT@", &world.root.to_string_lossy());
        let nginx = save("nginx.conf", nginx.replace("@TOKEN@", &token));
        serve(
            443,
            world
                .command("nginx")
                .args(["-e", "stderr", "-c"])
                .arg(nginx),
        )?;
        let tinyproxy = save(
            "tinyproxy.conf",
            "Port 3128\nListen 127.0.0.1\nMaxClients 1000\nLogLevel Critical\n".into(),
        );
        serve(
            3128,
            world.command("tinyproxy").args(["-d", "-c"]).arg(tinyproxy),
        )?;
        thread::spawn(|| load::block_on(count_uploads()));
        Ok(Self {
            authority: save("ca.pem", issuer.pem()),
            world,
            token,
            scale,
        })
    }
}

fn serve(port: u16, command: &mut Command) -> Result<()> {
    command
        .stdout(Stdio::null())
        .spawn()
        .with_context(|| format!("cannot start {command:?}"))?;
    wait_for("a server to listen", || {
        TcpStream::connect(("127.0.0.1", port)).ok()
    });
    Ok(())
}

/// Behind nginx, which would answer an upload without reading it.
async fn count_uploads() -> Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
    let count = async |request: Request<Incoming>| {
        let length = load::length_of(request.into_body())
            .await
            .unwrap_or_default();
        Ok::<_, Infallible>(Response::new(Full::<bytes::Bytes>::from(
            length.to_string(),
        )))
    };
    loop {
        let stream = TokioIo::new(listener.accept().await?.0);
        hyper::server::conn::http1::Builder::new()
            .serve_connection(stream, service_fn(count))
            .await?;
    }
}
