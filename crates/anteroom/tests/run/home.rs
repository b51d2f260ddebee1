//! The private home, and what it gets from the real one.

use std::os::unix::fs::PermissionsExt;
use std::{fs, process};

use anteroom_testkit::{Finish, World, fake_secret, world};

/// A shell under the name of an agent, so that the agent's profile applies.
pub fn as_claude(world: &World, script: &str) -> process::Command {
    let program = world.write(
        world.root.join("bin/claude"),
        "#!/bin/sh\nfor last; do :; done\nexec sh -ec \"$last\"\n",
    );
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    world.anteroom(&["run", program.to_str().unwrap(), script])
}

#[test]
fn the_home_lasts_per_workspace_and_never_touches_the_real_one() {
    let world = world!();
    world.run(&[], "echo cached > ~/.cache-file").finish().ok();
    world
        .run(&[], "cat ~/.cache-file")
        .finish()
        .ok()
        .says("cached");
    assert!(world.read(world.home.join(".cache-file")).is_none());

    let other = world
        .write(world.home.join("other/file"), "")
        .with_file_name("");
    world
        .run(&[], "test ! -e ~/.cache-file")
        .current_dir(other)
        .finish()
        .ok();
}

#[test]
fn an_ephemeral_home_neither_sees_nor_leaves_anything() {
    let world = world!();
    world.run(&[], "touch ~/lasting").finish().ok();
    world
        .run(&["--ephemeral"], "test ! -e ~/lasting; touch ~/passing")
        .finish()
        .ok();
    assert_eq!(world.sh("find ~ -name passing").stdout, "");
}

#[test]
fn git_has_the_persons_identity_and_ignores_but_no_credentials() {
    let (world, secret) = (world!(), fake_secret());
    world.sh(&format!(
        "git config --global http.extraHeader 'Authorization: {secret}'
         git config --global url.https://me:{secret}@example.test/.insteadOf https://example.test/
         git config --global \"includeIf.gitdir:$HOME/project/.path\" work.inc
         git config --file ~/work.inc user.email work@example.test
         git config --global core.excludesFile '~/ignores'; echo '*.junk' > ~/ignores"
    ));
    let script = "touch a a.junk; git add -A; git commit -qm one; git config --global my.own 1; git config --list";
    world.run(&[], script).finish().ok().never_says(&secret);
    assert_eq!(
        world.sh("git show --format='%an %ae' --name-only").stdout,
        "Test work@example.test\n\na\n"
    );
}

#[test]
fn an_agent_gets_its_settings_without_their_secrets_or_its_login() {
    let (world, secret) = (world!(), fake_secret());
    let write = |path: &str, content: String| world.write(world.home.join(path), content);
    write(
        ".claude/settings.json",
        format!(r#"{{"model": "mine", "env": {{"ANY": "{secret}"}}}}"#),
    );
    write(
        ".claude.json",
        format!(r#"{{"theme": "dark", "primaryApiKey": "{secret}", "history": ["{secret}"]}}"#),
    );
    write(".claude/.credentials.json", secret.clone());
    write(".claude/skills/one/.env", format!("KEY={secret}"));
    write(".claude/skills/one/SKILL.md", "a skill".into());
    let everything = "find ~/.claude ~/.claude.json -type f -exec cat {} +";
    world.sh(everything).says(&secret);
    as_claude(&world, everything)
        .finish()
        .ok()
        .says("mine")
        .says("dark")
        .says("a skill")
        .never_says(&secret);
}

#[test]
fn changes_to_the_copy_stay_private_until_the_person_changes_their_own() {
    let world = world!();
    let settings = world.write(
        world.home.join(".claude/settings.json"),
        r#"{"model": "first"}"#,
    );
    as_claude(&world, "true")
        .finish()
        .ok()
        .never_says("settings");
    as_claude(
        &world,
        "jq '.theme = 1' ~/.claude/settings.json > ~/new; mv ~/new ~/.claude/settings.json",
    )
    .finish()
    .ok()
    .never_says("settings");
    as_claude(
        &world,
        r#"echo '{"statusLine": "./line"}' > ~/.claude/settings.json"#,
    )
    .finish()
    .ok()
    .says("~/.claude/settings.json changed");
    assert_eq!(world.read(&settings).unwrap(), r#"{"model": "first"}"#);
    as_claude(&world, "cat ~/.claude/settings.json")
        .finish()
        .ok()
        .says("statusLine");

    world.write(&settings, r#"{"model": "the second"}"#);
    as_claude(&world, "cat ~/.claude/settings.json")
        .finish()
        .ok()
        .says("the second");
}

#[test]
fn links_that_an_agent_leaves_in_its_home_lead_nothing_astray() {
    let world = world!();
    let target = world
        .write(world.root.join("target/settings.json"), "untouched")
        .with_file_name("");
    let plant = format!(
        "rm -r ~/.config; for name in .claude .config tools; do ln -s {} ~/$name; done; chmod 0 ~",
        target.display()
    );
    world.run(&[], &plant).finish().ok();

    world.write(world.home.join(".claude/settings.json"), "{}");
    world.write(world.home.join("tools/bin/tool"), "");
    let path = format!("{}/tools/bin:/usr/bin:/bin", world.home.display());
    as_claude(&world, "test -e ~/tools/bin/tool")
        .env("PATH", path)
        .finish()
        .ok()
        .says("was not copied");
    assert_eq!(
        world
            .sh(&format!("cd {}; ls -A; cat *", target.display()))
            .stdout,
        "settings.json\nuntouched"
    );
}

#[test]
fn a_home_behind_a_link_keeps_its_path() {
    let world = world!();
    let link = world.root.join("linked");
    std::os::unix::fs::symlink(&world.home, &link).unwrap();
    let said = world
        .run(&[], "echo $HOME; touch ~/file; git config user.name")
        .env("HOME", &link)
        .finish()
        .ok();
    assert_eq!(said.stdout, format!("{}\nTest\n", link.display()));
}
