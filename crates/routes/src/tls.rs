//! Whether a proxy could open a process's TLS unnoticed.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use anteroom_base::Escaped;
use anteroom_data::built_in;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};

use crate::sources::{self, Site};
use crate::system::Keychain;
use crate::{Gap, Role, Source, Value};

/// What a process trusts beyond its distribution's certificate authorities.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Trust {
    /// Whether anything below would let a proxy read HTTPS.
    pub interceptable: bool,
    pub variables: Vec<TrustVariable>,
    /// Names of tools' own settings that add roots or switch checks off.
    pub settings: Vec<String>,
    pub added_roots: Vec<AddedRoot>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TrustVariable {
    pub name: String,
    #[serde(flatten)]
    pub effect: Effect,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "effect", rename_all = "kebab-case")]
pub enum Effect {
    AddsRoots {
        subjects: Vec<String>,
    },
    /// Its file holds only what the distribution trusts anyway.
    AddsNothing,
    /// No certificate could be read where it points.
    Unknown,
    ChecksOff,
}

#[derive(Clone, Debug, Serialize)]
pub struct AddedRoot {
    pub subject: String,
    #[serde(serialize_with = "crate::as_shown")]
    pub path: PathBuf,
}

#[derive(Deserialize)]
struct Stores {
    distribution: Vec<String>,
    added: Vec<String>,
    bundles: Vec<String>,
}

impl Trust {
    pub(crate) fn at(
        site: &Site,
        keychain: io::Result<Keychain>,
        sources: &[Source],
        gaps: &mut Vec<Gap>,
    ) -> Self {
        let keychain = keychain
            .map_err(|cause| gaps.push(Gap::file("the keychain".as_ref(), cause)))
            .unwrap_or_default();
        let stores: Stores = built_in!("../data/trust-stores.toml");
        let mut roots_in = |templates: &[String]| {
            let mut roots = Vec::new();
            for path in templates.iter().flat_map(|template| site.files(template)) {
                match certificates(&path) {
                    Ok(found) => roots.extend(found.into_iter().map(|root| (root, path.clone()))),
                    Err(cause) => gaps.push(Gap::file(&path, cause)),
                }
            }
            roots
        };
        let mut usual: HashSet<_> = roots_in(&stores.distribution)
            .into_iter()
            .map(|(root, _)| root)
            .collect();
        let mut added = roots_in(&stores.added);
        if !usual.is_empty() {
            added.extend(roots_in(&stores.bundles));
        }
        usual.extend(keychain.usual);
        added.extend(keychain.added);
        let mut listed = HashSet::new();
        added.retain(|(root, _)| !usual.contains(root) && listed.insert(root.clone()));

        let weakening = sources
            .iter()
            .filter(|source| !source.variable && source.value.weakens_tls());
        let settings: Vec<_> = weakening
            .map(|source| format!("{} {}", source.consumer, source.name))
            .collect();
        let variables = variables(site, &usual);
        let by_variable = variables
            .iter()
            .any(|variable| variable.effect != Effect::AddsNothing);
        Self {
            interceptable: by_variable || !settings.is_empty() || !added.is_empty(),
            added_roots: added
                .into_iter()
                .map(|(root, path)| AddedRoot {
                    subject: subject(&root),
                    path,
                })
                .collect(),
            variables,
            settings,
        }
    }
}

fn variables(site: &Site, usual: &HashSet<Vec<u8>>) -> Vec<TrustVariable> {
    let effect_of = |role: Role, raw: &std::ffi::OsStr| {
        match Value::read(role, raw.as_encoded_bytes()) {
            Value::Unverified => return Some(Effect::ChecksOff),
            Value::Roots => {}
            _ => return None,
        }
        let paths = std::env::split_paths(raw).map(|path| site.outside(&site.cwd.join(path)));
        let files = paths.flat_map(|path| match path.read_dir() {
            Ok(folder) => folder.flatten().map(|entry| entry.path()).collect(),
            Err(_) => vec![path],
        });
        let roots: HashSet<_> = files
            .flat_map(|file| certificates(&file).unwrap_or_default())
            .collect();
        let mut subjects: Vec<_> = roots.difference(usual).map(|root| subject(root)).collect();
        subjects.sort();
        Some(match (roots.is_empty(), subjects.is_empty()) {
            (true, _) => Effect::Unknown,
            (false, true) => Effect::AddsNothing,
            (false, false) => Effect::AddsRoots { subjects },
        })
    };
    let judged = |(name, role, raw)| {
        Some(TrustVariable {
            effect: effect_of(role, raw)?,
            name: Escaped::path(name).to_string(),
        })
    };
    site.environment.routing().filter_map(judged).collect()
}

/// Returns each certificate of a PEM or DER file, in DER.
fn certificates(path: &Path) -> io::Result<Vec<Vec<u8>>> {
    let bytes = sources::read(path)?.unwrap_or_default();
    if x509_parser::parse_x509_certificate(&bytes).is_ok() {
        return Ok(vec![bytes]);
    }
    let pem = anteroom_base::without_bom(&bytes);
    Ok(CertificateDer::pem_slice_iter(pem)
        .flatten()
        .map(|root| root.to_vec())
        .collect())
}

fn subject(root: &[u8]) -> String {
    match x509_parser::parse_x509_certificate(root) {
        Ok((_, certificate)) => Escaped::new(&certificate.subject().to_string()).to_string(),
        Err(_) => "a certificate that does not parse".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn root(name: &str) -> Vec<u8> {
        let mut params = rcgen::CertificateParams::default();
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, name);
        params
            .self_signed(&rcgen::KeyPair::generate().unwrap())
            .unwrap()
            .der()
            .to_vec()
    }

    #[test]
    fn a_keychains_root_counts_unless_the_system_ships_it_and_an_unread_keychain_is_a_gap() {
        let empty = tempfile::tempdir().unwrap();
        let site = Site::new(
            empty.path().into(),
            "/home".into(),
            "/home".into(),
            Default::default(),
            None,
        );
        let public = root("Public Root");
        let mut gaps = Vec::new();
        let added =
            [public.clone(), root("Sly Root")].map(|root| (root, "the login keychain".into()));
        let trust = Trust::at(
            &site,
            Ok(Keychain {
                usual: vec![public],
                added: added.into(),
            }),
            &[],
            &mut gaps,
        );
        assert!(trust.interceptable && gaps.is_empty());
        assert_eq!(
            Vec::from_iter(trust.added_roots.iter().map(|root| &root.subject)),
            ["CN=Sly Root"]
        );

        Trust::at(
            &site,
            Err(io::ErrorKind::PermissionDenied.into()),
            &[],
            &mut gaps,
        );
        assert_eq!(gaps.len(), 1);
    }
}
