//! Config files and `trust`.

use anteroom_testkit::{Finish, Finished, World, fake_secret, world};

const LOOSE: &str = "[sandbox]\nallow_env = ['MINE']\n";

fn show_mine(world: &World, secret: &str) -> Finished {
    world
        .run(&[], "echo ${MINE:-withheld}")
        .env("MINE", secret)
        .finish()
        .ok()
}

#[test]
fn a_version_1_config_with_every_section_applies() {
    let world = world!();
    world.write_user_config(include_str!("fixtures/config-v1.toml"));
    world.write(world.home.join("notes/public"), "shown");
    world.write(world.home.join("notes/private/diary"), "covered");
    let mut run = world.run(&[], "env; grep -r . ~/notes");
    run.env("MYAPP_MODE", "passes")
        .env("MYAPP_KEY", "denied")
        .env("MINE_MODEL", "large");
    run.finish()
        .ok()
        .says("passes")
        .says("large")
        .says("shown")
        .never_says("denied")
        .never_says("covered");
    world
        .run(&[], "env")
        .finish()
        .ok()
        .says("GH_HOST=forge.example.test")
        .says("GH_ENTERPRISE_TOKEN=anteroom-");
    world
        .run(&["--dry-run"], "")
        .finish()
        .ok()
        .says("model.example.test")
        .says("hold: at-exit");
}

#[test]
fn a_project_loosens_only_while_that_content_is_trusted_at_that_path() {
    let (world, secret) = (world!(), fake_secret());
    world.write("anteroom.toml", LOOSE);
    show_mine(&world, &secret)
        .never_says(&secret)
        .says("sandbox.allow_env")
        .says("anteroom trust");

    world
        .anteroom(&["trust"])
        .finish()
        .ok()
        .says("sandbox.allow_env");
    show_mine(&world, &secret).says(&secret);

    let copy = world
        .write(world.home.join("copy/anteroom.toml"), LOOSE)
        .with_file_name("");
    world
        .run(&[], "echo $MINE")
        .env("MINE", &secret)
        .current_dir(copy)
        .finish()
        .ok()
        .never_says(&secret);

    world.write("anteroom.toml", format!("{LOOSE}# changed"));
    show_mine(&world, &secret).never_says(&secret);

    world.write("anteroom.toml", LOOSE);
    world.anteroom(&["trust", "--revoke"]).finish().ok();
    show_mine(&world, &secret).never_says(&secret);
}

#[test]
fn a_project_tightens_without_trust() {
    let (world, secret) = (world!(), fake_secret());
    world.write_user_config(LOOSE);
    show_mine(&world, &secret).says(&secret);
    world.write("anteroom.toml", "sandbox.deny_env = ['MINE']");
    show_mine(&world, &secret)
        .never_says(&secret)
        .never_says("trust");
}

#[test]
fn an_agent_cannot_trust_a_project() {
    let (world, secret) = (world!(), fake_secret());
    world.write("anteroom.toml", LOOSE);
    world
        .run(&[], "anteroom trust")
        .finish()
        .exits(2)
        .says("outside the sandbox");
    world
        .run(&[], "env -u ANTEROOM_RUN anteroom trust")
        .finish();
    show_mine(&world, &secret).never_says(&secret);
}

#[test]
fn on_a_terminal_trust_shows_the_file_and_asks() {
    let (world, secret) = (world!(), fake_secret());
    world.write("anteroom.toml", LOOSE);
    let terminal = anteroom_testkit::Terminal::open(&world);
    terminal.enter("anteroom trust");
    assert!(
        terminal
            .expect("Trust it?")
            .contains("allow_env = ['MINE']")
    );
    terminal.enter("n");
    terminal.expect("nothing was trusted");
    show_mine(&world, &secret).never_says(&secret);
}

#[test]
fn a_broken_file_is_named_with_its_line_and_never_quoted() {
    let (world, secret) = (world!(), fake_secret());
    world.write_user_config(format!(
        "[network]\n\nproxy = 'http://me:{secret}@proxy.test:1'\n"
    ));
    world
        .run(&[], "touch ran")
        .finish()
        .exits(125)
        .says("config.toml: line 3")
        .never_says(&secret);
    world.write_user_config("[sandbox]\nalow_env = []\n");
    world
        .run(&[], "touch ran")
        .finish()
        .exits(125)
        .says("line 2: unknown field `alow_env`");
    assert!(world.read("ran").is_none() && !world.state().exists());
}

#[test]
fn a_project_file_that_is_a_link_or_a_fifo_is_refused_at_once() {
    let world = world!();
    for (make, cause) in [
        ("ln -s ~/.gitconfig anteroom.toml", "is a link"),
        ("mkfifo anteroom.toml", "not a plain file"),
    ] {
        world.sh(&format!("rm -f anteroom.toml; {make}"));
        world.run(&[], "true").finish().exits(125).says(cause);
    }
}

#[test]
fn the_machines_file_is_a_ceiling() {
    let world = world!();
    world.write(
        world.root.join("etc/anteroom/config.toml"),
        "sandbox.isolation = 'namespaces'",
    );
    let setup = format!("mount --bind {}/etc /etc", world.root.display());
    crate::refusals::after(&world, &setup, &["run", "--isolation", "none", "true"])
        .exits(125)
        .says("/etc/anteroom/config.toml forbids this");
}
