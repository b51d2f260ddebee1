use std::net::TcpListener;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::{Rig, Server};

/// nginx with TLS and HTTP/2, and the routes of `nginx.conf`.
pub struct Nginx {
    /// `localhost:PORT`.
    pub host: String,
    /// Where `/slow` waits for ever.
    pub silent: TcpListener,
    log: String,
    _server: Server,
}

impl Nginx {
    pub fn start(rig: &Rig) -> Self {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "test authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let (names, key) = (
            ["localhost".into(), "127.0.0.1".into()],
            KeyPair::generate().unwrap(),
        );
        let certificate = CertificateParams::new(names)
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap();
        rig.world.write(rig.path("ca.pem"), authority.pem());
        rig.world.write(
            rig.path("server.pem"),
            certificate.pem() + &key.serialize_pem(),
        );

        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let (server, port) = Server::start(|port| {
            let config = include_str!("nginx.conf")
                .replace("@ROOT@", &rig.path(""))
                .replace("@PORT@", &port.to_string())
                .replace("@SILENT@", &silent.local_addr().unwrap().to_string())
                .replace("@TOKEN@", &rig.token)
                .replace(
                    "@BASE64@",
                    &BASE64_STANDARD.encode(format!("me:{}", rig.token)),
                );
            let mut nginx = rig.world.command("nginx");
            nginx
                .args(["-e", &rig.path("nginx.log"), "-c"])
                .arg(rig.world.write(rig.path("nginx.conf"), config));
            nginx
        });
        Self {
            host: format!("localhost:{port}"),
            silent,
            log: rig.path("access.log"),
            _server: server,
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.host)
    }

    /// Method, path and authentication of each request, a line each, once there are `count`.
    pub fn seen(&self, count: usize) -> Vec<String> {
        anteroom_testkit::wait_for("nginx's log", || {
            let lines: Vec<_> = std::fs::read_to_string(&self.log)
                .unwrap()
                .lines()
                .map(String::from)
                .collect();
            (lines.len() >= count).then_some(lines)
        })
    }
}
