//! A project with every kind of work in it, and a description of all that the host has.

use anteroom_testkit::{Finish, Finished, World};

/// Commits, a second branch, a stash, and staged, edited, untracked and ignored files.
pub fn lived_in(world: &World) {
    world.sh(r#"mkdir -p src/deep docs empty; echo main > src/main.c; echo deep > src/deep/x.c; echo guide > docs/guide.md
        echo '{"name": "app", "version": "1.0.0"}' > package.json; echo 'echo hi' > run.sh; chmod 750 run.sh; ln -s docs/guide.md link
        printf '*.log\n.env\n' > .gitignore; git add -A; git commit -qm first
        git switch -qc feature; echo feature > feature.txt; git add -A; git commit -qm feature; git switch -q main
        echo stashed >> src/main.c; git stash -q
        echo staged > staged.txt; git add staged.txt; echo edited >> docs/guide.md
        echo untracked > notes.txt; echo ignored > debug.log; chmod 700 empty"#);
}

/// Every node with its mode, and each file's content. The index counts by what it stages.
pub fn everything(world: &World) -> String {
    let script = r"find . ! -path ./.git/index -printf '%p %y %m %l\n' | sort
        find . -type f ! -path ./.git/index -exec cksum {} + | sort; git ls-files --stage 2>&1 || true";
    world.sh(script).stdout
}

pub fn undo(world: &World, arguments: &[&str]) -> Finished {
    world
        .anteroom(&[&["undo", "--yes"], arguments].concat())
        .finish()
}

/// A shell on the host, in a mount namespace that `setup` has changed.
pub fn host_after(world: &World, setup: &str) -> crate::session::Session {
    let mut command = world.command("unshare");
    command
        .args(["--map-root-user", "--mount", "sh"])
        .env("ANTEROOM", &world.binary);
    let mut host = crate::session::Session::of(command);
    host.sh(setup);
    host
}
