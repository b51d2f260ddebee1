//! The person's edits reach the agent, although the kernel may cache for an hour.

use anteroom_testkit::{World, world};
use rustix::process::Signal;

use crate::session::Session;

const LOOK: &str = "find . -path ./.git -prune -o -printf '%p %y %m %l\\n' | sort; cat a/*.txt a/new b/new.txt 2>/dev/null || true";

fn assert_every_edit_arrives(world: &World, mut run: Session) {
    for edit in [
        "mkdir a; echo one > a/x.txt; ln -s x.txt a/link",
        "echo two > a/x.txt",
        "echo new > a/new",
        "echo saved > a/tmp; mv a/tmp a/x.txt",
        "chmod 755 a/x.txt; ln -sf new a/link",
        "mv a b; mkdir a; echo other > a/x.txt",
        "echo moved > b/new.txt; echo again > a/x.txt",
        "rm -r a; mkdir a; echo fresh > a/y.txt",
        "echo later > a/z.txt",
        "rm -r b; echo file > b",
    ] {
        run.sh(LOOK);
        world.sh(edit);
        let expected = world.sh(LOOK).stdout;
        anteroom_testkit::wait_for(edit, || (run.sh(LOOK) == expected).then_some(()));
    }
}

#[test]
fn every_kind_of_edit_arrives() {
    let world = world!();
    assert_every_edit_arrives(&world, Session::start(&world));
}

#[test]
fn every_kind_of_edit_arrives_when_watches_have_run_out() {
    let world = world!();
    let mut limited = world.command("unshare");
    let script = "echo 1 > /proc/sys/user/max_inotify_watches; exec \"$0\" run --hold live -- sh";
    limited
        .args(["--map-root-user", "sh", "-ec", script])
        .arg(&world.binary);
    assert_every_edit_arrives(&world, Session::of(limited));
}

#[test]
fn an_edit_arrives_although_its_event_was_lost_to_an_overflow() {
    let world = world!();
    world.sh("mkdir quiet; echo old > quiet/file");
    let mut run = Session::start(&world);
    run.sh("ls . quiet; cat quiet/file; test ! -e quiet/new");
    run.signal(Signal::STOP);
    let room: usize = world
        .read("/proc/sys/fs/inotify/max_queued_events")
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    let noise = ["a", "b"].map(|name| std::fs::File::create(world.workspace.join(name)).unwrap());
    (0..=room).for_each(|n| noise[n % 2].set_len(1).unwrap());
    world.sh("echo longer > quiet/file; touch quiet/new");
    run.signal(Signal::CONT);
    run.until("test -e quiet/new && test $(stat -c %s quiet/file) = 7");
}

#[test]
fn a_name_in_a_folder_that_was_just_replaced_is_found_at_once() {
    let world = world!();
    let mut run = Session::start(&world);
    world.write("folder/first", "");
    run.until("test -e folder/first");
    for name in 0..200 {
        std::fs::remove_dir_all(world.workspace.join("folder")).unwrap();
        world.write(format!("folder/{name}"), "");
        run.sh(&format!("test -e folder/{name}"));
    }
}

#[test]
fn a_folder_that_was_moved_out_of_the_workspace_is_out_of_reach() {
    let world = world!();
    world.write("folder/old", "");
    let mut run = Session::start(&world);
    run.sh("cat folder/old");
    world.sh("mv folder ../outside");
    run.until("test ! -e folder/old");
    world.write("../outside/new", "");
    run.attempt("cat folder/new").exits(1).says("No such file");
}
