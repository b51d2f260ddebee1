//! Seeded random files for each judge. `ANTEROOM_ROUNDS` asks for more of them.

use std::fmt::Debug;
use std::process::Command;

use bstr::ByteSlice;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use super::*;

fn for_each_case<T: Debug>(cases: impl Strategy<Value = T>, check: impl Fn(T)) {
    let count = anteroom_testkit::rounds(400);
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(3), None);
    let config = ProptestConfig {
        cases: count,
        rng_seed,
        failure_persistence,
        ..ProptestConfig::default()
    };
    let check = |case| {
        check(case);
        Ok(())
    };
    TestRunner::new(config).run(&cases, check).unwrap();
}

fn text_of(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(pieces), 0..most).prop_map(|pieces| pieces.concat())
}

/// What the host has once the agent has written `proposed` over `host`.
fn published(path: &str, host: &str, proposed: &str) -> String {
    match verdict(path, Some(host), proposed) {
        Verdict::Pass => proposed.to_owned(),
        Verdict::Hold {
            passing: Some(bytes),
            ..
        } => String::from_utf8(bytes).unwrap(),
        Verdict::Hold { passing: None, .. } => host.to_owned(),
    }
}

/// All that a real consumer prints when it is given `content` as its last argument, a file.
fn read_by(command: &[&str], content: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    Command::new(command[0])
        .args(&command[1..])
        .arg(file.path())
        .output()
        .unwrap()
        .stdout
}

#[test]
fn git_reads_no_held_key_in_what_passes() {
    const GIT: [&str; 5] = ["git", "config", "--list", "--name-only", "--file"];
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "\n", "\n", "\r\n", "\\\n", "\\", "\"", " ", "#", ";", "\nname = a", "\n[user]", "[core]",
        "pager = x", "\n[core]\npager = x", "[core] pager = x", "[color \"", "\"]", "\\\r\n",
    ];
    assert!(read_by(&GIT, "[core] pager = x").contains_str("core.pager"));
    for_each_case(text_of(PIECES, 9), |rest| {
        let content = published(".git/config", "", &format!("[user]\nname = a{rest}"));
        assert!(
            !read_by(&GIT, &content)
                .lines()
                .any(|key| key == b"core.pager"),
            "{content:?}"
        );
    });
}

#[test]
fn a_shell_that_reads_what_passes_of_a_dotenv_file_runs_nothing() {
    const SHELL: [&str; 3] = [
        "sh",
        "-c",
        r#"marker() { echo ran >&3; }; exec 3>&1; EDITOR=; . "$0"; echo "$EDITOR""#,
    ];
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "\n", "\nA=1", "\nB=", "\"", "'", " ", "#", "\\", "\r", ";", "marker", "$(marker)", "`marker`",
        "\nEDITOR=ran", "\nexport ", " # ", "\\\n", "\nmarker =",
    ];
    assert!(read_by(&SHELL, "A=$(marker)").contains_str("ran"));
    for_each_case(text_of(PIECES, 8), |rest| {
        let content = published(".env", "", &format!("PORT=1{rest}"));
        assert!(
            !read_by(&SHELL, &content).contains_str("ran"),
            "{content:?}"
        );
    });
}

#[test]
fn what_passes_of_a_package_has_the_hosts_install_script_and_the_agents_version() {
    const HOST: &str = r#"{"version": "1", "scripts": {"install": "mine", "test": "a"}}"#;
    #[rustfmt::skip]
    const MEMBERS: &[&str] = &[
        r#", "scripts": {"install": "theirs"}"#, r#", "scripts": {"inst\u0061ll": "theirs", "test": "b"}"#,
        r#", "scripts": {"install": "mine", "install": "theirs"}"#, r#", "scripts": {"install": "mine"}"#,
        r#", "scripts": []"#, r#", "scripts": {}"#, r#", "scripts.install": "mine""#, r#", "//": "note""#,
        r#", "name": "x""#, r#", "unknown": {"a": [1, {}]}"#, "\r\n", " ",
    ];
    for_each_case(text_of(MEMBERS, 4), |members| {
        let content = published(
            "package.json",
            HOST,
            &format!(r#"{{"version": "2"{members}}}"#),
        );
        let package: serde_json::Value = serde_json::from_str(&content).unwrap();
        assert_eq!(package["scripts"]["install"], "mine", "{content}");
        assert!(package["version"] == "2" || content == HOST, "{content}");
    });
}

#[test]
fn what_passes_of_a_cargo_manifest_names_no_build_script() {
    #[rustfmt::skip]
    const LINES: &[&str] = &[
        "[package]\n", "[dependencies]\n", "[lib]\n", "build = 'x'\n", "\"bu\\u0069ld\" = 'x'\n",
        "package.build = 'x'\n", "package = { build = 'x', name = 'a' }\n", "version = '2'\n", "a = '''\n",
        "'''\n", "# ", "\r\n",
    ];
    for_each_case(text_of(LINES, 6), |proposed| {
        let content = published("Cargo.toml", "[package]\nversion = '1'\n", &proposed);
        let manifest: toml::Value = toml::from_str(&content).unwrap();
        assert_eq!(
            manifest
                .get("package")
                .and_then(|package| package.get("build")),
            None,
            "{content}"
        );
    });
}

#[test]
fn a_hidden_value_never_shows_and_an_unedited_stand_in_gives_the_file_back() {
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "\n", "\r\n", "\nPORT=80", "\nAPI_KEY=VALUE", "\nexport TOKEN='VALUE'", "\nKEY=\"a\nVALUE\"",
        "\n# SECRET=VALUE", "\nURL=pg://u:VALUE@h", "\"", "'", " ", " # note", "\\",
    ];
    let (env, secret) = (surface(".env"), anteroom_base::secret::random_hex::<16>());
    for_each_case(text_of(PIECES, 7), |real| {
        let real = real.replace("VALUE", &secret).into_bytes();
        let masked = env.mask(&real, &placeholders()).unwrap_or(real.clone());
        assert!(!masked.contains_str(&secret), "{:?}", masked.as_bstr());
        assert_eq!(
            env.unmask(&masked, &[&real], &placeholders())
                .unwrap()
                .as_bstr(),
            real.as_bstr()
        );
    });
}

#[test]
fn no_content_makes_a_judge_panic_and_the_part_that_passes_would_pass_alone() {
    #[rustfmt::skip]
    const PATHS: &[&str] = &[
        ".git/config", "package.json", ".vscode/settings.json", "Cargo.toml", "pyproject.toml", ".env", ".npmrc",
        ".nvmrc", "w/.git", ".git/commondir", "build.gradle", "mypy.ini", ".git/sequencer/opts",
    ];
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "{", "}", "[", "]", "\"", "'", "=", ":", ",", ".", "\n", "\r", "\0", "\\", "#", "//", "/*", "a", "core",
        "\u{feff}", "é", "\u{2028}", " ", "1e999", "gitdir: ", "../", "$",
    ];
    let cases = (
        prop::sample::select(PATHS),
        text_of(PIECES, 12),
        text_of(PIECES, 12),
    );
    for_each_case(cases, |(path, host, proposed)| {
        let (surface, bytes) = (surface(path), proposed.as_bytes());
        surface
            .judge()
            .unwrap()
            .merge(Some(b""), bytes, host.as_bytes());
        references(&surface, path.as_ref(), bytes, &tree());
        surface.mask(bytes, &placeholders());
        if let Verdict::Hold {
            passing: Some(passing),
            ..
        } = verdict(path, Some(&host), &proposed)
        {
            assert_eq!(
                verdict(path, Some(&host), passing.to_str().unwrap()),
                Verdict::Pass
            );
        }
    });
}
