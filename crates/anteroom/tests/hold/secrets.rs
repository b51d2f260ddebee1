//! Hidden files and `.env` values.

use anteroom_testkit::fake_secret;

use crate::scene::Scene;

in_both_modes!(
    secrets_read_as_placeholders_unless_revealed,
    an_edit_flows_and_no_placeholder_is_written_back,
    a_write_to_a_secret_is_held_and_never_shown,
    neither_moving_nor_staging_a_hidden_file_shows_it,
    a_committed_file_is_not_hidden,
    a_private_key_is_not_lost_to_a_harmless_text,
);

fn with_secrets(scene: &Scene) -> String {
    let secret = fake_secret();
    scene.write(".env", format!("PORT=80\nAPI_KEY={secret}\n"));
    scene.write("deploy/id_ed25519", &secret);
    secret
}

fn secrets_read_as_placeholders_unless_revealed(scene: &Scene) {
    let secret = with_secrets(scene);
    scene
        .agent("cat .env deploy/id_ed25519")
        .says("PORT=80")
        .says("API_KEY=anteroom-hidden-value")
        .never_says(&secret);
    scene.holds(&[]);
    scene.write_user_config("[hold]\nreveal = ['API_KEY']");
    scene.agent("cat .env").says(&secret);
}

fn an_edit_flows_and_no_placeholder_is_written_back(scene: &Scene) {
    let secret = with_secrets(scene);
    scene.agent("echo DEBUG=1 >> .env; cp .env .env.local");
    assert_eq!(
        scene.read(".env").unwrap(),
        format!("PORT=80\nAPI_KEY={secret}\nDEBUG=1\n")
    );
    scene.release(".env.local").exits(2).says("placeholder");
    assert!(
        !scene
            .read(".env.local")
            .unwrap_or_default()
            .contains("API_KEY")
    );
}

fn a_write_to_a_secret_is_held_and_never_shown(scene: &Scene) {
    let (secret, new) = (with_secrets(scene), fake_secret());
    scene.agent(&format!(
        "echo NODE_OPTIONS=--inspect >> .env; echo NEW_TOKEN={new} >> .env; echo x > deploy/id_ed25519"
    ));
    scene.holds(&[".env", "deploy/id_ed25519"]);
    assert_eq!(scene.read("deploy/id_ed25519").unwrap(), secret);
    scene
        .review(&["diff"])
        .says("NODE_OPTIONS")
        .says("NEW_TOKEN")
        .never_says(&secret)
        .never_says(&new);
    scene.release(".env").ok();
    assert_eq!(
        scene.read(".env").unwrap(),
        format!("PORT=80\nAPI_KEY={secret}\nNODE_OPTIONS=--inspect\nNEW_TOKEN={new}\n")
    );
}

fn neither_moving_nor_staging_a_hidden_file_shows_it(scene: &Scene) {
    let secret = with_secrets(scene);
    let read_all = "grep -r . . --exclude-dir=.git";
    scene
        .agent(&format!(
            "git add .env; mv .env a || true; ln deploy/id_ed25519 b || true; mv deploy c; {read_all}"
        ))
        .never_says(&secret);
    scene.agent(read_all).never_says(&secret);
    assert_eq!(scene.read("deploy/id_ed25519").unwrap(), secret);
    assert!(scene.read(".env").unwrap().contains(&secret));
}

fn a_committed_file_is_not_hidden(scene: &Scene) {
    let secret = with_secrets(scene);
    scene.commit();
    scene
        .agent("cat .env; test -z \"$(git status --porcelain)\"")
        .says(&secret);
}

fn a_private_key_is_not_lost_to_a_harmless_text(scene: &Scene) {
    let key = format!("-----BEGIN {} KEY-----\n{}\n", "PRIVATE", fake_secret());
    for file in ["replaced.pem", "removed.pem"] {
        scene.write(file, &key);
    }
    scene.write("certificate.pem", "-----BEGIN CERTIFICATE-----\n");
    // At exit, a stand-in is a mount, which cannot be removed.
    scene
        .agent("echo x | tee replaced.pem certificate.pem; rm removed.pem || echo x > removed.pem");
    scene.holds(&["replaced.pem", "removed.pem"]);
    assert_eq!(
        [
            scene.read("replaced.pem").unwrap(),
            scene.read("removed.pem").unwrap()
        ],
        [&*key, &*key]
    );
}

#[test]
fn the_strict_level_hides_what_the_standard_one_does() {
    let (scene, secret) = (Scene::new("live"), fake_secret());
    scene.write("package.json", "{}");
    scene.write("dist/server.key", &secret);
    scene.write("anteroom.toml", "hold.level = 'strict'");
    let script = "cat dist/server.key; touch dist/new.js; cat dist/server.key";
    scene.sh(script).says(&secret);
    scene.agent(script).never_says(&secret);
}
