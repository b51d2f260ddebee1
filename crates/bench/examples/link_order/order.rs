//! An order of functions in which each process of a start finds its own close together.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anteroom_testkit::{Finish, World};
use anyhow::Result;
use serde_json::json;

use crate::tracer;

/// A generic function's pattern brings its other instances along. Beyond this many bytes it goes last.
const LARGE: usize = 24 * 1024;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Caller {
    Hook,
    Supervisor,
    Init,
    SupervisorAtExit,
}

pub fn patterns() -> Result<Vec<String>> {
    let world = World::new("anteroom");
    world.write("package.json", r#"{"version": "1.0.0", "scripts": {"lint": "eslint src"}}"#);
    world.sh("git add -A; git commit -qm files");
    // The first run also makes keys.
    world.run(&[], "true").finish().ok();

    let hook = |tool, input| {
        let call = json!({ "cwd": world.workspace, "tool_name": tool, "tool_input": input });
        ("hook claude", call.to_string(), &[Caller::Hook][..])
    };
    let edit = json!({ "file_path": "package.json", "old_string": "1.0.0", "new_string": "1.0.1" });
    let functions = tracer::functions(&world.binary)?;
    let mut callers = BTreeMap::<&str, BTreeSet<Caller>>::new();
    for (arguments, input, loads) in [
        hook("Bash", json!({ "command": "git status --short && sort a 2>&1 | tail -n 20 > b" })),
        hook("Bash", json!({ "command": "git show --output=.git/config" })),
        hook("Edit", edit),
        ("run /bin/true", String::new(), &[Caller::Supervisor, Caller::Init]),
        ("run --hold at-exit /bin/true", String::new(), &[Caller::SupervisorAtExit, Caller::Init]),
    ] {
        for (caller, called) in loads.iter().zip(tracer::called(&world, arguments, &input, &functions)?) {
            for address in called {
                callers.entry(&functions[&address].pattern).or_default().insert(*caller);
            }
        }
    }

    let mut sizes = HashMap::<&str, usize>::new();
    functions.values().for_each(|function| *sizes.entry(&function.pattern).or_default() += function.size);
    let mut order = Vec::from_iter(callers.keys());
    order.sort_by_key(|pattern| (sizes[*pattern] > LARGE, &callers[*pattern]));
    Ok(order.into_iter().map(ToString::to_string).collect())
}
