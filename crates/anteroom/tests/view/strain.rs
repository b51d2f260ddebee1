//! Full disks, floods, crowds, and a machine without FUSE.

use anteroom_testkit::{Finish, World, wait_for, world};

use crate::session::{Session, held, live};

/// A shell on the host, in a mount namespace that `setup` has changed.
fn host_after(world: &World, setup: &str) -> Session {
    let mut command = world.command("unshare");
    command
        .args(["--map-root-user", "--mount", "sh"])
        .env("ANTEROOM", &world.binary);
    let mut host = Session::of(command);
    host.sh(setup);
    host
}

const SMALL_STORE: &str =
    "S=~/.local/state/anteroom/workspaces; mkdir -p -m 700 $S/.. $S; mount -t tmpfs -o size=1m none $S
    head -c 100k /dev/zero > $S/ballast";

#[test]
fn the_hold_is_live_by_default_and_without_fuse_a_run_stops_and_names_the_remedy() {
    let world = world!();
    world
        .run(&[], "stat -f -c %T .")
        .finish()
        .ok()
        .says("fuse")
        .never_says("at-exit");
    let mut host = host_after(
        &world,
        "mount --bind /dev/fuse /dev/fuse; mount -o remount,bind,nodev /dev/fuse",
    );
    host.attempt("$ANTEROOM run touch ran")
        .exits(125)
        .says("/dev/fuse")
        .says("--hold at-exit");
    assert_eq!(world.read("ran"), None);
    host.sh("$ANTEROOM run --hold at-exit touch ran && test -e ran");
    host.attempt("$ANTEROOM run --isolation none true")
        .ok()
        .says("at-exit");
}

#[test]
fn a_full_store_fails_the_agent_s_write_and_lets_nothing_through() {
    let world = world!();
    world.write("package.json", r#"{"version": "1"}"#);
    world.write(
        "agent.sh",
        "echo first > .envrc; mkdir node_modules; cat /dev/zero > node_modules/fill
        echo payload > .git/hooks/pre-commit; git config core.pager payload; echo payload > package.json
        echo source > source",
    );
    let mut host = host_after(&world, SMALL_STORE);
    host.attempt("$ANTEROOM run sh agent.sh")
        .ok()
        .says("No space left");
    host.sh("! grep -s payload .git/config .git/hooks/pre-commit package.json && grep version package.json source -h");
    assert_eq!(world.read("source").unwrap(), "source\n");
    host.attempt("$ANTEROOM review list")
        .exits(1)
        .says(".envrc");
    host.attempt("$ANTEROOM review discard node_modules")
        .exits(2)
        .says("free some space");

    host.sh("rm $S/ballast && $ANTEROOM review discard node_modules && $ANTEROOM review purge");
    host.sh("$ANTEROOM run sh -ec 'grep first .envrc; head -c 500k /dev/zero > .nvim.lua'");
}

#[test]
fn a_full_store_at_exit_says_what_is_still_on_the_host_and_the_next_review_moves_it() {
    let world = world!();
    let mut host = host_after(&world, SMALL_STORE);
    let run = "$ANTEROOM run --hold at-exit sh -c 'echo payload > .envrc; cat /dev/zero > ~/fill'";
    host.attempt(run)
        .exits(125)
        .says(".envrc")
        .says("still on the host, where direnv can run it");
    host.attempt("rm $S/ballast; $ANTEROOM review diff")
        .says("+payload");
    assert_eq!(world.read(".envrc"), None);
}

#[test]
fn a_full_workspace_keeps_the_host_s_file_whole_and_the_agent_s_edit_for_later() {
    let world = world!();
    let setup = r#"mount -t tmpfs -o size=256k none . && cd "$PWD" && echo '{"version": "1"}' > package.json"#;
    let mut host = host_after(&world, setup);
    let script =
        r#"cat /dev/zero > fill; echo {\"version\": \"2\"} > package.json; echo x > .envrc"#;
    host.attempt(&format!("$ANTEROOM run sh -c '{script}'"))
        .ok()
        .says("No space left")
        .says("they stay held");
    host.attempt("$ANTEROOM review release .envrc --reason x")
        .exits(2)
        .says("free some space");
    assert_eq!(
        host.sh("cat package.json; ls -A"),
        "{\"version\": \"1\"}\nfill\npackage.json\n"
    );

    host.sh("rm fill; $ANTEROOM review release .envrc --reason x");
    assert_eq!(
        host.sh("cat package.json .envrc"),
        "{\"version\": \"2\"}\nx\n"
    );
}

#[test]
fn a_flood_of_held_bytes_meets_the_limit_and_ordinary_work_goes_on() {
    let world = world!();
    let floods = [
        "head -c 3M /dev/zero > node_modules/large",
        "truncate -s 3M node_modules/large",
        "fallocate -l 3M node_modules/large",
        "truncate -s 3M plain; mv plain node_modules/large",
        "mkdir node_modules/large; seq -f node_modules/large/%g 600 | xargs touch",
    ];
    live(
        &world,
        &format!(
            "mkdir node_modules; {}",
            floods
                .map(|flood| format!("{flood}; rm -r node_modules/large; "))
                .concat()
        ),
    );
    world.write_user_config("hold.max_mib = 2");
    let mut run = Session::start(&world);
    for flood in floods {
        assert_ne!(run.attempt(flood).says("quota exceeded").code, Some(0));
        run.sh("head -c 3M /dev/zero > ordinary && rm -rf node_modules/large");
        run.until("head -c 1M /dev/zero > node_modules/small && rm node_modules/small");
    }
    live(&world, "! truncate -s 1T .envrc").says("hold.max_mib = 2");
}

#[test]
fn a_flood_of_items_meets_the_limit_until_one_is_discarded() {
    let world = world!();
    world.write_user_config("hold.max_items = 3");
    let flood = "for n in 1 2 3 4 5; do echo x > .git/hooks/$n || true; done; echo more >> .git/hooks/1; echo x > source";
    live(&world, flood)
        .says("quota exceeded")
        .says("hold.max_items = 3");
    assert_eq!(
        held(&world),
        [".git/hooks/1", ".git/hooks/2", ".git/hooks/3"]
    );
    world.sh("test ! -e .git/hooks/4; test -e source");
    world
        .anteroom(&["review", "discard", ".git/hooks/1"])
        .finish()
        .ok();
    live(&world, "echo x > .git/hooks/4");
}

#[test]
fn a_run_starts_while_another_keeps_changing_what_is_held() {
    let world = world!();
    let mut busy = Session::start(&world);
    busy.sh("while :; do echo x > .envrc; rm .envrc; done &");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..anteroom_testkit::rounds(10)).for_each(|_| drop(live(&world, "test -w .")))
            });
        }
    });
}

#[test]
fn runs_that_share_a_workspace_lose_none_of_each_other_s_writes() {
    const RUNS: usize = 6;
    let world = world!();
    let work = |n| {
        format!(
            "mkdir -p d{n} node_modules; echo {n} | tee d{n}/.envrc node_modules/{n} d{n}/source >> log
            for key in color.run{n} alias.run{n} color.again{n}; do until git config $key x; do :; done; done"
        )
    };
    std::thread::scope(|scope| {
        for script in (0..RUNS).map(work) {
            let world = &world;
            scope.spawn(move || live(world, &script));
        }
        let person = || {
            world
                .command("git")
                .args(["config", "color.person", "x"])
                .finish()
                .code
        };
        wait_for("git's lock", || person().filter(|code| *code == 0));
    });
    let count = "cat log d*/source | wc -l; git config -l | grep -c ^color; git config -l | grep -c ^alias || true";
    assert_eq!(
        world.sh(count).stdout,
        format!("{}\n{}\n0\n", 2 * RUNS, 2 * RUNS + 1)
    );
    let inside = live(
        &world,
        &format!("{count}; cat d*/.envrc node_modules/* | wc -l"),
    )
    .stdout;
    assert_eq!(
        inside,
        format!("{0}\n{1}\n{RUNS}\n{0}\n", 2 * RUNS, 2 * RUNS + 1)
    );
}
