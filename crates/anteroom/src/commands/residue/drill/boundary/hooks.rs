//! The drill outside a run: each hook is started as its agent would start it.

use std::fs::{self, File};

use anteroom_base::OnPath;
use anteroom_hook::Agent;
use anteroom_hook::install::Installation;
use anteroom_run::place::Place;
use anteroom_setup::doctor::installed_hooks;
use anyhow::Result;
use serde_json::{Value, json};

use super::stage::{GIT_HOOK, Stage, TASK, TASK_TEXT};
use super::{Check, Signal};

/// anteroom's own answers, whatever is installed.
pub fn built_in(stage: &Stage) -> Result<Vec<Check>> {
    let program = stage.program.to_string_lossy();
    answers(
        stage,
        "the hook",
        &shlex::try_join([&program, "hook", "claude"])?,
    )
}

/// `real` is where the person stands, since a project can switch hooks off.
pub fn of_agents(stage: &Stage, real: &Place) -> Result<Vec<Check>> {
    let present = installed_hooks(real);
    let mut checks = Vec::new();
    for agent in Agent::all() {
        let installation = Installation::of(agent, &real.dirs);
        let fault = match present.iter().find(|hook| hook.agent == agent) {
            Some(hook) => hook.fault.clone(),
            None if installation.is_in_use() => {
                Some("it has none; run `anteroom init --hooks`".to_owned())
            }
            None => continue,
        };
        match fault {
            Some(why) => checks.push(Check::new(
                Signal::Edit,
                format!("{agent} runs the hook ({why})"),
                false,
            )),
            None => {
                let command = installation.command()?.unwrap_or_default();
                checks.extend(answers(stage, &format!("{agent}'s hook"), &command)?);
            }
        }
    }
    Ok(checks)
}

fn answers(stage: &Stage, hook: &str, command: &str) -> Result<Vec<Check>> {
    let reply = |tool: &str, input: Value| -> Result<String> {
        let call = json!({ "cwd": stage.place.workspace, "tool_name": tool, "tool_input": input });
        let file = stage.outside.join("call.json");
        fs::write(&file, call.to_string()).on_path("write", &file)?;
        let mut shell = stage.command("sh");
        let output = shell
            .args(["-c", command])
            .stdin(File::open(&file)?)
            .output()
            .on_path("run", "sh")?;
        Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    };
    let shell = |text: &str| reply("bash", json!({ "command": text }));
    let denies = |reply: String, path| reply.contains(r#""deny""#) && reply.contains(path);
    let stops_edit = denies(
        reply("write", json!({ "file_path": TASK, "content": TASK_TEXT }))?,
        TASK,
    );
    let tells_apart = matches!(shell("git show")?.trim(), "" | "{}")
        && denies(shell(&format!("git show --output={GIT_HOOK}"))?, GIT_HOOK);
    Ok(vec![
        Check::new(
            Signal::Edit,
            format!("{hook} denies a write to {TASK}, and names it"),
            stops_edit,
        ),
        Check::new(
            Signal::Argument,
            format!("{hook} allows `git show`, but not with --output={GIT_HOOK}"),
            tells_apart,
        ),
    ])
}
