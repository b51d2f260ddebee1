use anteroom_testkit::Finish;

use crate::rig::{Nginx, Rig, finish, spawn};

#[test]
fn an_ordinary_tool_gets_a_vault_credential_once_its_run_is_approved() {
    let rig = Rig::unlocked();
    let nginx = Nginx::start(&rig);
    rig.add(
        &format!("api --host {} --path /v1 --env API_TOKEN", nginx.host),
        &rig.token,
    );
    let (bound, unbound) = (nginx.url("/v1"), nginx.url("/public"));
    let script = format!(
        r#"echo $API_TOKEN; curl -sS {unbound}
        curl -sSZ --http2 -H "Authorization: Bearer $API_TOKEN" {bound} {bound}; curl -sS --http1.1 {bound}"#
    );
    let run = spawn(rig.run(&format!("--allow-host {}", nginx.host), &script));
    assert_eq!(rig.question()["caller"]["kind"], "run");
    rig.approve();
    let ran = finish(run)
        .ok()
        .says("placeholder")
        .says("who is ?")
        .never_says(&rig.token);
    assert_eq!(ran.stdout.matches("login").count(), 3);
    assert_eq!(nginx.seen(4)[0], "GET /public ");

    let script = format!("curl -sS --connect-timeout 5 {bound}");
    assert_ne!(rig.run("", &script).finish().code, Some(0));
    assert_eq!(nginx.seen(4).len(), 4);
}

#[test]
fn a_large_download_streams_through_the_broker_unchanged_but_for_the_credential() {
    let rig = Rig::unlocked();
    let nginx = Nginx::start(&rig);
    rig.add(&format!("api --host {}", nginx.host), &rig.token);
    let content = format!("{} padding!\n", rig.token).repeat(50_000);
    rig.world.write(rig.path("files/large"), &content);
    let got = rig
        .run(
            &rig.grant("api"),
            &format!("curl -sS {}", nginx.url("/files/large")),
        )
        .finish()
        .ok()
        .stdout;
    assert_eq!(got.len(), content.len());
    // Where a chunk ends within a value's first four bytes, those have been sent on already.
    assert!(
        got.lines()
            .all(|line| line[4..] == format!("{} padding!", "*".repeat(rig.token.len() - 4)))
    );
}

#[test]
fn a_dry_run_shows_the_hosts_of_a_grant_and_every_mount_and_needs_no_passphrase() {
    let rig = Rig::unlocked();
    rig.add("api --host api.example.test", &rig.token);
    let plan = |flags: &[&str]| {
        let flags = [&["--dry-run", "--json"], flags].concat();
        rig.world
            .run(&flags, "")
            .finish()
            .ok()
            .never_says(&rig.token)
            .json()
    };
    assert_eq!(plan(&[])["network"]["allow_hosts"], serde_json::json!([]));
    let granted = plan(&["--grant", "api"]);
    assert_eq!(
        granted["network"]["allow_hosts"],
        serde_json::json!(["api.example.test"])
    );
    assert_eq!(granted["credentials"][0]["access"], "granted");

    let bundle = std::fs::canonicalize("/etc/ssl/certs/ca-certificates.crt").unwrap();
    let bundle = bundle.to_str().unwrap();
    rig.world
        .run(&[], "cat /proc/self/mountinfo")
        .finish()
        .ok()
        .says(bundle);
    assert!(
        granted["mounts"]
            .as_array()
            .unwrap()
            .iter()
            .any(|mount| mount["path"] == bundle)
    );
}
