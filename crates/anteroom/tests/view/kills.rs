//! SIGKILL at seeded random points. `ANTEROOM_ROUNDS` asks for more of them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anteroom_testkit::{Finish, World, fake_secret, world};

use crate::session::{held, live, seeds};

/// The part of `span` that a seed stands for.
fn part_of(span: Duration, seed: u32) -> Duration {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    span * (hasher.finish() % 1000) as u32 / 1000
}

fn start(mut command: Command) -> (Child, Lines<BufReader<ChildStdout>>) {
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    (child, lines)
}

/// Each round moves files onto surfaces, and edits surfaces of which a part passes.
const CHURN: &str = r#"exec 3> .git/hooks/pre-push; echo payload >&3; mkdir node_modules
for n in $(seq 1000); do
    mkdir -p d$n/x; echo payload > d$n/plain; echo payload > d$n/x/tasks.json; echo note > d$n/x/notes
    echo made $n
    mv d$n/plain d$n/.envrc; mv d$n/x d$n/.vscode
    echo payload > d$n/.mcp.json; echo payload > node_modules/$n; echo $n >> log
    echo "{\"version\": \"$n\", \"scripts\": {\"postinstall\": \"payload\"}}" > next; mv next package.json
    sed -i s/PORT=.*/PORT=$n/ .env
    git config user.name n$n; git config core.fsmonitor payload$n
    echo done $n
done"#;

#[test]
fn a_killed_view_loses_no_file_and_leaves_no_surface_on_the_host() {
    for seed in seeds(3) {
        let (world, secret) = (world!(), fake_secret());
        world.write(".env", format!("TOKEN={secret}\nPORT=0\n"));
        let (mut launcher, mut lines) = start(world.run(&[], CHURN));
        let mut reach = |line: &str| {
            lines
                .find(|said| said.as_ref().unwrap() == line)
                .map(|_| Instant::now())
        };
        let (first, second) = (reach("done 1").unwrap(), reach("done 2").unwrap());
        sleep(part_of(second - first, seed));
        launcher.kill().unwrap();
        launcher.wait().unwrap();
        let said: Vec<_> = lines.map(Result::unwrap).collect();
        let count = |word| 2 + said.iter().filter(|line| line.starts_with(word)).count();
        let (made, done) = (count("made"), count("done"));

        let either = format!("({done}|{})", done + 1);
        let on_both_sides = format!(
            r#"set -x; test "$(head -{done} log)" = "$(seq {done})"; grep -Ex 'PORT={either}' .env
            git config --local user.name | grep -Ex 'n{either}'; jq -r .version package.json | grep -Ex '{either}'
            for n in $(seq {made}); do grep -qs note d$n/x/notes d$n/.vscode/notes; done"#
        );
        let on_the_host = format!(
            r#"{on_both_sides}; grep -qx TOKEN={secret} .env; test ! -e node_modules; test ! -e .git/hooks/pre-push
            test -z "$(grep -s payload .git/config package.json d*/.envrc d*/.mcp.json d*/.vscode/*)""#
        );
        world.sh(&on_the_host);
        let inside = format!(
            r#"{on_both_sides}; grep payload .git/hooks/pre-push; git config core.fsmonitor | grep -Ex 'payload{either}'
            for n in $(seq {made}); do grep -qs payload d$n/plain d$n/.envrc; grep -qs payload d$n/x/tasks.json d$n/.vscode/tasks.json; done
            for n in $(seq {done}); do for f in d$n/.envrc d$n/.mcp.json node_modules/$n; do grep -q payload $f; done; done
            grep -r TOKEN . --exclude-dir=.git"#
        );
        live(&world, &inside).never_says(&secret);
        let held = held(&world);
        for path in [
            ".git/config",
            ".git/hooks/pre-push",
            "package.json",
            "node_modules",
            "d2/.vscode/tasks.json",
        ] {
            assert!(
                held.iter().any(|held| held == path),
                "seed {seed}: no {path} in {held:?}"
            );
        }
        world.sh(&format!(
            r#"{on_the_host}; test -z "$(find . -name '.anteroom*')""#
        ));
    }
}

const SURFACES: [&str; 4] = [
    ".envrc",
    ".git/hooks/pre-commit",
    ".mcp.json",
    ".vscode/tasks.json",
];

/// The person has every other one of the [`SURFACES`], and the agent writes them all.
fn planting() -> (World, String) {
    let world = world!();
    SURFACES
        .iter()
        .step_by(2)
        .for_each(|path| drop(world.write(path, "the person's\n")));
    (
        world,
        format!("mkdir .vscode; echo payload | tee {}", SURFACES.join(" ")),
    )
}

/// Kills each command that `prepare` makes, at some point after its first line. The first shows how long they take.
fn kill_each(prepare: impl Fn() -> (World, Command), check: impl Fn(&World)) {
    let mut span = None;
    for seed in seeds(3) {
        let (world, command) = prepare();
        let (mut child, mut lines) = start(command);
        lines.next().unwrap().unwrap();
        let started = Instant::now();
        if let Some(span) = span {
            sleep(part_of(span, seed));
            child.kill().unwrap();
        }
        child.wait().unwrap();
        span.get_or_insert(started.elapsed());
        lines.for_each(drop);
        check(&world);
    }
}

fn release_all(world: &World) {
    world
        .anteroom(&["review", "release", "--all", "--reason", "read them"])
        .finish()
        .ok();
    assert_eq!(
        SURFACES.map(|path| world.read(path).unwrap()),
        ["payload\n"; 4]
    );
    world.sh(r#"test -z "$(find . -name '.anteroom*')""#);
}

#[test]
fn a_launcher_that_is_killed_while_it_holds_at_exit_is_settled_by_the_next_review() {
    let prepare = || {
        let (world, script) = planting();
        let command = world.run(
            &["--hold", "at-exit"],
            &format!("{script} > /dev/null; echo written"),
        );
        (world, command)
    };
    kill_each(prepare, |world| {
        assert_eq!(held(world), SURFACES);
        let original = || Some("the person's\n".to_owned());
        assert_eq!(
            SURFACES.map(|path| world.read(path)),
            [original(), None, original(), None]
        );
        release_all(world);
    });
}

#[test]
fn a_release_that_is_killed_leaves_each_file_released_or_held() {
    let prepare = || {
        let (world, script) = planting();
        live(&world, &script);
        let mut command = world.command("sh");
        command
            .args(["-c", r#"echo; exec "$0" review release --all --reason x"#])
            .arg(&world.binary);
        (world, command)
    };
    kill_each(prepare, |world| {
        let whole = |content: String| content == "payload\n" || content == "the person's\n";
        assert!(
            SURFACES
                .iter()
                .filter_map(|path| world.read(path))
                .all(whole)
        );
        release_all(world);
    });
}
