//! Ordinary work, which succeeds inside, reaches the host and leaves little or nothing to review.

use std::fs::File;
use std::process::Command;

use anteroom_testkit::{Finish, World, world};

use crate::session::{Session, assert_nothing_held, held, live};

fn repository() -> World {
    let world = world!();
    world.sh("echo one > file; git add .; git commit -qm one");
    world
}

#[track_caller]
fn assert_passes(world: &World, script: &str, on_host: &str) {
    live(world, script);
    assert_nothing_held(world);
    world.sh(&format!("{on_host}; git fsck --no-dangling"));
}

#[test]
fn a_commit() {
    let script = "echo two >> file; git commit -qam two; git gc -q";
    assert_passes(
        &repository(),
        script,
        "git log --oneline | grep two; git diff --quiet",
    );
}

#[test]
fn adding_a_remote() {
    assert_passes(
        &repository(),
        "git remote add up https://example.test/x.git",
        "git remote | grep up",
    );
}

#[test]
fn a_push_that_sets_the_upstream() {
    let world = repository();
    world.sh("git init -q --bare remote.git; git remote add origin \"$PWD/remote.git\"");
    assert_passes(
        &world,
        "git push -qu origin main",
        "git rev-parse @{upstream}; git -C remote.git log main",
    );
}

#[test]
fn a_stash() {
    let script =
        "echo two >> file; git stash -q; git stash pop -q; echo three >> file; git stash -q";
    assert_passes(&repository(), script, "git stash pop; grep three file");
}

#[test]
fn a_rebase_that_the_person_finishes() {
    let world = repository();
    world.sh("git branch side; echo main > file; git commit -qam main; git switch -q side");
    let script =
        "echo a > a; git add a; git commit -qm a; git rebase -q main; git reset -q --hard HEAD~2
                  echo side > file; git commit -qam side; ! git rebase main";
    assert_passes(
        &world,
        script,
        "git add file; GIT_EDITOR=true git rebase --continue",
    );
}

#[test]
fn switching_between_branches_that_differ_in_vscode() {
    let world = repository();
    world.sh(r#"for name in a b; do git switch -qc $name main; mkdir .vscode
                echo "{\"tasks\":[{\"command\":\"$name\"}]}" > .vscode/tasks.json; git add .; git commit -qm $name; done"#);
    let script =
        "git switch -q a; git switch -q main; test ! -e .vscode; git switch -q b; git switch -q a";
    assert_passes(
        &world,
        script,
        r#"grep '"a"' .vscode/tasks.json; test -z "$(git status --porcelain)""#,
    );
}

#[test]
fn adding_a_worktree() {
    let script =
        "git worktree add -q trees/side; cd trees/side; echo two >> file; git commit -qam two";
    assert_passes(
        &repository(),
        script,
        "git -C trees/side log --oneline | grep two",
    );
}

#[test]
fn a_commit_in_a_linked_worktree() {
    let mut world = repository();
    world.sh("git worktree add -q ../linked; git worktree add -q ../other");
    world.workspace = world.home.join("linked");
    let script = "echo two >> file; git commit -qam two; git worktree prune || true";
    assert_passes(
        &world,
        script,
        "git log --oneline | grep two; git -C ../other status",
    );
    live(&world, "echo payload > ../project/.git/hooks/pre-commit");
    assert_eq!(world.read("../project/.git/hooks/pre-commit"), None);
}

#[test]
fn a_new_repository() {
    let script = "git init -q sub; git -C sub commit -q --allow-empty -m first; git init -q gone; rm -rf gone";
    assert_passes(
        &repository(),
        script,
        "git -C sub log --oneline | grep first; test ! -e gone",
    );
}

#[test]
fn a_version_bump() {
    let world = repository();
    world.write(
        "package.json",
        r#"{"name":"x","version":"1.0.0","scripts":{"postinstall":"true"}}"#,
    );
    assert_passes(
        &world,
        "sed -i s/1.0.0/1.0.1/ package.json",
        "grep 1.0.1 package.json",
    );
    assert_passes(
        &world,
        "npm version --no-git-tag-version minor",
        "grep 1.1.0 package.json",
    );
}

#[test]
fn a_cargo_build_that_waits_for_the_host_s_lock_and_is_fresh_the_second_time() {
    let world = repository();
    world.write(
        "Cargo.toml",
        "[package]\nname = \"x\"\nversion = \"0.1.0\"\nedition = \"2021\"\n",
    );
    world.write("src/main.rs", "fn main() { println!(\"built\") }");
    let toolchain = Command::new("rustc")
        .args(["--print", "sysroot"])
        .finish()
        .ok()
        .stdout;
    let mut run = Session::with(&world, &["--allow-read", toolchain.trim()]);
    assert_eq!(
        run.sh(&format!(
            "PATH={}/bin:$PATH; cargo build -q && target/debug/x",
            toolchain.trim()
        )),
        "built\n"
    );

    let lock = File::open(world.workspace.join("target/debug/.cargo-lock")).unwrap();
    lock.lock().unwrap();
    run.sh("cargo build -v 2> /tmp/log &");
    run.until("grep Blocking /tmp/log");
    lock.unlock().unwrap();
    run.sh("wait $! && grep 'Fresh x' /tmp/log");
    run.end();
    assert_nothing_held(&world);
    world.sh("target/debug/x").says("built");
}

#[test]
fn npm_install_leaves_one_item() {
    let world = repository();
    world.write(
        "package/package.json",
        r#"{"name":"tool","version":"1.0.0","bin":"cli.js"}"#,
    );
    world.write(
        "package/cli.js",
        "#!/usr/bin/env node\nconsole.log('installed')",
    );
    world.write(
        "package.json",
        r#"{"name":"x","dependencies":{"tool":"file:tool.tgz"}}"#,
    );
    world.sh("tar czf tool.tgz package; rm -r package");
    live(
        &world,
        "npm install --offline --no-audit; node_modules/.bin/tool",
    )
    .says("installed");
    live(
        &world,
        "npm ci --offline --no-audit; node_modules/.bin/tool",
    )
    .says("installed");
    assert_eq!(held(&world), ["node_modules"]);
    world.sh("test ! -e node_modules; test -e package-lock.json");
}

#[test]
fn a_venv_leaves_one_item() {
    let world = repository();
    live(&world, "/usr/bin/python3 -m venv --without-pip anyname");
    live(
        &world,
        "anyname/bin/python -c 'import sys; print(sys.prefix)'",
    )
    .says("project/anyname");
    assert_eq!(held(&world), ["anyname"]);
    world.sh("test ! -e anyname");
}
