//! Files that the first release wrote. Every later one must read them.

use anteroom_base::Dirs;
use sha2::{Digest, Sha256};

use crate::*;

const STATEMENT: &str = include_str!("fixtures/statement-v1.json");

/// The branch that the fixtures are about. With fixed dates, its commits always get the same ids.
fn branch() -> World {
    let world = world!();
    let key = include_str!("fixtures/signer.pub").trim();
    world.write(
        "anteroom.toml",
        format!("gate.signers.author.keys = ['{key}']\n"),
    );
    world.sh(
        "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'
        git add -A; git commit -qm base; git checkout -qb work
        echo : > .envrc; echo hello > source; git add -A; git commit -qm work",
    );
    world
}

#[test]
fn a_statement_of_format_1_still_releases_its_surface() {
    let world = branch();
    gate(&world, &[]).exits(1);
    let path = format!(
        ".anteroom/attestations/{}.json",
        hex::encode(&Sha256::digest(STATEMENT)[..12])
    );
    world.write(&path, STATEMENT);
    world.write(
        path + ".sig",
        include_str!("fixtures/statement-v1.json.sig"),
    );
    commit(&world, "");
    gate(&world, &[])
        .ok()
        .says("released by author: it does nothing")
        .says("source: agent");
}

#[test]
fn a_runs_record_of_format_1_still_names_the_author() {
    let world = branch();
    let dirs = Dirs {
        home: world.home.clone(),
        config: world.home.clone(),
        state: world.state(),
    };
    world.write(
        dirs.workspace(&world.workspace).join("provenance/run.json"),
        include_str!("fixtures/record-v1.json"),
    );
    world.sh("ssh-keygen -q -t ed25519 -N '' -f ~/other");
    attest(&world, "other", &[]).exits(1).says("source: agent");
}
