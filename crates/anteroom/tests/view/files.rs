//! The corners of a file system that everyday tools rely on.

use anteroom_testkit::{Finish, world};

use crate::session::{Session, live};

#[test]
fn a_file_that_is_created_read_only_can_be_written_and_one_that_is_unlinked_stays_usable() {
    let world = world!();
    let script = r#"/usr/bin/python3 -c '
import os
fd = os.open("object", os.O_CREAT | os.O_RDWR, 0o444)
os.write(fd, b"kept!"); os.ftruncate(fd, 4); os.fsync(fd)
fd = os.open("gone", os.O_CREAT | os.O_RDWR); os.unlink("gone")
os.write(fd, b"still here"); os.fchmod(fd, 0o600)
print(os.pread(fd, 99, 0), os.fstat(fd).st_nlink, os.access("object", os.W_OK))'"#;
    assert_eq!(live(&world, script).stdout, "b'still here' 0 False\n");
    assert_eq!(world.read("object").unwrap(), "kept");
}

#[test]
fn a_file_has_the_host_s_inode_number_under_each_of_its_names() {
    let world = world!();
    let inside = live(
        &world,
        "echo a > a; ln a b; echo b >> b; stat -c '%i %h %s' a b",
    )
    .stdout;
    assert_eq!(
        inside,
        world.sh("stat -c '%i %h %s' a b").says(" 2 4").stdout
    );
}

#[test]
fn the_agent_s_umask_applies_and_a_set_user_id_bit_never_reaches_the_host() {
    let world = world!();
    live(
        &world,
        "umask 0; touch open tool; mkdir folder; chmod 6755 tool",
    );
    assert_eq!(
        world.sh("stat -c %a open folder tool").stdout,
        "666\n777\n755\n"
    );
}

#[test]
fn more_files_can_be_open_inside_than_the_supervisor_has_descriptors() {
    let world = world!();
    world.write(
        "many.py",
        r#"
import os, sys
names = [f"{sys.argv[1]}{n}" for n in range(200)]
files = [os.open(name, os.O_CREAT | os.O_RDWR, 0o444) for name in names]
os.unlink(names[0])
open(sys.argv[1] + ".ready", "w").close()
while not all(os.path.exists(who + ".ready") for who in "abc"): os.sched_yield()
for name, fd in zip(names, files): os.write(fd, name.encode())
assert [os.pread(fd, 9, 0).decode() for fd in files] == names
"#,
    );
    let inside = "for who in a b c; do timeout 60 /usr/bin/python3 many.py $who & done; wait";
    let limited = "ulimit -n 256; exec \"$0\" run --hold live -- sh -c \"$1\"";
    world
        .command("sh")
        .args(["-c", limited])
        .arg(&world.binary)
        .arg(inside)
        .finish()
        .ok()
        .never_says("Error");
    assert_eq!(world.sh("cat a1 b100 c199").stdout, "a1b100c199");
}

#[test]
fn a_large_folder_is_listed_once_while_it_is_emptied() {
    let world = world!();
    world.sh("mkdir big; cd big; seq 1500 | xargs touch");
    let script = r#"/usr/bin/python3 -c 'import os; print(len([os.unlink(e) for e in os.scandir("big")]))'; rmdir big"#;
    assert_eq!(live(&world, script).stdout, "1500\n");
}

#[test]
fn appends_from_both_sides_all_arrive() {
    let world = world!();
    let mut run = Session::start(&world);
    run.sh("exec 3>> log; echo 1 >&3");
    world.sh("echo 2 >> log");
    run.sh("echo 3 >&3");
    assert_eq!(world.read("log").unwrap(), "1\n2\n3\n");
    run.until("test \"$(cat log | tr -d '\\n')\" = 123");
}

#[test]
fn fsync_reaches_the_real_file_and_the_record_of_a_held_one() {
    let synced_by = |last_step: &str| {
        let world = world!();
        let mut traced = world.command("strace");
        // It leaves the sandbox at its `exec`, so that only the supervisor's calls are seen.
        traced
            .args(["-f", "-b", "execve", "-y", "-e", "trace=fsync,fdatasync"])
            .arg(&world.binary);
        let script = format!("mkdir folder; echo x | tee plain .envrc; {last_step}");
        let calls = traced
            .args(["run", "sh", "-ec", &script])
            .finish()
            .ok()
            .stderr;
        [
            "project/plain>",
            "project/folder>",
            "hold/files/.envrc>",
            "hold/items/",
        ]
        .map(|name| calls.contains(name))
    };
    assert_eq!(synced_by("sync plain folder .envrc"), [true; 4]);
    assert_eq!(synced_by("true"), [false; 4]);
}
