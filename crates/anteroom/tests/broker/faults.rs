//! A broker that is killed, and a disk that is full.

use std::collections::BTreeSet;
use std::io::Read;
use std::thread;
use std::time::Duration;

use anteroom_testkit::{Finish, wait_for};
use proptest::prelude::Strategy;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use rustix::process::{Pid, Signal, kill_process};

use crate::rig::{Nginx, Rig, finish, spawn};

/// Asserts that each request which reached the server with the credential has its intent in `export`.
#[track_caller]
fn assert_journalled(rig: &Rig, nginx: &Nginx, export: &str) {
    let records = export
        .lines()
        .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let intended: BTreeSet<_> = records
        .filter_map(|it| Some(it["action"]["path"].as_str()?.to_owned()))
        .collect();
    for request in nginx.seen(1) {
        assert!(
            request.ends_with(&rig.token) && intended.contains(request.split(' ').nth(1).unwrap()),
            "{request}"
        );
    }
}

#[test]
fn a_broker_killed_at_any_moment_loses_nothing_acknowledged_and_acts_on_nothing_unrecorded() {
    let rounds = anteroom_testkit::rounds(2);
    let (rig, mut random) = (Rig::locked(), TestRunner::deterministic());
    let nginx = Nginx::start(&rig);
    rig.add(
        &format!("api --host {} {}", nginx.host, rig.proof),
        &rig.token,
    );
    let mut acknowledged = Vec::new();
    for round in 0..rounds {
        let pid = rig.proven("vault unlock --json").ok().json()["broker"]["pid"]
            .as_i64()
            .unwrap();
        let url = nginx.url(&format!("/{round}"));
        let script = format!(
            "curl -fsS {url}; curl -fs --fail-early '{url}/[1-1000000]' >/dev/null || cat; curl -s {url}/late"
        );
        let mut run = spawn(rig.run(&rig.grant("api"), &script));
        run.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                let add = |name: &String| {
                    rig.command(&format!("vault add {name} --host a.test"))
                        .feed("x")
                        .code
                        == Some(0)
                };
                acknowledged.extend(
                    (0..)
                        .map(|number| format!("added-{round}-{number}"))
                        .take_while(add),
                );
            });
            thread::sleep(Duration::from_millis(
                (0..250_u64).new_tree(&mut random).unwrap().current(),
            ));
            kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
        });
        wait_for("the broker to die", || {
            rig.ask("vault status")
                .stdout
                .starts_with("locked")
                .then_some(())
        });
        finish(run)
            .ok()
            .says("the vault is locked")
            .never_says(&rig.token);
    }
    rig.ask("audit verify").ok().says("intact");
    rig.proven("vault unlock").ok();
    let (listed, export) = (
        rig.ask("vault list").ok().stdout,
        rig.ask("audit export").ok().stdout,
    );
    for name in acknowledged {
        assert!(
            listed.contains(&format!("{name} ")) && export.contains(&format!("\"{name}\"")),
            "{name}"
        );
    }
    assert_journalled(&rig, &nginx, &export);
}

#[test]
fn on_a_full_disk_the_vault_keeps_its_entries_and_nothing_is_sent_unrecorded() {
    let rig = Rig::without_vault();
    let nginx = Nginx::start(&rig);
    let (proof, url) = (&rig.proof, nginx.url(""));
    // The run's scratch is on the same small disk.
    let script = format!(
        r#"state=~/.local/state; mkdir -p $state; mount -t tmpfs -o size=4m,mode=700 none $state
        anteroom() {{ setpriv --ambient-caps=-all --inh-caps=-all "$0" "$@"; }}
        anteroom vault init {proof}; echo kept | anteroom vault add kept --host a.test {proof}
        cat /dev/zero >$state/filler || true
        echo lost | anteroom vault add lost --host a.test {proof} || echo "add gave $?"
        rm $state/filler
        anteroom run --secret TOKEN@{} -- sh -c 'cat /dev/zero >/tmp/filler
            curl -s "{url}/full/[1-40]"; rm /tmp/filler; curl -s {url}/after' || true
        anteroom vault list {proof}; anteroom audit verify; anteroom audit export {proof} >export"#,
        nginx.host
    );
    let mut shell = rig.world.command("unshare");
    shell
        .args([
            "--map-current-user",
            "--keep-caps",
            "--mount",
            "sh",
            "-ec",
            &script,
        ])
        .arg(&rig.world.binary);
    let ran = shell
        .env("TOKEN", &rig.token)
        .env("SSL_CERT_FILE", rig.path("ca.pem"))
        .finish()
        .ok();
    let ran = ran
        .says("add gave 2")
        .says("free some space")
        .says("kept  a.test")
        .never_says("lost  a.test");
    ran.says("nothing was done, because the intent could not be journalled")
        .says("intact");
    assert_journalled(&rig, &nginx, &rig.world.read("export").unwrap());
    assert!(nginx.seen(1).len() < 41 && nginx.seen(1).last().unwrap().contains("/after"));
}
