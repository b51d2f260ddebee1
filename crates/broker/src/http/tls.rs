//! TLS to a server, verified against the platform's trust store.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::{env, fs, io};

use anteroom_base::{FileError, OnPath, without_bom};
use anteroom_policy::network::Endpoint;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use tokio_rustls::TlsConnector;

use super::{Connection, Protocols};
use crate::{Dialed, Error};

/// The certificate authorities that the supervisor trusts: the platform's, and the config's `ca_file`.
pub struct Authorities {
    approved: Vec<CertificateDer<'static>>,
    /// It is built on first use, because the platform's store is slow to read and many runs never need it.
    client: OnceLock<Arc<ClientConfig>>,
}

impl Authorities {
    /// Fails if `ca_file` cannot be read, or holds no authority.
    pub fn new(ca_file: Option<&Path>) -> Result<Self, Error> {
        let mut approved = Vec::new();
        if let Some(path) = ca_file {
            approved = certificates_in(path)?;
            if RootCertStore::empty()
                .add_parsable_certificates(approved.clone())
                .0
                == 0
            {
                return Err(Error::NoAuthority(path.to_owned()));
            }
        }
        Ok(Self {
            approved,
            client: OnceLock::new(),
        })
    }

    /// Returns a TLS client that verifies servers against these authorities.
    pub fn connector(&self) -> TlsConnector {
        let client = self.client.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(
                platform_roots().into_iter().chain(self.approved.clone()),
            );
            let builder = ClientConfig::builder_with_provider(tls_provider())
                .with_safe_default_protocol_versions();
            builder
                .expect("ring supports the defaults")
                .with_root_certificates(roots)
                .with_no_client_auth()
                .into()
        });
        client.clone().into()
    }
}

/// Returns the certificates of a PEM file. Whatever else it holds, such as a key, is left out.
pub fn certificates_in(path: &Path) -> Result<Vec<CertificateDer<'static>>, FileError> {
    let pem = fs::read(path).on_path("read certificates from", path)?;
    Ok(CertificateDer::pem_slice_iter(without_bom(&pem))
        .flatten()
        .collect())
}

/// Returns the platform's authorities. As in OpenSSL, `SSL_CERT_FILE` replaces the
/// system's bundle and leaves its folder of certificates.
fn platform_roots() -> Vec<CertificateDer<'static>> {
    let mut roots = rustls_native_certs::load_native_certs().certs;
    if env::var_os("SSL_CERT_FILE").is_some() && env::var_os("SSL_CERT_DIR").is_none() {
        for folder in openssl_probe::candidate_cert_dirs() {
            roots.extend(rustls_native_certs::load_certs_from_paths(None, Some(folder)).certs);
        }
    }
    roots
}

#[expect(
    deprecated,
    reason = "ring, the project's one TLS library, lacks post-quantum key exchange"
)]
pub fn tls_provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub(super) async fn secure(
    dialed: Dialed,
    authorities: &Authorities,
    endpoint: &Endpoint,
    protocols: Protocols,
) -> io::Result<Connection> {
    let offered = if protocols == Protocols::Any {
        vec![b"h2".into(), b"http/1.1".into()]
    } else {
        Vec::new()
    };
    let name = ServerName::try_from(endpoint.host.bare()).map_err(io::Error::other)?;
    let connector = authorities.connector();
    let tls = connector
        .with_alpn(offered)
        .connect(name.clone(), dialed.io)
        .await
        .map_err(with_remedy)?;
    if dialed.public_roots_only && !is_public(tls.get_ref().1, &name) {
        return Err(io::Error::other(format!(
            "the certificate of {0} is not from a public authority, so the proxy may be opening TLS; approve \
             that with `proxy_tls_interception = \"approved\"` under [network], or list {0} in `proxy_exceptions`",
            endpoint.host
        )));
    }
    let http2 = tls.get_ref().1.alpn_protocol() == Some(b"h2");
    Ok(Connection::new(Box::new(tls), http2))
}

fn is_public(tls: &ClientConnection, name: &ServerName) -> bool {
    let Some([server, intermediates @ ..]) = tls.peer_certificates() else {
        return false;
    };
    let roots = RootCertStore {
        roots: webpki_roots::TLS_SERVER_ROOTS.into(),
    };
    let verifier =
        WebPkiServerVerifier::builder_with_provider(roots.into(), tls_provider()).build();
    verifier.is_ok_and(|verifier| {
        verifier
            .verify_server_cert(server, intermediates, name, &[], UnixTime::now())
            .is_ok()
    })
}

fn with_remedy(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => io::Error::other(format!(
            "{error}; name a private authority's certificate in `ca_file`, under [network] in the config"
        )),
        _ => error,
    }
}
