//! The README's demonstration.

use anteroom_testkit::{Finish, world};

#[test]
fn the_demonstration_shows_a_held_file_a_refused_host_and_a_withheld_variable() {
    let world = world!();
    let script = world.write(
        world.root.join("scripts/demo"),
        include_str!("../../../../scripts/demo"),
    );
    let shown = world
        .command("bash")
        .arg(script)
        .env("ANTEROOM_BIN", &world.binary)
        .finish()
        .ok();
    let shown = shown
        .says("SECRET_TOKEN is withheld")
        .says("HTTP/1.1 403")
        .says("--allow-host example.test");
    let (inside, host) = shown.stdout.split_once("== on the host").unwrap();
    assert!(inside.contains("./.vscode/tasks.json"), "{inside}");
    assert!(
        host.contains("the host has: ./main.py\n") && host.contains(".vscode/tasks.json"),
        "{host}"
    );
}
