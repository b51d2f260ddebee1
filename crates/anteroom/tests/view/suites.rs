//! The field's own file system tests, run inside.

use anteroom_testkit::{Finish, Finished, World, tool, world};

fn run_with(world: &World, script: &str) -> Finished {
    let folder = tool("suites/bin");
    let folder = folder.to_str().unwrap();
    world
        .run(
            &["--hold", "live", "--allow-read", folder],
            &format!("PATH={folder}:$PATH; {script}"),
        )
        .finish()
}

#[test]
fn fsx_finds_no_fault_in_an_ordinary_file_or_a_held_one() {
    let world = world!();
    let weights = "close_open invalidate truncate fsync posix_fallocate punch_hole sendfile posix_fadvise copy_file_range";
    world.write(
        "fsx.toml",
        format!("[weights]\n{} = 1\n", weights.replace(' ', " = 1\n")),
    );
    let script = "for file in plain .envrc; do fsx -f fsx.toml -N 1500 -S 7 -P /tmp $file; done; cksum plain";
    let inside = run_with(&world, script).ok().says("A-OK");
    inside.says(&world.sh("test ! -e .envrc; cksum plain").stdout);
}

/// The cases that need root skip themselves: there is one user inside.
#[test]
fn pjdfstest_fails_only_where_the_manual_says_that_the_view_differs() {
    let world = world!();
    let features = "posix_fallocate = {}\nrename_ctime = {}\nutime_now = {}\nutimensat = {}";
    let users = r#"entries = [["root", "root"], ["root", "root"]]"#;
    world.write("pjd.toml", format!("[features]\n{features}\n[settings]\nnaptime = 0.02\nallow_remount = false\n[dummy_auth]\n{users}\n"));
    let outcome = run_with(&world, "mkdir suite; pjdfstest -c pjd.toml -p $PWD/suite");
    let with = |verdict| {
        let lines = outcome
            .stdout
            .lines()
            .filter(move |line| line.ends_with(verdict));
        lines.filter_map(|line| line.split_whitespace().next())
    };
    assert!(with("ok").count() > 150, "{outcome:?}");
    assert_eq!(
        with("FAILED").collect::<Vec<_>>(),
        [""; 0],
        "{}",
        outcome.stdout
    );
}
