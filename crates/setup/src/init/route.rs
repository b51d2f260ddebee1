//! The offer of the proxy and the certificates that this machine's tools use.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anteroom_base::Escaped;
use anteroom_policy::environment::managers::{Keys, MANAGERS, Manager};
use anteroom_policy::network::{Host, Interception, ProxyUrl};
use anyhow::{Result, ensure};
use serde_json::json;

use super::edit::File;
use super::interview::Interview;
use super::packages::Settings;

const FLAG: &str = "--proxy-owner NAME";
const PROXY_VARIABLES: [&str; 4] = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];
/// The first adds to the usual roots, so it holds the company's alone.
const AUTHORITY_VARIABLES: [&str; 6] = [
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "SSL_CERT_FILE",
];

pub fn offer(
    interview: &mut Interview<'_>,
    managers: &[Settings],
    owner: Option<&str>,
) -> Result<()> {
    let routing = interview.config.network.routing.clone();
    let named = values(interview, &PROXY_VARIABLES, managers, |manager| {
        &manager.proxy
    });
    let found = named
        .iter()
        .find_map(|text| ProxyUrl::from_variable(text).ok());
    let mut proxy = routing.proxy().cloned();
    if let Some((found, login)) = found.filter(|_| routing.route.is_none())
        && interview.offer_by(
            format!("go through the proxy {found}"),
            FLAG.into(),
            owner.is_some(),
        )?
    {
        let exceptions = exceptions(interview);
        interview.set(File::Personal, &["network"], json!({ "proxy": found }));
        if !exceptions.is_empty() {
            interview.set(
                File::Personal,
                &["network"],
                json!({ "proxy_exceptions": exceptions }),
            );
        }
        if login.is_some()
            && PROXY_VARIABLES
                .iter()
                .all(|name| !interview.inherited.contains_key(*name))
        {
            interview.notes.push(
                "the proxy needs a login; name its file as `proxy_login` under [network]".into(),
            );
        }
        proxy = Some(found);
    }
    ensure!(
        proxy.is_some() || owner.is_none(),
        "--proxy-owner is given, but no proxy is set or was found"
    );

    let mut is_owned = routing.approval.is_some();
    if proxy.is_some() && !is_owned {
        let question =
            "Who runs that proxy? (Enter, if you do not know: no credential will pass through it)";
        let answer = owner.map_or_else(
            || interview.ask(question),
            |owner| Ok(Some(owner.to_owned())),
        )?;
        is_owned = answer.is_some();
        answer.into_iter().for_each(|name| {
            interview.set(File::Personal, &["network"], json!({ "proxy_owner": name }))
        });
    }
    let intercepts = routing
        .approval
        .is_some_and(|it| it.interception == Interception::Approved);
    offer_authority(
        interview,
        managers,
        proxy.is_some() && is_owned && !intercepts,
        owner.is_some(),
    )
}

fn offer_authority(
    interview: &mut Interview<'_>,
    managers: &[Settings],
    opens: bool,
    is_given: bool,
) -> Result<()> {
    let named = values(interview, &AUTHORITY_VARIABLES, managers, |manager| {
        &manager.authority
    });
    let is_persons =
        |path: &PathBuf| path.is_file() && !interview.place.programs().could_be_planted(path);
    let mut files = named.into_iter().map(PathBuf::from).filter(is_persons);
    let is_set = interview.config.network.ca_file.is_some();
    match files.next().filter(|_| !is_set) {
        Some(file) => {
            let and = if opens {
                ", with which that proxy may read their credentials"
            } else {
                ""
            };
            let what = format!("trust the certificates in {}{and}", Escaped::path(&file));
            if !(if opens {
                interview.offer_by(what, FLAG.into(), is_given)
            } else {
                interview.offer(what)
            })? {
                return Ok(());
            }
            interview.set(
                File::Personal,
                &["network"],
                json!({ "ca_file": file.to_string_lossy() }),
            );
        }
        None => return Ok(()),
    }
    if opens {
        interview.set(
            File::Personal,
            &["network"],
            json!({ "proxy_tls_interception": Interception::Approved }),
        );
    }
    Ok(())
}

/// Returns the values of these variables, then of these keys in the package managers' files.
fn values(
    interview: &Interview<'_>,
    names: &[&str],
    managers: &[Settings],
    keys: fn(&Manager) -> &Keys,
) -> Vec<String> {
    let variables = names
        .iter()
        .filter_map(|name| interview.inherited.get(*name)?.to_str().map(str::to_owned));
    let settings = managers
        .iter()
        .flat_map(|it| keys(&MANAGERS[&it.manager]).find(&it.tree));
    variables.chain(settings.map(|(_, text)| text)).collect()
}

/// Returns the exact names in `NO_PROXY`. Clients disagree on every other kind of entry.
fn exceptions(interview: &Interview<'_>) -> BTreeSet<Host> {
    let lists = ["no_proxy", "NO_PROXY"]
        .iter()
        .filter_map(|name| interview.inherited.get(*name)?.to_str());
    let entries = lists
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .filter(|entry| !entry.starts_with('.'));
    entries
        .filter_map(|entry| entry.parse::<Host>().ok())
        .filter(|host| !host.is_loopback())
        .collect()
}
