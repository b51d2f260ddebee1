use anteroom_testkit::{Finish, Finished, World, world};

use crate::{among_own_processes, fake_token, listed_secret, paths};

const SCRUB: &str = r#""$ANTEROOM" scrub --secret-file ../secrets"#;

fn scrub(world: &World, args: &str) -> Finished {
    among_own_processes(world, &format!("{SCRUB} {args}")).finish()
}

#[test]
fn it_shows_a_plan_and_acts_only_when_told() {
    let world = world!();
    let (secret, token) = (listed_secret(&world), fake_token());
    let chat = format!("{{\"a\":\"{secret}\",\"b\":\"{token}\"}}\n");
    world.write("chat.jsonl", &chat);
    scrub(&world, ".")
        .exits(1)
        .says("chat.jsonl: mask 2 copies")
        .says("Nothing was changed");
    assert_eq!(scrub(&world, ". --json").exits(1).json()["applied"], false);
    assert_eq!(world.read("chat.jsonl").unwrap(), chat);

    scrub(&world, ".. --yes")
        .ok()
        .says("Scanned again")
        .says("Clean")
        .says("Backups, snapshots")
        .never_says(&secret);
    world.sh("jq -e '(.a + .b) | test(\"^(REDACTED_[0-9a-fx]+){2}$\")' chat.jsonl");
    assert_eq!(world.read("../secrets").unwrap().trim(), secret);
}

#[test]
fn a_file_in_use_is_skipped_until_it_is_closed() {
    let world = world!();
    let secret = listed_secret(&world);
    world.write("live.log", &secret);
    let script = format!("exec 3>> live.log; ({SCRUB} . --yes --json 3>&-); exit");
    let json = among_own_processes(&world, &script)
        .finish()
        .exits(1)
        .json();
    assert_eq!(
        (paths(&json["findings"]), paths(&json["skipped"])),
        (vec!["live.log"], vec!["live.log"])
    );
    assert!(
        json["skipped"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("in use by process 1")
    );
    scrub(&world, ". --yes").ok();
    assert!(!world.read("live.log").unwrap().contains(&secret));
}

#[test]
fn what_a_baseline_accepts_is_not_scrubbed() {
    let world = world!();
    let (secret, fixture) = (listed_secret(&world), fake_token());
    world.write("test.py", &fixture);
    world
        .anteroom(&[
            "scan",
            ".",
            "--baseline",
            "accepted.json",
            "--update-baseline",
        ])
        .finish()
        .ok();
    world.write("test.py", format!("{fixture} {secret}"));
    scrub(&world, ". --baseline accepted.json --yes").ok();
    assert!(
        world
            .read("test.py")
            .unwrap()
            .starts_with(&format!("{fixture} REDACTED_"))
    );
}

#[test]
fn the_private_home_of_a_kept_run_is_evidence() {
    let world = world!();
    world
        .run(
            &["--receipt", "../receipt.json"],
            &format!("echo {} > ~/notes", fake_token()),
        )
        .finish()
        .ok();
    listed_secret(&world);
    let keep = r#""$ANTEROOM" runs keep $(jq -r .id ~/receipt.json)"#;
    let scrub_after = |script: &str| {
        among_own_processes(
            &world,
            &format!("{script}; {SCRUB} --yes ~/.local/state/anteroom/workspaces/*/home"),
        )
        .finish()
    };
    scrub_after(keep)
        .exits(1)
        .says("notes: is kept as evidence");
    scrub_after(&format!("{keep} --undo"))
        .ok()
        .says("Changed 1 file");
}
