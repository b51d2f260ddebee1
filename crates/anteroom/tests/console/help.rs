//! What the command line says of itself.

use anteroom_testkit::{Finish, world};

#[test]
fn a_typo_gets_a_suggestion() {
    let world = world!();
    world
        .anteroom(&["reveiw"])
        .finish()
        .exits(2)
        .says("'review'");
    world
        .anteroom(&["run", "--alow-host", "example.test", "true"])
        .finish()
        .exits(125)
        .says("'--allow-host'");
}

#[test]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let world = world!();
    for words in ["--help", "reveiw", "doctor", "runs show 0123456789ab"] {
        let shown = |no_color| {
            let mut script = world.command("script");
            script.args([
                "-qc",
                &format!("{} {words}", world.binary.display()),
                "/dev/null",
            ]);
            script
                .env("TERM", "xterm")
                .env("NO_COLOR", no_color)
                .finish()
                .stdout
        };
        assert!(shown("").contains("\u{1b}["), "{words}");
        assert!(!shown("1").contains('\u{1b}'), "{words}");
    }
}

#[test]
fn there_is_a_manual_page_for_every_command() {
    let world = world!();
    world
        .anteroom(&["man"])
        .finish()
        .ok()
        .says(".TH anteroom 1");
    world.anteroom(&["man", "--dir", "pages"]).finish().ok();
    assert!(
        world
            .read("pages/anteroom-review-release.1")
            .unwrap()
            .contains(r"\-\-reason")
    );
}
