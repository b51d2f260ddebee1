//! Full disks, state on another file system, and damaged records.

use anteroom_testkit::{Finish, fake_secret};

use crate::project::{everything, host_after, lived_in, undo};
use crate::scene::Scene;

const STATE: &str =
    "S=~/.local/state/anteroom/workspaces; mkdir -p -m 700 $S/.. $S; mount -t tmpfs";

#[test]
fn with_the_state_on_another_file_system_everything_is_kept_by_copying() {
    let scene = Scene::new("live");
    lived_in(&scene);
    scene.sh(
        "head -c 20M /dev/urandom > large; cp large replaced; truncate -s 1G sparse; mkfifo pipe",
    );
    let describe = r"find . ! -path ./.git/index -printf '%p %y %m %l %s\n' | grep -v ' d ' | sort; cksum large replaced; stat -c %y link notes.txt";
    let before = scene.sh(describe).stdout;
    let mut host = host_after(&scene, &format!("{STATE} -o size=200m none $S"));
    for mode in ["live", "at-exit"] {
        let doomed = if mode == "live" { "sparse pipe" } else { "" };
        host.sh(&format!("$ANTEROOM run --hold {mode} sh -ec 'rm -rf .git src link large {doomed}; mv notes.txt replaced' && $ANTEROOM undo --yes"));
        assert_eq!(scene.sh(describe).stdout, before, "{mode}");
    }
}

#[test]
fn with_no_room_to_keep_a_version_the_destructive_call_fails_and_new_files_are_still_made() {
    let scene = Scene::new("live");
    scene.sh("head -c 2M /dev/urandom > precious");
    let before = scene.sh("cksum precious").stdout;
    let mut host = host_after(&scene, &format!("{STATE} -o size=1m none $S"));
    let script = "echo x > new; ! rm precious && ! mv new precious && ! truncate -s 0 precious && ! dd if=new of=precious conv=notrunc";
    host.attempt(&format!("$ANTEROOM run sh -c '{script}'"))
        .ok()
        .says("No space left")
        .says("could not keep the old version");
    assert_eq!(scene.sh("cksum precious").stdout, before);
    host.attempt("$ANTEROOM run --hold at-exit rm precious")
        .exits(125)
        .says("free some space");
    assert!(scene.has("new") && scene.has("precious"));
}

#[test]
fn a_hidden_file_whose_stand_in_has_no_room_is_there_and_says_why_it_cannot_be_read() {
    let (scene, secret) = (Scene::new("live"), fake_secret());
    scene.write(".env", format!("API_TOKEN={secret}\n"));
    let mut host = host_after(&scene, &format!("{STATE} -o size=1m none $S"));
    let script = "cat /dev/zero > ~/fill; ls -A; test -f .env && echo is-there; cat .env; mv .env other; rm ~/fill; cat .env";
    let ended = host
        .attempt(&format!("$ANTEROOM run sh -c '{script}'"))
        .says("is-there")
        .says("cat: .env: No space left");
    ended
        .says("API_TOKEN=anteroom-hidden-value")
        .never_says("No such file")
        .never_says(&secret);
}

#[test]
fn a_release_on_a_full_state_says_whether_the_host_has_the_file() {
    let scene = Scene::new("live");
    let mut host = host_after(&scene, &format!("{STATE} -o nr_inodes=200 none $S"));
    host.sh(
        "$ANTEROOM run sh -c 'echo x > .envrc'; n=0; while touch $S/fill$n; do n=$((n + 1)); done",
    );
    for freed in 0..10 {
        let status = host
            .attempt("$ANTEROOM review release .envrc --reason x")
            .code;
        assert_eq!(status == Some(0), scene.has(".envrc"));
        if scene.has(".envrc") {
            return assert!(freed > 0);
        }
        host.sh(&format!("rm $S/fill{freed}"));
    }
    panic!("the release never had room");
}

#[test]
fn an_undo_onto_a_full_disk_names_what_is_left_and_can_be_repeated() {
    let scene = Scene::new("live");
    let setup = r#"mount -t tmpfs -o size=256k none . && cd "$PWD" && head -c 200k /dev/urandom > precious && cp precious ~/original"#;
    let mut host = host_after(&scene, setup);
    host.sh("$ANTEROOM run rm precious; head -c 200k /dev/zero > fill");
    host.attempt("$ANTEROOM undo --yes")
        .exits(1)
        .says("precious")
        .says("No space left");
    host.sh("rm fill; $ANTEROOM undo --yes && cmp precious ~/original && test $(ls -A) = precious");
}

#[test]
fn a_damaged_log_is_named_and_the_rest_of_it_is_undone() {
    let scene = Scene::new("live");
    lived_in(&scene);
    let before = everything(&scene);
    scene.agent("rm notes.txt debug.log");
    scene.sh(r#"cd ~/.local/state/anteroom/workspaces/*/hold/undo/*; : > run.json; printf '\n{"kept": \377' >> log"#);
    undo(&scene, &[])
        .exits(1)
        .says("1 line that cannot be read");
    assert_eq!(everything(&scene), before);
}

#[test]
fn a_file_that_is_too_large_to_copy_at_exit_is_named_and_still_outlasts_its_removal() {
    let scene = Scene::new("at-exit");
    scene.sh("truncate -s 100M removed overwritten");
    scene
        .agent("rm removed; echo x > overwritten")
        .says("too large to copy for undo")
        .says("overwritten: too large");
    undo(&scene, &[])
        .exits(1)
        .says("overwritten: it was too large to keep");
    scene.sh("test $(stat -c %s removed) = 104857600");
}

#[test]
fn with_undo_turned_off_the_receipt_says_so() {
    let scene = Scene::new("live");
    scene.write("anteroom.toml", "hold.undo_days = 0");
    scene.sh("touch a b");
    scene.agent("rm a").says("is not trusted");
    undo(&scene, &[]).ok().says("restore");
    scene.write_user_config("hold.undo_days = 0");
    scene
        .run(&[], "rm b")
        .finish()
        .ok()
        .says("can be undone")
        .never_says("old version");
    undo(&scene, &["b"]).exits(2);
}
