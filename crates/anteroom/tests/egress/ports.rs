//! The two loopbacks, and the ports that join them.

use std::net::TcpListener;

use anteroom_testkit::Finish;

use crate::lab::{finish, in_lab, start};

/// A server inside, until stdin closes.
pub fn server_on(address: &str) -> String {
    format!(
        r#"node -e 'require("http").createServer((_, reply) => reply.end("from inside"))
             .listen(3000, "{address}", () => console.log("ready"));
           process.stdin.resume().on("end", process.exit)'"#
    )
}

#[test]
fn the_hosts_loopback_is_out_of_reach_but_for_an_allowed_port() {
    in_lab(|lab| {
        lab.nginx();
        let script = "curl -sS http://127.0.0.1 http://localhost https://localhost || true";
        lab.run("", script).finish().never_says("hello");
        let ran = lab.run("--allow-port 80", script).finish();
        assert_eq!(ran.stdout, "hello from 127.0.0.1\nhello from localhost\n");
    });
}

#[test]
fn localhost_can_be_allowed_as_a_host() {
    in_lab(|lab| {
        lab.nginx();
        let ran = lab
            .run(
                "--allow-host localhost:443",
                "curl -sS https://localhost https://127.0.0.1",
            )
            .finish();
        assert_eq!(ran.stdout, "hello from localhost\nhello from 127.0.0.1\n");
    });
}

#[test]
fn a_server_inside_is_reached_only_when_exposed_whichever_family_it_binds() {
    in_lab(|lab| {
        for (flags, address, reply) in [
            ("", "127.0.0.1", ""),
            ("--expose 3000", "127.0.0.1", "from inside"),
            ("--expose 3000", "::1", "from inside"),
        ] {
            let run = start(lab.run(flags, &server_on(address)));
            assert_eq!(
                lab.unconfined("curl -s http://127.0.0.1:3000").stdout,
                reply
            );
            assert_eq!(lab.unconfined("curl -s http://own.test:3000").stdout, "");
            finish(run).ok();
        }
    });
}

#[test]
fn exposing_a_busy_port_stops_the_run_before_it_starts() {
    in_lab(|lab| {
        let _busy = TcpListener::bind("127.0.0.1:3000").unwrap();
        lab.run("--expose 3000", "echo started")
            .finish()
            .exits(125)
            .says("port 3000")
            .never_says("started");
    });
}
