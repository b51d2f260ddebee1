//! Archives, databases and repositories as real tools write them.

use std::fs;

use anteroom_residue::Cause;
use anteroom_residue::Layer::{self, *};
use rusqlite::Connection;

use crate::wrap::{by_name, gzip};
use crate::{Site, noise};

#[test]
fn each_container_is_recognised_by_content() {
    let forms: [(&str, &[Layer]); 9] = [
        ("gzip < log", &[Gzip]),
        ("echo one | gzip; gzip < log", &[Gzip]),
        ("echo one | zstd; zstd < log", &[Zstd]),
        ("echo one | xz; xz -9 < log", &[Xz]),
        ("echo one | bzip2; bzip2 < log", &[Bzip2]),
        (
            "zip -q inner.zip other log; cat inner.zip; rm inner.zip",
            &[Zip],
        ),
        ("zip -q - other log | cat", &[Zip]),
        ("tar c --format=pax other log | zstd", &[Zstd, Tar]),
        (
            "tar czf layer other log; tar c layer; rm layer",
            &[Tar, Gzip, Tar],
        ),
    ];
    for (script, layers) in forms {
        let site = Site::new();
        site.sh(&format!(
            "seq 999 > other; (seq 999; echo $S) > log; ({script}) > file.txt; rm log"
        ));
        assert_eq!(site.layers(), [layers], "{script}");
    }
}

#[test]
fn a_truncated_stream_is_read_as_far_as_it_goes_and_listed() {
    for packer in ["gzip", "zstd", "xz", "bzip2 -1", "zip -q"] {
        let site = Site::new();
        site.sh(&format!(
            "(seq 99; echo $S; seq 200000) | {packer} | head -c -5000 > file"
        ));
        let report = site.scan();
        assert_eq!(
            (report.findings.len(), report.skipped[0].cause),
            (1, Cause::Damaged),
            "{packer}"
        );
    }
}

#[test]
fn a_large_archive_inside_a_json_string_is_followed_to_its_end() {
    let site = Site::new();
    let archive = gzip(&by_name("tar")(
        &[noise(1_500_000), site.secret.repeat(9).into()].concat(),
    ));
    let text = by_name("json")(&by_name("mime")(&archive));
    site.write("file", ["{}\n".repeat(70_000).into(), text].concat());
    assert_eq!(site.layers(), [[JsonEscape, Base64, Gzip, Tar]]);
}

#[test]
fn a_value_that_spans_pages_is_found_in_its_row_and_after_deletion() {
    let site = Site::new();
    let database = Connection::open(site.path("state")).unwrap();
    database
        .execute_batch("PRAGMA page_size = 512; PRAGMA secure_delete = 0; CREATE TABLE t (body)")
        .unwrap();
    database
        .execute(
            "INSERT INTO t VALUES (?)",
            [format!("{} ", site.secret).repeat(200)],
        )
        .unwrap();
    let report = site.scan();
    let [row] = &report.findings[..] else {
        panic!("{report:?}")
    };
    assert_eq!(
        (&row.layers[..], &row.members[..], row.copies),
        (&[SqliteRow][..], &["t.body".into()][..], 200)
    );

    database.execute("DELETE FROM t", []).unwrap();
    let report = site.scan();
    assert_eq!(report.findings[0].layers, [SqlitePage]);
    let contiguous =
        memchr::memmem::find_iter(&fs::read(site.path("state")).unwrap(), &site.secret).count();
    assert!(report.findings[0].copies > contiguous as u64);
}

#[test]
fn a_live_database_is_read_through_its_log_without_a_change_or_a_lock() {
    let site = Site::new();
    let database = Connection::open(site.path("state")).unwrap();
    database
        .execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE t (body)")
        .unwrap();
    database
        .execute("INSERT INTO t VALUES (?)", [&site.secret])
        .unwrap();
    database.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let before = site.sh("sha256sum *");
    assert_eq!(site.layers(), [[SqliteRow], [SqliteWal]]);
    assert_eq!(site.sh("sha256sum *"), before);
    database.execute_batch("DELETE FROM t; COMMIT").unwrap();
    assert_eq!(site.layers(), [[SqliteWal]]);
}

const GIT: &str = "git init -q; git config user.name T; git config user.email t@example.test";

#[test]
fn a_dangling_git_object_is_found() {
    let site = Site::new();
    site.sh(&format!(
        "{GIT}; (seq 99; echo $S) | git hash-object -w --stdin"
    ));
    assert_eq!(site.layers(), [[GitObject]]);
}

#[test]
fn a_value_that_only_a_delta_completes_is_found_in_a_pack() {
    let site = Site::new();
    site.sh(&format!(
        "{GIT}; (seq 999; echo ${{S:0:20}}; seq 9999) > f; git add f; git commit -qm one
         (seq 999; echo $S; seq 999) > f; git commit -qam two; rm f; git gc -q --aggressive"
    ));
    assert_eq!(site.layers(), [[GitPack]]);
    site.sh("rm -f .git/objects/pack/*.idx");
    let report = site.scan();
    assert_eq!((report.findings.len(), report.skipped.len()), (0, 1));
}

#[test]
fn a_pack_whose_deltas_cannot_be_applied_is_searched_and_listed() {
    let forms = [
        "git init -q; commit; git gc -q; tar c .git > file; rm -rf .git",
        "git init -q; commit; git bundle create -q file HEAD; rm -rf .git",
        "git init -q --object-format=sha256; commit; git gc -q",
    ];
    for script in forms {
        let site = Site::new();
        site.sh(&format!(
            "commit() {{ {GIT}; (seq 99; echo $S) > f; git add f; git commit -qm one; rm f; }}; {script}"
        ));
        let report = site.scan();
        assert_eq!(
            (report.findings.len(), report.skipped.len()),
            (1, 1),
            "{script}: {report:?}"
        );
    }
}

#[test]
fn the_bytes_that_a_database_reserves_in_each_page_do_not_split_a_deleted_value() {
    let site = Site::new();
    site.sh(
        r#"sqlite3 state 'PRAGMA page_size = 512' '.filectrl reserve_bytes 12' 'PRAGMA secure_delete = 0' \
        'CREATE TABLE t (body)' "INSERT INTO t VALUES ('$(yes $S | head -200)')" 'DELETE FROM t'"#,
    );
    let file = fs::read(site.path("state")).unwrap();
    let contiguous = memchr::memmem::find_iter(&file, &site.secret).count() as u64;
    assert_eq!(file[20], 12);
    assert!(site.scan().findings[0].copies > contiguous + 9);
}

#[test]
fn a_secret_in_a_members_header_is_found() {
    for (script, layers) in [
        ("ln -s $S link; tar c link > file", [Tar, Name]),
        ("seq 9 > $S; gzip -c $S > file; rm $S", [Gzip, Name]),
        (
            r#"python3 -c "import tarfile; open('file', 'wb').write(tarfile.TarInfo('a\0$S').tobuf())""#,
            [Tar, Name],
        ),
        (
            r#"python3 -c "import zipfile; member = zipfile.ZipInfo('a'); member.extra = b'xx%c\0$S' % len('$S')
with zipfile.ZipFile('whole', 'w') as archive: archive.writestr(member, 'x')"
            head -c $((32 + 4 + ${#S})) whole > file; rm whole"#,
            [Zip, Name],
        ),
    ] {
        let site = Site::new();
        site.sh(script);
        assert_eq!(site.layers(), [layers], "{script}");
    }
}

#[test]
fn a_saved_image_gives_the_layer_the_file_and_its_writer() {
    let site = Site::new();
    site.sh("mkdir -p root/.claude/projects/p blobs/sha256; echo $S > root/.claude/projects/p/chat.jsonl
        tar czf blobs/sha256/0a1b root; echo {} > index.json; tar cf image.tar index.json blobs; rm -r root blobs");
    let report = site.scan();
    let [finding] = &report.findings[..] else {
        panic!("{report:?}")
    };
    assert_eq!(
        finding.members,
        ["blobs/sha256/0a1b", "root/.claude/projects/p/chat.jsonl"]
    );
    assert_eq!(finding.writer.as_deref(), Some("Claude Code"));
}

#[test]
fn bytes_between_tar_members_are_searched_and_never_called_clean() {
    for (place, findings) in [(600, 1), (512, 0)] {
        let site = Site::new();
        site.sh(&format!(
            "echo x > a; tar c a > file; printf $S | dd of=file bs=1 seek={place} conv=notrunc"
        ));
        let report = site.scan();
        assert_eq!(report.findings.len(), findings);
        assert_eq!(
            report
                .skipped
                .iter()
                .map(|skipped| skipped.cause)
                .collect::<Vec<_>>(),
            [Cause::Damaged]
        );
    }
}

#[test]
fn the_reason_for_a_damaged_archive_quotes_none_of_it() {
    let site = Site::new();
    site.sh("echo small > a; tar cf a.tar a; { head -c 1024 a.tar; echo $S; seq 500; } > b.tar; rm a a.tar");
    let skipped = site.scan().skipped;
    assert_eq!(
        skipped
            .iter()
            .map(|skipped| skipped.cause)
            .collect::<Vec<_>>(),
        [Cause::Damaged]
    );
    assert!(!skipped[0].reason.contains(&site.secret[..12]));
}

#[test]
fn brotli_is_read_where_a_name_or_a_header_announces_it() {
    let site = Site::new();
    site.sh(r#"node -e 'process.stdout.write(zlib.brotliCompressSync(`a ${process.env.S} b `.repeat(9)))' > page.js.br
        tar cf site.tar page.js.br
        (printf 'HTTP/1.1 200 OK\r\nContent-Encoding: br\r\nVary: *\r\n\r\n'; cat page.js.br; echo more) > reply
        echo "Demat $S" > words.br"#);
    assert_eq!(
        site.layers(),
        [vec![Brotli], vec![Brotli], vec![Tar, Brotli], vec![]]
    );

    site.sh("rm reply site.tar words.br; truncate -s -4 page.js.br");
    assert!(site.scan().skipped[0].reason.contains("cut short"));
}
