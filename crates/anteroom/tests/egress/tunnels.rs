//! Protocols other than HTTP, and the limits.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};

use anteroom_testkit::{Finish, Finished};

use crate::lab::{Lab, in_lab, listen};

/// Runs Python with `s` connected to port 7000 of an allowed host.
fn talk(lab: &Lab, python: &str) -> Finished {
    let program = format!(
        "import os, socket\ns = socket.create_connection(('allowed.test', 7000))\n{python}"
    );
    lab.run_program(
        "--allow-host allowed.test:7000",
        &["python3", "-c", &program],
    )
    .finish()
}

fn echo(stream: TcpStream) {
    let _ = io::copy(&mut &stream, &mut &stream);
}

#[test]
fn a_server_may_speak_first() {
    in_lab(|lab| {
        listen("127.0.0.1:7000", |mut stream| {
            stream.write_all(b"220 ready\r\n").unwrap();
            echo(stream);
        });
        let ran = talk(
            lab,
            "f = s.makefile(); print(f.readline()); s.sendall(b'EHLO me\\r\\n'); print(f.readline())",
        );
        ran.ok().says("220 ready").says("EHLO me");
    });
}

#[test]
fn a_message_that_could_be_the_start_of_http_is_not_held_for_ever() {
    in_lab(|lab| {
        listen("127.0.0.1:7000", echo);
        let ran = talk(
            lab,
            "for word in b'PING', b'PONG', b'\\0':\n s.sendall(word); print(s.recv(9))",
        );
        assert_eq!(ran.ok().stdout, "b'PING'\nb'PONG'\nb'\\x00'\n");
    });
}

#[test]
fn a_client_that_has_closed_its_half_still_gets_the_reply() {
    in_lab(|lab| {
        listen("127.0.0.1:7000", |mut stream| {
            let mut all = Vec::new();
            stream.read_to_end(&mut all).unwrap();
            stream.write_all(&all).unwrap();
        });
        let python =
            "data = b'\\0' + os.urandom(4_999_999); s.sendall(data); s.shutdown(socket.SHUT_WR)
assert s.makefile('rb').read() == data";
        talk(lab, python).ok();
        let reached = &lab.hosts()["reached"][0];
        assert_eq!(
            [&reached["sent"], &reached["received"]],
            [5_000_000, 5_000_000]
        );
    });
}

#[test]
fn a_server_that_has_closed_its_half_still_gets_a_commands_last_bytes() {
    in_lab(|lab| {
        let listener = std::net::TcpListener::bind("127.0.0.1:7000").unwrap();
        let server = std::thread::spawn(move || {
            let stream = listener.accept().unwrap().0;
            stream.shutdown(Shutdown::Write).unwrap();
            io::read_to_string(stream).unwrap()
        });
        talk(lab, "assert s.recv(1) == b''; s.sendall(b'last words')").ok();
        assert_eq!(server.join().unwrap(), "last words");
    });
}

#[test]
fn a_servers_reset_is_not_passed_off_as_a_clean_end() {
    in_lab(|lab| {
        // Closing over unread bytes resets the connection.
        listen("127.0.0.1:7000", |stream| drop(stream.peek(&mut [0])));
        talk(lab, "s.sendall(b'\\0'); s.recv(1)")
            .exits(1)
            .says("ConnectionResetError");
    });
}

#[test]
fn an_allowed_host_that_is_down_is_told_apart_from_a_refused_one() {
    in_lab(|lab| {
        let ran = lab
            .run("--allow-host allowed.test", "curl -si http://allowed.test")
            .finish();
        ran.says("502")
            .says("could not reach allowed.test:80: Connection refused");
        assert_eq!(lab.hosts()["failed"][0]["attempts"], 1);
        assert_eq!(lab.hosts()["refused"][0], serde_json::Value::Null);
    });
}

#[test]
fn connections_past_the_limit_are_reset_and_service_resumes() {
    in_lab(|lab| {
        listen("127.0.0.1:7000", echo);
        let python = "import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
def works(c):
    try: c.sendall(b'\\0'); return c.recv(1) == b'\\0'
    except OSError: return False
def attempt():
    try: c = socket.create_connection(s.getpeername())
    except OSError: return None
    return c if works(c) else None
assert works(s)
held = [attempt() for _ in range(1030)]
print(1 + sum(c is not None for c in held))
held.clear()
while not attempt(): pass";
        assert_eq!(talk(lab, python).ok().stdout, "1024\n");
        assert_eq!(lab.hosts()["refused"][0]["reason"], "too_many");
    });
}

#[test]
fn every_tunnel_that_its_server_keeps_open_is_counted_when_the_run_ends() {
    in_lab(|lab| {
        listen("127.0.0.1:7000", |stream| {
            echo(stream.try_clone().unwrap());
            std::mem::forget(stream);
        });
        let python = "held = [s] + [socket.create_connection(s.getpeername()) for _ in range(7)]
for one in held: one.sendall(b'\\0'); one.recv(1)";
        talk(lab, python).ok();
        let reached = &lab.hosts()["reached"][0];
        assert_eq!(
            [
                &reached["connections"],
                &reached["sent"],
                &reached["received"]
            ],
            [8, 8, 8]
        );
    });
}
