//! Which changes need a release.

use crate::*;

const NONE: [&str; 0] = [];
const WORKFLOW: &str = "mkdir -p .github/workflows scripts; echo 'steps: [{run: ./scripts/ci.sh}]' > .github/workflows/ci.yml";

#[test]
fn source_passes_and_a_surface_does_not() {
    let world = based_on("");
    commit(
        &world,
        "mkdir src; echo 'fn main() {}' > src/main.rs; echo 'all:' > Makefile",
    );
    gate(&world, &[]).ok().says("Makefile");
    commit_tasks(&world, "{}");
    gate(&world, &[])
        .exits(1)
        .says(TASKS)
        .says("VS Code")
        .says("anteroom attest --release");
}

#[test]
fn deletions_modes_renames_and_letter_case_count() {
    let world = based_on("echo : | tee .envrc .zshrc notes; echo {} > package.json");
    commit(
        &world,
        "rm .envrc; chmod +x .zshrc package.json; mkdir .VSCode; mv notes .VSCode/Tasks.json",
    );
    assert_eq!(
        waiting(&world),
        [".VSCode/Tasks.json", ".envrc", ".zshrc", "package.json"]
    );
}

#[test]
fn a_file_is_judged_by_its_keys() {
    let world = based_on(r#"echo '{"version": "1.0.0"}' > package.json"#);
    commit(
        &world,
        r#"printf '\357\273\277{\r\n"version": "1.1.0"\r\n}' > package.json"#,
    );
    assert_eq!(waiting(&world), NONE);
    commit(
        &world,
        r#"echo '{"version": "1.1.0", "scripts": {"postinstall": "echo hi"}}' > package.json"#,
    );
    gate(&world, &[])
        .exits(1)
        .says("scripts.postinstall = echo hi")
        .never_says("1.1.0");
    commit(&world, "echo '{' > package.json");
    gate(&world, &[]).exits(1).says("does not parse");
}

#[test]
fn scripts_that_a_surface_names_are_surfaces() {
    let world = based_on(&format!(
        "{WORKFLOW}; echo '. scripts/lib.sh' > scripts/ci.sh; touch scripts/lib.sh"
    ));
    commit(&world, "echo : > scripts/other.sh");
    assert_eq!(waiting(&world), NONE);
    commit(&world, "echo : > scripts/lib.sh");
    gate(&world, &[])
        .exits(1)
        .says("scripts/lib.sh")
        .says("named by scripts/ci.sh");
}

#[test]
fn a_script_that_the_base_has_come_to_name_since_the_fork_is_a_surface() {
    let world = based_on("mkdir scripts; touch scripts/ci.sh");
    commit(&world, "echo : > scripts/ci.sh");
    assert_eq!(waiting(&world), NONE);
    commit(&world, &format!("git checkout -q main; {WORKFLOW}"));
    world.sh("git checkout -q work");
    assert_eq!(waiting(&world), ["scripts/ci.sh"]);
}

#[test]
fn a_package_script_is_held_only_if_a_hook_calls_it() {
    let package = |lint, other| {
        format!(r#"echo '{{"scripts": {{"lint": "{lint}", "other": "{other}"}}}}' > package.json"#)
    };
    let world = based_on(&format!(
        "touch lint.sh; mkdir .husky; echo 'npm run lint' > .husky/pre-commit; {}",
        package("sh lint.sh", "a")
    ));
    commit(&world, &package("sh lint.sh", "b"));
    assert_eq!(waiting(&world), NONE);
    commit(
        &world,
        &format!("echo : > lint.sh; {}", package("true", "b")),
    );
    assert_eq!(waiting(&world), ["lint.sh", "package.json"]);
}

#[test]
fn links_are_followed_within_the_commit() {
    let world = based_on(&format!(
        "{WORKFLOW}; rmdir scripts; mkdir editor; touch editor/notes; ln -s editor .vscode; ln -s .envrc .envrc"
    ));
    commit(
        &world,
        "echo {} | tee editor/notes editor/tasks.json; mkdir elsewhere; touch elsewhere/ci.sh; ln -s elsewhere scripts",
    );
    assert_eq!(
        waiting(&world),
        ["editor/tasks.json", "elsewhere/ci.sh", "scripts"]
    );
}

#[test]
fn completing_a_git_directory_and_moving_a_submodule_need_a_release() {
    let world = based_on(
        "mkdir -p x/objects x/refs; touch x/objects/a x/refs/a; printf '[core]\\npager = true' > x/config",
    );
    commit(&world, "echo 'ref: refs/heads/main' > x/HEAD");
    world.sh("git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),module; git commit -qm module");
    assert_eq!(waiting(&world), ["module", "x/HEAD"]);
}

#[test]
fn the_policy_is_the_bases_and_neither_the_branchs_nor_the_machines() {
    let pass =
        format!("[[hold.rule]]\npath = '{TASKS}'\nconsumer = 'nobody'\ndisposition = 'pass'\n");
    let world = based_on("");
    world.write_user_config(&pass);
    world.write("anteroom.toml", &pass);
    commit_tasks(&world, "{}");
    assert_eq!(waiting(&world), [TASKS, "anteroom.toml"]);
    commit(
        &world,
        "git checkout -q main; git checkout -q work anteroom.toml",
    );
    world.sh("git checkout -q work");
    assert_eq!(waiting(&world), NONE);
}

#[test]
fn the_bases_own_rules_and_level_apply() {
    let policy = "\u{feff}hold.level = 'strict'\r\n[[hold.rule]]\r\npath = 'deploy/**'\r\nconsumer = 'the deployer'";
    let world = based_on(&format!("printf %s \"{policy}\" > anteroom.toml"));
    commit(&world, "mkdir deploy; touch deploy/plan Makefile notes");
    assert_eq!(waiting(&world), ["Makefile", "deploy/plan"]);
}

#[test]
fn what_the_base_changed_since_the_fork_is_not_the_branchs() {
    let world = based_on("");
    commit(&world, "touch notes");
    commit(&world, "git checkout -q main; touch .envrc");
    world.sh("git checkout -q work");
    assert_eq!(waiting(&world), NONE);
}

#[test]
fn only_statements_are_exempt_in_their_folder() {
    let world = based_on("");
    let name = "0".repeat(24);
    commit(
        &world,
        &format!(
            "mkdir -p .anteroom/attestations; cd .anteroom/attestations; touch package.json; ln -s x {name}.json"
        ),
    );
    assert_eq!(waiting(&world).len(), 2);
}
