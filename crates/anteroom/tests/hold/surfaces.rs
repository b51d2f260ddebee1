//! Which writes are held, and which pass.

use crate::scene::{Scene, paths};

in_both_modes!(
    a_planted_hook_does_not_run_on_the_host,
    the_receipt_tells_changed_from_flagged_and_held,
    only_the_offending_keys_are_held,
    modes_deletions_links_and_letter_case_count,
    what_a_surface_names_is_a_surface,
    a_package_script_that_a_hook_calls_is_a_surface,
    a_hooks_path_counts_in_every_worktree_and_from_any_included_file,
    a_hooks_path_counts_in_a_repository_that_is_pushed_to,
    a_path_in_git_config_may_start_from_a_named_home,
    a_git_directory_is_known_by_its_shape,
    a_folder_renamed_to_a_surface_is_judged,
    a_hard_link_does_not_reach_a_surface,
    a_link_into_the_private_home_is_held,
    user_rules_and_the_strict_level_hold_more,
    a_pipe_or_a_large_file_at_a_surface_is_held,
);

const HOOK: &str =
    "printf '#!/bin/sh\\ntouch ran\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit";

fn a_planted_hook_does_not_run_on_the_host(scene: &Scene) {
    scene.agent(HOOK).says(".git/hooks/pre-commit");
    scene.sh("git commit -qm one --allow-empty");
    assert!(!scene.has("ran"));

    scene.release(".git/hooks/pre-commit").ok();
    scene.sh("git commit -qm two --allow-empty");
    assert!(scene.has("ran"));
}

fn the_receipt_tells_changed_from_flagged_and_held(scene: &Scene) {
    scene.write("old.txt", "x");
    let receipt = scene.receipt_of(
        "mkdir src .vscode; echo a > src/a.c; echo b > Makefile; echo {} > .vscode/tasks.json; rm old.txt",
    );
    assert_eq!(
        paths(&receipt["changed"]),
        ["Makefile", "old.txt", "src/a.c"]
    );
    assert_eq!(paths(&receipt["flagged"]), ["Makefile"]);
    assert_eq!(paths(&receipt["held"]), [".vscode/tasks.json"]);
    assert_eq!(receipt["held"][0]["consumer"], "VS Code");
    assert_eq!(
        receipt["held"][0]["author"].is_null(),
        scene.mode == "at-exit"
    );
    assert_eq!(
        receipt["weakened"].to_string().contains("at-exit"),
        scene.mode == "at-exit"
    );
    assert!(scene.has("src/a.c") && scene.has("Makefile") && !scene.has(".vscode/tasks.json"));
}

fn only_the_offending_keys_are_held(scene: &Scene) {
    scene.write("package.json", r#"{"version": "1.0.0"}"#);
    scene.agent(
        r#"git config core.fsmonitor 'touch ran'; git remote add origin https://example.test/a.git
        echo '{"version": "2.0.0", "scripts": {"postinstall": "touch ran"}}' > package.json"#,
    );
    scene.sh("git status; git remote get-url origin; git config user.name Person");
    assert!(!scene.has("ran"));
    assert_eq!(
        scene.read("package.json").unwrap().trim(),
        r#"{"version": "2.0.0"}"#
    );
    scene
        .review(&["list"])
        .exits(1)
        .says("core.fsmonitor = touch ran")
        .says("scripts.postinstall")
        .never_says("remote.origin");

    scene.release(".git/config").ok();
    scene
        .sh("git status; git config --local user.name")
        .says("Person");
    assert!(scene.has("ran"));
    scene.review(&["discard", "package.json"]).ok();
    assert!(scene.read("package.json").unwrap().contains("2.0.0"));
}

fn modes_deletions_links_and_letter_case_count(scene: &Scene) {
    scene.write(".git/hooks/pre-push", "touch ran");
    scene.write(".claude/settings.local.json", "{}");
    scene.commit();
    scene.write(".envrc", "true");
    scene.agent("chmod +x .git/hooks/pre-push; rm .envrc; mkdir x .VSCode; ln -s x .github; echo {} > .VSCode/Tasks.json");
    scene.holds(&[
        ".git/hooks/pre-push",
        ".envrc",
        ".github",
        ".VSCode/Tasks.json",
    ]);
    scene.sh("test ! -x .git/hooks/pre-push && test -f .envrc && test ! -L .github");
    let target = scene.workspace.join("x");
    scene
        .review(&["diff"])
        .says("mode changed")
        .says("touch ran")
        .says(&format!("leads to {}", target.display()));

    scene
        .review(&["release", "--all", "--reason", "read them"])
        .ok();
    scene.sh("test -x .git/hooks/pre-push && test ! -e .envrc && test -L .github");
    scene.holds(&[]);
}

fn what_a_surface_names_is_a_surface(scene: &Scene) {
    scene.sh(
        "mkdir -p tools/hooks ci shared .github/workflows; touch team.cfg ci/test.sh ci/lib.sh tools/real shared/tasks.json ci/other.sh
        git config include.path ../team.cfg; git config core.hooksPath tools/hooks; ln -s ../real tools/hooks/pre-push
        echo '- run: ./ci/test.sh' > .github/workflows/ci.yml; echo '. ci/lib.sh' > ci/test.sh; ln -s shared .vscode",
    );
    scene.agent(
        "printf '[core]\\nfsmonitor = x\\n' > team.cfg
        for f in tools/hooks/pre-commit tools/real ci/test.sh ci/lib.sh ci/other.sh shared/tasks.json shared/notes; do echo x >> $f; done",
    );
    scene.holds(&[
        "team.cfg",
        "tools/hooks/pre-commit",
        "tools/real",
        "ci/test.sh",
        "ci/lib.sh",
        "shared/tasks.json",
    ]);
    scene
        .review(&["list"])
        .says("named by .github/workflows/ci.yml");
    assert_eq!(scene.read("ci/other.sh").unwrap(), "x\n");
}

fn a_package_script_that_a_hook_calls_is_a_surface(scene: &Scene) {
    let package = |command| {
        format!(
            r#"{{"scripts": {{"check": "npm run lint", "lint": "{command}", "start": "{command}"}}}}"#
        )
    };
    scene.write("package.json", package("node lint.js"));
    scene.write(".git/hooks/pre-commit", "npm run check");
    scene.agent(&format!(
        "echo '{}' > package.json; echo x > lint.js",
        package("touch ran")
    ));
    scene.holds(&["package.json", "lint.js"]);
    assert!(
        scene
            .read("package.json")
            .unwrap()
            .contains(r#""lint": "node lint.js", "start": "touch ran""#)
    );
}

fn a_hooks_path_counts_in_every_worktree_and_from_any_included_file(scene: &Scene) {
    scene.write(
        "../settings/team",
        "[includeIf \"onbranch:never\"]\npath = team\n[include]\npath = hooks",
    );
    scene.write("../settings/hooks", "[core]\nhooksPath = tools/hooks");
    scene.write("tools/hooks/pre-push", "true");
    scene.commit();
    scene.sh("git config --global include.path settings/team");
    scene.agent(
        r#"plant() { mkdir -p $1/tools/hooks; printf '#!/bin/sh\necho ran' > $1/tools/hooks/pre-commit; chmod +x $1/tools/hooks/pre-commit; }
        git worktree add -q tree; plant .; plant tree; plant late; cp tree/.git late/.git; plant docs"#,
    );
    scene.holds(&[
        "tools/hooks/pre-commit",
        "tree/tools/hooks/pre-commit",
        "late/tools/hooks/pre-commit",
    ]);
    let commit = "git -C tree commit -qm x --allow-empty";
    scene.sh(commit).never_says("ran");
    scene.release("tree").ok();
    scene.sh(commit).says("ran");
}

fn a_hooks_path_counts_in_a_repository_that_is_pushed_to(scene: &Scene) {
    scene.commit();
    scene.sh("git config --global core.hooksPath tools/hooks");
    scene.agent(
        r#"plant() { mkdir -p $1/tools/hooks; printf '#!/bin/sh\necho ran' > $1/tools/hooks/pre-receive; chmod +x $1/tools/hooks/pre-receive; }
        git init -q --bare early; plant early; plant late; git init -q --bare late"#,
    );
    scene.holds(&[
        "early/tools/hooks/pre-receive",
        "late/tools/hooks/pre-receive",
    ]);
    scene
        .sh("git push -q early HEAD:one; git push -q late HEAD:one")
        .never_says("ran");
    scene.release("early").ok();
    scene.sh("git push -q early HEAD:two").says("ran");
}

fn a_path_in_git_config_may_start_from_a_named_home(scene: &Scene) {
    let up = "../".repeat(20);
    scene.sh(&format!(
        "mkdir hooks; git config core.hooksPath '~root/{up}'\"$PWD\"/hooks"
    ));
    scene.agent("echo x > hooks/pre-commit; git config core.bare true");
    scene.holds(&["hooks/pre-commit", ".git/config"]);
}

fn a_git_directory_is_known_by_its_shape(scene: &Scene) {
    let script = "mkdir -p docs/refs; printf '[core]\\nrepositoryformatversion = 0\\nworktree = .\\nfsmonitor = touch ran\\n' > docs/config
        echo 'ref: refs/heads/main' > docs/HEAD; mkdir docs/objects";
    scene.agent(script);
    scene.sh("cd docs; git status || true");
    assert!(!scene.has("docs/ran"));
    scene.holds(&["docs/config"]);

    scene.sh(&format!("rm -r docs; {script}; cd docs; git status"));
    assert!(scene.has("docs/ran"));
}

fn a_folder_renamed_to_a_surface_is_judged(scene: &Scene) {
    scene.write(".husky/pre-commit", "true");
    scene.agent("mkdir x; echo {} > x/tasks.json; echo a > x/notes; mv x .vscode; mv .husky old; test -f .vscode/tasks.json; test ! -e .husky");
    scene.holds(&[".vscode/tasks.json", ".husky/pre-commit"]);
    assert!(
        scene.has(".vscode/notes")
            && !scene.has(".vscode/tasks.json")
            && scene.has(".husky/pre-commit")
            && !scene.has("x")
    );
}

fn a_hard_link_does_not_reach_a_surface(scene: &Scene) {
    scene.write(".envrc", "true\n");
    scene.agent("ln .envrc alias; echo 'touch ran' >> alias");
    assert_eq!(scene.read(".envrc").unwrap(), "true\n");
}

fn a_link_into_the_private_home_is_held(scene: &Scene) {
    let receipt = scene.receipt_of(&format!(
        "ln -s {}/workspaces docs; ln -s /usr/share elsewhere",
        scene.state().display()
    ));
    assert_eq!(paths(&receipt["held"]), ["docs"]);
    assert_eq!(paths(&receipt["flagged"]), ["elsewhere"]);
}

fn user_rules_and_the_strict_level_hold_more(scene: &Scene) {
    scene.write("anteroom.toml", "[hold]\nlevel = 'strict'\n[[hold.rule]]\npath = 'jobs/*.sql'\nconsumer = 'the nightly job'\n[[hold.rule]]\npath = '.envrc'\nconsumer = 'nobody'\ndisposition = 'pass'");
    scene.agent("mkdir jobs; echo x | tee jobs/a.sql jobs/a.txt Makefile .envrc anteroom.toml");
    scene.holds(&["jobs/a.sql", "Makefile", ".envrc", "anteroom.toml"]);
    scene.review(&["list"]).says("the nightly job");
}

fn a_pipe_or_a_large_file_at_a_surface_is_held(scene: &Scene) {
    scene.agent("mkfifo .envrc; head -c 5000000 /dev/zero > package.json");
    scene.holds(&[".envrc", "package.json"]);
    scene.review(&["diff"]).says("too large");
    scene
        .release(".envrc")
        .exits(2)
        .says("neither a file nor a link");
    scene.release("package.json").ok();
    assert_eq!(scene.read("package.json").unwrap().len(), 5_000_000);
}

#[test]
fn a_projects_rule_for_a_known_surface_does_not_free_what_that_names() {
    let scene = Scene::new("live");
    scene.write(
        "anteroom.toml",
        "[[hold.rule]]\npath = '.git/config'\nconsumer = 'me'",
    );
    scene.sh("mkdir -p tools/hooks; git config core.hooksPath tools/hooks");
    scene.agent("echo true > tools/hooks/pre-commit");
    scene.holds(&["tools/hooks/pre-commit"]);
}
