//! Every client is captured, and reaches only what is allowed.

use std::net::UdpSocket;

use anteroom_testkit::Finish;
use serde_json::json;

use crate::lab::in_lab;

const CLIENTS: [&str; 3] = [
    "curl -fsS",
    "python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())'",
    "node -e 'fetch(process.argv[1]).then(async (r) => r.ok ? console.log(await r.text()) : process.exit(1))'",
];

#[test]
fn curl_python_and_node_reach_an_allowed_host_and_no_other_whatever_the_proxy_variables_say() {
    in_lab(|lab| {
        lab.nginx();
        lab.unconfined("curl -fsS https://other.test")
            .ok()
            .says("hello from other.test");
        for client in CLIENTS {
            let script = format!(
                "for scheme in http https; do
                   {client} $scheme://allowed.test
                   NO_PROXY='*' no_proxy='*' {client} $scheme://other.test || echo stopped
                 done"
            );
            let mut run = lab.run("--allow-host allowed.test --proxy none", &script);
            run.envs(
                ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"]
                    .map(|name| (name, "http://127.0.0.1:9")),
            );
            let ran = run.finish().ok().never_says("hello from other.test");
            let counts =
                ["hello from allowed.test", "stopped"].map(|text| ran.stdout.matches(text).count());
            assert_eq!(counts, [2, 2], "{ran:?}");
        }
    });
}

#[test]
fn a_refusal_says_why_in_http_tls_and_ssh_and_the_receipt_has_the_remedy() {
    in_lab(|lab| {
        let script = "curl -sS http://other.test; curl -sS https://other.test || ssh -F none other.test || true";
        lab.run("", script)
            .finish()
            .says("anteroom refused other.test:80: it is not an allowed host")
            .says("anteroom allow other.test\n")
            .says("alert access denied")
            .says("anteroom allow other.test:22")
            .says("anteroom run --allow-host other.test --allow-host other.test:22");
        let expected = json!({"host": "other.test", "port": 22, "reason": "not_allowed", "attempts": 1, "allow": "other.test:22"});
        assert_eq!(lab.hosts()["refused"][0], expected);
    });
}

#[test]
fn a_name_that_is_not_allowed_is_never_resolved_outside() {
    in_lab(|lab| {
        let resolver = UdpSocket::bind("127.0.0.1:53").unwrap();
        resolver.set_nonblocking(true).unwrap();
        let was_asked = || resolver.recv(&mut [0; 512]).is_ok();
        let script = "curl -s http://unlisted.test; getent hosts elsewhere.test";

        lab.run("", script).finish().ok();
        assert!(!was_asked());
        assert_eq!(lab.hosts()["refused"][0]["host"], "elsewhere.test");

        let mut allowed = lab.run("--allow-host unlisted.test", script);
        allowed
            .env("RES_OPTIONS", "timeout:1 attempts:1")
            .finish()
            .says("could not reach unlisted.test:80");
        assert!(was_asked());
    });
}

#[test]
fn a_port_that_no_rule_names_is_closed_and_the_receipt_says_which_it_was() {
    in_lab(|lab| {
        lab.node();
        let script = "curl -sS -d reached http://allowed.test:9080";
        lab.run("--allow-host allowed.test", script)
            .finish()
            .exits(7)
            .says("--allow-host allowed.test:9080");
        assert_eq!(
            lab.run("--allow-host allowed.test:9080", script)
                .finish()
                .ok()
                .stdout,
            "reached"
        );
    });
}

#[test]
fn names_resolve_over_tcp_too() {
    in_lab(|lab| {
        lab.nginx();
        let script = "RES_OPTIONS=use-vc curl -fsS http://allowed.test";
        lab.run("--allow-host allowed.test", script)
            .finish()
            .ok()
            .says("hello from allowed.test");
    });
}

#[test]
fn a_tls_or_http_name_that_differs_from_the_allowed_one_is_refused() {
    in_lab(|lab| {
        lab.nginx();
        for fronted in [
            "curl -sS --connect-to other.test::allowed.test: https://other.test",
            "curl -sS -H 'Host: other.test' http://allowed.test",
            "curl -sS http://allowed.test --next -H 'Host: other.test' http://allowed.test",
            "curl -sS --proxy http://allowed.test:80 http://other.test",
        ] {
            lab.unconfined(fronted).ok().says("hello from other.test");
            lab.run("--allow-host allowed.test", fronted)
                .finish()
                .never_says("hello from other.test");
            assert_eq!(
                lab.hosts()["refused"][0]["reason"],
                "other_name",
                "{fronted}"
            );
        }
    });
}

#[test]
fn a_request_line_that_arrives_in_slow_pieces_is_still_checked() {
    in_lab(|lab| {
        lab.nginx();
        let script = r#"python3 -c '
import socket, time
s = socket.create_connection(("allowed.test", 80))
s.sendall(b"GE")
time.sleep(1.5)
s.sendall(b"T / HTTP/1.0\r\nHost: other.test\r\n\r\n")
print(s.makefile().read())'"#;
        lab.unconfined(script).ok().says("hello from other.test");
        lab.run("--allow-host allowed.test", script)
            .finish()
            .says("403")
            .never_says("hello from other.test");
    });
}

#[test]
fn only_an_exactly_named_host_may_be_at_a_private_address() {
    in_lab(|lab| {
        lab.nginx();
        let script = "curl -s http://a.public.test http://a.wild.test";
        let wildcards = lab
            .run(
                "--allow-host *.public.test --allow-host *.wild.test",
                script,
            )
            .finish();
        wildcards
            .says("hello from a.public.test")
            .says("private or loopback")
            .never_says("hello from a.wild.test");
        lab.run("--allow-host a.wild.test", script)
            .finish()
            .says("hello from a.wild.test");
    });
}

#[test]
fn an_open_network_reaches_public_hosts_but_not_this_machine_and_logs_them() {
    in_lab(|lab| {
        lab.nginx();
        let script = "curl -s https://public.test http://other.test http://own.test";
        lab.unconfined(script)
            .says("hello from other.test")
            .says("hello from own.test");
        let ran = lab
            .run("--network open", script)
            .finish()
            .says("hello from public.test")
            .says("weakened");
        ran.never_says("hello from other.test")
            .never_says("hello from own.test");
        assert_eq!(lab.hosts()["reached"][0]["host"], "public.test");
    });
}

#[test]
fn an_address_is_reached_only_where_a_rule_names_it() {
    in_lab(|lab| {
        lab.nginx();
        let script =
            "curl -sS https://1.2.3.4; curl -sS http://1.2.3.5 || curl -sS http://215.254.9.9";
        let ran = lab
            .run("--allow-host 1.2.3.4", script)
            .finish()
            .says("hello from 1.2.3.4");
        ran.never_says("hello from 1.2.3.5")
            .says("anteroom refused 215.254.9.9:80");
    });
}

#[test]
fn the_runs_own_servers_can_bind_a_captured_port() {
    in_lab(|lab| {
        lab.nginx();
        lab.node();
        let script = r#"node -e '
            require("http").createServer((_, reply) => reply.end("mine")).listen(9080, "0.0.0.0", async () => {
              console.log(await (await fetch("http://127.0.0.1:9080")).text());
              console.log((await fetch("http://allowed.test:9080/events")).headers.get("content-type"));
              process.exit();
            })'"#;
        let ran = lab
            .run("--allow-host allowed.test:9080", script)
            .finish()
            .ok();
        assert_eq!(ran.stdout, "mine\ntext/event-stream\n");
    });
}

#[test]
fn a_bad_network_flag_stops_the_run_and_never_repeats_a_password() {
    in_lab(|lab| {
        for (flags, cause) in [
            (
                format!("--allow-host https://me:{}@a.test/", lab.token),
                "not a URL",
            ),
            (
                format!("--proxy http://me:{}@a.test:3128", lab.token),
                "proxy_login",
            ),
            (
                format!("--secret TOKEN={}@a.test", lab.token),
                "a variable's name and a host",
            ),
            ("--secret UNSET@a.test".into(), "not set"),
            ("--allow-host a.test:70000".into(), "from 1 to 65535"),
            ("--allow-host [2001:db8::1]".into(), "allow a name"),
            ("--allow-port 3000 --expose 3000".into(), "choose one"),
        ] {
            lab.run(&flags, "touch started")
                .finish()
                .exits(125)
                .says(cause)
                .never_says(&lab.token);
        }
        assert_eq!(lab.world.read("started"), None);
    });
}
