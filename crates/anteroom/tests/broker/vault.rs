use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use anteroom_testkit::{Finish, Terminal, wait_for};
use serde_json::json;

use crate::rig::Rig;

#[test]
fn credentials_are_added_listed_and_removed_whether_locked_or_not() {
    let rig = Rig::locked();
    assert_eq!(
        rig.ask("vault status --json").ok().json()["state"],
        "locked"
    );
    rig.command("vault add a --host a.test")
        .feed(&rig.token)
        .exits(2)
        .says("--passphrase-file");
    rig.add(
        &format!(
            "a --host A.test:8443 --method get --path /v1/* {}",
            rig.proof
        ),
        &rig.token,
    );
    rig.proven("vault unlock").ok().says("unlocked");
    rig.add(
        "b --host b.test --header X-Api-Key --ask-every-use",
        &rig.token,
    );
    let listed = rig
        .ask("vault list --json")
        .ok()
        .never_says(&rig.token)
        .json()["credentials"]
        .take();
    let a = &listed[0];
    assert_eq!(
        json!([a["kind"], a["hosts"], a["methods"], a["paths"]]),
        json!(["bearer", ["a.test:8443"], ["GET"], ["/v1"]])
    );
    assert_eq!(listed[1]["kind"], "header");
    rig.ask("vault remove a").ok();
    rig.ask("vault lock").ok().says("locked");
    rig.proven("vault list")
        .ok()
        .says("asks on every use")
        .never_says("a.test");

    let file = rig.world.state().join("vault.json");
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    assert!(!fs::read_to_string(file).unwrap().contains("b.test"));
}

#[test]
fn bad_input_is_explained_and_changes_nothing() {
    let rig = Rig::unlocked();
    rig.add("a --host a.test", &rig.token);
    let before = rig.world.read(rig.world.state().join("vault.json"));
    let (two_lines, huge) = (format!("{}\nmore", rig.token), "x".repeat(100_000));
    for (line, value, why) in [
        ("add a --host a.test", "x", "rotate a"),
        ("add b --host b.test", " \n", "empty"),
        ("add b --host b.test", &two_lines, "line break"),
        ("add b --host b.test", &huge, "64 KiB"),
        ("add b --host https://b.test/", "x", "not a URL"),
        ("add ../b --host b.test", "x", "a name is"),
        ("add b --host b.test --path /a/../b", "x", "a path is"),
        ("add b --host b.test --header Host", "x", "header"),
        ("add b --host b.test --kind basic", &rig.token, "--user"),
        (
            "add b --host b.test --kind bearer --user me",
            "x",
            "does not go with",
        ),
        (
            "add b --host b.test --region r --service s",
            &rig.token,
            "KEY_ID:SECRET",
        ),
        (
            "add b --host b.test --kind ssh --user me",
            "x",
            "--host-key",
        ),
        ("rotate b", "x", "no credential named b"),
        ("remove b", "", "no credential named b"),
        ("init", "", "already"),
    ] {
        rig.command(&format!("vault {line}"))
            .feed(value)
            .exits(2)
            .says(why)
            .never_says(&rig.token);
    }
    assert_eq!(rig.world.read(rig.world.state().join("vault.json")), before);
    assert_eq!(
        rig.ask("vault status --json").ok().json()["state"],
        "unlocked"
    );
}

#[test]
fn only_the_right_passphrase_opens_a_sound_vault_however_its_file_was_saved() {
    let rig = Rig::locked();
    let passphrase = rig.world.read(rig.path("passphrase")).unwrap();
    rig.world.write(rig.path("passphrase"), "wrong");
    rig.proven("vault unlock").exits(2).says("wrong passphrase");
    rig.world
        .write(rig.path("passphrase"), format!("\u{feff}{passphrase}\r\n"));

    let path = rig.world.state().join("vault.json");
    let sound = rig.world.read(&path).unwrap();
    let mut flipped = sound.clone().into_bytes();
    let place = flipped.len() - 40;
    flipped[place] = if flipped[place] == b'A' { b'B' } else { b'A' };
    for damaged in [&flipped[..], &sound.as_bytes()[..100]] {
        rig.world.write(&path, damaged);
        rig.proven("vault unlock").exits(2).says("damaged");
    }
    rig.world.write(&path, sound);
    rig.proven("vault unlock").ok();
    rig.journalled("vault", |records| {
        records
            .iter()
            .any(|record| record["change"] == "wrong_passphrase")
    });
}

#[test]
fn the_broker_cannot_be_read_by_its_own_user_and_ends_when_idle() {
    let rig = Rig::locked();
    // Root could read any process, so both sides do without capabilities.
    let drop_capabilities = if rustix::process::geteuid().is_root() {
        "setpriv --bounding-set=-all"
    } else {
        ""
    };
    let script = format!(
        r#""$1" vault unlock {} --json >status; pid=$(jq .broker.pid status)
        cat /proc/$$/environ >/dev/null && echo shell is readable
        cat /proc/$pid/environ; grep core /proc/$pid/limits | tr -s ' '"#,
        rig.proof
    );
    let mut shell = rig.world.command("env");
    shell
        .args(drop_capabilities.split_whitespace())
        .args(["sh", "-c", &script, "sh"])
        .arg(&rig.world.binary);
    shell
        .finish()
        .says("shell is readable")
        .says("Permission denied")
        .says("core file size 0 0");

    rig.ask("vault lock").ok();
    rig.proven("vault unlock --idle-timeout 1s");
    wait_for("the broker to end", || {
        (!rig.world.state().join("broker.sock").exists()).then_some(())
    });
    assert_eq!(
        rig.ask("vault status --json").ok().json()["state"],
        "locked"
    );
}

#[test]
fn a_killed_broker_leaves_a_locked_vault_that_opens_again() {
    let rig = Rig::unlocked();
    rig.world.sh(&format!(
        "kill -9 {}",
        rig.ask("vault status --json").json()["broker"]["pid"]
    ));
    wait_for("the broker to die", || {
        rig.ask("vault status")
            .stdout
            .starts_with("locked")
            .then_some(())
    });
    rig.proven("vault unlock").ok().says("unlocked");
}

#[test]
fn the_keyring_unlocks_but_proves_nothing() {
    let rig = Rig::without_vault();
    fs::create_dir(rig.path("session")).unwrap();
    fs::set_permissions(rig.path("session"), fs::Permissions::from_mode(0o700)).unwrap();
    let script = format!(
        r#"printf login | gnome-keyring-daemon --foreground --unlock --components=secrets >/dev/null 2>&1 &
        trap "kill $!" EXIT
        until dbus-send --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.ListNames | grep -q secrets
        do sleep 0.05; done
        "$1" vault init --keyring {0}
        "$1" vault unlock
        "$1" approve --all || "$1" vault unlock --no-keyring {0}
        "$1" vault lock
        "$1" vault unlock"#,
        rig.proof
    );
    let mut session = rig.world.command("dbus-run-session");
    session
        .args(["sh", "-ec", &script, "sh"])
        .arg(&rig.world.binary)
        .env("XDG_RUNTIME_DIR", rig.path("session"));
    session
        .finish()
        .exits(2)
        .says("unlocked")
        .says("approving needs the passphrase")
        .says("unlocking needs the passphrase");
}

#[test]
fn a_terminal_is_asked_for_the_passphrase_and_the_value_without_echo() {
    let rig = Rig::without_vault();
    let (terminal, passphrase) = (
        Terminal::open(&rig.world),
        rig.world.read(rig.path("passphrase")).unwrap(),
    );
    terminal.enter("anteroom vault init && anteroom vault add a --host a.test");
    for prompt in ["New vault passphrase:", "Again:", "Vault passphrase:"] {
        terminal.expect(prompt);
        terminal.enter(&passphrase);
    }
    terminal.expect("Value of a:");
    terminal.enter(&rig.token);
    assert!(!terminal.expect("added a").contains("fake-"));
    rig.proven("vault list").ok().says("a.test");
}

#[test]
fn a_vault_of_format_1_opens() {
    let rig = Rig::without_vault();
    rig.world.write(
        rig.world.state().join("vault.json"),
        include_str!("vault-format-1.json"),
    );
    rig.world.write(rig.path("passphrase"), "format one");
    rig.proven("vault list")
        .ok()
        .says("bearer")
        .says("basic")
        .says("header X-Api-Key")
        .says("aws-sigv4 s3 eu-west-1")
        .says("ssh as git");
}
