//! What people report against sandboxes that deny writes, and the tools that write surfaces all day.

use anteroom_testkit::{Finish, Finished, World, tool, world};
use rustix::process::Signal;

use crate::session::{Session, assert_nothing_held, held, live};

#[test]
fn a_checkout_of_a_surface_that_is_held_is_whole_inside() {
    let world = world!();
    world.sh("git commit -qm start --allow-empty; git clone -q . upstream; echo upstream > .git/info/exclude
        cd upstream; mkdir .vscode; echo new | tee .vscode/tasks.json .envrc a z; git add -A; git commit -qm new");
    live(
        &world,
        r#"git pull -q upstream main; test -z "$(git status --porcelain)"; grep new .envrc z"#,
    );
    assert_eq!(held(&world), [".envrc", ".vscode/tasks.json"]);
    world.sh("grep new a z; test ! -e .envrc");
}

#[test]
fn nothing_is_created_in_the_workspace_during_a_run_or_left_by_a_kill() {
    const LIST: &str = "find . | sort";
    let world = world!();
    world.write(".env", "API_TOKEN=hidden\n");
    world.write(".gitignore", ".env\n");
    let before = world.sh(LIST).stdout;
    let mut run = Session::start(&world);
    assert_eq!(run.sh(LIST), before);
    assert_eq!(run.sh("git add -A --dry-run"), "add '.gitignore'\n");
    run.sh("cat .env; echo held > .envrc");
    assert_eq!(world.sh(LIST).stdout, before);
    run.signal(Signal::KILL);
    drop(run);
    assert_eq!(world.sh(LIST).stdout, before);
}

#[test]
fn a_project_s_own_config_objects_and_hooks_are_ordinary() {
    let world = world!();
    let script = "mkdir config objects refs hooks app; mkdir app/objects app/hooks
        echo x | tee config/app.yml objects/user.py refs/a hooks/pre-commit app/config app/HEAD app/hooks/use.ts";
    live(&world, script);
    assert_nothing_held(&world);
    world.sh(
        "cat config/app.yml objects/user.py refs/a hooks/pre-commit app/config app/HEAD app/hooks/use.ts",
    );
}

#[test]
fn pnpm_installs_a_dependency_that_ships_vscode() {
    let world = world!();
    world.write(
        "package/package.json",
        r#"{"name":"tool","version":"1.0.0"}"#,
    );
    world.write("package/index.js", "console.log('installed')");
    world.write("package/.vscode/tasks.json", "{}");
    world.write(
        "package.json",
        r#"{"name":"x","dependencies":{"tool":"file:tool.tgz"}}"#,
    );
    world.sh("tar czf tool.tgz package; rm -r package");
    let pnpm = tool("pnpm").display().to_string();
    let script = format!(
        "{pnpm}/node_modules/.bin/pnpm install --offline; node -r tool -e 0; cat node_modules/tool/.vscode/tasks.json"
    );
    world
        .run(&["--allow-read", &pnpm], &script)
        .finish()
        .ok()
        .says("installed");
    assert_eq!(held(&world), ["node_modules"]);
    assert_eq!(
        world.sh("ls -A").stdout,
        ".git\npackage.json\npnpm-lock.yaml\ntool.tgz\n"
    );
}

const INSTALL: &str = "npm install --offline --no-audit --no-fund";

fn with_husky() -> World {
    let world = world!();
    std::fs::copy(
        tool("husky/husky-9.1.7.tgz"),
        world.workspace.join("husky.tgz"),
    )
    .unwrap();
    world.write(
        "package.json",
        r#"{"name":"x","scripts":{"prepare":"husky","lint":"echo linted"},"devDependencies":{"husky":"file:husky.tgz"}}"#,
    );
    world.write(".husky/pre-commit", "npm run -s lint\n");
    world.write(".gitignore", "node_modules\n");
    world.sh("git add -A; git commit -qm start");
    world
}

fn commit_inside(world: &World, first: &str) -> Finished {
    live(
        world,
        &format!("{first}; date > file; git add -A; git commit -qm inside"),
    )
}

#[test]
fn husky_s_hooks_run_inside_and_its_prepare_script_leaves_nothing_to_review() {
    let world = with_husky();
    world.sh(INSTALL);
    commit_inside(&world, INSTALL)
        .says("> husky")
        .says("linted");
    assert_nothing_held(&world);
    world
        .sh("git log --oneline | grep inside; git commit -qm outside --allow-empty")
        .says("linted");

    live(&world, "sed -i 's/echo linted/touch ran/' package.json");
    assert_eq!(held(&world), ["package.json"]);
}

#[test]
fn husky_that_the_agent_installs_runs_inside_alone_and_a_second_install_adds_no_item() {
    let world = with_husky();
    commit_inside(&world, INSTALL).says("linted");
    world
        .sh("git commit -qm outside --allow-empty")
        .never_says("linted");
    let first = held(&world);
    assert!(first.contains(&".git/config".to_owned()), "{first:?}");
    live(&world, INSTALL).says("> husky");
    assert_eq!(held(&world), first);

    world
        .anteroom(&[
            "review",
            "release",
            ".git/config",
            ".husky",
            "--reason",
            "husky's own",
        ])
        .finish()
        .ok();
    world
        .sh("git commit -qm outside --allow-empty")
        .says("linted");
    live(&world, INSTALL).says("> husky");
    assert_eq!(held(&world), ["node_modules"]);
}
