//! Real agents at work under `anteroom run` with no flags. Only the model is scripted.

mod agents;
mod company;
mod interactive;
mod planted;
mod readme;
mod servers;
mod whole_day;

use std::process::Command;

use anteroom_testkit::model::{Agent, ScriptedModel};
use anteroom_testkit::{World, tool};

/// `anteroom run AGENT ...`. The model's server has no TLS, so it gets the key's placeholder.
fn run(agent: Agent, world: &World, model: &ScriptedModel, prompt: &str) -> Command {
    agent.command(world, model, &["run"], prompt)
}

/// An MCP server on the official SDK, outside the workspace. Gives the script's path.
fn install_server(world: &World) -> String {
    let script = world.write(
        world.home.join("servers/dist/server.js"),
        include_str!("server.js"),
    );
    world.write(world.home.join("servers/package.json"), "{}");
    std::os::unix::fs::symlink(
        tool("mcp-sdk/node_modules"),
        world.home.join("servers/node_modules"),
    )
    .unwrap();
    script.display().to_string()
}
