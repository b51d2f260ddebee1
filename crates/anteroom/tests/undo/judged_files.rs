//! Files that are judged by key behave as any other does.

use anteroom_testkit::fake_secret;

use crate::scene::Scene;
use crate::session::Session;

#[test]
fn an_edit_is_on_the_host_when_close_returns_and_no_edit_of_the_persons_is_overwritten() {
    let scene = Scene::new("live");
    scene.write("package.json", "{}");
    scene.write("add.py", "import json, sys\nwith open('package.json') as file: all = json.load(file)\nall.setdefault('dependencies', {})[sys.argv[1]] = '1'\nwith open('package.json', 'w') as file: json.dump(all, file)\n");
    let mut run = Session::start(&scene);
    for turn in 0..10 {
        run.sh(&format!("/usr/bin/python3 add.py agent{turn}"));
        assert!(
            scene
                .read("package.json")
                .unwrap()
                .contains(&format!("agent{turn}"))
        );
        scene.sh(&format!("/usr/bin/python3 add.py person{turn}"));
        run.until(&format!("grep person{turn} package.json"));
    }
    assert_eq!(
        scene.sh("jq '.dependencies | length' package.json").stdout,
        "20\n"
    );
}

#[test]
fn a_descriptor_that_is_still_open_elsewhere_does_not_delay_an_edit() {
    let scene = Scene::new("live");
    scene.write("package.json", r#"{"name": "a", "version": "1"}"#);
    let mut run = Session::start(&scene);
    run.sh("exec 3<>package.json");
    scene.write("package.json", r#"{"name": "person", "version": "1"}"#);
    run.sh(r#"echo '{"name": "a", "version": "2"}' > package.json"#);
    assert_eq!(
        scene.sh("jq -r '.name + .version' package.json").stdout,
        "person2\n"
    );
    run.end();
    assert_eq!(
        scene.sh("jq -r '.name + .version' package.json").stdout,
        "person2\n"
    );
    scene.holds(&[]);
}

#[test]
fn a_file_keeps_its_identity_while_it_is_edited_and_published() {
    let scene = Scene::new("live");
    scene.write("package.json", "{}");
    scene.write(".env", format!("API_TOKEN={}\n", fake_secret()));
    let script = r#"python3 -c '
import os, time
identity = lambda s: (s.st_ino, s.st_ctime_ns, s.st_mtime_ns, s.st_size)
for name, mode, text in [("package.json", "w", "{ }"), (".env", "a", "PORT=1\n"), ("Cargo.toml", "w", "[package]\n")]:
    before = os.path.exists(name) and os.stat(name).st_ino
    with open(name, mode) as file:
        file.write(text); file.flush(); written = os.fstat(file.fileno())
    assert before in (False, written.st_ino), name
    for n in range(20):
        open(f"{name}-{n}.txt", "w").close(); time.sleep(0.01)
        assert identity(os.stat(name)) == identity(written), (name, os.stat(name), written)
numbers = [os.stat(name).st_ino for name in os.listdir()]
assert len(numbers) == len(set(numbers))'"#;
    scene.agent(script);
    scene.sh("grep PORT .env; grep package Cargo.toml");
}

#[test]
fn a_branch_that_changes_manifests_is_rebased_and_cherry_picked() {
    let scene = Scene::new("live");
    let bump = "sed -i s/1.$((n-1)).0/1.$n.0/ package.json Cargo.toml pyproject.toml; git commit -qam bump$n";
    scene.sh(&format!(
        r#"echo '{{"version": "1.0.0"}}' > package.json; printf '[package]\nversion = "1.0.0"\n' > Cargo.toml; printf '[project]\nversion = "1.0.0"\n' > pyproject.toml
        git add -A; git commit -qm base; git switch -qc feature; for n in 1 2 3 4; do {bump}; done
        git switch -q main; echo x > README; git add -A; git commit -qm readme; git switch -q feature"#
    ));
    scene.agent("git rebase -q main; git switch -q main; git cherry-pick main..feature");
    scene.sh(r#"grep -c 1.4.0 package.json Cargo.toml pyproject.toml; test -z "$(git status --porcelain)""#);
    scene.holds(&[]);
}
