//! Forged, replayed and stale statements.

use crate::*;

fn released() -> World {
    let world = team("");
    commit_tasks(&world, "{}");
    gate(&world, &[]).exits(1);
    release_tasks(&world, "author");
    gate(&world, &[])
        .ok()
        .says("released by author: it only prints");
    world
}

#[track_caller]
fn refused_as(world: &World, standing: &str) {
    assert_eq!(
        gate(world, &["--json"]).exits(1).json()["statements"][0]["standing"],
        standing
    );
}

#[test]
fn an_edited_or_unsigned_statement_is_forged() {
    let world = released();
    commit(
        &world,
        "sed -i 's/it only prints/trust me/' .anteroom/attestations/*.json",
    );
    refused_as(&world, "forged");
    gate(&world, &[]).never_says("trust me");
    commit(
        &world,
        "git reset -q --hard HEAD~; rm .anteroom/attestations/*.sig",
    );
    refused_as(&world, "forged");
}

#[test]
fn a_signature_made_for_another_purpose_is_forged() {
    let world = released();
    let sign = "cd .anteroom/attestations; rm *.sig; ssh-keygen -q -Y sign -f ~/author -n";
    commit(&world, &format!("{sign} git *.json"));
    refused_as(&world, "forged");
    commit(&world, &format!("{sign} anteroom-attestation *.json"));
    gate(&world, &[]).ok();
}

#[test]
fn a_branch_cannot_list_its_own_signer() {
    let world = team("");
    commit(
        &world,
        r#"echo "outsider.keys = ['$(cat ~/outsider.pub)']" >> anteroom.toml"#,
    );
    attest(
        &world,
        "outsider",
        &["--release", "anteroom.toml", "--reason", "me"],
    )
    .ok()
    .says("gate.signers.NAME");
    commit(&world, "");
    refused_as(&world, "unknown_signer");
}

#[test]
fn without_signers_a_statement_neither_releases_nor_fails() {
    let world = based_on("ssh-keygen -q -t ed25519 -N '' -f ~/author");
    commit(&world, "touch notes");
    attest(&world, "author", &[]).ok();
    commit(&world, "");
    gate(&world, &[]).ok().says("lists no signers");
    commit_tasks(&world, "{}");
    release_tasks(&world, "author");
    assert_eq!(waiting(&world), [TASKS]);
}

#[test]
fn a_release_is_stale_once_content_or_mode_changes() {
    let world = released();
    commit(&world, "echo more >> README.md");
    gate(&world, &[]).ok();
    for change in ["echo ' ' >>", "chmod +x"] {
        commit(&world, &format!("{change} {TASKS}"));
        gate(&world, &[]).exits(1).says("its release is stale");
        world.sh("git reset -q --hard HEAD~");
    }
}

#[test]
fn a_statement_cannot_be_replayed_on_another_branch() {
    let world = released();
    commit(
        &world,
        "git checkout -qb other main; git checkout -q work -- .; echo other > source",
    );
    refused_as(&world, "other_branch");
}

#[test]
fn a_statement_cannot_be_replayed_in_another_repository() {
    let (world, other) = (released(), world!());
    let source = world.workspace.display();
    commit(&other, &format!("cp {source}/anteroom.toml ."));
    commit(
        &other,
        &format!("git checkout -qb work; cp -r {source}/.anteroom {source}/.vscode ."),
    );
    refused_as(&other, "other_branch");
}

#[test]
fn a_statement_cannot_be_replayed_after_it_was_merged_and_reverted() {
    let world = released();
    commit(&world, "git checkout -q main; git merge -q --squash work");
    world.sh("git revert --no-edit HEAD; git checkout -q work");
    refused_as(&world, "already_merged");
    commit(
        &world,
        "cd .anteroom/attestations; for file in *; do mv $file 000000000000000000000000.${file#*.}; done",
    );
    refused_as(&world, "other_branch");
}

#[test]
fn a_statement_that_the_base_has_releases_nothing() {
    let world = released();
    commit(
        &world,
        "git checkout -q main; git merge -q work; rm -r .vscode",
    );
    world.sh("git checkout -qb again");
    commit_tasks(&world, "{}");
    assert_eq!(waiting(&world), [TASKS]);
}

#[test]
fn a_statement_survives_a_rebase_a_squash_and_a_merge_of_the_base() {
    let world = released();
    commit(
        &world,
        "git tag attested; git checkout -q main; touch newer",
    );
    for update in [
        "git rebase -q main",
        "git merge -q --no-edit main",
        "git reset -q --soft main~; git commit -qm all",
    ] {
        world.sh(&format!("git checkout -q -B work attested; {update}"));
        gate(&world, &[]).ok();
    }
}

#[test]
fn ecdsa_and_rsa_keys_work_and_openssh_agrees() {
    for kind in ["ecdsa", "rsa -b 2048"] {
        let world = based_on(&format!(
            r#"ssh-keygen -q -t {kind} -N '' -f ~/author; echo "gate.signers.author.keys = [' $(cat ~/author.pub)']" > anteroom.toml"#
        ));
        commit_tasks(&world, "{}");
        release_tasks(&world, "author");
        gate(&world, &[]).ok();
        world.sh("cd .anteroom/attestations; cat *.json | ssh-keygen -Y check-novalidate -n anteroom-attestation -s *.sig");
    }
}
