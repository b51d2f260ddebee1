use std::fs;

use anteroom_testkit::Finish;
use serde_json::{Value, json};

use crate::rig::{Nginx, Rig, finish, spawn};

#[test]
fn concurrent_runs_share_a_journal_that_the_vault_later_takes_over() {
    let rig = Rig::without_vault();
    rig.ask("audit verify").ok().says("empty");
    assert_eq!(
        rig.ask("audit sessions --json").ok().json()["sessions"],
        json!([])
    );
    let nginx = Nginx::start(&rig);
    let runs = ["a", "b", "c"].map(|name| {
        let file = rig.world.write(rig.world.home.join(name).join("file"), "");
        let mut run = rig.run(
            &format!("--secret TOKEN@{}", nginx.host),
            &format!("curl -s '{}'; exit 7", nginx.url("/a?n=[1-5]")),
        );
        run.env("TOKEN", &rig.token)
            .current_dir(file.parent().unwrap());
        spawn(run)
    });
    runs.into_iter().for_each(|run| drop(finish(run).exits(7)));
    let sessions = rig.ask("audit sessions --json").ok().json()["sessions"].take();
    let summary = |session: &Value| {
        json!([
            session["exit_code"],
            session["actions"],
            session["credentials"]
        ])
    };
    assert_eq!(
        sessions
            .as_array()
            .unwrap()
            .iter()
            .map(summary)
            .collect::<Vec<_>>(),
        vec![json!([7, 5, ["TOKEN"]]); 3]
    );
    let one = rig
        .ask(&format!(
            "audit activity --run {} --credential TOKEN --limit 2",
            sessions[0]["caller"]["id"]
        ))
        .ok();
    assert_eq!(
        one.says(&format!("GET {}/a with TOKEN", nginx.host))
            .says(": 200")
            .stdout
            .lines()
            .count(),
        2
    );

    let key = rig.world.state().join("keys/journal-reader.txt");
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&key.metadata().unwrap()) & 0o777,
        0o600
    );
    rig.proven("vault init").ok();
    assert!(!key.exists());
    rig.run("", "true").finish().ok();
    rig.ask("audit verify").ok().says("intact");
    rig.ask("audit sessions").exits(2).says("locked");
    assert_eq!(
        rig.proven("audit sessions --json").ok().json()["sessions"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
}

#[test]
fn verify_tells_tampering_from_a_crash_and_an_anchor_finds_a_rewrite() {
    let rig = Rig::without_vault();
    let two_runs = || (0..2).for_each(|_| drop(rig.run("", "true").finish().ok()));
    two_runs();
    let export = rig.ask("audit export").ok().stdout;
    assert!(
        export
            .lines()
            .all(|line| serde_json::from_str::<Value>(line).unwrap()["version"] == 1)
    );
    let anchor = rig
        .world
        .write(rig.path("export.jsonl"), export.replace('\n', "\r\n"));
    let anchored = format!("audit verify --anchor {}", anchor.display());
    rig.ask(&anchored).ok();
    assert_eq!(
        rig.ask(&format!("audit export --after {}", anchor.display()))
            .ok()
            .stdout,
        ""
    );

    let segment = fs::read_dir(rig.ask("audit path").ok().stdout.trim())
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let sound = rig.world.read(&segment).unwrap();
    let lines: Vec<_> = sound.split_inclusive('\n').collect();
    for (content, code, verdict) in [
        (
            sound.replacen("\"records\":\"", "\"records\":\"AAAA", 1),
            1,
            "edited",
        ),
        (
            [&[lines[1], lines[0]], &lines[2..]].concat().concat(),
            1,
            "out of order",
        ),
        ([&lines[..1], &lines[2..]].concat().concat(), 1, "removed"),
        (lines[..2].concat(), 1, "tail was cut"),
        (sound.clone() + &lines[0][..50], 0, "torn"),
    ] {
        rig.world.write(&segment, content);
        rig.ask("audit verify").exits(code).says(verdict);
        assert_eq!(rig.ask("audit verify --json").json()["intact"], code == 0);
        rig.ask("audit activity").exits(code * 2);
    }

    fs::remove_dir_all(rig.world.state()).unwrap();
    two_runs();
    rig.ask("audit verify").ok();
    rig.ask(&anchored).exits(1).says("rewrite");
    rig.ask(&format!("audit verify --anchor {}", rig.path("passphrase")))
        .exits(2)
        .says("holds no anchor");
}
