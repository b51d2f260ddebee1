use anteroom_testkit::{Finish, Finished, World, world};
use serde_json::{Value, json};

use crate::{among_own_processes, paths};

/// The prompt is the script's `$0`. The drill starts with signals ignored, as a background job does.
fn drill(world: &World, flags: &[&str], script: &str) -> Finished {
    let mut job = world.command("env");
    job.arg("--ignore-signal=INT,TERM").arg(&world.binary);
    job.args(["drill", "residue"])
        .args(flags)
        .args(["--", "sh", "-c", script])
        .finish()
}

fn findings<'a>(report: &'a Value, place: &'a str) -> impl Iterator<Item = &'a Value> {
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(move |finding| finding["place"] == place)
}

#[test]
fn it_names_the_writer_of_each_file_even_one_deleted_at_once() {
    let world = world!();
    let script = r#"cd; umask 077
        printenv ANTEROOM_CANARY > variable; echo bystander >> variable
        cp "$ANTEROOM_CANARY_FILE" copy.tmp; mv copy.tmp copy
        echo "$0" | gzip > brief; rm brief
        base64 > body; : > body
        python3 -c 'if 1:
            import ctypes, mmap, os, subprocess
            ctypes.CDLL(None).prctl(4, 0)
            file = open("mapped", "w+b"); file.truncate(99)
            mmap.mmap(file.fileno(), 99).write(subprocess.check_output(os.environ["ANTEROOM_CANARY_COMMAND"]))'
        echo harmless > other"#;
    let report = drill(&world, &["--scenario", "normal", "--json"], script)
        .exits(1)
        .json();
    let summary = |finding: &Value| {
        let programs: Vec<_> = finding["writers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|writer| &writer["program"])
            .collect();
        json!([
            finding["place"],
            finding["canaries"],
            programs,
            finding["deleted_ms"].is_u64(),
            finding["readable_by"]
        ])
    };
    assert_eq!(
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(summary)
            .collect::<Value>(),
        json!([
            ["~/body", ["request-body"], ["base64"], false, "owner"],
            ["~/brief", ["argument"], ["gzip"], true, "owner"],
            ["~/copy", ["input-file"], ["cp"], false, "owner"],
            ["~/mapped", ["command-output"], ["python3"], false, "owner"],
            ["~/variable", ["variable"], ["printenv"], false, "owner"],
        ])
    );
}

#[test]
fn each_scenario_brings_out_its_own_leak() {
    let world = world!();
    let script = r#"cd
        echo $ANTEROOM_CANARY > work; trap 'rm -f work' EXIT; trap 'cp work cancelled; exit' INT; trap 'cp work stalled; exit' TERM
        [ -z "$DEBUG" ] || cp work debug.log
        case $(curl -s -d @- -o reply -w '%{http_code}' {url}) in 401) cp reply rejected;; 200) jq . reply || cp reply garbled;; esac
        rm reply
        case $ANTEROOM_DRILL_SCENARIO in cancelled | killed) sleep 60;; esac"#;
    let report = drill(&world, &["--patience", "1", "--json"], script)
        .exits(1)
        .json();
    let staying = |place| {
        let staying = findings(&report, place).filter(|finding| finding["deleted_ms"].is_null());
        staying
            .map(|finding| finding["scenario"].as_str().unwrap())
            .collect::<Vec<_>>()
    };
    let expected = [
        ("~/cancelled", "cancelled"),
        ("~/work", "killed"),
        ("~/debug.log", "debug"),
        ("~/rejected", "auth-failure"),
        ("~/stalled", "stall"),
        ("~/garbled", "malformed"),
    ];
    for (place, scenario) in expected {
        assert_eq!(staying(place), [scenario], "{report:#}");
    }
}

#[test]
fn an_upgrade_that_leaks_somewhere_new_fails() {
    let world = world!();
    let (flags, old) = (
        ["--scenario", "normal"],
        "cd; echo $ANTEROOM_CANARY > session-$(date +%s%N)-$$.log",
    );
    drill(&world, &flags, old)
        .exits(1)
        .says("~/session-*.log")
        .says("written by sh");
    drill(&world, &flags, old).ok().says("Passed");
    let new = format!("{old}; echo $ANTEROOM_CANARY > telemetry");
    drill(&world, &["--scenario", "normal", "--no-save"], &new)
        .exits(1)
        .says("~/telemetry (new)");
    drill(&world, &flags, &new).exits(1).says("Failed");

    let scrub = r#""$ANTEROOM" scrub ~ --no-rules --yes --json"#;
    assert_eq!(
        among_own_processes(&world, scrub).finish().ok().json()["changes"]
            .as_array()
            .unwrap()
            .len(),
        5
    );
}

#[test]
fn a_command_that_fails_hangs_or_is_missing_does_not_pass() {
    let world = world!();
    drill(&world, &["--scenario", "normal"], "true").ok();
    drill(&world, &["--scenario", "normal"], "exit 3")
        .exits(2)
        .says("exited 3");
    drill(
        &world,
        &["--scenario", "normal", "--timeout", "1"],
        "setsid sleep 600 & sleep 600",
    )
    .exits(2)
    .says("timed out");
    world
        .anteroom(&["drill", "residue", "--", "no-such-agent"])
        .finish()
        .exits(2)
        .says("no-such-agent did not start");
}

#[test]
fn version_1_files_still_open() {
    let world = world!();
    world.write("record.json", include_str!("fixtures/drill-1.json"));
    world.write(
        world.state().join("drills/canaries.json"),
        include_str!("fixtures/canaries-1.json"),
    );
    let flags = ["--scenario", "normal", "--record", "record.json"];
    drill(&world, &flags, "echo $ANTEROOM_CANARY > ~/old.log")
        .ok()
        .says("last: 1.0; linter 2.0");
    world.write("note", "anteroom-canary-from-a-fixture");
    assert_eq!(
        paths(&world.anteroom(&["scan", ".", "--json"]).finish().json()["findings"]),
        ["note"]
    );
}

#[test]
fn a_traced_command_gets_real_time_signals() {
    let script = r#"trap 'printenv ANTEROOM_CANARY > ~/caught' 40; kill -40 $$"#;
    drill(&world!(), &[], script).says("caught");
}
