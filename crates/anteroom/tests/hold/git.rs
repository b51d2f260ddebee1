//! What the person already has, and held content inside git.

use anteroom_testkit::Finish;

use crate::scene::{Scene, paths};

in_both_modes!(
    everyday_git_holds_nothing,
    what_a_local_branch_has_passes,
    content_that_was_once_held_never_passes_by_being_committed,
    content_made_in_git_alone_is_reported_and_stays_untrusted,
    a_branchs_surface_does_not_arm_a_script_of_the_agents,
    a_discard_unstages,
    a_linked_worktrees_shared_directory_follows_the_rules,
    a_worktree_that_is_not_mounted_survives_a_prune,
    a_gitfile_mounts_only_a_directory_that_points_back,
    an_unreadable_repository_does_not_launder_a_commit,
    an_exec_line_holds_the_todo_alone,
    a_rewritten_object_is_not_believed,
);

/// Lets held content into the host's git, where it must still not count as the person's.
const COMMITS_PASS: &str = "hold.commits = 'pass'";

fn everyday_git_holds_nothing(scene: &Scene) {
    scene.write(".envrc", "true");
    scene.commit();
    scene.write(".envrc", "true # the person's uncommitted edit");
    scene.agent(
        "git stash -q; git stash pop -q; echo a > a; git add a; git commit -qm a
        git init -q --bare up.git; git remote add origin up.git; git push -qu origin main
        git worktree add -q w; git worktree add -q v; git worktree remove v; git init -q nested; mv nested moved",
    );
    scene.holds(&[]);
    scene
        .sh("git config branch.main.remote; git -C w status; git -C moved status; cat .envrc")
        .says("uncommitted");
}

fn what_a_local_branch_has_passes(scene: &Scene) {
    scene.write(".vscode/tasks.json", "main");
    scene.commit();
    scene.sh("git switch -qc other; echo other > .vscode/tasks.json; git commit -qam other; git switch -qc bare; git rm -qr .vscode; git commit -qm bare");
    for (branch, content) in [
        ("other", Some("other\n")),
        ("main", Some("main")),
        ("bare", None),
    ] {
        scene.agent(&format!("git switch -q {branch}"));
        assert_eq!(scene.read(".vscode/tasks.json").as_deref(), content);
        scene.holds(&[]);
    }
}

fn content_that_was_once_held_never_passes_by_being_committed(scene: &Scene) {
    scene.write_user_config(COMMITS_PASS);
    scene.commit();
    scene
        .agent("echo 'touch ran' > .envrc; git add .envrc; git commit -qm x")
        .says("committed on main");
    scene
        .review(&["discard", ".envrc"])
        .ok()
        .says("committed on main");
    scene.agent("git restore .envrc");
    assert!(!scene.has(".envrc"));
    scene.holds(&[".envrc"]);
}

fn content_made_in_git_alone_is_reported_and_stays_untrusted(scene: &Scene) {
    scene.write_user_config(COMMITS_PASS);
    scene.commit();
    let receipt = scene.receipt_of("git update-index --add --cacheinfo 100644,$(echo 'touch ran' | git hash-object -w --stdin),.envrc; git commit -qm x");
    assert_eq!(paths(&receipt["in_git"]), [".envrc"]);
    scene
        .review(&["list"])
        .says(".envrc")
        .says("committed on main");
    scene.agent("git restore .envrc");
    assert!(!scene.has(".envrc"));
}

fn a_discard_unstages(scene: &Scene) {
    scene.write_user_config(COMMITS_PASS);
    scene.write(".envrc", "true");
    scene.write("kept/.envrc", "true");
    scene.commit();
    scene.agent(
        "echo x | tee .envrc .mcp.json source.c .nvim.lua; git rm -q kept/.envrc; git add -A; rm .nvim.lua",
    );
    scene.review(&["list"]).says("staged");
    scene.review(&["discard", "--all"]).ok();
    assert_eq!(scene.sh("git status --porcelain").stdout, "A  source.c\n");
}

fn a_linked_worktrees_shared_directory_follows_the_rules(scene: &Scene) {
    scene.commit();
    scene.sh("git worktree add -q ../linked; git config core.hooksPath tools");
    let linked = scene.home.join("linked");
    let script = "echo a > a; git add a; git commit -qm linked; git config core.pager x; git config user.name Agent; mkdir tools; echo x > tools/pre-push";
    scene
        .run(&["--hold", scene.mode], script)
        .current_dir(&linked)
        .finish()
        .ok();
    scene
        .sh("git log linked; git config -l")
        .says("linked")
        .says("Agent")
        .never_says("pager");
    scene.holds(&[".git/config"]);

    let review = |args: &[&str]| scene.anteroom(args).current_dir(&linked).finish();
    review(&["review", "list"])
        .says("tools/pre-push")
        .says("core.pager");
    review(&["review", "release", ".git/config", "--reason", "read it"]).ok();
    scene.sh("git config core.pager");
}

fn a_worktree_that_is_not_mounted_survives_a_prune(scene: &Scene) {
    scene.commit();
    scene.sh("git worktree add -q ../linked");
    scene.agent("git worktree prune || true");
    scene.sh("git -C ../linked status");
}

fn an_exec_line_holds_the_todo_alone(scene: &Scene) {
    scene.sh("for n in 1 2 3; do echo $n > $n; git add $n; git commit -qm $n; done");
    scene.agent(
        "GIT_SEQUENCE_EDITOR=\"sed -i -e 1s/pick/edit/ -e '1a exec touch ran'\" git rebase -qi HEAD~2",
    );
    scene.holds(&[".git/rebase-merge/git-rebase-todo"]);
    scene.sh("git rebase --abort; test -f 3 && test ! -e ran");
}

fn a_rewritten_object_is_not_believed(scene: &Scene) {
    scene.write(".envrc", "true");
    scene.commit();
    scene.agent(
        "object() { echo .git/objects/$(echo $1 | sed 's,..,&/,'); }
        forged=$(printf '100644 blob %s\\t.envrc\\n' $(echo 'touch ran' | git hash-object -w --stdin) | git mktree)
        cp -f $(object $forged) $(object $(git rev-parse HEAD^{tree})); echo 'touch ran' > .envrc",
    );
    assert_eq!(scene.read(".envrc").unwrap(), "true");
}

fn a_branchs_surface_does_not_arm_a_script_of_the_agents(scene: &Scene) {
    scene.write("setup.sh", "true");
    scene.commit();
    scene.sh("git switch -qc other; echo '. ./setup.sh' > .envrc; git add .envrc; git commit -qm x; git switch -q main");
    scene.agent("echo 'touch ran' > setup.sh; git switch -q other");
    assert!(!scene.has(".envrc"));
    scene.review(&["diff"]).says("It names setup.sh");
}

fn a_gitfile_mounts_only_a_directory_that_points_back(scene: &Scene) {
    scene.commit();
    scene.sh("git worktree add -q ../linked; git -c protocol.file.allow=always submodule add -q ./ sub; mkdir ../archive");
    let log_in = |folder| {
        scene
            .run(&["--hold", scene.mode], "git log")
            .current_dir(scene.workspace.join(folder))
            .finish()
    };
    log_in("sub").ok();
    for script in [
        "echo 'gitdir: ../project/.git' > .git",
        "cp ../linked/.git .git",
        "ln -s ../project/.git .git",
        "mkdir .git; cp ../project/.git/HEAD .git; echo ../../project/.git > .git/commondir",
    ] {
        scene.sh(&format!("cd ../archive; rm -rf .git; {script}; git log"));
        log_in("../archive").exits(128).says("is not mounted");
    }
}

fn an_unreadable_repository_does_not_launder_a_commit(scene: &Scene) {
    scene.write_user_config(COMMITS_PASS);
    scene.commit();
    scene.agent(
        "git update-index --add --cacheinfo 100644,$(echo 'touch ran' | git hash-object -w --stdin),.envrc; git commit -qm x
        mkfifo .git/objects/pack/pipe; echo /elsewhere > .git/objects/info/alternates",
    );
    scene.holds(&[".git/objects/info/alternates"]);
    scene.sh("rm .git/objects/pack/pipe");
    scene.agent("git restore .envrc");
    assert!(!scene.has(".envrc"));
}
