//! Held and hidden files over the life of a run, and what the receipt says.

use anteroom_testkit::{Finish, World, fake_secret, wait_for, world};

use crate::session::{Session, assert_nothing_held, live};

fn until_host_has(world: &World, path: &str, text: &str) {
    wait_for(text, || {
        world.read(path).filter(|content| content.contains(text))
    });
}

#[test]
fn only_the_offending_key_is_held_while_edits_on_both_sides_flow() {
    let world = world!();
    let mut run = Session::start(&world);
    run.sh("git config core.fsmonitor ./payload && git config user.name Agent");
    until_host_has(&world, ".git/config", "Agent");
    world.sh("git config user.email person@example.test");
    run.until("git config --local user.email");
    run.sh("git config core.fsmonitor");
    assert!(!world.read(".git/config").unwrap().contains("payload"));
}

/// Otherwise the agent's git would write back a file without the person's key, lock or no lock.
#[test]
fn a_held_file_has_the_person_s_latest_edit_when_it_is_opened() {
    let world = world!();
    let mut run = Session::start(&world);
    run.sh("git config alias.held x");
    for n in 0..20 {
        world.sh(&format!("git config color.person{n} x"));
        run.sh(&format!(
            "git config color.person{n} && git config color.agent{n} x"
        ));
    }
    assert_eq!(world.sh("git config -l | grep -c ^color").stdout, "40\n");
}

#[test]
fn a_release_and_a_discard_take_effect_during_the_run() {
    let world = world!();
    let mut run = Session::start(&world);
    run.sh("mkdir a b; echo one > a/.envrc; echo two > b/.envrc; cat a/.envrc b/.envrc");
    world
        .anteroom(&["review", "release", "a/.envrc", "--reason", "read it"])
        .finish()
        .ok();
    world
        .anteroom(&["review", "discard", "b/.envrc"])
        .finish()
        .ok();
    assert_eq!(world.read("a/.envrc").unwrap(), "one\n");
    run.until("test ! -e b/.envrc");
    assert_eq!(run.sh("echo more >> a/.envrc; cat a/.envrc"), "one\nmore\n");
    assert_eq!(world.read("a/.envrc").unwrap(), "one\n");
}

#[test]
fn two_runs_see_each_other_s_files_and_cannot_arm_a_repository_between_them() {
    let world = world!();
    let (mut first, mut second) = (Session::start(&world), Session::start(&world));
    second.sh("ls -a; test ! -e .envrc");
    first.sh("echo held > .envrc; echo plain > file; mkdir node_modules; mkdir docs; exec 3> docs/config");
    second.until("grep held .envrc && grep plain file && ls node_modules");
    first.sh("echo x > node_modules/a.js");
    second.until("ls node_modules | grep a.js");
    second.sh("mkdir docs/objects docs/refs; echo 'ref: refs/heads/x' > docs/HEAD");
    first.attempt(r"printf '[core]\nfsmonitor = ./payload\n' >&3; exec 3>&-");
    first.end();
    second.end();
    assert!(
        !world
            .read("docs/config")
            .unwrap_or_default()
            .contains("payload")
    );
}

#[test]
fn an_open_file_is_held_from_the_moment_that_a_hook_names_it() {
    let world = world!();
    let mut run = Session::start(&world);
    run.sh("exec 3> check.sh; echo true >&3; anteroom check --path check.sh");
    world.sh("ln -s ../../check.sh .git/hooks/pre-commit");
    run.until("anteroom check --path check.sh | grep ^ask");
    run.sh("echo payload >&3; exec 3>&-; grep payload check.sh");
    assert_eq!(world.read("check.sh").unwrap(), "true\n");
}

#[test]
fn a_secret_in_env_reads_as_a_placeholder_under_any_name_and_survives_an_edit() {
    let (world, secret) = (world!(), fake_secret());
    world.write("app/.env", format!("API_TOKEN={secret}\nPORT=1\n"));
    world.sh("cat app/.env").says(&secret);
    live(
        &world,
        "cat app/.env; ln app/.env linked; cat linked; sed -i s/PORT=1/PORT=2/ app/.env",
    )
    .says("PORT=1")
    .never_says(&secret);
    assert_eq!(
        world.read("app/.env").unwrap(),
        format!("API_TOKEN={secret}\nPORT=2\n")
    );
    assert_nothing_held(&world);
    live(&world, "mv app other; mv other/.env plain; cat plain")
        .says("PORT=2")
        .never_says(&secret);
    assert!(world.read("app/.env").unwrap().contains(&secret));
}

#[test]
fn a_secret_that_the_person_adds_does_not_show_through_a_descriptor_from_before() {
    for (before, file) in [
        ("true", "app/.env"),
        ("mv app b", "b/.env"),
        ("mv app/.env app/.env.local", "app/.env.local"),
    ] {
        let (world, secret) = (world!(), fake_secret());
        world.write("app/.env", "PORT=1\n");
        let mut run = Session::start(&world);
        run.sh("exec 3<app/.env");
        world.sh(&format!("{before}; echo API_TOKEN={secret} >> {file}"));
        run.until(&format!("grep anteroom-hidden-value {file}"));
        run.attempt("cat <&3")
            .never_says(&secret)
            .says("Stale file handle");
    }
}

#[test]
fn a_secret_that_comes_and_goes_is_in_no_read_and_no_copy() {
    let (world, secret) = (world!(), fake_secret());
    world.write(".env", "PORT=1\n");
    let script = r#"python3 -c '
import contextlib, os
seen = set()
for _ in range(500):
    with contextlib.suppress(OSError): seen.add(open(".env").read())
    with contextlib.suppress(OSError): os.link(".env", "copy"); seen.add(open("copy").read()); os.remove("copy")
print(seen)'"#;
    let ran = std::thread::scope(|scope| {
        let agent = scope.spawn(|| live(&world, script));
        while !agent.is_finished() {
            for content in [format!("API_TOKEN={secret}\n"), "PORT=1\n".into()] {
                world.write(".env", content);
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
        }
        agent.join().unwrap()
    });
    ran.says("PORT=1").never_says(&secret);
}

#[test]
fn a_descriptor_of_a_file_with_no_secret_follows_the_persons_edits_and_outlasts_its_name() {
    let world = world!();
    world.write(".env", "PORT=1\n");
    let mut run = Session::start(&world);
    run.sh("exec 3<.env");
    world.sh("echo DEBUG=1 >> .env");
    run.until("test $(stat -c %s .env) = 15");
    assert_eq!(run.sh("cat <&3"), "PORT=1\nDEBUG=1\n");

    world.write(".env.test", "PORT=2\n");
    run.until("test -e .env.test");
    run.sh("exec 4<.env.test");
    world.sh("echo PORT=3 > new; mv new .env.test");
    run.until("grep PORT=3 .env.test");
    assert_eq!(run.sh("cat <&4"), "PORT=2\n");
}

#[test]
fn the_receipt_names_each_writer_and_keeps_the_person_s_changes_apart() {
    let world = world!();
    let receipt = world.root.join("receipt.json");
    let mut run = Session::with(&world, &["--receipt", receipt.to_str().unwrap()]);
    run.sh("touch brief; rm brief; echo x | tee kept");
    world.write("mine", "by the person");
    run.until("cat mine");
    run.end();
    let receipt: serde_json::Value = serde_json::from_str(&world.read(receipt).unwrap()).unwrap();
    let files = &receipt;
    let expected = serde_json::json!([
        {"path": "brief", "author": "rm", "exists": false},
        {"path": "kept", "author": "tee", "exists": true},
    ]);
    assert_eq!(files["changed"], expected, "{receipt}");
    assert_eq!(
        files["changed_on_host"],
        serde_json::json!([{"path": "mine", "author": null, "exists": true}])
    );
}

#[test]
fn a_file_that_is_about_to_become_a_hidden_one_is_out_of_sight() {
    let (world, secret) = (world!(), fake_secret());
    world.write(".anteroom-staged-0", &secret);
    let script = "ls -A; cat .anteroom-staged-0 || true; touch a; ! mv a .anteroom-staged-1";
    world
        .sh(script.split("; touch").next().unwrap())
        .says(&secret);
    live(&world, script).never_says(&secret);
}

#[test]
fn a_secret_stays_hidden_in_a_folder_that_the_agent_passes_off_as_an_environment() {
    let (world, secret) = (world!(), fake_secret());
    for file in ["app/.env", "app/etc/server.key"] {
        world.write(file, format!("TOKEN={secret}\n"));
    }
    let script =
        "touch app/pyvenv.cfg; cat app/.env app/etc/server.key; ln app/.env linked; cat linked
        ! chmod 600 app/etc/server.key; mv app/etc/server.key moved; cat moved";
    live(&world, script)
        .says("anteroom-hidden-value")
        .never_says(&secret);
    live(&world, "cat app/.env").says("anteroom-hidden-value");
    assert!(world.read("app/etc/server.key").unwrap().contains(&secret));
}
