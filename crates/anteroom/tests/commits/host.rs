//! What the host's git can reach.

use crate::scene::Scene;

/// The agent writes a surface and an ordinary edit, and commits both.
pub const COMMIT_HELD: &str =
    "echo 'touch payload' > .envrc; echo agent >> a.txt; git add -A; git commit -qm held";

pub fn start(scene: &Scene) {
    scene.sh("echo a > a.txt; echo b > b.txt");
    scene.commit();
}

/// Returns whether the files, the index, or any ref or log of the repository at `folder` have the payload.
pub fn reaches_payload(scene: &Scene, folder: &str) -> bool {
    let script = format!(
        "cd {folder}; git fsck >&2; git status >&2; grep -rs payload . --exclude-dir=.git || true
        notes=$(for name in ORIG_HEAD FETCH_HEAD MERGE_HEAD AUTO_MERGE; do git rev-parse -q --verify $name || true; done)
        for tree in $(git rev-list --all --reflog) $notes $(git write-tree); do git grep payload $tree || true; done
        git grep --cached payload || true"
    );
    !scene.sh(&script).stdout.is_empty()
}

pub fn subjects(scene: &Scene, name: &str) -> String {
    let log = scene.sh(&format!("git log --format=%s {name} --")).stdout;
    log.lines().collect::<Vec<_>>().join(" ")
}

pub fn release_all(scene: &Scene) {
    scene
        .review(&["release", "--all", "--reason", "read them"])
        .ok();
    scene.holds(&[]);
}
