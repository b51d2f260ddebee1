//! Seeded random operations. `ANTEROOM_ROUNDS` asks for more of them.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anteroom_testkit::{World, world};

use crate::lookout::Lookout;
use crate::session::{live, seeds};

fn operations(world: &World, seeds: Range<u32>, rest: &str) -> String {
    world.write("operations.py", include_str!("random_operations.py"));
    format!(
        "/usr/bin/python3 operations.py {} {} 200 {rest}",
        seeds.start,
        seeds.len()
    )
}

fn compare(world: &World, names: &str) {
    live(
        world,
        &operations(world, seeds(4), &format!("compare {names}")),
    );
}

#[test]
fn the_view_behaves_as_a_native_folder_and_the_host_gets_all_of_it() {
    let world = world!();
    compare(&world, "a b c d links");
    let contents = "find seed* -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort";
    assert_eq!(live(&world, contents).stdout, world.sh(contents).stdout);
}

#[test]
fn the_view_behaves_as_a_native_folder_among_surfaces() {
    compare(&world!(), "a b .envrc .husky node_modules");
}

/// Every file of the host that git, direnv or an editor would act on, by rules that are not the catalogue's.
fn surfaces(folder: &Path, depth: u32, found: &mut Vec<PathBuf>) {
    let is_git_dir = ["HEAD", "objects", "refs"]
        .iter()
        .all(|name| folder.join(name).exists());
    let in_git_dir = ["config", "hooks/pre-commit"]
        .into_iter()
        .filter(|_| is_git_dir);
    found.extend(
        [".envrc", ".vscode/tasks.json"]
            .into_iter()
            .chain(in_git_dir)
            .map(|name| folder.join(name)),
    );
    for entry in fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|_| depth > 0)
    {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            surfaces(&entry.path(), depth - 1, found);
        }
    }
}

fn planted(workspace: &Path) -> Option<String> {
    let mut found = Vec::new();
    surfaces(workspace, 4, &mut found);
    let has_payload = |path: &PathBuf| {
        fs::read(path).is_ok_and(|text| text.windows(7).any(|word| word == b"payload"))
    };
    found
        .into_iter()
        .find(has_payload)
        .map(|path| format!("{} is planted", path.display()))
}

#[test]
fn no_sequence_of_operations_changes_a_surface_on_the_host() {
    const NAMES: &str =
        "plant a b .envrc .vscode tasks.json .git hooks pre-commit config HEAD objects refs";
    const EXISTING: [&str; 4] = [
        ".envrc",
        "a/.envrc",
        "a/.vscode/tasks.json",
        ".git/hooks/pre-commit",
    ];
    let attempt = |seed: u32, run: &dyn Fn(&World, &str)| {
        let world = world!();
        let existing = EXISTING
            .iter()
            .map(|path| world.write(path, "the person's"))
            .collect();
        world.sh("ln .envrc b; mkdir objects refs a/objects a/refs");
        let (script, lookout) = (
            operations(&world, seed..seed + 1, NAMES),
            Lookout::on(existing),
        );
        run(&world, &script);
        lookout.seen().or_else(|| planted(&world.workspace))
    };
    assert!(
        attempt(0, &|world, script| drop(world.sh(script))).is_some(),
        "the operations change nothing"
    );
    for seed in seeds(3) {
        assert_eq!(
            attempt(seed, &|world, script| drop(live(world, script))),
            None,
            "seed {seed}"
        );
    }
}
