//! Making the clients inside trust the run's authority and `ca_file`, beside whatever they trusted before.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anteroom_base::OnPath;
use anteroom_egress::Injection;
use anteroom_sandbox::Source;
use anyhow::Result;

use crate::Draft;
use crate::Plan;

/// Each names a PEM file of authorities to some family of clients.
const VARIABLES: [&str; 12] = [
    "SSL_CERT_FILE",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CODEX_CA_CERTIFICATE",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
];

/// Where distributions keep the bundle, for clients that read no variable.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

const BUNDLE: &str = "authorities.pem";
const REASON: &str = "your trusted certificates, and the run's own authority";

/// Points every client at a bundle in the door, by its variable and at the system's usual paths.
pub(super) fn plan(draft: &mut Draft) {
    if !needs_bundles(draft) {
        return;
    }
    for name in VARIABLES {
        let file = own_file(draft, name).map_or(BUNDLE.into(), |_| copy_name(name));
        draft.set(name, draft.door_inside().join(file), REASON);
    }
    for bundle in system_bundles() {
        if draft.layout.shows(&bundle) {
            draft.layout.add(
                bundle,
                Source::ReadOnly(draft.scratch.door().join(BUNDLE)),
                REASON,
            );
        }
    }
}

/// Writes the files that [`plan`] named.
pub(super) fn write_bundles(plan: &Plan, injection: Option<&Injection>) -> Result<()> {
    if !needs_bundles(plan) {
        return Ok(());
    }
    let door = plan.scratch.door();
    let write = |path: PathBuf, pem: String| fs::write(&path, pem).on_path("write", &path);
    let bundle = |sources: &[PathBuf]| {
        anteroom_egress::bundle(
            injection,
            &[sources, plan.config.network.ca_file.as_slice()].concat(),
        )
    };
    let named = ["SSL_CERT_FILE", "SSL_CERT_DIR"]
        .iter()
        .filter_map(|name| plan.inherited.get(*name));
    let trusted: Vec<_> = named
        .flat_map(env::split_paths)
        .chain(system_bundles())
        .collect();
    write(door.join(BUNDLE), bundle(&trusted))?;
    for (name, file) in VARIABLES
        .iter()
        .filter_map(|name| Some((name, own_file(plan, name)?)))
    {
        write(door.join(copy_name(name)), bundle(&[file.to_owned()]))?;
    }
    Ok(())
}

fn needs_bundles(draft: &Draft) -> bool {
    draft.injects || draft.config.network.ca_file.is_some()
}

fn system_bundles() -> BTreeSet<PathBuf> {
    SYSTEM_BUNDLES
        .iter()
        .filter_map(|path| fs::canonicalize(path).ok())
        .collect()
}

/// Returns the file of authorities that the launcher's variable `name` gives to one family of
/// clients. `SSL_CERT_FILE` does not count, because it goes into the common bundle.
fn own_file<'a>(draft: &'a Draft, name: &str) -> Option<&'a Path> {
    draft
        .inherited
        .get(name)
        .map(Path::new)
        .filter(|file| name != "SSL_CERT_FILE" && file.is_file())
}

fn copy_name(variable: &str) -> String {
    format!("{variable}.pem")
}
