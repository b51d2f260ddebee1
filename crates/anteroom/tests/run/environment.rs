//! The environment starts empty, and the plan says what joins it.

use anteroom_testkit::{Finish, fake_secret, world};

#[test]
fn a_variable_is_withheld_unless_it_is_allowed() {
    let (world, secret) = (world!(), fake_secret());
    for isolation in ["namespaces", "none"] {
        let run = |flags: &[&str]| {
            world
                .run(&[flags, &["--isolation", isolation]].concat(), "env")
                .env("SECRET_TOKEN", &secret)
                .env("TERM", "vt100")
                .finish()
                .ok()
        };
        run(&[]).never_says(&secret).says("TERM=vt100");
        run(&["--allow-env", "SECRET_TOKEN"]).says(&secret);
        run(&["--allow-env", "SECRET_*"]).says(&secret);
    }
}

#[test]
fn a_value_typed_after_the_name_is_not_repeated() {
    let secret = fake_secret();
    world!()
        .run(&["--allow-env", &format!("TOKEN={secret}")], "true")
        .finish()
        .exits(125)
        .says("name alone")
        .never_says(&secret);
}

#[test]
fn a_dry_run_prints_the_plan_without_values_and_changes_nothing() {
    let (world, secret) = (world!(), fake_secret());
    let plan = |format: &[&str]| {
        let flags = [
            format,
            &[
                "--dry-run",
                "--allow-env",
                "MINE",
                "--allow-host",
                "example.test:8443",
            ],
        ]
        .concat();
        let mut command = world.run(&flags, &format!("touch ran # {secret}"));
        command
            .env("MINE", &secret)
            .env("OTHER", &secret)
            .finish()
            .ok()
            .never_says(&secret)
    };
    plan(&[])
        .says("you allowed it")
        .says("read-only  /usr")
        .says("example.test:8443");

    let json = plan(&["--json"]).json();
    let has = |list: &str, key: &str, value: &str| {
        json[list]
            .as_array()
            .unwrap()
            .iter()
            .any(|item| item[key] == value)
    };
    assert!(has("variables", "name", "MINE") && !has("variables", "name", "OTHER"));
    assert!(has("mounts", "path", world.workspace.to_str().unwrap()));
    assert_eq!(json["withheld"], serde_json::json!(["OTHER"]));
    assert!(world.read("ran").is_none() && !world.state().exists());
}

#[test]
fn an_agent_gets_its_own_api_host_and_another_command_none() {
    let world = world!();
    world
        .anteroom(&["run", "--dry-run", "claude"])
        .finish()
        .ok()
        .says("api.anthropic.com");
    world
        .anteroom(&["run", "--dry-run", "make"])
        .finish()
        .ok()
        .says("no host");
}

#[test]
fn no_record_holds_an_argument_or_a_value() {
    let (world, secret) = (world!(), fake_secret());
    let receipt = world.root.join("receipt.json");
    let flags = [
        "--debug",
        "--allow-env",
        "MINE",
        "--receipt",
        receipt.to_str().unwrap(),
    ];
    world
        .run(&flags, &format!("true {secret}"))
        .env("MINE", &secret)
        .finish()
        .ok()
        .never_says(&secret);
    world
        .command("grep")
        .args(["-r", &secret])
        .args([world.state(), receipt])
        .finish()
        .exits(1);
    world.sh("grep -q launching ~/.local/state/anteroom/runs/*/debug.log");
}

#[test]
fn isolation_none_says_that_nothing_is_enforced() {
    let world = world!();
    let said = world
        .run(&["--isolation", "none"], "echo $TMPDIR; touch $TMPDIR/file")
        .finish()
        .ok()
        .says("enforces nothing");
    assert!(said.stdout.starts_with(world.state().to_str().unwrap()));
    assert!(!std::path::Path::new(said.stdout.trim()).exists());
}

#[test]
fn a_login_shell_keeps_the_runs_path() {
    world!()
        .run(&[], "sh -lc 'command -v anteroom'")
        .finish()
        .ok()
        .says("/.anteroom/bin/anteroom");
}
