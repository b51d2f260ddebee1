//! One call of the hook, against starting `/bin/true`. With `--scale N`, the project has N times the files.

use std::fs::File;

use anteroom_bench::{in_turns, row, timed, with_peak_mib};
use anteroom_testkit::World;
use anyhow::{Result, ensure};
use serde_json::json;

const FILES: usize = 1000;
const ROUNDS: usize = 300;
const TARGET: f64 = 12.0;

fn main() -> Result<()> {
    let scale = anteroom_bench::scale()?;
    let world = World::new("anteroom");
    (0..FILES * scale)
        .for_each(|file| _ = world.write(format!("src/m{}/f{file}.js", file / 50), "export {};\n"));
    world.write(".husky/pre-commit", "npm run lint\n");
    world.write(
        "package.json",
        r#"{"version": "1.0.0", "scripts": {"lint": "eslint src"}}"#,
    );
    world.sh("git add -A; git commit -qm files");
    println!("{} files", FILES * scale);

    let shell = |command| ("Bash", json!({ "command": command }));
    let edit = |path| {
        (
            "Edit",
            json!({ "file_path": path, "old_string": "1.0.0", "new_string": "1.0.1" }),
        )
    };
    for (what, (tool, input), is_denied) in [
        (
            "a read",
            ("Read", json!({ "file_path": "src/m0/f0.js" })),
            false,
        ),
        (
            "a command",
            shell("git status --short && cargo test 2>&1 | tail -n 20"),
            false,
        ),
        (
            "a command that writes",
            shell("sort src/m0/f0.js > src/sorted.js"),
            false,
        ),
        ("an edit of source", edit("src/m0/f0.js"), false),
        ("an edit judged by key", edit("package.json"), false),
        (
            "a refusal, journalled",
            shell("git show --output=.git/config"),
            true,
        ),
    ] {
        let call =
            json!({ "cwd": world.workspace, "tool_name": tool, "tool_input": input }).to_string();
        let (first, mib) = with_peak_mib(&world, &["hook", "claude"], &call)?;
        ensure!(
            first.stdout.contains("Consumer") == is_denied && first.stdout.is_empty() != is_denied,
            "{first:?}"
        );

        let call = world.write("../call.json", call);
        let mut sides = [
            world.anteroom(&["hook", "claude"]),
            world.command("/bin/true"),
        ];
        let [ours, peers] = in_turns(ROUNDS, |side| {
            timed(sides[side].stdin(File::open(&call)?), 0)
        })?;
        let ratio = ours.div_duration_f64(peers);
        let figure = format!("{ours:.2?} against {peers:.2?}: {ratio:.1}x, {mib:.0} MiB");
        row(
            &format!("hook, {what}"),
            &figure,
            "12x of /bin/true",
            ratio <= TARGET,
        );
    }
    Ok(())
}
