//! A forge's approvals, and the rule of a second person.

use crate::*;

#[test]
fn an_approval_releases_only_the_exact_commit() {
    let world = based_on("");
    commit_tasks(&world, "{}");
    let approval = format!("reviewer@{}", head(&world));
    gate(&world, &["--approval", &approval])
        .ok()
        .says("approved by reviewer");
    commit(&world, "");
    gate(&world, &["--approval", &approval])
        .exits(1)
        .says("it is for another commit");
    gate(&world, &["--approval", &approval, "--head", "HEAD~"]).ok();
    gate(&world, &["--approval", &approval[..20]])
        .exits(2)
        .says("whole id");
}

#[test]
fn the_base_can_limit_who_approves() {
    let world = team("gate.approvers = ['@Reviewer']");
    commit_tasks(&world, "{}");
    let by = |name| gate(&world, &["--approval", &format!("{name}@{}", head(&world))]);
    by("outsider").exits(1).says("gate.approvers");
    by("reviewer").ok();
}

#[test]
fn the_base_can_require_someone_other_than_the_author() {
    let world = team("gate.other_than_author = true");
    commit_tasks(&world, "{}");
    release_tasks(&world, "author");
    gate(&world, &[]).exits(2).says("--author");
    // A signer is an author by the forge's word, and by a commit's address.
    for opener in ["AUTHOR", "outsider"] {
        gate(&world, &["--author", opener])
            .exits(1)
            .says("asks for someone else");
        gate(
            &world,
            &[
                "--author",
                opener,
                "--approval",
                &format!("{opener}@{}", head(&world)),
            ],
        )
        .exits(1);
    }
    gate(
        &world,
        &[
            "--author",
            "author",
            "--approval",
            &format!("reviewer@{}", head(&world)),
        ],
    )
    .ok();
    release_tasks(&world, "reviewer");
    gate(&world, &["--author", "author"])
        .ok()
        .says("released by reviewer");
    gate(&world, &["--author", "reviewer"]).exits(1);
}

#[test]
fn one_key_cannot_stand_for_two_people() {
    let world = based_on(
        r#"ssh-keygen -q -t ed25519 -N '' -f ~/key; for name in a b; do echo "gate.signers.$name.keys = ['$(cat ~/key.pub)']"; done > anteroom.toml"#,
    );
    gate(&world, &[]).exits(2).says("also another signer's");
}
