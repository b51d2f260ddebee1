//! `init --hooks` and `init --remove-hooks` leave all else as it was.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::*;

const FILES: [(&str, &str); 4] = [
    ("claude", "../.claude/settings.json"),
    ("codex", "../.codex/hooks.json"),
    ("gemini", "../.gemini/settings.json"),
    ("cursor", "../.cursor/hooks.json"),
];

fn init(world: &World, flags: &[&str]) -> Finished {
    world.anteroom(&["init"]).args(flags).finish()
}

#[test]
fn installing_is_repeatable_and_removing_restores_each_byte() {
    let plain =
        "{\n    // Mine.\n    \"version\": 1,\n    \"hooks\": {\n        \"Stop\": []\n    }\n}\n";
    for original in [
        plain.to_owned(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
    ] {
        let world = world!();
        let config =
            original.replace(|c| !"\u{feff}".contains(c), "") + "# Mine.\r\nmodel = 'any'\r\n";
        world.write("../.codex/config.toml", &config);
        FILES
            .iter()
            .for_each(|(_, file)| _ = world.write(file, &original));
        init(&world, &["--hooks"]).ok().never_says("opencode");
        let installed = FILES.map(|(_, file)| world.read(file).unwrap());
        for ((agent, _), text) in FILES.iter().zip(&installed) {
            assert!(
                text.contains("// Mine.") && text.contains(&format!("anteroom hook {agent}")),
                "{text}"
            );
        }
        init(&world, &["--hooks"]).ok().never_says("added");
        assert_eq!(FILES.map(|(_, file)| world.read(file).unwrap()), installed);

        init(&world, &["--remove-hooks"]).ok();
        FILES
            .iter()
            .for_each(|(_, file)| assert_eq!(world.read(file).unwrap(), original));
        assert_eq!(world.read("../.codex/config.toml").unwrap(), config);
    }
}

#[test]
fn without_a_terminal_or_the_flag_nothing_is_installed() {
    let world = world!();
    world.write(FILES[0].1, "{}");
    init(&world, &[]).ok().says("--hooks");
    assert_eq!(world.read(FILES[0].1).unwrap(), "{}");
}

#[test]
fn a_linked_file_keeps_its_link_and_its_mode() {
    let world = world!();
    world.sh("mkdir ~/.claude ~/dotfiles; cd ~/dotfiles; echo {} > claude; chmod 640 claude; ln -s ../dotfiles/claude ~/.claude/settings.json");
    init(&world, &["--hooks", "claude"]).ok();
    assert!(world.workspace.join(FILES[0].1).is_symlink());
    assert!(
        world
            .read("../dotfiles/claude")
            .unwrap()
            .contains("anteroom hook")
    );
    assert_eq!(
        fs::metadata(world.home.join("dotfiles/claude"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o640
    );
}

#[test]
fn a_file_that_cannot_be_understood_is_named_and_unchanged() {
    for (agent, file, content, message) in [
        ("claude", FILES[0].1, &b"{\n\"a\": }"[..], "line 2"),
        ("claude", FILES[0].1, b"\xff\xfe{\0}\0", "not UTF-8"),
        (
            "gemini",
            FILES[2].1,
            br#"{"hooks": 7}"#,
            "no place for a list",
        ),
        (
            "codex",
            "../.codex/config.toml",
            b"model =",
            "not valid TOML",
        ),
        (
            "opencode",
            "../.config/opencode/plugins/anteroom.js",
            b"// Mine.",
            "not anteroom's plugin",
        ),
    ] {
        let world = world!();
        let file = world.write(file, content);
        init(&world, &["--hooks", &format!("{agent},cursor")])
            .exits(2)
            .says(message)
            .says("cursor: added");
        assert_eq!(fs::read(file).unwrap(), content);
        assert!(world.read(FILES[1].1).is_none());
    }
}

#[test]
fn the_persons_later_codex_hook_keeps_its_trust_when_ours_goes() {
    let world = world!();
    init(&world, &["--hooks", "codex"]).ok();
    let mut hooks: Value = serde_json::from_str(&world.read(FILES[1].1).unwrap()).unwrap();
    let own = json!({ "hooks": [{ "type": "command", "command": "true" }] });
    hooks["hooks"]["PreToolUse"]
        .as_array_mut()
        .unwrap()
        .push(own.clone());
    world.write(FILES[1].1, hooks.to_string());
    world.sh(r#"printf '[hooks.state."%s:pre_tool_use:1:0"]\ntrusted_hash = "mine"\n' ~/.codex/hooks.json >> ~/.codex/config.toml"#);

    init(&world, &["--remove-hooks", "codex"]).ok();
    assert_eq!(
        serde_json::from_str::<Value>(&world.read(FILES[1].1).unwrap()).unwrap()["hooks"]["PreToolUse"],
        json!([own])
    );
    world
        .sh("cat ~/.codex/config.toml")
        .says("pre_tool_use:0:0")
        .says("mine")
        .never_says("sha256");
}

#[test]
fn a_project_that_switches_hooks_off_is_named() {
    let world = world!();
    world.write(
        ".claude/settings.local.json",
        r#"{"disableAllHooks": true}"#,
    );
    world.write(
        ".gemini/settings.json",
        r#"{"hooksConfig": {"enabled": false}}"#,
    );
    let report = init(&world, &["--hooks", "claude,gemini", "--json"])
        .ok()
        .json();
    for hook in report["hooks"].as_array().unwrap() {
        assert!(
            hook["problem"]
                .as_str()
                .unwrap()
                .contains("switches all hooks off"),
            "{report:#}"
        );
    }
    world.write(
        ".gemini/settings.json",
        r#"{"hooksConfig": {"disabled": ["anteroom"]}}"#,
    );
    init(&world, &["--hooks", "gemini"])
        .ok()
        .says("lists it as disabled");
}

#[test]
fn the_installed_command_denies_once_the_program_is_gone() {
    let world = world!();
    let folder = world.root.join("it's here");
    fs::create_dir(&folder).unwrap();
    world
        .command("cp")
        .args([&world.binary, &folder.join("anteroom")])
        .finish()
        .ok();
    world
        .command(folder.join("anteroom"))
        .args(["init", "--hooks", "codex"])
        .finish()
        .ok();
    let hooks: Value = serde_json::from_str(&world.read(FILES[1].1).unwrap()).unwrap();
    let command = hooks["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
        .as_str()
        .unwrap();
    let start = |text| {
        world
            .command("sh")
            .args(["-c", command])
            .feed(shell(&world, text))
    };

    assert_eq!(start("ls").ok().stdout, "");
    denied("codex", &start("touch .envrc"));
    fs::remove_dir_all(folder).unwrap();
    assert!(start("ls").exits(2).stderr.contains("the call is denied"));
}
