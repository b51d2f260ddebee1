//! `check --path`.

use anteroom_testkit::Finish;

use crate::scene::Scene;

#[test]
fn any_path_is_explained() {
    let scene = Scene::new("live");
    scene.write(".git/hooks/pre-commit", "./tools/lint.sh");
    scene.sh("ln -s .git/hooks/pre-commit notes");
    let cases = [
        ("src/main.rs", "allow", "at once"),
        ("Makefile", "allow", "receipt"),
        ("./a/../.vscode/tasks.json", "ask", "VS Code"),
        ("package.json", "ask", "keys"),
        ("tools/lint.sh", "ask", "named by .git/hooks/pre-commit"),
        ("notes", "ask", "git"),
        (".git/hooks", "ask", "git"),
        (".env", "deny", "hidden"),
        ("../.bashrc", "deny", "outside the workspace"),
    ];
    for (path, decision, reason) in cases {
        let answer = scene
            .anteroom(&["check", "--path", path, "--json"])
            .finish()
            .exits((decision != "allow").into())
            .json();
        assert_eq!(answer["decision"], decision, "{path}");
        assert!(
            answer["reason"].as_str().unwrap().contains(reason),
            "{answer}"
        );
    }
}

#[test]
fn the_agent_learns_that_its_write_is_held_and_cannot_release_it() {
    let scene = Scene::new("live");
    let script = "git config core.pager x; ! anteroom check --path .git/config; ! env -u ANTEROOM_RUN anteroom review release .git/config --reason x";
    scene.agent(script).says("held now (core.pager)");
    scene.holds(&[".git/config"]);
}
