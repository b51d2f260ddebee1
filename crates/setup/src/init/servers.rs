//! The offers for MCP servers that cannot work inside a run as they are.

use std::collections::BTreeMap;

use anteroom_base::Escaped;
use anteroom_policy::agents::{Agent, Obstacle, Placement};
use anteroom_policy::network::HostRule;
use anteroom_run::agent::servers;
use anyhow::{Result, bail};
use serde_json::json;

use super::edit::File;
use super::interview::Interview;

pub fn offer(interview: &mut Interview<'_>, agents: &[Agent], outside: &[String]) -> Result<()> {
    let tables = agents.iter().flat_map(|agent| &agent.profile.servers);
    let all = tables
        .filter_map(|table| servers::read(table, interview.place, &interview.inherited))
        .flatten();
    let placed = all.map(|server| {
        let section = interview
            .config
            .mcp
            .get(&server.name)
            .cloned()
            .unwrap_or_default();
        (server.name.clone(), server.placement(&section))
    });
    let placed: BTreeMap<_, _> = placed.collect();
    if let Some(unknown) = outside.iter().find(|name| !placed.contains_key(*name)) {
        bail!(
            "--outside names {}, and no agent on PATH has such an MCP server",
            Escaped::new(unknown)
        );
    }
    for (name, placement) in placed {
        let shown = Escaped::new(&name);
        let is_given = outside.contains(&name);
        let because = match placement {
            Placement::Stuck(obstacle @ Obstacle::SecretOnTheWire) => {
                interview.notes.push(format!(
                    "the MCP server {shown} is left out of runs: it {obstacle}"
                ));
                continue;
            }
            Placement::Stuck(Obstacle::NoHost) if !is_given && offer_host(interview, &name)? => {
                continue;
            }
            Placement::Stuck(obstacle) => format!(", since it {obstacle}"),
            Placement::Inside(_) if is_given => String::new(),
            _ => continue,
        };
        let what =
            format!("use the MCP server {shown} outside the sandbox, with your rights{because}");
        if interview.offer_by(what, format!("--outside {shown}"), is_given)? {
            interview.set(File::Personal, &["mcp", &name], json!({ "outside": true }));
        }
    }
    Ok(())
}

/// Says whether the person named the host that the server's secret is for.
fn offer_host(interview: &mut Interview<'_>, name: &str) -> Result<bool> {
    let shown = Escaped::new(name);
    let question = format!(
        "The MCP server {shown} has a secret. Which host is it for? (Enter, if it is for none)"
    );
    let mut asked = question.clone();
    while let Some(answer) = interview.ask(&asked)? {
        match answer.parse::<HostRule>() {
            Ok(host) => {
                let what = format!(
                    "use the MCP server {shown}, whose secret stays outside and goes only to {host}"
                );
                interview.set(File::Personal, &["mcp", name], json!({ "hosts": [host] }));
                return Ok(interview.offer_by(what, String::new(), true)?);
            }
            Err(error) => asked = format!("{error}\n{question}"),
        }
    }
    Ok(false)
}
