//! Repositories that real git has made, and then some that an agent has tampered with.

use anteroom_repo::{Error, Repository, Unreachable};
use anteroom_testkit::World;

fn world_after(script: &str) -> World {
    let world = World::new("anteroom");
    world.sh(&format!(
        "c() {{ echo $1 > file; git add -A; git commit -qm $1; }}; c first; {script}"
    ));
    world
}

#[test]
fn refs_are_head_branches_tags_and_each_stash_entry() {
    let world = world_after(
        "git tag -am note v1; git tag blob HEAD:file; git branch side; git pack-refs --all; c second
        echo a > file; git stash -q; echo b > file; git stash -q",
    );
    let refs = Repository::open(&world.workspace).unwrap().refs().unwrap();
    let names: Vec<_> = refs.iter().map(|found| found.name.as_str()).collect();
    assert_eq!(
        names,
        [
            "HEAD",
            "refs/heads/main",
            "refs/heads/side",
            "stash@{0}",
            "stash@{1}",
            "refs/tags/v1"
        ]
    );
    for found in refs {
        world.sh(&format!(
            "test $(git rev-parse '{}^{{commit}}') = {}",
            found.name, found.commit
        ));
    }
}

#[test]
fn only_commits_that_no_ref_reaches_any_more_are_counted() {
    let cases = [
        ("git commit -qm more --allow-empty", 0),
        ("git branch -m side renamed", 0),
        ("git merge -qs ours side -m join; git branch -D side", 0),
        ("git tag kept side~1; git branch -D side", 1),
        ("git branch -D side", 3),
        ("git stash drop", 2),
        (
            "git stash drop; git reset -q --hard HEAD~1; git branch -D side",
            6,
        ),
        (
            "git branch -D side; git reflog expire --expire=now HEAD; git gc -q --prune=now",
            1,
        ),
    ];
    for (script, commits) in cases {
        let world = world_after(
            "git switch -qc side; c a; c b; c c; git switch -q main; c second; echo x > file; git stash -q",
        );
        let before = Repository::open(&world.workspace).unwrap().refs().unwrap();
        world.sh(script);
        let counted = Repository::open(&world.workspace)
            .unwrap()
            .count_unreachable(before.iter().map(|old| old.commit));
        assert_eq!(
            counted.unwrap(),
            Unreachable {
                commits,
                is_exact: true
            },
            "{script}"
        );
    }
}

#[test]
fn a_git_directory_that_could_block_or_lead_out_is_not_opened() {
    for script in [
        "rm .git/index; mkfifo .git/index",
        "mkdir -p .git/logs/refs; mkfifo .git/logs/refs/stash",
        "mv .git/objects ../objects; ln -s ../../objects .git/objects",
        "mv .git ../foreign; echo 'gitdir: ../foreign' > .git",
    ] {
        let world = world_after("");
        assert!(Repository::open(&world.workspace).is_ok());
        world.sh(script);
        assert!(
            matches!(Repository::open(&world.workspace), Err(Error::NotPlain(_))),
            "{script}"
        );
    }
}
