//! What a scan cannot read, and what must not hang it.

use std::os::unix::fs::FileExt;

use anteroom_residue::Cause;
use anteroom_residue::limits::DEEPEST_NESTING;

use crate::wrap::{by_name, gzip};
use crate::{Site, scan};

#[test]
fn special_files_and_link_loops_are_passed_over() {
    let site = Site::new();
    site.sh("mkfifo pipe; ln -s . loop; ln -s self self; ln -s /dev/zero zero; echo $S > file");
    assert_eq!(site.layers().len(), 1);
    assert_eq!(
        scan(&site.scanner(), &site.path("pipe")).skipped[0].cause,
        Cause::Unsupported
    );
}

#[test]
fn a_file_that_vanishes_is_no_gap_and_one_that_became_a_fifo_is() {
    let site = Site::new();
    site.sh("mkfifo pipe");
    let files = [Ok(site.path("gone")), Ok(site.path("pipe"))];
    let report = site
        .scanner()
        .scan_files(files.into_iter(), &Default::default());
    assert_eq!(
        report
            .skipped
            .iter()
            .map(|skipped| &skipped.path)
            .collect::<Vec<_>>(),
        [&site.path("pipe")]
    );
}

#[test]
fn encrypted_files_are_listed() {
    let site = Site::new();
    site.sh("echo $S > log; zip -qm -P pw logs.zip log; echo Salted__12345678 > sealed");
    let causes: Vec<_> = site
        .scan()
        .skipped
        .iter()
        .map(|skipped| skipped.cause)
        .collect();
    assert_eq!(causes, [Cause::Encrypted; 2]);
}

#[test]
fn nesting_is_followed_to_the_limit_and_listed_past_it() {
    for form in ["gzip", "base64"] {
        let site = Site::new();
        let nested = (0..DEEPEST_NESTING).fold(site.secret.repeat(2).into_bytes(), |data, _| {
            by_name(form)(&data)
        });
        site.write("file", &nested);
        assert_eq!(site.scan().findings.len(), 1, "{form}");
        site.write("file", by_name(form)(&nested));
        assert_eq!(site.scan().skipped[0].cause, Cause::Limit, "{form}");
    }
}

#[test]
fn a_bomb_is_refused_and_its_neighbour_is_read() {
    let site = Site::new();
    let thousand = |data: Vec<u8>| gzip(&data.repeat(1000));
    site.write("bomb", thousand(thousand(gzip(&vec![b' '; 1 << 20]))));
    site.write("log", &site.secret);
    let report = site.scan();
    assert_eq!(
        (report.findings.len(), report.skipped[0].cause),
        (1, Cause::Limit)
    );
}

#[test]
fn the_holes_of_a_huge_sparse_file_are_not_read() {
    let site = Site::new();
    std::fs::File::create(site.path("disk"))
        .unwrap()
        .write_all_at(site.secret.as_bytes(), 1 << 40)
        .unwrap();
    assert_eq!(site.scan().findings[0].offset, 1 << 40);
}

#[test]
fn what_is_unread_at_the_deadline_is_listed() {
    let site = Site::new();
    site.sh("echo $S > plain; echo $S | gzip > packed");
    let report = scan(
        &site.scanner().until(std::time::Instant::now()),
        &site.path(""),
    );
    assert!(report.findings.is_empty());
    assert_eq!(
        Vec::from_iter(report.skipped.iter().map(|skipped| skipped.cause)),
        [Cause::Limit; 2]
    );
}

#[test]
fn machine_code_with_many_lookalikes_of_a_stored_block_is_read_whole() {
    let site = Site::new();
    let lookalike = [
        &[0x78, 0x01, 0x00, 0x00, 0xfd, 0xff, 0x02][..],
        &[0xff; 100],
    ]
    .concat();
    site.write(
        "program",
        [
            b"code",
            &lookalike.repeat(40)[..],
            site.secret.as_bytes(),
            &[0xff; 70_000],
        ]
        .concat(),
    );
    assert_eq!(site.layers(), [[]]);
}
