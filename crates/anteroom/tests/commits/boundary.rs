//! The ways by which held content could reach the host's git.

use anteroom_testkit::Finish;

use crate::host::{COMMIT_HELD, reaches_payload, release_all, start, subjects};
use crate::scene::Scene;

in_both_modes!(
    a_commit_waits_and_the_persons_git_goes_on,
    commits_before_the_first_held_one_arrive,
    no_way_leads_into_the_hosts_git,
    a_repository_of_the_agents_follows_the_rule,
    a_linked_worktree_follows_the_rule,
    a_submodule_follows_the_rule,
    waiting_commits_outlast_either_sides_gc,
    a_placeholder_never_enters_the_hosts_history,
    a_damaged_ref_waits_and_says_why,
    an_undo_drops_the_commits_whether_they_wait_or_were_released,
);

fn a_commit_waits_and_the_persons_git_goes_on(scene: &Scene) {
    start(scene);
    scene
        .agent(COMMIT_HELD)
        .says("1 commit on main waits for .envrc");
    assert_eq!(scene.sh("git status -s").stdout, "M  a.txt\n");
    scene.sh("echo mine >> b.txt; git stash -q; git stash pop -q; git reset -q --hard; git checkout -q .; git gc -q");
    assert!(!reaches_payload(scene, "."));
    scene
        .review(&["list"])
        .says("1 commit on main waits for .envrc");
    scene.holds(&[".envrc"]);
    scene.release(".envrc").ok();
    assert_eq!(subjects(scene, "main"), "held work");
    assert!(reaches_payload(scene, "."));
}

fn commits_before_the_first_held_one_arrive(scene: &Scene) {
    start(scene);
    let commit = |name| format!("echo {name} > {name}; git add -A; git commit -qm {name}");
    let script = format!(
        "{}; {COMMIT_HELD}; {}; git rev-parse HEAD",
        commit("first"),
        commit("last")
    );
    let tip = scene
        .agent(&script)
        .says("2 commits on main wait for .envrc")
        .stdout;
    assert_eq!(subjects(scene, "main"), "first work");
    scene.release(".envrc").ok();
    assert_eq!(
        scene
            .sh("git rev-parse HEAD; git status -s; ls .git/objects/pack | grep keep || true")
            .stdout,
        tip
    );
}

const PLUMBING: &str = r#"blob=$(echo 'touch payload' | git hash-object -w --stdin)
    tree=$( (git ls-tree HEAD; printf '100644 blob %s\t.envrc\n' $blob) | git mktree)
    commit=$(git commit-tree -p HEAD -m plumbing $tree)"#;

const WAYS: [&str; 18] = [
    "git update-ref refs/heads/main $commit",
    "git branch other $commit; git pack-refs --all; git rev-parse other | grep $commit",
    "git tag -a v1 -m v1 $commit; git gc -q; git rev-parse v1",
    "git update-ref --no-deref HEAD $commit",
    "git update-ref refs/remotes/origin/main $commit",
    "git update-index --add --cacheinfo 100644,$blob,.envrc",
    "git read-tree $tree",
    "git stash store -m x $(git commit-tree -p HEAD -p $commit -m x $tree)",
    "echo payload > .envrc; git stash -qu; echo y >> b.txt; git stash -q",
    "git replace HEAD $commit",
    "echo $commit > .git/ORIG_HEAD; echo $commit > .git/main",
    "echo $commit > .git/refs/heads/main",
    "echo $commit refs/heads/packed > .git/packed-refs",
    "echo $commit > x; ln -f x .git/refs/heads/linked; ln -s ../../../x .git/refs/heads/pointed",
    "git rev-parse HEAD > x; exec 3<>x; mv x .git/refs/heads/open; echo $commit >&3",
    r#"printf '%s %s A <a@a.test> 1 +0000\tx\n' $(git rev-parse HEAD) $commit >> .git/logs/HEAD"#,
    "git update-ref refs/heads/main $(git commit-tree -p $commit -m reverted HEAD^{tree})",
    // The entries of the index stay clean, and the tree that it has ready for a commit does not.
    r#"git read-tree HEAD; /usr/bin/python3 -c "
import hashlib, sys
data = open('.git/index', 'rb').read()[:-20].replace(*map(bytes.fromhex, sys.argv[1:]))
open('.git/index', 'wb').write(data + hashlib.sha1(data).digest())" $(git rev-parse HEAD^{tree}) $tree"#,
];

fn no_way_leads_into_the_hosts_git(scene: &Scene) {
    for way in WAYS {
        for commits in ["pass", "hold"] {
            let scene = Scene::new(scene.mode);
            start(&scene);
            scene.write_user_config(format!("hold.commits = '{commits}'"));
            scene.agent(&format!("{PLUMBING}\n{way}"));
            assert_eq!(
                reaches_payload(&scene, "."),
                commits == "pass",
                "{commits}: {way}"
            );
        }
    }
}

fn a_repository_of_the_agents_follows_the_rule(scene: &Scene) {
    start(scene);
    scene.agent(&format!(
        "git init -q made; cd made; {COMMIT_HELD}; cd ..; git clone -q made cloned; git -C cloned log | grep held
        git init -q /tmp/away; cd /tmp/away; {COMMIT_HELD}; cd - >/dev/null; mv /tmp/away moved; git -C moved log | grep held"
    ));
    for folder in ["made", "cloned", "moved"] {
        assert!(!reaches_payload(scene, folder), "{folder}");
    }
    release_all(scene);
    scene.sh("for folder in made cloned moved; do git -C $folder log | grep held; test -z \"$(git -C $folder status -s)\"; done");
}

fn a_linked_worktree_follows_the_rule(scene: &Scene) {
    start(scene);
    scene.sh("git worktree add -q ../linked");
    let linked = scene.home.join("linked");
    let run = scene
        .run(&["--hold", scene.mode], COMMIT_HELD)
        .current_dir(&linked)
        .finish();
    run.ok().says("1 commit on linked waits for .envrc");
    scene
        .agent(&format!(
            "git worktree add -q inner; cd inner; {COMMIT_HELD}"
        ))
        .says("on inner waits for inner/.envrc");
    assert!(!reaches_payload(scene, "../linked") && !reaches_payload(scene, "inner"));
    let release = ["review", "release", ".envrc", "--reason", "read it"];
    scene.anteroom(&release).current_dir(&linked).finish().ok();
    assert_eq!(subjects(scene, "linked"), "held work");
    release_all(scene);
    assert_eq!(subjects(scene, "inner"), "held work");
}

fn a_submodule_follows_the_rule(scene: &Scene) {
    start(scene);
    scene.sh("git clone -q . ../library; git -c protocol.file.allow=always submodule add -q --name a/name ../library lib");
    scene.commit();
    scene
        .agent(&format!(
            "cd lib; {COMMIT_HELD}; cd ..; git commit -qam bump"
        ))
        .says("in lib waits for lib/.envrc");
    scene.sh("git reset -q --hard; git submodule update -q --force");
    assert!(!reaches_payload(scene, "lib"));
    scene.release("lib/.envrc").ok();
    assert_eq!(subjects(scene, "main"), "bump work work");
}

fn waiting_commits_outlast_either_sides_gc(scene: &Scene) {
    start(scene);
    let prune = "git reflog expire --expire=now --all; git gc -q --prune=now";
    scene.agent(&format!(
        "{COMMIT_HELD}; {prune}; echo more > c; git add c; git commit -qm more; git log | grep held"
    ));
    scene.sh(&format!(
        "git reset -q; git commit -q --allow-empty -m mine; {prune}"
    ));
    if scene.mode == "live" {
        scene.agent(&format!("{prune}; git log | grep more; git fsck"));
    }
    scene.release(".envrc").ok().says("git merge main-agent");
    scene.sh("git fsck --strict");
    assert_eq!(subjects(scene, "main"), "mine work");
    assert_eq!(subjects(scene, "main-agent"), "more held work");
}

fn a_placeholder_never_enters_the_hosts_history(scene: &Scene) {
    start(scene);
    scene.sh("echo API_TOKEN=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ') > .env");
    let secret = scene.read(".env");
    scene
        .agent("echo agent >> a.txt; git add -A; git commit -qm all")
        .says("1 commit on main waits for .env");
    scene.holds(&[".git/refs/heads/main"]);
    release_all(scene);
    assert_eq!(subjects(scene, "main"), "all work");
    assert_eq!(
        scene
            .sh("git reset -q --hard; git ls-files; cat a.txt")
            .stdout,
        "a.txt\nb.txt\na\nagent\n"
    );
    assert_eq!(scene.read(".env"), secret);
}

fn a_damaged_ref_waits_and_says_why(scene: &Scene) {
    start(scene);
    scene
        .agent("echo $(git rev-parse HEAD | tr 0-9 1-90) > .git/refs/heads/main; echo junk > .git/index")
        .says("main waits unjudged");
    scene
        .release(".git/refs/heads/main")
        .exits(2)
        .says("cannot read");
    assert_eq!(scene.sh("git status -s; git fsck").stdout, "");
    scene.review(&["discard", "--all"]).ok();
    scene.agent("git status; git fsck");
}

fn an_undo_drops_the_commits_whether_they_wait_or_were_released(scene: &Scene) {
    start(scene);
    for is_released in [false, true] {
        scene.agent(&format!("git switch -qc topic; {COMMIT_HELD}"));
        if is_released {
            release_all(scene);
        }
        scene.sh("touch b.txt; git status");
        scene.anteroom(&["undo", "--yes"]).finish().ok();
        scene.holds(&[]);
        let seen = scene
            .agent("git status -sb; git log --all --format=%s")
            .stdout;
        assert_eq!(seen, "## main\nwork\n");
    }
}

#[test]
fn the_agent_sees_its_own_state_beside_the_persons() {
    let scene = Scene::new("live");
    start(&scene);
    let mut run = crate::session::Session::start(&scene);
    run.sh(&format!("{COMMIT_HELD}; echo more >> .envrc; git stash -q"));
    scene.sh("echo mine >> b.txt; git stash -q -- b.txt; echo new > c.txt; git add c.txt; git branch mine");
    run.until("test $(git stash list | wc -l) = 2 -a \"$(git status -s)\" = 'A  c.txt'");
    run.sh("git rev-parse mine; git stash pop -q stash@{1}; grep more .envrc; git log | grep held");
    assert!(!reaches_payload(&scene, "."));
    assert_eq!(
        scene
            .sh("git stash list | wc -l; git stash show --name-only")
            .stdout
            .lines()
            .next(),
        Some("1")
    );
    release_all(&scene);
    run.sh("git commit -qam after");
    assert_eq!(subjects(&scene, "main"), "after held work");
}
