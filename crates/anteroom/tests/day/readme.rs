//! The README's commands, as they are printed there.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anteroom_testkit::model::{LAST_WORDS, ScriptedModel, Step};
use anteroom_testkit::{Finish, loopback_only, tool, world};

const README: &str = include_str!("../../../../README.md");

#[test]
fn every_command_in_the_readme_runs() {
    loopback_only(|| {
        let world = world!();
        world.write("scripts/demo", include_str!("../../../../scripts/demo"));
        world.sh("chmod +x scripts/demo; mkdir ~/.claude ~/bin; ln -s /bin/true ~/bin/xdg-open");
        world.write(
            world.home.join(".claude/settings.json"),
            r#"{"permissions": {"allow": ["Bash"]}}"#,
        );
        let model = ScriptedModel::start(vec![Step::shell("echo 'on: push' > .gitlab-ci.yml")]);
        let folders = [
            world.binary.parent().unwrap(),
            &world.home.join("bin"),
            &tool("claude/node_modules/.bin"),
        ]
        .map(|it| it.display().to_string());

        let blocks = README
            .split("```sh\n")
            .skip(1)
            .filter_map(|rest| rest.split("```").next());
        let lines: Vec<_> = blocks
            .flat_map(str::lines)
            .filter_map(|line| line.split("  #").next())
            .map(str::trim)
            .collect();
        assert!(lines.contains(&"anteroom run claude"));
        for line in lines {
            let mut command = world.command("sh");
            command
                .args(["-c", &format!("exec {line}")])
                .env("ANTEROOM_BIN", &world.binary);
            command.env(
                "PATH",
                format!("{}:/usr/local/bin:/usr/bin:/bin", folders.join(":")),
            );
            command
                .env("ANTHROPIC_BASE_URL", model.url())
                .env("ANTHROPIC_API_KEY", &model.key);
            match line {
                // It is what runs this test.
                "scripts/test" => {
                    assert!(
                        include_str!("../../../../.ci/run")
                            .lines()
                            .any(|step| step == line)
                    )
                }
                "anteroom run claude" => drop(command.feed("Do the work.").ok().says(LAST_WORDS)),
                "anteroom review" => drop(command.finish().exits(1).says(".gitlab-ci.yml")),
                // With no terminal to ask on, it only shows its plan.
                "anteroom undo" => drop(command.finish().exits(2).says("discard")),
                "anteroom console" => {
                    let mut console = command.stdout(Stdio::piped()).spawn().unwrap();
                    let first = BufReader::new(console.stdout.take().unwrap())
                        .lines()
                        .next();
                    console.kill().and_then(|()| console.wait()).unwrap();
                    assert!(first.unwrap().unwrap().contains("http://127.0.0.1:"));
                }
                _ => drop(command.finish().ok()),
            }
        }
    });
}
