//! A run that asks for too much meets a stated limit, and its ordinary traffic carries on.

use anteroom_testkit::Finish;
use proptest::prelude::*;

use crate::lab::in_lab;

#[test]
fn a_flood_of_names_is_refused_past_the_limit_and_a_named_host_still_resolves() {
    in_lab(|lab| {
        lab.nginx();
        let script = r#"python3 -c '
import socket
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM); s.connect(("215.254.0.1", 53))
def answered(number):
    s.send(b"\0\1\1\0\0\1\0\0\0\0\0\0\6n%05d\4test\0\0\1\0\1" % number)
    return s.recv(512)[3] & 15 == 0
s.send(b"junk")
print(sum(map(answered, range(10_050))))'
            curl -sS https://allowed.test"#;
        let ran = lab.run("--allow-host allowed.test", script).finish().ok();
        assert_eq!(ran.stdout, "10000\nhello from allowed.test\n");
        let hosts = lab.hosts();
        assert_eq!(
            (
                hosts["refused"].as_array().unwrap().len(),
                hosts["unlisted"].as_u64()
            ),
            (1000, Some(9000))
        );
    });
}

#[test]
fn a_thousand_connections_at_once_each_get_the_credential_and_a_record() {
    in_lab(|lab| {
        lab.nginx();
        let script = r#"ulimit -n 2048; python3 -c '
import http.client, ssl
context = ssl.create_default_context()
held = [http.client.HTTPSConnection("api.test", context=context) for _ in range(1000)]
for one in held: one.request("GET", "/private")
print(sum(one.getresponse().read() == b"welcome\n" for one in held))'"#;
        assert_eq!(
            lab.run("--secret TOKEN@api.test", script)
                .finish()
                .ok()
                .stdout,
            "1000\n"
        );
        let sessions = lab
            .world
            .anteroom(&["audit", "sessions", "--json"])
            .finish()
            .ok()
            .json();
        assert_eq!(sessions["sessions"][0]["actions"], 1000);
    });
}

#[test]
fn an_endless_request_line_or_head_is_cut_off() {
    in_lab(|lab| {
        lab.nginx();
        let script = r#"python3 -c '
import socket
for start in b"GET /", b"GET / HTTP/1.1\r\nHost: allowed.test\r\nA: ":
    s = socket.create_connection(("allowed.test", 80)); s.sendall(start)
    try:
        for _ in range(1000): s.sendall(b"a" * 65536)
    except OSError: print("cut")'
            curl -sS http://allowed.test"#;
        let ran = lab.run("--allow-host allowed.test", script).finish().ok();
        assert_eq!(ran.stdout, "cut\ncut\nhello from allowed.test\n");
    });
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::with_cases(500)
    })]

    #[test]
    fn a_damaged_query_gets_its_own_id_back_or_no_reply(changes in prop::collection::vec((0..24_usize, any::<u8>()), 0..4)) {
        let mut query = *b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x01a\x04test\0\0\x01\0\x01";
        changes.iter().for_each(|&(place, byte)| query[place] = byte);
        match anteroom_egress::fuzzing::dns(&query) {
            Some(reply) => prop_assert!(reply[..2] == query[..2] && reply[2] & 0x80 != 0 && reply.len() < 512),
            None => prop_assert!(!changes.is_empty()),
        }
    }

    #[test]
    fn any_opening_is_decided_by_the_time_that_it_reaches_the_limit(
        start in prop::sample::select(vec![&b""[..], b"\x16\x03\x01", b"GET ", b"SSH", b"\r\n"]),
        pattern in prop::collection::vec(any::<u8>(), 1..40),
    ) {
        let bytes = [start, &pattern.repeat(65_537 / pattern.len() + 1)].concat();
        prop_assert!(anteroom_egress::fuzzing::opening(&bytes));
    }
}
