//! The vault's values are found and scrubbed, and never shown.

use anteroom_testkit::{Finish, World, fake_secret, world};

use crate::{among_own_processes, paths};

const PASSPHRASE: &str = "--passphrase-file ~/passphrase";

/// A locked vault whose value lies in `chat.jsonl`. Any broker ends with the script's processes.
fn with_vault(world: &World, secret: &str) {
    world.write("../passphrase", "correct horse battery staple\n");
    world.write("chat.jsonl", format!("{{\"key\":\"{secret}\"}}\n"));
    let script = format!(
        r#""$ANTEROOM" vault init {PASSPHRASE}; "$ANTEROOM" vault add deploy --host api.example.test {PASSPHRASE}"#
    );
    among_own_processes(world, &script).feed(secret).ok();
}

#[test]
fn a_locked_vault_makes_a_scan_incomplete_until_it_has_the_passphrase() {
    let (world, secret) = (world!(), fake_secret());
    with_vault(&world, &secret);
    let scan = |args: &[&str]| {
        world
            .anteroom(&[&["scan", "."], args].concat())
            .finish()
            .never_says(&secret)
    };
    scan(&[])
        .exits(2)
        .says("the vault: is locked")
        .never_says("Clean");
    scan(&["--no-vault"]).ok();
    let json = scan(&["--json", "--passphrase-file", "../passphrase"])
        .exits(1)
        .json();
    assert_eq!(paths(&json["findings"]), ["chat.jsonl"]);
    assert_eq!(json["findings"][0]["secret"]["name"], "deploy");
}

#[test]
fn the_broker_finds_and_scrubs_the_values_of_an_unlocked_vault() {
    let (world, secret) = (world!(), fake_secret());
    with_vault(&world, &secret);
    let script =
        format!(r#""$ANTEROOM" vault unlock {PASSPHRASE}; "$ANTEROOM" scrub . --no-rules --yes"#);
    let scrubbed = among_own_processes(&world, &script)
        .finish()
        .ok()
        .never_says(&secret);
    scrubbed.says("anteroom vault rotate deploy").says("Clean");
    world.sh("jq -e '.key | startswith(\"REDACTED_\")' chat.jsonl");
}
