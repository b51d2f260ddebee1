//! `--secret`: ordinary tools authenticate with a value that they never have.

use anteroom_testkit::Finish;
use serde_json::Value;

use crate::lab::{Lab, in_lab, stand_in};

const SECRET: &str = "--secret TOKEN@api.test";

/// Asserts that the token is in no file of the home, which holds the workspace and anteroom's state.
fn assert_no_trace(lab: &Lab) {
    lab.world
        .command("grep")
        .args(["-rlF", &lab.token])
        .arg(&lab.world.home)
        .finish()
        .exits(1);
}

#[test]
fn curl_python_and_node_authenticate_with_a_placeholder() {
    in_lab(|lab| {
        lab.nginx();
        let script = r#"url=https://api.test/private
            curl -fsS -H "Authorization: Bearer $TOKEN" $url
            curl -fsS -H "X-Api-Key: $TOKEN" --http1.1 $url
            curl -fsS -u "git:$TOKEN" $url
            env -i curl -fsS $url
            python3 -c 'import ssl, sys, urllib.request as r
c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT
print(r.urlopen(sys.argv[1], context=c).read().decode(), end="")' $url
            node -e 'fetch(process.argv[1]).then((r) => r.text()).then((t) => process.stdout.write(t))' $url
            env >&2; cat /proc/*/environ /proc/*/cmdline >&2 || true"#;
        let ran = lab
            .run(&format!("{SECRET} --debug"), script)
            .finish()
            .ok()
            .never_says(&lab.token);
        assert_eq!(ran.stdout, "welcome\n".repeat(6));
        assert_eq!(lab.hosts()["reached"][0]["brokered"], true);
        assert_no_trace(lab);
        lab.run(
            "--allow-host api.test",
            "curl -fsS https://api.test/private",
        )
        .finish()
        .says("401");
    });
}

#[test]
fn a_credential_goes_only_over_tls_to_its_host_and_never_across_a_redirect() {
    in_lab(|lab| {
        lab.nginx();
        let script = r#"curl -sS -H "Authorization: Bearer $TOKEN" --location-trusted \
            http://api.test/clear https://other.test/unbound https://api.test/redirect
            curl -sS -H 'Host: other.test' https://api.test/fronted"#;
        lab.run(&format!("{SECRET} --allow-host other.test"), script)
            .finish()
            .ok()
            .says("another host");
        let log = lab.requests_until("/redirected");
        let with_token: Vec<_> = log
            .lines()
            .filter(|line| line.contains(&lab.token))
            .collect();
        assert_eq!(
            with_token,
            [format!("api.test /redirect Bearer {}", lab.token)]
        );
        assert_eq!(log.lines().count(), 4, "{log}");
    });
}

#[test]
fn a_server_that_the_launcher_does_not_trust_gets_no_credential() {
    in_lab(|lab| {
        lab.nginx();
        let mut run = lab.run(SECRET, "curl -sSik https://api.test/private");
        run.env_remove("SSL_CERT_FILE")
            .finish()
            .says("502")
            .says("certificate")
            .never_says(&lab.token);
        lab.unconfined("curl -s https://api.test/last").ok();
        assert_eq!(lab.requests_until("/last").lines().count(), 1);
    });
}

#[test]
fn tls_ends_at_the_broker_only_for_a_bound_host() {
    in_lab(|lab| {
        lab.nginx();
        let script = "for host in api other; do curl -sSv https://$host.test 2>&1 | grep issuer:; done; grep -r PRIVATE /tmp/.anteroom || true";
        let ran = lab
            .run(&format!("{SECRET} --allow-host other.test"), script)
            .finish()
            .ok();
        let issuers: Vec<_> = ran
            .stdout
            .lines()
            .map(|line| line.rsplit('=').next().unwrap())
            .collect();
        assert_eq!(issuers, ["anteroom run authority", "lab authority"]);
    });
}

#[test]
fn an_echo_is_scrubbed_in_headers_and_in_a_compressed_body() {
    in_lab(|lab| {
        lab.nginx();
        let script = r#"for how in --http1.1 --http2 --compressed; do
            curl -sSi $how -H "Authorization: Bearer $TOKEN" https://api.test/echo; done"#;
        assert_eq!(lab.unconfined(script).stdout.matches(&lab.token).count(), 6);
        let ran = lab.run(SECRET, script).finish().ok().never_says(&lab.token);
        assert_eq!(ran.stdout.matches("you sent ").count(), 3);
        assert_no_trace(lab);
    });
}

#[test]
fn one_connection_carries_many_requests_in_either_version() {
    in_lab(|lab| {
        lab.nginx();
        let script = "for version in 1.1 2; do
            curl -sS --http$version -w '%{http_version} %{num_connects}\n' 'https://api.test/private?[1-2]'; done";
        let ran = lab.run(SECRET, script).finish().ok();
        assert_eq!(
            ran.stdout.replace("welcome\n", "+"),
            "+1.1 1\n+1.1 0\n+2 1\n+2 0\n"
        );
    });
}

#[test]
fn git_pushes_and_clones_over_https() {
    in_lab(|lab| {
        lab.nginx();
        lab.serve(
            9000,
            lab.world
                .command("fcgiwrap")
                .args(["-s", "tcp:127.0.0.1:9000"]),
        );
        lab.world
            .sh(&format!("git init -q --bare {}", lab.path("served.git")));
        // Past git's buffer of 1 MiB, so that the push is chunked.
        let script = "head -c 2000000 /dev/urandom > large; git add large; git commit -qm large
            git push -q https://git:$TOKEN@api.test/git/served.git main
            git clone -q https://api.test/git/served.git /tmp/clone; cmp large /tmp/clone/large";
        lab.run(SECRET, script).finish().ok();
        lab.world.sh(&format!(
            "git -C {} cat-file -e main:large",
            lab.path("served.git")
        ));
        lab.run(
            "--allow-host api.test",
            "git clone https://api.test/git/served.git /tmp/clone",
        )
        .finish()
        .exits(128);
        assert_no_trace(lab);
    });
}

#[test]
fn a_secret_can_be_bound_to_loopback_an_address_or_a_wildcard() {
    in_lab(|lab| {
        lab.nginx();
        for (rule, host) in [
            ("localhost:443", "localhost"),
            ("127.0.0.1:443", "127.0.0.1"),
            ("1.2.3.4", "1.2.3.4"),
            ("*.public.test", "a.public.test"),
        ] {
            lab.run(
                &format!("--secret TOKEN@{rule}"),
                &format!("curl -sS https://{host}/private"),
            )
            .finish()
            .says("welcome");
        }
        lab.run(
            "--secret TOKEN@*.wild.test",
            "curl -sS https://a.wild.test/private",
        )
        .finish()
        .says("private or loopback");
        assert_eq!(lab.hosts()["refused"][0]["allow"], "a.wild.test");
        assert_eq!(lab.hosts()["reached"][0], Value::Null);
    });
}

#[test]
fn an_agents_model_key_stays_outside_by_default() {
    in_lab(|lab| {
        lab.nginx();
        let claude = lab.world.workspace.join("claude");
        stand_in(&claude);
        let launch = |flags, url| {
            let script =
                r#"curl -sS -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL/private; env"#;
            let mut run = lab.run_program(flags, &["./claude", "-c", script]);
            run.env("ANTHROPIC_API_KEY", &lab.token)
                .env("ANTHROPIC_BASE_URL", url)
                .finish()
                .ok()
        };
        launch("", "https://api.test")
            .says("welcome")
            .never_says(&lab.token);
        launch("", "https://localhost")
            .says("welcome")
            .never_says(&lab.token);
        launch("", "http://api.test")
            .says("401")
            .says("--allow-env ANTHROPIC_API_KEY")
            .never_says(&lab.token);
        launch("--allow-env ANTHROPIC_API_KEY", "http://api.test")
            .says("welcome")
            .says("weakened");
    });
}

#[test]
fn a_run_without_isolation_reaches_the_broker_through_a_proxy_that_only_it_can_use() {
    in_lab(|lab| {
        lab.nginx();
        let script = r#"curl -sS https://api.test/private https://other.test; env >&2
            curl -sS --proxy "${HTTPS_PROXY#*@}" https://api.test/private || true"#;
        let ran = lab
            .run(&format!("{SECRET} --isolation none"), script)
            .finish()
            .ok()
            .never_says(&lab.token);
        assert_eq!(ran.says("407").stdout, "welcome\nhello from other.test\n");
    });
}

#[test]
fn connections_and_injected_requests_are_journalled_without_their_queries() {
    in_lab(|lab| {
        lab.nginx();
        let script = "curl -s 'https://api.test/private?q=unrecorded' https://allowed.test http://other.test";
        lab.run(&format!("{SECRET} --allow-host allowed.test"), script)
            .finish()
            .ok();
        let export = lab
            .world
            .anteroom(&["audit", "export"])
            .finish()
            .ok()
            .says("/private")
            .never_says("unrecorded");
        let records = export
            .stdout
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        let connections = records.filter(|record| record["event"] == "connection");
        let mut seen: Vec<_> = connections
            .map(|it| format!("{} {}", it["host"], it["status"]).replace('"', ""))
            .collect();
        seen.sort();
        assert_eq!(
            seen,
            [
                "allowed.test tunnelled",
                "api.test brokered",
                "other.test denied"
            ]
        );
    });
}

#[test]
fn a_connection_is_counted_whatever_its_client_or_its_server_does() {
    in_lab(|lab| {
        lab.nginx();
        let impatient = "head -c 9999999 /dev/zero | curl -m 2 --limit-rate 10k -T - https://api.test/api/graphql";
        lab.run(SECRET, impatient).finish().exits(28);
        assert_eq!(lab.hosts()["reached"][0]["connections"], 1);

        lab.world.write_user_config(
            "[credentials.api]\nhosts = ['api.test']\npaths = ['/private']\nfrom = { variable = 'TOKEN' }",
        );
        lab.run("", "curl -fsSi https://api.test/forged")
            .finish()
            .ok()
            .never_says("anteroom-failure");
        assert_eq!(lab.hosts()["reached"][0]["connections"], 1);
    });
}
