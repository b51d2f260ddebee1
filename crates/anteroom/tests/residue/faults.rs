//! A scrub that is killed, or that runs out of space, loses nothing.

use anteroom_testkit::{Finish, World, world};

use crate::{among_own_processes, listed_secret};

const SCRUB: &str = r#""$ANTEROOM" scrub --secret-file ~/secrets --no-rules --yes files"#;

/// `intact` prints each file's records with the value and its mask made the same, and `restore`
/// puts the files back as they were.
fn prelude(world: &World) -> String {
    let secret = listed_secret(world);
    world.sh(&format!(
        r#"mkdir original; cd original
        seq 2000 | sed 's/.*/{{"n":&,"key":"{secret}"}}/' > chat.jsonl; chmod 640 chat.jsonl
        for mode in wal delete; do
          sqlite3 $mode.db "PRAGMA journal_mode = $mode; PRAGMA secure_delete = 0; CREATE TABLE t (body);
            INSERT INTO t SELECT value || ' {secret}' FROM generate_series(1, 400); DELETE FROM t WHERE rowid % 3 = 0"
        done"#
    ));
    format!(
        r#"intact() {{
          {{ cat $1/chat.jsonl; stat -c %a $1/chat.jsonl
            for mode in wal delete; do sqlite3 $1/$mode.db 'PRAGMA integrity_check; SELECT rowid, body FROM t'; done
          }} | sed -E 's/{secret}|REDACTED_[0-9a-f]{{12}}x{{16}}/VALUE/' | cksum
        }}
        restore() {{ mkdir -p files; find files -mindepth 1 -delete; cp -p original/* files; }}
        is_clean() {{ ! grep -rq {secret} files; }}
        expected=$(intact original); restore; if is_clean; then exit 9; fi
        "#
    )
}

#[test]
fn a_scrub_that_is_killed_at_any_change_to_the_disk_loses_nothing_and_can_be_repeated() {
    let world = world!();
    let prelude = prelude(&world);
    let calls = "write,pwrite64,copy_file_range,ftruncate,fsync,fdatasync,fchmod,?rename,?renameat,renameat2,?unlink,unlinkat";
    let script = format!("{prelude}strace -o ~/calls -e trace={calls} {SCRUB}");
    among_own_processes(&world, &script).finish().ok();

    // Each point is the nth call of its kind, which strace turns into a SIGKILL.
    let log = world.read("../calls").unwrap();
    let names: Vec<_> = log
        .lines()
        .filter_map(|line| Some(line.split_once('(')?.0))
        .collect();
    let point = |at: usize| {
        format!(
            "{}:when={}",
            names[at],
            names[..=at].iter().filter(|it| **it == names[at]).count()
        )
    };
    let count = names.len().min(anteroom_testkit::rounds(12) as usize);
    let points: Vec<_> = (0..count)
        .map(|round| point((2 * round + 1) * names.len() / (2 * count)))
        .collect();
    eprintln!("killing at {count} of {} points", names.len());
    let script = format!(
        r#"{prelude}for point in {}; do
          echo "at $point"; restore
          strace -o /dev/null -e inject=$point:signal=KILL {SCRUB} > /dev/null && exit 8
          rm -rf seen; cp -rp files seen; [ "$(intact seen)" = "$expected" ]
          {SCRUB} > ~/said || {{ cat ~/said; exit 7; }}
          is_clean; [ "$(intact files)" = "$expected" ]
        done"#,
        points.join(" ")
    );
    among_own_processes(&world, &script).finish().ok();
}

#[test]
fn on_a_full_disk_a_scrub_says_so_and_loses_nothing() {
    let world = world!();
    let script = format!(
        r#"{}mount -t tmpfs -o size=1m none files
        for spare in 0 8 32 64 96; do
          restore; cat /dev/zero > files/filler 2> /dev/null || truncate -s -${{spare}}K files/filler
          {SCRUB} && exit 8
          rm files/filler; [ "$(intact files)" = "$expected" ]; [ -z "$(ls -A files | grep anteroom)" ]
          {SCRUB} > /dev/null; is_clean; [ "$(intact files)" = "$expected" ]
        done"#,
        prelude(&world)
    );
    among_own_processes(&world, &script)
        .finish()
        .ok()
        .says("No space left")
        .says("disk is full");
}
