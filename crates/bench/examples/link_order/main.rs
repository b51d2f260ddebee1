//! Prints the functions that a hook call and a launch run, for `crates/anteroom/link-order.txt`.
//! `scripts/link-order` runs it, on a release build that has its symbols.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod tracer;

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("the tracer is for Linux on x86-64; its list serves every processor")
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn main() -> anyhow::Result<()> {
    use std::collections::{BTreeSet, HashMap, HashSet};

    use anteroom_testkit::{Finish, World};
    use serde_json::json;

    let world = World::new("anteroom");
    world.write("package.json", r#"{"version": "1.0.0", "scripts": {"lint": "eslint src"}}"#);
    world.sh("git add -A; git commit -qm files");
    // The first run also makes keys.
    world.run(&[], "true").finish().ok();

    let functions = tracer::functions(&world.binary)?;
    let mut sizes = HashMap::<&str, usize>::new();
    functions.values().for_each(|function| *sizes.entry(&function.pattern).or_default() += function.size);

    let hook = |tool, input| {
        let call = json!({ "cwd": world.workspace, "tool_name": tool, "tool_input": input });
        ("hook claude", call.to_string())
    };
    let edit = json!({ "file_path": "package.json", "old_string": "1.0.0", "new_string": "1.0.1" });
    let mut listed = HashSet::new();
    for (arguments, input) in [
        hook("Bash", json!({ "command": "git status --short && sort a 2>&1 | tail -n 20 > b" })),
        hook("Bash", json!({ "command": "git show --output=.git/config" })),
        hook("Edit", edit),
        ("run /bin/true", String::new()),
        ("run --hold at-exit /bin/true", String::new()),
    ] {
        let called = tracer::called(&world, arguments, &input, &functions)?;
        // A generic function's pattern brings its other instances along, so the largest go last.
        let patterns = called.iter().map(|address| functions[address].pattern.as_str());
        let patterns: BTreeSet<_> = patterns.map(|pattern| (sizes[pattern], pattern)).collect();
        patterns.into_iter().filter(|(_, it)| listed.insert(*it)).for_each(|(_, it)| println!("{it}"));
    }
    Ok(())
}
