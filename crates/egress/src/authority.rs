//! The run's own certificate authority. Its key never leaves this process's memory, and its
//! certificate is valid only for the hosts that have a credential.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anteroom_broker::tls_provider;
use anteroom_policy::network::{Host, HostPattern, HostRule};
use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    NameConstraints,
};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

use crate::lock;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// A wildcard binding lets the run ask for any number of certificates.
const MAX_CACHED: usize = 256;

pub(crate) struct Authority {
    pub certificate: CertificateDer<'static>,
    issuer: Issuer<'static, KeyPair>,
    servers: Mutex<HashMap<Host, Arc<ServerConfig>>>,
}

impl Authority {
    pub fn new(hosts: &[HostRule]) -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate()?;
        let mut params = named(CertificateParams::default(), "anteroom run authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        params.name_constraints = Some(constraints(hosts));
        let certificate = params.self_signed(&key)?.into();
        Ok(Self {
            certificate,
            issuer: Issuer::new(params, key),
            servers: Mutex::default(),
        })
    }

    /// Returns what a server needs in order to answer as `host`.
    pub fn server(&self, host: &Host) -> io::Result<Arc<ServerConfig>> {
        let mut servers = lock(&self.servers);
        if let Some(server) = servers.get(host) {
            return Ok(server.clone());
        }
        if servers.len() >= MAX_CACHED {
            servers.clear();
        }
        let (certificate, key) = self.issue(host).map_err(io::Error::other)?;
        let mut server = ServerConfig::builder_with_provider(tls_provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder
                    .with_no_client_auth()
                    .with_single_cert(vec![certificate], key.into())
            })
            .map_err(io::Error::other)?;
        server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
        Ok(servers.entry(host.clone()).or_insert(server.into()).clone())
    }

    fn issue(
        &self,
        host: &Host,
    ) -> Result<(CertificateDer<'static>, PrivatePkcs8KeyDer<'static>), rcgen::Error> {
        let key = KeyPair::generate()?;
        let mut params = named(CertificateParams::new([host.bare()])?, "anteroom broker");
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        Ok((
            params.signed_by(&key, &self.issuer)?.into(),
            key.serialize_der().into(),
        ))
    }
}

fn named(mut params: CertificateParams, name: &str) -> CertificateParams {
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = (SystemTime::now() - DAY).into();
    params.not_after = (SystemTime::now() + 365 * DAY).into();
    params
}

/// Limits the authority to `hosts`. A kind of name that the constraints do not mention is
/// unconstrained, so both kinds always appear.
fn constraints(hosts: &[HostRule]) -> NameConstraints {
    let subtree = |rule: &HostRule| match &rule.pattern {
        HostPattern::Exact(Host::Name(name)) | HostPattern::Below(name) => {
            GeneralSubtree::DnsName(name.to_string())
        }
        HostPattern::Exact(Host::Address(address)) => {
            let bits = if address.is_ipv4() { 32 } else { 128 };
            GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(*address, bits))
        }
    };
    // Neither of these can be a server's.
    let nothing = [
        GeneralSubtree::DnsName("invalid".into()),
        GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(
            Ipv4Addr::UNSPECIFIED.into(),
            32,
        )),
        GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(
            Ipv6Addr::UNSPECIFIED.into(),
            128,
        )),
    ];
    NameConstraints {
        permitted_subtrees: hosts.iter().map(subtree).chain(nothing).collect(),
        excluded_subtrees: Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use rustls::RootCertStore;
    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::UnixTime;

    use super::*;

    fn is_believed(bound: &[&str], host: &str) -> bool {
        let authority = Authority::new(
            &bound
                .iter()
                .map(|rule| rule.parse().unwrap())
                .collect::<Vec<_>>(),
        )
        .unwrap();
        let (certificate, _) = authority.issue(&host.parse().unwrap()).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(authority.certificate).unwrap();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), tls_provider())
            .build()
            .unwrap();
        verifier
            .verify_server_cert(
                &certificate,
                &[],
                &host.try_into().unwrap(),
                &[],
                UnixTime::now(),
            )
            .is_ok()
    }

    #[test]
    fn the_authority_is_believed_for_bound_hosts_and_for_no_other() {
        assert!(is_believed(&["a.example", "*.b.example"], "a.example"));
        assert!(is_believed(&["a.example", "*.b.example"], "x.b.example"));
        assert!(is_believed(&["10.0.0.1:8443"], "10.0.0.1"));
        assert!(!is_believed(&["a.example"], "c.example"));
        assert!(!is_believed(&["a.example"], "10.0.0.1"));
        assert!(!is_believed(&["10.0.0.1:8443"], "a.example"));
        assert!(!is_believed(&["10.0.0.1:8443"], "10.0.0.2"));
    }
}
