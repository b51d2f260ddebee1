//! The person's MCP servers, read from their own settings at each launch and given what they need.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anteroom_base::Escaped;
use anteroom_policy::agents::{
    Obstacle, Placement, Profile, Reference, Server, ServerSection, ServerTable,
};
use anteroom_policy::environment::{Format, Inherited, PathTemplate};
use anyhow::{Context, Result};
use serde_json::Value;

use super::bridge;
use crate::place::Place;
use crate::{Draft, broker, programs};

/// One table of servers. It replaces the private home's, so no server that an agent adds there lasts.
pub(super) struct Table {
    pub path: PathTemplate,
    pub at: Vec<String>,
    servers: Vec<Placed>,
}

struct Placed {
    server: Arc<Server>,
    placement: Placement,
    /// By the name of the variable or header.
    placeholders: BTreeMap<String, String>,
}

/// Reads one table of servers from the person's settings, or returns `None` if it is not there. A
/// file that does not parse is reported later, when it is copied.
pub fn read(table: &ServerTable, place: &Place, inherited: &Inherited) -> Option<Vec<Server>> {
    let file = table.path.expand(inherited, &place.dirs.home)?;
    let settings = Format::of(&file)?.parse(&fs::read(&file).ok()?).ok()?;
    let entries = table
        .keys(&place.workspace)
        .iter()
        .try_fold(&settings, |settings, key| settings.get(key))?;
    let resolve = |reference: Reference<'_>| resolve(reference, &file, place, inherited);
    let entries = entries.as_object()?.iter();
    Some(
        entries
            .filter_map(|(name, entry)| Server::new(name, entry, &resolve))
            .collect(),
    )
}

/// Returns the value that a reference in the settings `file` stands for. A file that a run could have
/// written gives none.
pub(super) fn resolve(
    reference: Reference<'_>,
    file: &Path,
    place: &Place,
    inherited: &Inherited,
) -> Option<String> {
    match reference {
        Reference::Variable(name) => inherited.get(name)?.to_str().map(str::to_owned),
        Reference::File(path) => {
            let in_home = Path::new(path)
                .strip_prefix("~")
                .map(|below| place.dirs.home.join(below));
            let path = in_home.unwrap_or_else(|_| file.with_file_name(path));
            let text = (!place.programs().could_be_planted(&path))
                .then(|| fs::read_to_string(path).ok())??;
            Some(text.trim().to_owned())
        }
    }
}

pub(super) fn plan(draft: &mut Draft, profile: &Profile) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    for (number, table) in profile.servers.iter().enumerate() {
        let Some(servers) = read(table, &draft.place, &draft.inherited) else {
            continue;
        };
        let placed = servers.into_iter().map(|server| {
            let cannot = format!(
                "cannot prepare the MCP server {}",
                Escaped::new(&server.name)
            );
            place(draft, server, number).context(cannot)
        });
        let servers = placed.collect::<Result<_>>()?;
        tables.push(Table {
            path: table.path.clone(),
            at: table.keys(&draft.place.workspace),
            servers,
        });
    }
    Ok(tables)
}

/// Decides where a server runs, and gives it the hosts, files and placeholders that it needs. Two
/// tables may have a server of the same name, so `table` is part of a credential's name.
fn place(draft: &mut Draft, server: Server, table: usize) -> Result<Placed> {
    let section = draft
        .config
        .mcp
        .get(&server.name)
        .cloned()
        .unwrap_or_default();
    let mut placement = server.placement(&section);
    let name = Escaped::new(&server.name);
    let mut placeholders = BTreeMap::new();
    match &placement {
        Placement::Inside(hosts) => {
            hosts
                .iter()
                .for_each(|rule| draft.config.network.allow(rule.clone()));
            programs::show_command(draft, &server.command(), "your MCP server");
            for (number, carried) in server.carried().into_iter().enumerate() {
                let header = header_of(&server, &carried.name, &section);
                let credential = format!("mcp.{:.48}.{table}.{number}", server.name);
                let placeholder =
                    broker::bind(draft, &credential, carried.value, hosts.clone(), header)?;
                placeholders.insert(carried.name, placeholder);
            }
        }
        Placement::Outside if let Some(path) = bridge::planted_path(&server, draft) => {
            let path = Escaped::path(&path);
            draft.notes.push(format!("the MCP server {name} is left out, because it would run {path} outside, and the agent can write that"));
            placement = Placement::Disabled;
        }
        Placement::Outside => {
            draft.weakened.push(format!(
                "the MCP server {name} runs outside, and does for the agent all that it can"
            ));
        }
        Placement::Port(port) => {
            draft.config.network.allow_ports.insert(*port);
            draft.weakened.push(format!(
                "the MCP server {name} is on the host, and its calls are not journalled"
            ));
        }
        Placement::Disabled => {}
        Placement::Stuck(obstacle) => {
            let remedy = match obstacle {
                Obstacle::SecretOnTheWire => "give it an https URL, and the secret as a header",
                _ => "`anteroom init` settles that",
            };
            draft.notes.push(format!(
                "the MCP server {name} is left out, because it {obstacle}; {remedy}"
            ));
        }
    }
    Ok(Placed {
        server: server.into(),
        placement,
        placeholders,
    })
}

fn header_of(server: &Server, name: &str, section: &ServerSection) -> Option<String> {
    if server.is_remote() {
        (!name.eq_ignore_ascii_case("authorization")).then(|| name.to_owned())
    } else {
        section.header.clone()
    }
}

impl Table {
    /// Returns the table as the agent will read it. `more` are variables for each server that runs
    /// inside.
    pub(super) fn entries(&self, more: &BTreeMap<String, String>) -> Value {
        let entry = |Placed {
                         server,
                         placement,
                         placeholders,
                     }: &Placed| {
            let entry = match placement {
                Placement::Inside(_) | Placement::Port(_) => server.entry(placeholders, more),
                Placement::Outside => {
                    server.entry_through("anteroom", &["mcp-bridge", "--", &server.name])
                }
                Placement::Disabled | Placement::Stuck(_) => return None,
            };
            Some((server.name.clone(), entry))
        };
        self.servers.iter().filter_map(entry).collect()
    }

    pub(super) fn outside(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.servers
            .iter()
            .filter(|it| it.placement == Placement::Outside)
            .map(|it| &it.server)
    }
}
