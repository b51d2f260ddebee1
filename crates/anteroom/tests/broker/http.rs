use anteroom_testkit::{Finish, fake_secret};
use serde_json::json;

use crate::rig::{Mcp, Nginx, Rig};

#[test]
fn each_kind_authenticates_and_a_reply_can_be_minimal() {
    let rig = Rig::unlocked();
    let nginx = Nginx::start(&rig);
    let fetch = format!(
        "--command 'echo >>{}; cat {}'",
        rig.path("fetches"),
        rig.path("managed")
    );
    rig.world
        .write(rig.path("managed"), format!("{}\n", rig.token));
    let kinds = [
        ("bearer", ""),
        ("basic", "--user me"),
        ("header", "--header X-Api-Key"),
        ("fetched", &fetch),
    ];
    for (name, flags) in kinds {
        rig.add(
            &format!("{name} --host {} --path /{name} {flags}", nginx.host),
            &format!("\u{feff}{}\r\n", rig.token),
        );
    }
    rig.add(
        &format!(
            "broken --host {} --path /broken --command 'cat {} >&2; false'",
            nginx.host,
            rig.path("managed")
        ),
        "",
    );
    let mut agent = Mcp::in_run(
        &rig,
        &rig.grant("bearer --grant basic --grant header --grant fetched --grant broken"),
    );
    for name in ["bearer", "basic", "header", "fetched", "fetched"] {
        let reply = agent.ok(
            "http_request",
            json!({ "url": nginx.url(&format!("/{name}")), "select": ["user.login", "items.id"] }),
        );
        assert_eq!(
            reply,
            json!({ "status": 200, "body": { "user.login": "me", "items.id": [1, 2] } }),
            "{name}"
        );
    }
    assert_eq!(rig.world.read(rig.path("fetches")).unwrap(), "\n");
    agent.fails(
        "http_request",
        json!({ "url": nginx.url("/broken") }),
        "cannot get broken: its command failed",
    );

    rig.command("vault rotate bearer").feed(fake_secret()).ok();
    assert_eq!(
        agent.ok("http_request", json!({ "url": nginx.url("/bearer") }))["status"],
        401
    );
    rig.ask("vault remove bearer").ok();
    agent.fails(
        "http_request",
        json!({ "url": nginx.url("/bearer") }),
        "no credential is bound",
    );
    assert!(!agent.close().contains(&rig.token));
}

#[test]
fn an_aws_signature_is_the_one_that_curl_makes() {
    let rig = Rig::unlocked();
    let (nginx, key) = (Nginx::start(&rig), format!("KEYID:{}", rig.token));
    rig.add(
        &format!("aws --host {} --region eu-west-1 --service sqs", nginx.host),
        &key,
    );
    let request = format!(
        "curl -s '{}' -H 'Content-Type: application/json' -d '{{}}'",
        nginx.url("/queue?a=1")
    );
    let signed = |key| format!("{request} --aws-sigv4 aws:amz:eu-west-1:sqs -u {key}");
    // Both sign with the current second, so they agree as soon as they fall in the same one.
    let host = format!("{} --cacert {}", signed(&*key), rig.path("ca.pem"));
    let mut run = crate::rig::spawn(rig.run(
        &rig.grant("aws"),
        &format!("while read go; do {}; done", signed("a:b")),
    ));
    let mut count = 0;
    anteroom_testkit::wait_for("two equal signatures", || {
        std::io::Write::write_all(run.stdin.as_mut().unwrap(), b"\n").unwrap();
        rig.world.sh(&host);
        count += 2;
        let seen = nginx.seen(count);
        assert!(seen[count - 1].contains("Credential=KEYID/"), "{seen:?}");
        (seen[count - 1] == seen[count - 2]).then_some(())
    });
    crate::rig::finish(run).ok().never_says(&rig.token);
}

#[test]
fn a_credential_goes_only_to_its_binding_over_verified_tls_and_not_across_a_redirect() {
    let rig = Rig::unlocked();
    let nginx = Nginx::start(&rig);
    rig.add(
        &format!(
            "api --host {} --method GET --path /v1 --path /redirect",
            nginx.host
        ),
        &rig.token,
    );
    let mut agent = Mcp::in_run(&rig, &rig.grant("api"));
    let elsewhere = nginx.url("/v1").replace("localhost", "127.0.0.1");
    for url in [
        nginx.url("/v10"),
        nginx.url("/v1/../admin"),
        nginx.url("/v1/..%2fadmin"),
        elsewhere,
    ] {
        agent.fails(
            "http_request",
            json!({ "url": url }),
            "no credential is bound",
        );
    }
    agent.fails(
        "http_request",
        json!({ "method": "DELETE", "url": nginx.url("/v1") }),
        "no credential is bound",
    );
    agent.fails(
        "http_request",
        json!({ "url": nginx.url("/v1").replace("https", "http") }),
        "only over https",
    );
    assert_eq!(
        agent.ok("http_request", json!({ "url": nginx.url("/redirect") }))["status"],
        302
    );
    assert_eq!(
        nginx.seen(1),
        [format!("GET /redirect Bearer {}", rig.token)]
    );

    // The caller trusts the server's authority, and the broker does not.
    rig.ask("vault lock").ok();
    rig.command(&format!("vault unlock {}", rig.proof))
        .env_remove("SSL_CERT_FILE")
        .finish()
        .ok();
    Mcp::in_run(&rig, &rig.grant("api")).fails(
        "http_request",
        json!({ "url": nginx.url("/v1") }),
        "certificate",
    );
    assert_eq!(nginx.seen(1).len(), 1);
}

#[test]
fn a_reply_is_scrubbed_of_other_values_and_known_formats_and_a_large_one_goes_to_a_file() {
    let rig = Rig::unlocked();
    let (nginx, other) = (Nginx::start(&rig), fake_secret());
    rig.add(&format!("api --host {}", nginx.host), &rig.token);
    rig.add("other --host other.test", &other);
    // Hex digits alone are now and then too uniform to pass for a real token.
    let unknown = format!("glpat-{}HJKLMNPQRSTVWXYZ", &fake_secret()[5..9]);
    rig.world.write(
        rig.path("files/small"),
        format!("one {other} two {unknown} three"),
    );
    rig.world.write(
        rig.path("files/large"),
        format!("{}{other}", "line\n".repeat(20_000)),
    );

    let script =
        "anteroom mcp; wc -c /tmp/.anteroom/reply-* >&2; tail -c 10 /tmp/.anteroom/reply-* >&2";
    let mut agent = Mcp::of(&rig, &rig.run(&rig.grant("api"), script));
    let body =
        agent.ok("http_request", json!({ "url": nginx.url("/files/small") }))["body"].to_string();
    assert!(
        body.contains("one *****") && body.contains("two [redacted:") && !body.contains(&unknown),
        "{body}"
    );
    let large = agent.ok("http_request", json!({ "url": nginx.url("/files/large") }));
    assert_eq!(
        (&large["body"], &large["body_bytes"]),
        (&json!(null), &json!(100_000 + other.len()))
    );
    agent.fails(
        "http_request",
        json!({ "url": nginx.url("/opaque") }),
        "cannot be scrubbed",
    );
    let told = agent.close();
    assert!(
        told.contains(&format!(
            "{} {}\n**********",
            large["body_bytes"],
            large["body_file"].as_str().unwrap()
        )),
        "{told}"
    );
}

#[test]
fn a_launchers_variable_serves_actions_with_no_vault() {
    let rig = Rig::without_vault();
    let nginx = Nginx::start(&rig);
    for isolation in ["", "--isolation none"] {
        let mut run = rig.run(
            &format!("{isolation} --secret TOKEN@{}", nginx.host),
            "anteroom mcp",
        );
        let mut agent = Mcp::of(&rig, run.env("TOKEN", &rig.token));
        assert_eq!(
            agent.ok("list_credentials", json!({}))["credentials"][0]["name"],
            "TOKEN"
        );
        let post = json!({ "method": "post", "url": nginx.url("/a"), "body": { "a": 1 } });
        assert_eq!(agent.ok("http_request", post)["status"], 200);
    }
}

#[test]
fn nothing_is_sent_when_the_intent_cannot_be_journalled() {
    let rig = Rig::unlocked();
    let nginx = Nginx::start(&rig);
    rig.add(&format!("api --host {}", nginx.host), &rig.token);
    let (mut agent, get) = (
        Mcp::in_run(&rig, &rig.grant("api")),
        json!({ "url": nginx.url("/a") }),
    );
    agent.ok("http_request", get.clone());
    // The first call's result is recorded a moment later, and can make the folder again.
    rig.world
        .sh("cd ~/.local/state/anteroom; until [ -f journal ]; do rm -r journal || :; touch journal; done");
    agent.fails("http_request", get.clone(), "could not be journalled");
    rig.world.sh("rm ~/.local/state/anteroom/journal");
    agent.ok("http_request", get);
    assert_eq!(nginx.seen(2).len(), 2);
}
