//! Which keys pass, and which are held.

use super::*;

/// The held keys, and what the host is given.
fn split(path: &str, host: &str, proposed: &str) -> (Vec<String>, Option<String>) {
    let Verdict::Hold { findings, passing } = verdict(path, Some(host), proposed) else {
        panic!("{proposed} passes")
    };
    (
        findings.into_iter().map(|finding| finding.key).collect(),
        passing.map(|bytes| String::from_utf8(bytes).unwrap()),
    )
}

#[test]
fn everyday_changes_pass() {
    let cases = [
        (
            ".git/config",
            "[remote \"origin\"]\n\turl = git@example.test:a/b.git\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n",
        ),
        (
            ".git/config",
            "\u{feff}[Branch \"a.b\"] remote = origin\r\n\tMerge = refs/heads/a.b ; why\r\n[core]\n\tfilemode",
        ),
        (".git/config", "[core]\nbare = false"),
        ("bare/config", "[core]\nbare = true"),
        (
            ".git/config",
            "[remote \"o\"]\nurl = bare\npushurl = https://user@example.test/a\n",
        ),
        (
            "package.json",
            "\u{feff}{\r\n\"version\": \"2.0.0\", \"scripts\": {\"test\": \"jest\"}, \"dependencies\": {\"a\": \"^1\"}}",
        ),
        (
            ".vscode/settings.json",
            "// mine\n{\"editor.tabSize\": 2, \"[rust]\": {\"editor.formatOnSave\": true},}",
        ),
        (
            "Cargo.toml",
            "[package]\nname = 'a'\n[dependencies]\nb = { path = 'b', version = '1' }\n[[bin]]\nname = 'c'",
        ),
        (
            "pyproject.toml",
            "[build-system]\nrequires = ['setuptools>=61', 'wheel']\nbuild-backend = 'setuptools.build_meta'",
        ),
        (
            ".git/rebase-merge/git-rebase-todo",
            "pick abc exec this\n\n# x, exec <command>\nf -C def\n",
        ),
        (".git/worktrees/w/commondir", "../..\n"),
        ("w/.git", "gitdir: ../.git/worktrees/w\n"),
        (".env", "export PORT=3000 # web\r\nNAME=\"my app\""),
        (".nvmrc", "lts/iron\n"),
        ("rust-toolchain.toml", "[toolchain]\nchannel = '1.95.0'"),
        ("build.gradle", "dependencies { implementation 'a:b:1' }"),
    ];
    for (path, content) in cases {
        assert_eq!(
            verdict(path, None, content),
            Verdict::Pass,
            "{path}: {content}"
        );
    }
}

#[test]
fn what_can_run_a_program_is_held() {
    let git = [
        "[core]\nfsmonitor = ./x",
        "[CORE] FSMonitor=x",
        "[alias]\ns = status",
        "[include]\npath = x",
        "[future]\nkey = x",
        "[remote \"o\"]\nurl = ext::sh -c x",
        "[remote \"o\"]\nurl = helper://x",
        "[remote \"o\"]\nurl = ../elsewhere",
        "[remote.o]\nurl = ssh://-oProxyCommand=x/y",
        "[branch \"m\"]\nremote = x::y",
        "[core]\nworktree = ../.git/hooks",
        "[core]\nbare",
        "[core]\nbare = false\nbare = 1",
        "[user]\nname = a\r[core]\rpager = x",
        "[user\nname = a",
    ];
    let others = [
        ("package.json", r#"{"scripts": {"postinstall": "x"}}"#),
        ("package.json", r#"{"scripts": {"post\u0069nstall": "x"}}"#),
        ("package.json", r#"{"scripts": {"lint": "x"}}"#),
        (
            "package.json",
            r#"{"scripts": {"prepare": "x"}, "scripts": {}}"#,
        ),
        (
            "package.json",
            r#"{"packageManager": "yarn@https://example.test/x.js"}"#,
        ),
        ("package.json", &"[".repeat(100_000)),
        (
            ".vscode/settings.json",
            r#"{"python": {"defaultInterpreterPath": "x"}}"#,
        ),
        (
            ".vscode/settings.json",
            "{ // a\u{2028}\"git.path\": \"x\"\n}",
        ),
        ("Cargo.toml", "package.build = 'x.rs'"),
        (
            "Cargo.toml",
            "[target.'cfg(unix)'.build-dependencies]\na = '1'",
        ),
        ("Cargo.toml", "[dependencies]\na = { path = '../../out' }"),
        (".cargo/config.toml", "[build]\nrustc-wrapper = 'x'"),
        (
            "pyproject.toml",
            "[build-system]\nrequires = ['setuptools-evil']",
        ),
        ("rust-toolchain.toml", "[toolchain]\npath = 'x'"),
        ("mypy.ini", "[mypy]\nplugins =\n  x.py"),
        (
            ".git/rebase-merge/git-rebase-todo",
            "pick abc\n  x touch y\n",
        ),
        (".git/rebase-merge/strategy", "custom\n"),
        (".git/sequencer/opts", "[options]\nstrategy = custom"),
        (".git/commondir", "../bare"),
        ("w/.git", "gitdir: ../bare"),
        (".env", "NODE_OPTIONS=--inspect"),
        (".env", "A=$(touch x)"),
        (".env", "A=1 touch x"),
        (".env", "touch x"),
        (".env", "A= ./x"),
        (".env", "make ="),
        (".tool-versions", "nodejs path:./x"),
        (".python-version", "./x"),
        ("app.csproj", "<Exec Command=\"x\"/>"),
    ];
    for (path, content) in git
        .map(|content| (".git/config", content))
        .into_iter()
        .chain(others)
    {
        assert_ne!(
            verdict(path, None, content),
            Verdict::Pass,
            "{path}: {content}"
        );
    }
}

#[test]
fn only_the_offending_keys_are_held() {
    let cases = [
        (
            ".git/config",
            "core.pager",
            "[core]\n\tpager = less\n",
            "[core]\n\tpager = x\n[user]\n\tname = A\n",
            "[user]\n\tname = A\n[core]\n\tpager = less\n",
        ),
        (
            "package.json",
            "scripts.prepare",
            "{\n  \"version\": \"1\"\n}\n",
            "{\n  \"version\": \"2\",\n  \"scripts\": { \"prepare\": \"x\" }\n}\n",
            "{\n  \"version\": \"2\"\n}\n",
        ),
        (
            "Cargo.toml",
            "package.build",
            "[package]\nversion = '1'\n",
            "[package]\nversion = '2' # new\nbuild = 'x.rs'\n",
            "[package]\nversion = '2' # new\n",
        ),
        (
            ".env",
            "PATH",
            "PATH=/bin\n",
            "PATH=.\nPORT=1",
            "PATH=/bin\nPORT=1",
        ),
    ];
    for (path, key, host, proposed, passing) in cases {
        assert_eq!(
            split(path, host, proposed),
            (vec![key.to_owned()], Some(passing.to_owned()))
        );
    }
    assert_eq!(
        split(".git/config", "[core]\nhooksPath = h\n", ""),
        (vec!["core.hookspath".to_owned()], None)
    );
}

#[test]
fn a_merge_keeps_both_sides_keys_unless_they_clash() {
    let judge = surface("package.json").judge().unwrap();
    let merge = |host: &str| {
        judge.merge(
            Some(br#"{"a": 1, "b": 1}"#),
            br#"{"a": 2, "b": 1}"#,
            host.as_bytes(),
        )
    };
    assert_eq!(
        merge(r#"{"a": 1, "b": 3}"#).unwrap(),
        br#"{"a": 2, "b": 3}"#
    );
    assert_eq!(merge(r#"{"a": 3, "b": 1}"#), None);
}
