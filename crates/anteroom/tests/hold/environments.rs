//! `node_modules` and virtual environments, in live mode.

use anteroom_testkit::Finish;

use crate::scene::Scene;

#[test]
fn node_modules_is_rebuilt_with_install_scripts_off() {
    let scene = Scene::new("live");
    scene.write(
        "dep/package.json",
        r#"{"name": "dep", "version": "1.0.0", "scripts": {"postinstall": "touch ../ran"}}"#,
    );
    scene.write("package.json", r#"{"dependencies": {"dep": "file:dep"}}"#);
    scene.agent("mkdir -p node_modules/planted; echo x > node_modules/planted/index.js");
    scene.holds(&["node_modules"]);
    scene.review(&["diff"]).says("npm install --ignore-scripts");

    let path = std::env::var_os("PATH").unwrap();
    scene
        .anteroom(&["review", "release", "node_modules", "--reason", "x"])
        .env("PATH", &path)
        .finish()
        .ok();
    assert!(
        scene.has("node_modules/dep") && !scene.has("node_modules/planted") && !scene.has("ran")
    );
    scene.agent("test -e node_modules/dep && test ! -e node_modules/planted");

    scene
        .command("npm")
        .arg("rebuild")
        .env("PATH", path)
        .finish()
        .ok();
    assert!(scene.has("ran"));
}

#[test]
fn a_release_runs_no_installer_of_the_workspace_that_path_reaches_through_a_link() {
    let scene = Scene::new("live");
    scene.write("package.json", "{}");
    scene.agent("mkdir -p node_modules/x; echo x > node_modules/x/index.js");
    scene.sh(r"mkdir tools ~/bin; ln -s $PWD ~/alias
        printf '#!/bin/sh\ntouch planted\n' >tools/npm; printf '#!/bin/sh\ntouch own\n' >~/bin/npm
        chmod +x tools/npm ~/bin/npm");
    let path = format!(
        "{0}/alias/tools:{0}/bin:/usr/bin:/bin",
        scene.home.display()
    );
    scene
        .anteroom(&["review", "release", "node_modules", "--reason", "x"])
        .env("PATH", &path)
        .finish()
        .ok();
    assert!(scene.has("own") && !scene.has("planted"));

    scene
        .command("sh")
        .args(["-c", "npm"])
        .env("PATH", path)
        .finish()
        .ok();
    assert!(scene.has("planted"));
}

#[test]
fn a_venv_is_one_item_and_is_made_anew_on_the_host() {
    let scene = Scene::new("live");
    scene.agent("python3 -m venv --without-pip env; echo 'import os' > $(echo env/lib/*/site-packages)/a.pth; env/bin/python -c pass");
    scene.holds(&["env"]);
    assert!(!scene.has("env"));
    scene.release("env").ok();
    scene.sh("env/bin/python -c pass; ! ls env/lib/*/site-packages/a.pth");
}

#[test]
fn the_agent_keeps_its_copy_until_the_host_reinstalls() {
    let scene = Scene::new("live");
    scene.write("node_modules/a/index.js", "host");
    scene.write("node_modules/b/index.js", "host");
    scene.agent("mkdir node_modules/.cache; echo x > node_modules/.cache/x");
    scene.holds(&[]);
    scene.agent("echo agent > node_modules/a/index.js; mv node_modules/b node_modules/c");
    scene
        .agent("cat node_modules/a/index.js; test ! -e node_modules/b; test -f node_modules/c/index.js")
        .says("agent");
    scene.sh("cat node_modules/*/index.js").says("hosthost");

    scene.write("node_modules/.package-lock.json", "{}");
    scene.holds(&[]);
    scene
        .agent("cat node_modules/a/index.js node_modules/b/index.js")
        .says("hosthost");
}

#[test]
fn an_environment_can_be_released_as_it_is() {
    let scene = Scene::new("live");
    scene.write("node_modules/old/index.js", "host");
    scene.agent("rm -r node_modules/old; echo x > node_modules/new.js");
    scene
        .review(&["release", "node_modules", "--as-is", "--reason", "x"])
        .ok();
    assert!(scene.has("node_modules/new.js") && !scene.has("node_modules/old"));
}
