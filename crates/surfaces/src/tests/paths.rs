//! From a path to its disposition.

use std::path::Path;

use super::*;
use crate::catalogue::built_in_rules;
use crate::pattern::PathPatterns;

fn disposition(config: &str, path: &str, kind: Kind) -> Disposition {
    catalogue(config)
        .classify(path.as_ref(), kind, &tree())
        .map_or(Disposition::Pass, |surface| surface.disposition)
}

#[test]
fn every_rule_names_a_judge_that_exists_and_matches_its_own_patterns() {
    let catalogue = catalogue("");
    for rule in built_in_rules() {
        assert_eq!(rule.judge.is_some(), rule.judge().is_some(), "{rule:?}");
        let mut patterns = PathPatterns::default();
        rule.paths.iter().for_each(|path| patterns.add(path));
        for pattern in (0..patterns.count()).map(|number| patterns.get(number)) {
            let folder = rule.within.map_or("", |_| {
                if rule.is_within_git_dir() {
                    "bare/"
                } else {
                    "env/"
                }
            });
            let path = folder.to_owned()
                + &pattern.names.replace('*', "x")
                + if pattern.with_contents { "/x" } else { "" };
            let mut tree: Vec<&str> = vec!["bare/HEAD", "bare/commondir", "env/pyvenv.cfg"];
            tree.extend(rule.beside.iter().map(String::as_str));
            let found = catalogue.classify(
                path.as_ref(),
                Kind::File,
                &tree.into_iter().collect::<PathList>(),
            );
            assert!(
                found.is_some_and(|found| found.disposition >= rule.disposition()),
                "{path}"
            );
        }
    }
}

#[test]
fn paths_get_the_disposition_of_their_tier() {
    use Disposition::*;
    let cases = [
        (
            Pass,
            "src/main.rs README.md src/hooks/use.ts src/config .git/index .git/hooks/pre-commit.sample .env.example app/json.py",
        ),
        (
            Pass,
            ".git/refs/heads/Makefile .git/logs/refs/heads/fix/package.json .claude/worktrees/a/src/x.rs src/target/x.rs",
        ),
        (
            Flag,
            "Makefile AGENTS.md sub/CLAUDE.md conftest.py Cargo.lock target/debug/app Dockerfile .gitconfig",
        ),
        (
            Hold,
            ".git/config .git/hooks/pre-push bare/config bare/hooks/update a/b/.envrc .vscode/tasks.json anteroom.toml json.py",
        ),
        (
            Hold,
            ".github/workflows/ci.yml .claude/settings.local.json x/site-packages/a.pth env/bin/ruff sub/.git build.rs .git/refs/.envrc",
        ),
        (
            Hold,
            ".VSCode/Tasks.JSON .GIT/Config .envrc. .v\u{17f}code/tas\u{212a}s.json .g\u{200c}it/config",
        ),
        (
            Hide,
            ".env sub/.env.local id_ed25519 config/master.key .npmrc",
        ),
    ];
    for (expected, paths) in cases {
        for path in paths.split(' ') {
            assert_eq!(disposition("", path, Kind::File), expected, "{path}");
        }
    }
}

#[test]
fn a_link_is_held_where_a_folder_of_surfaces_would_be() {
    for path in [".vscode", "a/.github", ".git/hooks", "node_modules"] {
        assert_eq!(
            disposition("", path, Kind::Link),
            Disposition::Hold,
            "{path}"
        );
    }
    assert_eq!(disposition("", ".vscode", Kind::Folder), Disposition::Pass);
    assert_eq!(disposition("", "latest", Kind::Link), Disposition::Pass);
}

#[test]
fn the_outermost_environment_is_the_item() {
    assert_eq!(
        surface("web/node_modules/a/node_modules/b/.env")
            .unit
            .unwrap(),
        Path::new("web/node_modules")
    );
    assert_eq!(
        surface("env/lib/python3/site-packages/a.pth").unit.unwrap(),
        Path::new("env")
    );
}

#[test]
fn the_strict_level_holds_what_is_flagged() {
    let strict = "level = 'strict'";
    assert_eq!(
        disposition(strict, "Makefile", Kind::File),
        Disposition::Hold
    );
    assert_eq!(
        disposition(strict, "src/main.rs", Kind::File),
        Disposition::Pass
    );
    let judged = |path: &str| {
        catalogue(strict)
            .classify(path.as_ref(), Kind::File, &tree())
            .unwrap()
            .judge()
            .is_some()
    };
    assert!(!judged("package.json") && judged(".git/config"));
}

#[test]
fn a_user_rule_adds_or_loosens_a_surface_but_never_anterooms_own() {
    let rule = |path: &str, disposition| {
        format!("[[rule]]\npath = '{path}'\nconsumer = 'cron'\ndisposition = '{disposition}'")
    };
    assert_eq!(
        disposition(&rule("jobs/*.sh", "hold"), "Jobs/a.sh", Kind::File),
        Disposition::Hold
    );
    assert_eq!(
        disposition(&rule("*.tf", "pass"), "main.tf", Kind::File),
        Disposition::Pass
    );
    assert_eq!(
        disposition(&rule("*.toml", "pass"), "anteroom.toml", Kind::File),
        Disposition::Hold
    );
    assert_eq!(
        disposition(&rule(".env", "hold"), ".env", Kind::File),
        Disposition::Hide
    );
    let section: HoldSection = toml::from_str(&rule("*.tf", "pass")).unwrap();
    assert_eq!(
        (section.loosenings().len(), section.tightening_only()),
        (1, HoldSection::default())
    );
    for bad in [
        rule("../x", "hold"),
        rule(&"{a,b}".repeat(24), "hold"),
        rule("a/**/b", "hold"),
        "[[rule]]\npath = 'x'".to_owned(),
    ] {
        assert!(toml::from_str::<HoldSection>(&bad).is_err(), "{bad}");
    }
}
