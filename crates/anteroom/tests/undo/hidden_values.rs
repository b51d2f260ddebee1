//! No step inside, and no release, loses or swaps a hidden value.

use anteroom_testkit::fake_secret;

use crate::project::undo;
use crate::scene::Scene;

/// Tracked hidden files, each with a secret of the person's that is not committed.
fn with_uncommitted_secrets() -> (Scene, String) {
    let (scene, secret) = (Scene::new("live"), fake_secret());
    scene.sh(r#"echo PORT=1 > .env.development; echo save-exact=true > .npmrc; echo '{"serial":1}' > terraform.tfstate"#);
    scene.commit();
    scene.sh(&format!(
        r#"echo API_TOKEN={secret} >> .env.development; echo //r.example/:_authToken={secret} >> .npmrc; echo '{{"id":"{secret}"}}' > terraform.tfstate"#
    ));
    (scene, secret)
}

const FILES: &str = "cat .env.development .npmrc terraform.tfstate";

#[test]
fn a_stash_and_its_pop_leave_the_values_where_they_were() {
    let (scene, secret) = with_uncommitted_secrets();
    let before = scene.sh(FILES).stdout;
    scene
        .agent(&format!(
            "git stash -q; test -z \"$(git status --porcelain)\"; git stash pop -q; {FILES}"
        ))
        .never_says(&secret);
    assert_eq!(scene.sh(FILES).stdout, before);
    scene.holds(&[]);
    assert_eq!(scene.listing()["in_git"], serde_json::json!([]));
}

#[test]
fn a_write_that_drops_a_value_is_held_and_after_its_release_the_value_is_restorable() {
    for step in [
        "git reset -q --hard",
        "git checkout -q .",
        "git stash -q",
        "git rm -qf .env.development .npmrc terraform.tfstate",
    ] {
        let (scene, _) = with_uncommitted_secrets();
        let before = scene.sh(FILES).stdout;
        scene.agent(step);
        assert_eq!(scene.sh(FILES).stdout, before, "{step}");
        scene.holds(&[".env.development", ".npmrc", "terraform.tfstate"]);
        scene
            .review(&["release", "--all", "--reason", "x"])
            .ok()
            .says("`anteroom undo .npmrc` brings it back");
        undo(&scene, &[".env.development", ".npmrc", "terraform.tfstate"]).ok();
        assert_eq!(scene.sh(FILES).stdout, before, "{step}");
    }
}

#[test]
fn a_stash_that_is_popped_after_a_release_gets_its_values_back() {
    let (scene, _) = with_uncommitted_secrets();
    let before = scene.sh(FILES).stdout;
    for step in ["git stash -q", "git stash pop -q"] {
        scene.agent(step);
        scene.review(&["release", "--all", "--reason", "x"]).ok();
    }
    assert_eq!(scene.sh(FILES).stdout, before);
}

#[test]
fn a_moved_folder_takes_its_values_along_whichever_side_is_released_first() {
    for order in [["conf", "config"], ["config", "conf"]] {
        let (scene, secret) = (Scene::new("live"), fake_secret());
        scene.write("conf/.env", format!("API_TOKEN={secret}\nPORT=1\n"));
        scene.write("conf/server.key", &secret);
        scene.write("conf/large.p12", secret.repeat(150_000));
        scene.agent("mv conf config; sed -i s/PORT=1/PORT=2/ config/.env");
        for folder in order {
            scene.release(folder).ok();
        }
        assert_eq!(
            scene
                .sh("cat config/.env config/server.key; test ! -e conf")
                .stdout,
            format!("API_TOKEN={secret}\nPORT=2\n{secret}")
        );
        assert!(scene.read("config/large.p12") == Some(secret.repeat(150_000)));
        scene
            .agent("head -c 200 config/.env config/*")
            .never_says(&secret);
    }
}

#[test]
fn deleting_or_reordering_commented_blocks_swaps_no_value() {
    let (scene, prod, staging) = (Scene::new("live"), fake_secret(), fake_secret());
    scene.write(
        ".env",
        format!("# prod\n# API_TOKEN={prod}\n# staging\n# API_TOKEN={staging}\n"),
    );
    scene.agent("{ tail -n 2 .env; head -n 2 .env; } > /tmp/new; cat /tmp/new > .env");
    let reordered = format!("# staging\n# API_TOKEN={staging}\n# prod\n# API_TOKEN={prod}\n");
    assert_eq!(scene.read(".env").unwrap(), reordered);

    scene.agent("sed -i 1,2d .env");
    assert_eq!(scene.read(".env").unwrap(), reordered);
    scene.review(&["list"]).says("would remove a hidden value");
    scene.release(".env").ok();
    assert_eq!(
        scene.read(".env").unwrap(),
        format!("# prod\n# API_TOKEN={prod}\n")
    );
}

#[test]
fn a_placeholder_neither_replaces_a_value_nor_makes_one_readable() {
    let scene = Scene::new("live");
    scene.write(".env", "DB_PASSWORD=swordfish\n");
    scene.write("server.key", "the key");
    scene.agent("cp .env certificate.pem; sed s/DB_PASSWORD/GREETING/ .env >> /tmp/line; cat /tmp/line >> .env; echo x >> server.key");
    for path in [".env", "server.key"] {
        scene.release(path).exits(2).says("placeholder");
    }
    assert_eq!(
        scene.sh("cat .env server.key").stdout,
        "DB_PASSWORD=swordfish\nthe key"
    );
    scene
        .agent("cat .env certificate.pem")
        .never_says("swordfish");
}

#[test]
fn a_placeholder_is_the_same_in_every_run_of_one_workspace_and_in_no_other() {
    let read = |scene: &Scene| {
        scene.write(".env", "DB_PASSWORD=swordfish\n");
        scene.agent("cat .env").stdout
    };
    let scene = Scene::new("live");
    assert_eq!(read(&scene), read(&scene));
    assert_ne!(read(&scene), read(&Scene::new("live")));
}
