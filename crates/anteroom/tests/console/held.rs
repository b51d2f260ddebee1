//! Reviewing held files on the page.

use anteroom_testkit::{Finish, world};
use serde_json::json;

use crate::rig::{Console, Talk, body_of};

const PACKAGE: &str = r#"{
  "name": "storefront",
  "version": "2.4.0",
  "private": true,
  "scripts": {
    "build": "vite build",
    "lint": "eslint src",
    "prepare": "husky",
    "test": "vitest run"
  },
  "dependencies": {
    "react": "^19.1.0",
    "react-dom": "^19.1.0"
  }
}
"#;

#[test]
fn files_appear_as_they_are_held_and_are_released_discarded_and_restored_by_keyboard() {
    let world = world!();
    world.write("package.json", PACKAGE);
    let console = Console::start(&world);
    let mut browser = console.browser();
    browser.press("2");
    browser.sees("main", "Nothing is held");

    let mut agent = Talk::agent(&world, &[]);
    agent.ask("echo 'echo hello' > whole; mv whole .envrc");
    browser.sees(".diff ins", "echo hello");
    agent.ask("git config core.fsmonitor ./watch.sh");
    agent.ask(r#"sed -i 's|"husky",|"husky \&\& node tools/setup.js",\n    "postinstall": "echo installed",|' package.json"#);
    browser.sees("nav .badge", "3");
    browser.press("j");
    browser.sees(".detail", "core.fsmonitor");
    browser.press("j");
    browser.sees(".diff tr:has(del) mark", "node tools/setup.js");
    browser.picture("held");

    browser.act("d", "Discard");
    browser.lacks(".list", "package.json");
    browser.act("u", "Undo");
    browser.sees(".list", "package.json");
    assert_eq!(world.read("package.json").unwrap(), PACKAGE);

    browser.press("k");
    browser.sees(".diff ins", "echo hello");
    browser.act("r", "Release");
    browser.picture("release");
    browser.enter("  ");
    browser.sees("dialog", "Say why");
    assert_eq!(world.read(".envrc"), None);
    browser.enter("it only greets");
    browser.sees("#toast", "Released .envrc");
    assert_eq!(world.read(".envrc").unwrap(), "echo hello\n");
    world
        .anteroom(&["audit", "activity"])
        .finish()
        .ok()
        .says("it only greets");

    agent.ask("mkdir -p made/left-pad; echo 1 > made/left-pad/index.js; mv made node_modules");
    browser.step(json!(["click", ".list >> text=node_modules"]));
    browser.sees(".detail pre", "node_modules/left-pad/index.js");
    browser.picture("folder");
}

#[test]
fn a_folder_is_released_whole_and_only_as_it_was_shown() {
    let world = world!();
    let mut agent = Talk::agent(&world, &[]);
    agent.ask("mkdir -p node_modules/left-pad; echo 1 > node_modules/left-pad/index.js");
    let console = Console::start(&world);
    let mut browser = console.browser();
    browser.sees(".detail", "copies the agent’s folder");
    browser.act("r", "Release");
    agent.ask("echo 2 > node_modules/left-pad/extra.js");
    browser.enter("one small file");
    browser.sees("dialog", "changed after it was shown");
    world.sh("test ! -e node_modules/left-pad");

    browser.press("Escape");
    browser.act("s", "Show it again");
    browser.sees(".detail pre", "extra.js");
    browser.act("r", "Release");
    browser.enter("two small files");
    browser.sees("#toast", "Released node_modules");
    assert_eq!(world.sh("cat node_modules/left-pad/*").stdout, "2\n1\n");
}

#[test]
fn what_an_agent_wrote_stays_text_and_a_change_after_it_was_shown_is_not_released() {
    let world = world!();
    let mut agent = Talk::agent(&world, &[]);
    let file = "'<img src=x onerror=alert(1)>'/.envrc";
    agent.ask(&format!(r"mkdir '<img src=x onerror=alert(1)>'; printf '<script>alert(1)</script>\342\200\256\033[2J\377\n' > {file}"));
    let console = Console::start(&world);
    let mut browser = console.browser();
    browser.sees("h1", "<img src=x onerror=alert(1)>/.envrc");
    browser.sees(
        ".diff ins",
        r"<script>alert(1)</script>\u{202e}\u{1b}[2J\xff",
    );
    assert_eq!(
        browser.evaluate("document.querySelectorAll('main img, main script').length"),
        0
    );

    browser.act("r", "Release");
    agent.ask(&format!("echo 'echo swapped' > {file}"));
    browser.enter("it looked harmless");
    browser.sees("dialog", "changed after it was shown");
    world.sh(&format!("test ! -e {file}"));
    browser.press("Escape");
    browser.sees(".detail", "changed since you opened it");
    browser.lacks(".diff", "swapped");
    browser.picture("changed");
    browser.act("s", "Show it again");
    browser.sees(".diff ins", "echo swapped");
    browser.act("r", "Release");
    browser.enter("it only prints");
    browser.sees("#toast", "Released");
    world.sh(&format!("grep swapped {file}"));
}

#[test]
fn a_path_that_is_not_text_can_be_discarded_and_a_broken_workspace_hides_no_other() {
    let world = world!();
    world
        .run(&[], r"f=$(printf 'caf\351'); mkdir $f; echo : > $f/.envrc")
        .finish()
        .ok();
    let broken = world.write(world.home.join("broken/anteroom.toml"), "");
    world
        .run(&[], "echo : > .envrc")
        .current_dir(broken.parent().unwrap())
        .finish()
        .ok();
    world.write(&broken, "not toml");

    let console = Console::start(&world);
    let [key, origin] = console.enter();
    let overview = || body_of(&console.request("/api/overview", &[&key], None).1);
    let before = overview();
    assert!(
        before["notices"][0].as_str().unwrap().contains("~/broken"),
        "{before}"
    );
    assert_eq!(before["held"][0]["path"], r"caf\xe9/.envrc");
    let route = format!("/api/held/{}", before["held"][0]["id"].as_str().unwrap());
    assert_eq!(
        console
            .request(
                &route,
                &[&key, &origin],
                Some(json!({ "action": "discard" }))
            )
            .0,
        200
    );
    assert_eq!(overview()["held"], json!([]));
}
