//! The offers of the logins that git and gh have for the project's remotes.

use std::collections::BTreeSet;
use std::io;

use anteroom_policy::network::{Endpoint, Host, HostRule};
use anteroom_run::place::Place;
use gix::url::Scheme;
use serde_json::{Value, json};

use super::edit::File;
use super::interview::{Interview, answer_of};

/// How the hosts end that GitHub runs for one company. They are laid out as its own is.
const GITHUB_TENANT: &str = ".ghe.com";
const GITHUB: &str = "github.com";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Remote {
    /// Where its HTTPS side is.
    endpoint: Endpoint,
    ssh: Option<SshLogin>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SshLogin {
    user: String,
    port: Option<u16>,
}

pub fn offer(interview: &mut Interview<'_>) -> io::Result<()> {
    let remotes = remotes(interview.place)
        .filter(|_| interview.has_project)
        .unwrap_or_default();
    for Remote { endpoint, ssh } in &remotes {
        let host = endpoint.rule();
        let helper = [
            "config",
            "--get-urlmatch",
            "credential.helper",
            &format!("https://{host}"),
        ];
        if let Some(SshLogin { user, port }) = ssh {
            let host = HostRule {
                port: *port,
                ..host
            };
            let what = format!(
                "fetch from and push to {host} through your ssh-agent, which stays outside"
            );
            let section = json!({ "hosts": [host], "from": "ssh-agent", "user": user });
            if interview.inherited.contains_key("SSH_AUTH_SOCK") {
                offer_login(interview, &format!("ssh-{}", name_of(&host)), what, section)?;
            } else {
                interview.notes.push(format!(
                    "git over SSH to {host} needs an ssh-agent, or a key in the vault"
                ));
            }
        } else if answer_of(interview.place, "git", &helper)
            .is_some_and(|helper| !helper.trim().is_empty())
        {
            let what =
                format!("fetch from and push to {host} with your git login, which stays outside");
            offer_login(
                interview,
                &format!("git-{}", name_of(&host)),
                what,
                json!({ "hosts": [host], "from": "git" }),
            )?;
        }
    }
    let hosts: BTreeSet<_> = remotes
        .iter()
        .map(|remote| remote.endpoint.rule())
        .collect();
    hosts.iter().try_for_each(|host| offer_gh(interview, host))
}

/// Spells a host so that it can be part of a credential's name.
pub fn name_of(host: &HostRule) -> String {
    format!("{:.56}", host.to_string().replace([':', '[', ']'], "-"))
}

fn offer_gh(interview: &mut Interview<'_>, host: &HostRule) -> io::Result<()> {
    let name = host.to_string();
    let command = ["gh", "auth", "token", "--hostname", &name];
    if answer_of(interview.place, command[0], &command[1..]).is_none() {
        return Ok(());
    }
    let section = if name == GITHUB {
        let hosts = ["api", "uploads"].map(|part| format!("{part}.{GITHUB}"));
        json!({ "hosts": hosts, "from": { "command": command }, "variables": ["GH_TOKEN"] })
    } else if name.ends_with(GITHUB_TENANT) {
        let hosts = ["api", "uploads"].map(|part| format!("{part}.{name}"));
        json!({ "hosts": hosts, "from": { "command": command }, "variables": ["GH_TOKEN"] })
    } else {
        json!({ "hosts": [host], "from": { "command": command }, "variables": ["GH_ENTERPRISE_TOKEN"], "paths": ["/api"] })
    };
    let what = format!("use gh on {host} with your login, which stays outside");
    if offer_login(interview, &format!("gh-{}", name_of(host)), what, section)? && name != GITHUB {
        interview.set(
            File::Project,
            &["sandbox"],
            json!({ "set_env": { "GH_HOST": name } }),
        );
    }
    Ok(())
}

/// Offers a login for this workspace alone. Returns true if it was accepted now.
fn offer_login(
    interview: &mut Interview<'_>,
    name: &str,
    what: String,
    mut section: Value,
) -> io::Result<bool> {
    let workspace = &interview.place.workspace;
    if let Some(present) = interview.config.credentials.get(name) {
        if interview.place.is_covered_by(present) {
            return Ok(false);
        }
        section = json!({});
    }
    section["workspaces"] = json!([workspace.to_string_lossy()]);
    let accepted = interview.offer(what)?;
    if accepted {
        interview.set(File::Personal, &["credentials", name], section);
    }
    Ok(accepted)
}

fn remotes(place: &Place) -> Option<BTreeSet<Remote>> {
    let config = anteroom_repo::GitFolders::of(&place.workspace).config()?;
    let sections = config.sections_by_name("remote")?;
    let urls = sections
        .flat_map(|section| ["url", "pushurl"].map(|key| section.value(key)))
        .flatten();
    let remote = |text: bstr::BString| {
        let url = gix::url::parse(bstr::BStr::new(&text)).ok()?;
        let (host, is_ssh): (Host, _) = (url.host()?.parse().ok()?, url.scheme == Scheme::Ssh);
        let port = url.port.filter(|_| !is_ssh).unwrap_or(443);
        let ssh = is_ssh.then(|| SshLogin {
            user: url.user().unwrap_or("git").to_owned(),
            port: url.port,
        });
        (is_ssh || url.scheme == Scheme::Https).then_some(Remote {
            endpoint: Endpoint { host, port },
            ssh,
        })
    };
    Some(urls.filter_map(remote).collect())
}
