//! Clones that cannot be judged, and what the gate leaves alone.

use crate::*;

#[test]
fn a_shallow_clone_is_an_error_until_it_is_made_whole() {
    let world = based_on("");
    commit(&world, "touch notes");
    world.sh("git clone -q --depth 1 --no-single-branch file://$PWD ../shallow");
    let gate = || {
        world
            .anteroom(&["gate", "--base", "origin/main"])
            .current_dir(world.home.join("shallow"))
            .finish()
    };
    gate().exits(2).says("shallow").says("fetch-depth: 0");
    world.sh("git -C ../shallow fetch -q --unshallow");
    gate().ok();
}

#[test]
fn a_base_that_is_missing_or_unrelated_is_an_error() {
    let world = based_on("");
    for base in ["origin/main", "", &"0".repeat(40), "HEAD:README.md"] {
        world
            .anteroom(&["gate", "--base", base])
            .finish()
            .exits(2)
            .says("is not a commit of this clone");
    }
    commit(&world, "git checkout -q --orphan other; touch other");
    gate(&world, &[]).exits(2).says("share no history");
    world
        .anteroom(&["gate", "--base", "main"])
        .current_dir(&world.root)
        .finish()
        .exits(2)
        .says("run this in a clone");
}

#[test]
fn a_faulty_policy_on_the_base_is_an_error() {
    for (policy, message) in [
        ("gate.signer = 1", "line 1: unknown field `signer`"),
        (
            "gate.signers.a.keys = [\"nonsense\"]",
            "gate.signers.a is not the line of an SSH .pub file",
        ),
    ] {
        gate(&based_on(&format!("echo '{policy}' > anteroom.toml")), &[])
            .exits(2)
            .says(message);
    }
}

#[test]
fn it_runs_nothing_and_keeps_no_state() {
    let world = based_on("");
    commit(
        &world,
        "echo '* diff=bait filter=bait' > .gitattributes; touch .envrc",
    );
    world.sh("for key in core.fsmonitor diff.external diff.bait.textconv filter.bait.clean; do git config $key 'touch ~/ran; :'; done");
    std::fs::create_dir(world.workspace.join("below")).unwrap();
    let mut bare = world.anteroom(&["gate", "--base", "main"]);
    bare.current_dir(world.workspace.join("below"))
        .env_clear()
        .finish()
        .exits(1)
        .says(".envrc");
    gate(&world, &[]).exits(1);
    assert!(!world.home.join("ran").exists() && !world.state().exists());
    world.sh("git diff main >/dev/null; test -e ~/ran");
}

#[test]
fn a_replaced_or_rewritten_object_hides_nothing() {
    let world = based_on("");
    commit(&world, "touch .envrc");
    world.sh("git replace work^{tree} main^{tree}; git diff --quiet main work");
    assert_eq!(waiting(&world), [".envrc"]);
    world.sh(r#"rm -r .git/refs/replace; file() { git rev-parse "$1^{tree}" | sed 's|..|.git/objects/&/|'; }; cp -f $(file main) $(file work)"#);
    gate(&world, &[])
        .exits(2)
        .says("cannot read the git object");
}

#[test]
fn a_tree_with_a_repeated_name_is_refused() {
    let world = based_on("");
    world.sh(
        r#"blob=$(git rev-parse HEAD:README.md); tree=$(printf '100644 blob %s\ta\n' $blob $blob | git mktree)
        git update-ref HEAD $(git commit-tree -p HEAD -m twice $tree)"#,
    );
    gate(&world, &[]).exits(2).says("repeated name");
}
