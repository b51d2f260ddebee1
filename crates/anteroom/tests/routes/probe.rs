use std::io::ErrorKind;
use std::net::TcpListener;

use anteroom_testkit::{Finish, Finished, world};
use serde_json::{Value, json};

use crate::machine::Machine;

const PROXY: &str = "http://me:word@proxy.example:3128";

fn probe(variables: &[(&str, &str)], arguments: &[&str]) -> Finished {
    world!()
        .anteroom(&[&["proxy", "probe", "--json"], arguments].concat())
        .envs(variables.iter().copied())
        .finish()
}

fn route(variables: &[(&str, &str)], arguments: &[&str]) -> Value {
    probe(variables, arguments).ok().json()["route"].take()
}

#[test]
fn the_persons_spelling_and_exceptions_decide_the_route() {
    let curl = ["--", "curl", "{url}"];
    assert_eq!(route(&[], &curl), "direct");
    assert_eq!(route(&[("http_proxy", PROXY)], &curl), "proxy");
    assert_eq!(route(&[("HTTP_PROXY", PROXY)], &curl), "direct");
    assert_eq!(
        route(
            &[("http_proxy", PROXY), ("no_proxy", ".corp.example")],
            &curl
        ),
        "direct"
    );
    assert_eq!(
        route(&[("ALL_PROXY", "socks5h://proxy.example")], &curl),
        "proxy"
    );
    assert_eq!(
        route(&[("http_proxy", "https://proxy.example")], &curl),
        "proxy"
    );
    assert_eq!(
        route(
            &[("http_proxy", PROXY)],
            &["--", "curl", "--noproxy", "*", "{url}"]
        ),
        "direct"
    );
}

#[test]
fn names_the_variable_that_won_for_each_scheme() {
    let variables = [
        ("http_proxy", PROXY),
        ("HTTPS_PROXY", PROXY),
        ("ALL_PROXY", PROXY),
    ];
    for (scheme, winner) in [("http", "http_proxy"), ("https", "HTTPS_PROXY")] {
        let report = probe(&variables, &["--scheme", scheme, "--", "curl", "{url}"])
            .ok()
            .json();
        assert_eq!(report["variable"], winner);
    }
}

#[test]
fn an_internal_name_is_tried_with_and_without_its_exception() {
    let routes = |exceptions| {
        let variables = [("http_proxy", PROXY), ("no_proxy", exceptions)];
        let report = probe(
            &variables,
            &["--host", "git.internal", "--", "curl", "{url}"],
        )
        .ok()
        .json();
        json!([
            report["route"],
            report["with_exception"],
            report["without_exception"]
        ])
    };
    assert_eq!(routes("git.internal"), json!(["direct", "direct", "proxy"]));
    assert_eq!(routes("*.internal"), json!(["proxy", "direct", "proxy"]));
}

#[test]
fn a_request_for_another_host_is_not_the_route() {
    let command = ["--", "sh", "-c", "curl http://updates.example/; echo {url}"];
    let report = probe(&[("http_proxy", PROXY)], &command).exits(1).json();
    assert_eq!(
        json!([report["route"], report["other_hosts"]]),
        json!(["none", ["updates.example"]])
    );
}

#[test]
fn contacts_neither_the_real_proxy_nor_anything_else() {
    let outside = TcpListener::bind("127.0.0.1:0").unwrap();
    outside.set_nonblocking(true).unwrap();
    let address = outside.local_addr().unwrap().to_string();
    let stray = format!("curl -m 1 --noproxy '*' {address}");
    let command = ["--", "sh", "-c", &format!("{stray}; curl {{url}}")];
    assert_eq!(route(&[("http_proxy", &address)], &command), "proxy");
    assert_eq!(outside.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    world!().sh(&format!("{stray} || true"));
    outside.accept().unwrap();
}

#[test]
fn a_command_that_hangs_is_ended_with_what_it_started() {
    let script =
        "anteroom proxy probe --timeout 1 -- sh -c 'claude 600 & claude 600; echo {url}' || true
        anteroom proxy audit --agents";
    Machine::new()
        .script(script)
        .finish()
        .ok()
        .says("stopped after --timeout")
        .says("No known agent");
}

#[test]
fn without_namespaces_it_asks_for_loopback_and_says_so() {
    let script = "echo 0 > /proc/sys/user/max_user_namespaces; export http_proxy=proxy.example:1
        anteroom proxy probe -- curl {url}
        anteroom proxy probe --host git.internal -- curl {url}";
    let report = Machine::new()
        .script(script)
        .finish()
        .exits(2)
        .says("proxy: the request for http://127.0.0.1");
    report
        .says("refused a private network")
        .says("a name can only be tested in a private network");
}

#[test]
fn a_command_that_cannot_be_probed_is_an_error_with_its_cause() {
    probe(&[], &["--", "curl"]).exits(2).says("no {url}");
    probe(&[], &["--", "no-such-client", "{url}"])
        .exits(2)
        .says("cannot start no-such-client");
    probe(&[], &["--host", "192.0.2.1", "--", "true", "{url}"])
        .exits(2)
        .says("--host takes a name");
}
