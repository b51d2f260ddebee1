//! What a surface names.

use super::*;

#[test]
fn surfaces_name_the_scripts_that_they_run_and_not_the_files_that_they_pass() {
    let scripts = |path: &str, content: &str| -> Vec<String> {
        let found =
            references(&surface(path), path.as_ref(), content.as_bytes(), &tree()).into_iter();
        found
            .filter_map(|reference| match reference {
                Reference::Script(path)
                | Reference::Programs(path)
                | Reference::GitConfig(path)
                | Reference::GitDir(path) => Some(normalize(&path)?.display().to_string()),
                Reference::PackageScript(name) => Some(format!("npm:{name}")),
            })
            .collect()
    };
    let cases = [
        (
            ".git/hooks/pre-commit",
            "#!/bin/sh\nexec \"$(git rev-parse --show-toplevel)/tools/check\" src/a.py",
            "tools/check",
        ),
        (
            ".git/hooks/pre-commit",
            "python3 -u check.py src/a.py",
            "check.py",
        ),
        (
            ".husky/pre-commit",
            "npm run -s lint && eslint src/a.py",
            "npm:prelint",
        ),
        (".husky/pre-push", "make test", "Makefile"),
        (
            ".claude/settings.json",
            r#"{"hooks":[{"type":"command","command":"\"$CLAUDE_PROJECT_DIR\"/tools/fmt.py"}]}"#,
            "tools/fmt.py",
        ),
        (
            ".mcp.json",
            "{\"command\": \"node\",\n\"args\": [\n\"server.js\"]}",
            "server.js",
        ),
        (
            ".github/workflows/a.yml",
            "paths:\n  - src/a.py\nsteps:\n  - run: ./ci/test --all src/a.py",
            "ci/test",
        ),
        (
            "sub/.envrc",
            "source_env ../shared.env.sh\nPATH_add bin",
            "sub/bin",
        ),
        (
            ".git/config",
            "[include]\npath = ../shared.cfg",
            "shared.cfg",
        ),
        (
            ".git/config",
            "[core]\nhooksPath = tools/hooks",
            "tools/hooks",
        ),
        (
            ".git/config",
            "[core]\nhooksPath = :(optional)tools/hooks",
            "tools/hooks",
        ),
        (
            ".git/config",
            "[hook \"lint\"]\nevent = pre-commit\ncommand = tools/lint src/a.py",
            "tools/lint",
        ),
        (
            ".git/hooks/post-receive",
            "tools/deploy",
            ".git/tools/deploy",
        ),
        (".git/config", "[alias]\nx = !bash tools/x", "tools/x"),
        (
            "a/Cargo.toml",
            "package.build = 'gen/main.rs'",
            "a/gen/main.rs",
        ),
        (
            "package.json",
            r#"{"scripts": {"postinstall": "node setup.js", "start": "python src/a.py"}}"#,
            "setup.js",
        ),
    ];
    for (path, content, named) in cases {
        let found = scripts(path, content);
        assert!(
            found.iter().any(|script| script == named)
                && !found.iter().any(|script| script == "src/a.py"),
            "{content}: {found:?}"
        );
    }
}
