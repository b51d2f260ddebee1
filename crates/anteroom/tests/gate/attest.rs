//! From a run's writes to a signed statement.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anteroom_testkit::{Terminal, wait_for};

use crate::*;

const LIVE: &[&str] = &["--hold", "live"];

#[test]
fn each_file_is_the_agents_the_persons_the_bases_or_unknown() {
    let world = team("");
    let script = "echo a | tee by-agent edited-later > both; ln -s by-agent link; rm anteroom.toml.old; echo ready; read _ || :";
    commit(&world, "git checkout -q main; echo old > anteroom.toml.old");
    world.sh("git checkout -qB work");
    let mut run = world
        .run(LIVE, script)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(run.stdout.take().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    world.sh("echo p > by-person; echo p >> both");
    drop(run.stdin.take());
    assert!(run.wait().unwrap().success());
    commit(
        &world,
        "echo u > unrecorded; echo u >> edited-later; cp README.md copy",
    );

    assert_eq!(
        origin(&gate(&world, &["--json"]).json(), "by-agent"),
        "unknown"
    );
    let attested = attest(&world, "author", &["--json"]).ok().json();
    commit(&world, "");
    let gated = gate(&world, &["--json"]).ok().json();
    for (paths, expected) in [
        (
            &["by-agent", "both", "link", "anteroom.toml.old"][..],
            "agent",
        ),
        (&["by-person"], "person"),
        (&["copy"], "base"),
        (&["unrecorded", "edited-later"], "unknown"),
    ] {
        for path in paths {
            assert_eq!(
                [origin(&attested, path), origin(&gated, path)],
                [expected; 2],
                "{path}"
            );
        }
    }
    commit(&world, "echo later >> by-person");
    assert_eq!(
        origin(&gate(&world, &["--json"]).json(), "by-person"),
        "unknown"
    );
}

#[test]
fn an_at_exit_run_names_the_run_and_no_author() {
    let world = team("");
    world
        .run(
            &["--hold", "at-exit"],
            "echo a > file; git add file; git commit -qm file",
        )
        .finish()
        .ok();
    attest(&world, "author", &[])
        .ok()
        .says("file: unknown, during run");
}

#[test]
fn a_run_that_wrote_nothing_leaves_no_record() {
    let world = team("");
    let records = || world.sh("find ~/.local/state -path '*/provenance*'").stdout;
    world.run(&[], "true").finish().ok();
    assert_eq!(records(), "");
    world.run(&[], "touch file").finish().ok();
    assert!(records().contains(".json"));
}

#[test]
fn a_release_in_review_reaches_the_gate_and_held_content_in_a_commit_does_not() {
    let world = team("");
    world.write_user_config("hold.commits = 'pass'");
    world
        .run(
            &[],
            "echo : | tee .envrc > .zshrc; git add -A; git commit -qm surfaces",
        )
        .finish()
        .ok();
    world
        .anteroom(&["review", "release", ".envrc", "--reason", "it does nothing"])
        .finish()
        .ok();
    attest(&world, "author", &[]).exits(1).says(".zshrc");
    world.sh("git add .anteroom; git commit -qm attest");
    assert_eq!(waiting(&world), [".zshrc"]);
    gate(&world, &[]).says("released by author: it does nothing");
}

#[test]
fn attesting_again_keeps_the_releases_in_one_statement() {
    let world = team("");
    commit(&world, "touch .envrc .zshrc .bashrc");
    attest(
        &world,
        "author",
        &["--release", ".envrc", "--reason", "first"],
    )
    .exits(1);
    attest(
        &world,
        "author",
        &["--release", "./.zshrc", "--reason", "second"],
    )
    .exits(1);
    commit(&world, "");
    attest(
        &world,
        "author",
        &["--release", ".bashrc", "--reason", "third"],
    )
    .ok();
    commit(&world, "test $(ls .anteroom/attestations | wc -l) = 2");
    gate(&world, &[])
        .ok()
        .says("first")
        .says("second")
        .says("third");
}

#[test]
fn mistakes_are_named_and_write_nothing() {
    let world = team("");
    attest(&world, "author", &[])
        .exits(2)
        .says("commit your work first");
    commit_tasks(&world, "{}");
    world
        .anteroom(&["attest"])
        .finish()
        .exits(2)
        .says("no SSH key");
    attest(&world, ".gitconfig", &[])
        .exits(2)
        .says("not an OpenSSH key");
    attest(
        &world,
        "author",
        &["--release", "README.md", "--reason", "x"],
    )
    .exits(2)
    .says("not a surface");
    attest(&world, "author", &["--release", TASKS, "--reason", " "])
        .exits(2)
        .says("--reason is empty");
    world
        .run(&[], "anteroom attest")
        .finish()
        .exits(2)
        .says("outside the sandbox");
    world.sh("ssh-keygen -q -p -N passphrase -f ~/author");
    attest(&world, "author", &[]).exits(2).says("ssh-add");
    assert!(!world.workspace.join(".anteroom").exists());
    world.sh("mkdir ~/elsewhere; ln -s ~/elsewhere .anteroom");
    attest(&world, "reviewer", &[]).exits(2).says("is a link");
}

#[test]
fn the_key_is_the_persons_own_even_in_an_ssh_agent_and_never_the_repositorys_choice() {
    let world = team("");
    commit(
        &world,
        "mkdir tools; printf '#!/bin/sh\\ntouch ~/ran' > tools/ssh-keygen; chmod +x tools/ssh-keygen",
    );
    let socket = world.root.join("agent");
    let mut agent = world
        .command("ssh-agent")
        .args(["-D", "-a"])
        .arg(&socket)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    wait_for("the SSH agent", || socket.exists().then_some(()));
    let script = r#"ssh-add -q ~/reviewer; rm ~/reviewer; git config user.signingKey ~/author
        git config --global gpg.format ssh; git config --global user.signingKey "key::$(cat ~/reviewer.pub)"
        PATH=$PWD/tools:$PATH "$0" attest --json"#;
    let attested = world
        .command("sh")
        .args(["-ec", script])
        .arg(&world.binary)
        .env("SSH_AUTH_SOCK", &socket)
        .finish();
    agent.kill().and_then(|()| agent.wait()).unwrap();
    assert_eq!(attested.ok().json()["signer"], "reviewer");
    assert!(!world.home.join("ran").exists());
}

#[test]
fn the_end_of_a_run_that_committed_offers_it_on_a_terminal() {
    let world = team("");
    world.sh("mkdir ~/.ssh; cp ~/author ~/.ssh/id_ed25519");
    let committing = "date +%N > file; git add file; git commit -qm file";
    world
        .run(&[], committing)
        .finish()
        .ok()
        .never_says("Sign a statement");
    let terminal = Terminal::open(&world);
    terminal.enter("anteroom run true; echo ended $?");
    assert!(!terminal.expect("ended 0").contains("Sign a statement"));
    terminal.enter(&format!(
        "anteroom run sh -c '{committing}; exit 7'; echo ended $?"
    ));
    terminal.expect("Sign a statement");
    terminal.enter("y");
    terminal.expect("ended 7");
    commit(&world, "");
    gate(&world, &[]).ok().says("from author: valid");
}
