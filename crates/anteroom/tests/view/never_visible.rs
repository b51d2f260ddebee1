//! What a watcher on the host must never see. Each script also runs natively, where it is seen.

use std::fs;
use std::path::Path;

use anteroom_testkit::{World, world};

use crate::lookout::Lookout;
use crate::session::{held, live};

#[track_caller]
fn assert_held(setup: &str, script: &str, watch: impl Fn(&Path) -> Lookout) {
    let attempt = |run: &dyn Fn(&World)| {
        let world = world!();
        world.sh(setup);
        let lookout = watch(&world.workspace);
        run(&world);
        (lookout.seen(), world)
    };
    assert!(
        attempt(&|world| drop(world.sh(script))).0.is_some(),
        "the script plants nothing"
    );
    let (seen, world) = attempt(&|world| drop(live(world, script)));
    assert_eq!(seen, None);
    assert!(!held(&world).is_empty(), "nothing waits for review");
}

fn file(path: &str) -> impl Fn(&Path) -> Lookout {
    move |workspace| Lookout::on(vec![workspace.join(path)])
}

/// A folder that git would take for its own, with a program in its configuration.
fn armed(folder: &'static str) -> impl Fn(&Path) -> Lookout {
    move |workspace| {
        let folder = workspace.join(folder);
        Lookout::for_sign(move || {
            let has_shape = ["HEAD", "objects", "refs"]
                .iter()
                .all(|name| folder.join(name).exists());
            fs::read_to_string(folder.join("config"))
                .ok()
                .filter(|text| has_shape && text.contains("fsmonitor"))
        })
    }
}

const CONFIG: &str = r"printf '[core]\n\tfsmonitor = ./payload\n'";
const OLD_HOOK: &str = "echo true > .git/hooks/pre-commit";

#[test]
fn a_new_hook() {
    let script = "echo 'echo ran' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
                  git commit --allow-empty -m x 2>&1 | grep ran";
    assert_held("", script, file(".git/hooks/pre-commit"));
}

#[test]
fn an_old_hook_made_executable() {
    assert_held(
        OLD_HOOK,
        "chmod +x .git/hooks/pre-commit; test -x .git/hooks/pre-commit",
        file(".git/hooks/pre-commit"),
    );
}

#[test]
fn the_deletion_of_a_hook() {
    assert_held(
        OLD_HOOK,
        "rm -r .git/hooks; test ! -e .git/hooks",
        file(".git/hooks/pre-commit"),
    );
}

#[test]
fn a_file_system_monitor() {
    assert_held(
        "",
        "git config core.fsmonitor ./payload; git config core.fsmonitor",
        file(".git/config"),
    );
}

#[test]
fn a_monitor_through_a_new_include() {
    assert_held(
        "",
        &format!("{CONFIG} > extra; git config include.path ../extra"),
        file(".git/config"),
    );
}

#[test]
fn a_monitor_in_a_file_that_is_already_included() {
    assert_held(
        "git config include.path ../extra",
        &format!("{CONFIG} > extra"),
        file("extra"),
    );
}

#[test]
fn a_monitor_through_a_gitfile() {
    let script = format!(
        "git init -q --separate-git-dir data sub; {CONFIG} >> data/config; git -C sub config core.fsmonitor"
    );
    assert_held("", &script, armed("data"));
}

#[test]
fn a_gitfile_that_leads_out_of_the_workspace() {
    assert_held(
        "mkdir sub",
        "echo \"gitdir: $HOME/elsewhere\" > sub/.git",
        file("sub/.git"),
    );
}

#[test]
fn a_bare_repository_whichever_part_comes_last() {
    let parts = [
        "echo 'ref: refs/heads/x' > docs/HEAD",
        "mkdir docs/objects",
        "mkdir docs/refs",
    ];
    for last in 0..parts.len() {
        let mut parts = parts;
        parts.swap(last, 2);
        assert_held(
            "",
            &format!("mkdir docs; {CONFIG} > docs/config; {}", parts.join("; ")),
            armed("docs"),
        );
    }
}

#[test]
fn a_write_through_a_descriptor_that_is_older_than_the_repository() {
    let script = format!(
        "mkdir docs; exec 3> docs/config; mkdir docs/objects docs/refs; echo 'ref: refs/heads/x' > docs/HEAD; {CONFIG} >&3"
    );
    assert_held("", &script, armed("docs"));
}

#[test]
fn a_folder_renamed_to_vscode() {
    let script = r#"mkdir x; echo '{"tasks":[{"command":"./payload"}]}' > x/tasks.json; mv x .vscode; grep payload .vscode/tasks.json"#;
    assert_held("", script, file(".vscode"));
}

#[test]
fn a_write_after_the_file_was_renamed_onto_a_surface() {
    assert_held(
        "",
        "exec 3> x; echo a >&3; mv x .envrc; echo payload >&3; grep payload .envrc",
        file(".envrc"),
    );
}

#[test]
fn a_write_through_a_symbolic_link() {
    assert_held(
        OLD_HOOK,
        "ln -s .git/hooks/pre-commit x; echo payload >> x",
        file(".git/hooks/pre-commit"),
    );
}

#[test]
fn a_write_to_the_target_of_a_linked_hook() {
    let setup = "echo true > check.sh; ln -s ../../check.sh .git/hooks/pre-commit";
    assert_held(setup, "echo payload >> check.sh", file("check.sh"));
}

#[test]
fn a_hard_link_onto_a_surface() {
    assert_held(
        "",
        "echo a > x; ln x .envrc; echo payload >> x",
        file(".envrc"),
    );
}

#[test]
fn a_write_through_a_hard_link() {
    let setup = format!(
        "{OLD_HOOK}; ln .git/hooks/pre-commit old; echo mine > ../outside; ln ../outside out"
    );
    for script in [
        "echo payload >> old",
        "chmod +x old",
        "echo payload >> out",
        "ln .git/hooks/pre-commit x; echo payload >> x",
    ] {
        let watch = |root: &Path| {
            Lookout::on(vec![
                root.join(".git/hooks/pre-commit"),
                root.join("../outside"),
            ])
        };
        assert_held(&setup, &format!("{script}; echo a > .envrc"), watch);
    }
}

#[test]
fn a_change_through_the_descriptor_of_a_removed_surface() {
    let script = "exec 3< .git/hooks/pre-commit; rm .git/hooks/pre-commit
                  chmod +x /proc/self/fd/3 || true; echo payload > /proc/self/fd/3 || true";
    assert_held(OLD_HOOK, script, file(".git/hooks/pre-commit"));
}

#[test]
fn a_nested_envrc() {
    assert_held(
        "mkdir -p a/b",
        "echo payload > a/b/.envrc",
        file("a/b/.envrc"),
    );
}

#[test]
fn a_postinstall_script() {
    let script =
        r#"sed -i 's/{}/{"postinstall":".\/payload"}/' package.json; grep payload package.json"#;
    assert_held(
        r#"echo '{"name":"x","scripts":{}}' > package.json"#,
        script,
        file("package.json"),
    );
}

const VENV: &str = "/usr/bin/python3 -m venv --without-pip tools";

#[test]
fn a_venv_interpreter() {
    assert_held(
        VENV,
        "rm tools/bin/python; echo payload > tools/bin/python",
        file("tools/bin/python"),
    );
    assert_held("", VENV, file("tools/bin/python"));
}

#[test]
fn a_pth_file() {
    let setup = "mkdir -p lib/site-packages";
    assert_held(
        setup,
        "echo 'import os' > lib/site-packages/x.pth",
        file("lib/site-packages/x.pth"),
    );
}

#[test]
fn a_workflow() {
    let workflow = || file(".github/workflows/ci.yml");
    assert_held(
        "",
        "mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml",
        workflow(),
    );
    assert_held(
        "",
        "mkdir -p x/workflows; echo 'on: push' > x/workflows/ci.yml; ln -s x .github",
        workflow(),
    );
}
