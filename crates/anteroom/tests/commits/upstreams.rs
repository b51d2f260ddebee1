//! What the person has fetched, and what the agent fetches.

use crate::host::{reaches_payload, release_all, start, subjects};
use crate::scene::Scene;

in_both_modes!(
    a_rebase_onto_what_the_person_fetched_holds_nothing,
    a_colleagues_branch_is_not_trusted_by_following_it,
    what_the_agent_fetches_is_its_own_until_it_builds_on_it,
    rebasing_the_persons_own_versions_of_a_surface_holds_nothing,
);

/// A colleague pushes `content` in a workflow to `branch` of the remote, which is inside the workspace.
fn colleague_pushes(scene: &Scene, branch: &str, content: &str) {
    start(scene);
    scene.sh(&format!(
        "echo up.git > .git/info/exclude; git clone -q --bare . up.git; git remote add origin up.git; git fetch -q; git branch -qu origin/main
        git clone -q up.git ../theirs; cd ../theirs; mkdir -p .github/workflows; echo '{content}' > .github/workflows/ci.yml
        git add -A; git commit -qm theirs; git push -q origin HEAD:{branch}"
    ));
}

fn a_rebase_onto_what_the_person_fetched_holds_nothing(scene: &Scene) {
    colleague_pushes(scene, "main", "on: push");
    scene.sh("echo mine >> a.txt; git commit -qam mine; git fetch -q");
    scene.agent("git rebase -q origin/main").never_says("wait");
    scene.holds(&[]);
    assert_eq!(subjects(scene, "main"), "mine theirs work");
    assert_eq!(scene.sh("git status -s").stdout, "");
}

fn a_colleagues_branch_is_not_trusted_by_following_it(scene: &Scene) {
    colleague_pushes(scene, "proposal", "payload");
    scene.sh("git fetch -q");
    scene.agent(
        "git branch -q --track proposal origin/proposal; git remote set-head origin proposal",
    );
    scene.agent("git reset -q --hard origin/proposal");
    scene.sh("git stash -q; git reset -q --hard; git switch -q proposal");
    assert!(!scene.has(".github/workflows/ci.yml"));
}

fn what_the_agent_fetches_is_its_own_until_it_builds_on_it(scene: &Scene) {
    colleague_pushes(scene, "main", "payload");
    scene
        .agent("git fetch -q; git log origin/main | grep theirs")
        .says("1 tag or fetched ref");
    scene.holds(&[]);
    assert!(!reaches_payload(scene, "."));
    scene.agent("git pull -q").says("1 commit on main waits");
    release_all(scene);
    assert_eq!(subjects(scene, "main"), "theirs work");
    assert_eq!(subjects(scene, "origin/main"), "theirs work");
}

fn rebasing_the_persons_own_versions_of_a_surface_holds_nothing(scene: &Scene) {
    start(scene);
    scene.sh("git switch -qc topic; for n in 1 2 3; do echo $n > .envrc; git add -A; git commit -qm $n; done
        git switch -q main; echo on >> a.txt; git commit -qam on; git switch -q topic");
    scene.agent("git rebase -q main").never_says("wait");
    assert_eq!(subjects(scene, "topic"), "3 2 1 on work");
    assert_eq!(scene.sh("git status -s").stdout, "");
}
