//! macOS: the roots that Apple ships, and those that an administrator or the user has trusted.

use std::io;

use security_framework::trust_settings::{Domain, TrustSettings, TrustSettingsForCertificate};

use super::Keychain;

pub fn keychain() -> io::Result<Keychain> {
    let mut added = Vec::new();
    for (domain, place) in [
        (Domain::Admin, "the system keychain"),
        (Domain::User, "the login keychain"),
    ] {
        added.extend(
            trusted(domain)?
                .into_iter()
                .map(|root| (root, place.into())),
        );
    }
    Ok(Keychain {
        usual: trusted(Domain::System)?,
        added,
    })
}

/// Returns the trusted certificates of a domain. A certificate that is listed with no verdict of its
/// own is trusted.
fn trusted(domain: Domain) -> io::Result<Vec<Vec<u8>>> {
    let settings = TrustSettings::new(domain);
    let is_denied = |root: &_| {
        matches!(
            settings.tls_trust_settings_for_certificate(root),
            Ok(Some(TrustSettingsForCertificate::Deny))
        )
    };
    let listed = settings.iter().map_err(io::Error::other)?;
    Ok(listed
        .filter(|root| !is_denied(root))
        .map(|root| root.to_der())
        .collect())
}
