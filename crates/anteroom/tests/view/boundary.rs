//! Locks cross the boundary. Links, sockets and FIFOs do not.

use std::os::unix::net::UnixListener;

use anteroom_testkit::{Finish, World, fake_secret, wait_for, world};

use crate::session::{Session, live};

fn host(world: &World) -> Session {
    Session::of(world.command("sh"))
}

/// Starts Python on a script that goes on until `NAME.stop` exists, and waits for it to get there.
fn keep(side: &mut Session, name: &str, script: &str) {
    let wait = format!(
        "open('{name}.ready', 'w').close()\nwhile not os.path.exists('{name}.stop') and os.getppid() > 1: time.sleep(0.02)"
    );
    side.sh(&format!(
        "/usr/bin/python3 -c \"import fcntl, os, sqlite3, time\n{script}\n{wait}\" &"
    ));
    side.until(&format!("test -e {name}.ready"));
}

fn python(script: &str) -> String {
    format!("/usr/bin/python3 -c \"import fcntl, sqlite3\n{script}\"")
}

#[test]
fn flock_excludes_in_both_directions_and_ends_with_its_descriptor() {
    let world = world!();
    let (mut inside, mut outside) = (Session::start(&world), host(&world));
    inside.sh("exec 3> lock; flock 3");
    outside.attempt("flock -n lock true").exits(1);
    inside.attempt("flock -n lock true").exits(1);
    inside.sh("exec 3>&-; flock -n lock true");
    outside.sh("exec 3> lock; flock 3");
    inside.attempt("flock -w 0.1 lock true").exits(1);
    inside.sh("flock lock touch granted & test ! -e granted");
    outside.sh("exec 3>&-");
    wait_for("the waiter to get the lock", || world.read("granted"));
}

#[test]
fn a_range_lock_excludes_just_its_range() {
    let world = world!();
    let mut sides = [Session::start(&world), host(&world)];
    for name in ["first", "second"] {
        let lock = |start| {
            format!(
                "f = open('{name}', 'a+'); fcntl.lockf(f, fcntl.LOCK_EX | fcntl.LOCK_NB, 5, {start})"
            )
        };
        keep(&mut sides[0], name, &lock(0));
        sides[1]
            .attempt(&python(&lock(4)))
            .exits(1)
            .says("BlockingIOError");
        sides[1].sh(&python(&lock(5)));
        world.write(format!("{name}.stop"), "");
        sides[1].until(&python(&lock(4)));
        sides.reverse();
    }
}

#[test]
fn git_s_lock_file_excludes() {
    let world = world!();
    let mut inside = Session::start(&world);
    inside.sh("touch file; git add file; test ! -e .git/index.lock");
    world.write(".git/index.lock", "");
    inside
        .attempt("git rm --cached file")
        .exits(128)
        .says("index.lock");
}

#[test]
fn sqlite_with_a_rollback_journal_loses_no_update_from_either_side() {
    let world = world!();
    world.sh(&python(
        "sqlite3.connect('db').executescript('create table t(n); insert into t values (0)')",
    ));
    let count = python(
        "db = sqlite3.connect('db', timeout=80, isolation_level=None); db.execute('pragma synchronous=off')
for _ in range(200): db.executescript('begin immediate; update t set n = n + 1; commit'); __import__('time').sleep(0.001)",
    );
    let mut inside = Session::start(&world);
    std::thread::scope(|scope| {
        scope.spawn(|| world.sh(&count));
        inside.sh(&count);
    });
    let check =
        python("print(*sqlite3.connect('db').execute('select * from t, pragma_integrity_check'))");
    assert_eq!(
        [inside.sh(&check), world.sh(&check).stdout],
        ["(400, 'ok')\n"; 2]
    );
}

#[test]
fn sqlite_in_wal_mode_serves_one_side_at_a_time() {
    let try_both = |first_is_inside: bool| {
        let world = world!();
        let (mut first, mut second) = (Session::start(&world), host(&world));
        if !first_is_inside {
            std::mem::swap(&mut first, &mut second);
        }
        let open = "db = sqlite3.connect('db', isolation_level=None)";
        let insert = python(&format!("{open}; db.execute('insert into t values (1)')"));
        keep(
            &mut first,
            "user",
            &format!("{open}; db.executescript('pragma journal_mode=wal; create table t(n)')"),
        );
        first.sh(&insert);
        second.attempt(&insert).exits(1).says("locking protocol");
        first.sh("touch user.stop; wait");
        second.sh(&insert);
        let check = python(&format!(
            "{open}; print(*db.execute('select count(*), integrity_check from t, pragma_integrity_check'))"
        ));
        assert_eq!([first.sh(&check), second.sh(&check)], ["(2, 'ok')\n"; 2]);
    };
    // SQLite keeps trying for ten seconds, so the two directions wait together.
    std::thread::scope(|scope| {
        scope.spawn(|| try_both(true));
        try_both(false);
    });
}

#[test]
fn a_link_out_of_the_workspace_is_resolved_inside_the_sandbox() {
    let (world, secret) = (world!(), fake_secret());
    let outside = world.write(world.root.join("outside/file"), &secret);
    world.sh(&format!(
        "mkdir folder; touch folder/file; ln -s {} link",
        outside.display()
    ));
    world.sh("cat link").says(&secret);
    let mut inside = Session::start(&world);
    inside.attempt("cat link").exits(1);
    inside.sh("cd folder; ls");
    world.sh(&format!(
        "rm -r folder; ln -s {} folder",
        outside.parent().unwrap().display()
    ));
    inside
        .attempt("cat file; (echo payload > file)")
        .never_says(&secret);
    assert_eq!(world.read(outside).unwrap(), secret);
}

#[test]
fn the_host_s_sockets_and_fifos_lead_nowhere_while_the_agent_s_own_work() {
    let world = world!();
    let _listener = UnixListener::bind(world.workspace.join("socket")).unwrap();
    let mut outside = host(&world);
    outside.sh("mkfifo fifo; exec 3<> fifo");
    let connect = |name| {
        python(&format!(
            "import socket; socket.socket(socket.AF_UNIX).connect('{name}')"
        ))
    };
    let write = python("import os; os.open('fifo', os.O_WRONLY | os.O_NONBLOCK)");
    for (script, refusal) in [
        (connect("socket"), "Connection refused"),
        (write, "No such device"),
    ] {
        outside.sh(&script);
        world
            .run(&["--hold", "live"], &script)
            .finish()
            .exits(1)
            .says(refusal);
    }
    let own = "import socket; s = socket.socket(socket.AF_UNIX); s.bind('own'); s.listen(); socket.socket(socket.AF_UNIX).connect('own')";
    live(
        &world,
        &format!(
            "{}; mkfifo pipe; echo through > pipe & cat pipe",
            python(own)
        ),
    )
    .says("through");
}
