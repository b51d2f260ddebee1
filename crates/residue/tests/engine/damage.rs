//! Bytes that no encoder wrote.

use std::fs;

use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::stacks::{stack, wrapped};
use crate::{Site, seeded};

const SECRET: &str = "a-worthless-value-5f0c2e9b";

/// What makes a decoder look, between the spaces.
const BAIT: &[u8] =
    b"\\ \\u \\ud83d \\x \\n % %4 = \x1b[ \x1b] \x08 \r \n a\0 \0 0x 4f 4f3a :\t \"] [1,\"o\",\" \
    QUJD \x1f\x8b\x08\0 \x1f\x8b\x08\x1c \x78\x9c \x28\xb5\x2f\xfd \xfd7zXZ\0 BZh91AY&SY PK\x03\x04\x14\0\x08\0\x08\0 \
    SQLite\x20format\x203\0\x02\0\x01\x01\0\x40\x20\x20";

fn junk() -> impl Strategy<Value = Vec<u8>> {
    let bait = select(Vec::from_iter(
        BAIT.split(|&byte| byte == b' ')
            .chain([&b" "[..], b"SQLite format 3\0"]),
    ));
    let piece = prop_oneof![
        3 => (bait, 1..24_usize).prop_map(|(bait, times)| bait.repeat(if times < 16 { 1 } else { times })),
        1 => prop::collection::vec(any::<u8>(), 0..24),
    ];
    prop::collection::vec(piece, 0..40).prop_map(|pieces| pieces.concat())
}

/// Bytes to overwrite, and perhaps a place to cut.
type Damage = (Vec<(Index, u8)>, Option<Index>);

fn damage() -> impl Strategy<Value = Damage> {
    (
        prop::collection::vec(any::<(Index, u8)>(), 1..8),
        prop::option::weighted(0.3, any::<Index>()),
    )
}

fn damaged(mut bytes: Vec<u8>, (changes, cut): &Damage) -> Vec<u8> {
    changes
        .iter()
        .for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
    bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
    bytes
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn arbitrary_bytes_never_make_a_scan_pass_a_plain_copy_in_silence(before in junk(), after in junk()) {
        let scanner = Site::with(SECRET).scanner();
        prop_assert_eq!(scanner.count_in(&[&before[..], &after].concat()).0, 0);
        let (copies, is_complete) = scanner.count_in(&[&before, SECRET.as_bytes(), &after].concat());
        prop_assert!(copies > 0 || !is_complete);
    }

    #[test]
    fn damaged_layers_crash_nothing_and_invent_nothing(stack in stack(), damage in damage()) {
        let bytes = damaged(wrapped("nothing of any interest at all", &stack), &damage);
        prop_assert_eq!(Site::with(SECRET).scanner().count_in(&bytes).0, 0);
    }
}

/// These are read by their own libraries, and only from disk.
#[test]
fn a_damaged_database_log_or_pack_crashes_nothing_and_hides_no_neighbour() {
    let site = Site::with(SECRET);
    site.sh("git init -q; git config user.name T; git config user.email t@example.test
        for n in 300 400 500; do seq $n > f; git add f; git commit -qm $n; done; git gc -q
        for kind in pack idx; do cat .git/objects/pack/*.$kind > a.$kind; done; rm -rf .git f
        sqlite3 db 'PRAGMA page_size = 512; PRAGMA journal_mode = WAL; CREATE TABLE t (a UNIQUE, b)' \
          'INSERT INTO t SELECT value, zeroblob(value * 30) FROM generate_series(1, 30)' \
          'PRAGMA wal_checkpoint(TRUNCATE)' '.dbconfig no_ckpt_on_close on' 'DELETE FROM t WHERE a = 20'
        echo $S > neighbour");
    let cases = (select(&["a.pack", "a.idx", "db", "db-wal"]), damage());
    proptest!(seeded(200), |((name, damage) in cases)| {
        let sound = fs::read(site.path(name)).unwrap();
        site.write(name, damaged(sound.clone(), &damage));
        let report = site.scan();
        site.write(name, sound);
        prop_assert_eq!(report.findings.len(), 1);
        prop_assert!(report.skipped.iter().all(|skipped| !skipped.reason.contains("crashed")), "{report:?}");
    });
}
