//! What cannot be read is reported as such, and is never clean.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use anteroom_testkit::Finish;

use crate::machine::{Machine, each};

/// The machine's root user, without the power to read everything.
const POWERLESS: &str = "setpriv --bounding-set=-all --inh-caps=-all";

#[test]
fn a_vanished_process_is_an_error() {
    for action in ["audit", "incident"] {
        let script = format!("true & wait; anteroom proxy {action} --pid $!");
        Machine::new()
            .script(&script)
            .finish()
            .exits(2)
            .says("there is no process");
    }
}

#[test]
fn an_unreadable_process_is_partial() {
    let machine = Machine::new();
    let audit = |prefix: &str| {
        machine
            .script(&format!(
                "claude 600 & await is_named $! claude; {prefix} anteroom proxy audit --pid $!"
            ))
            .finish()
    };
    audit("").ok();
    audit(POWERLESS)
        .exits(2)
        .says("cannot read the environment")
        .says("partial")
        .never_says("Nothing differs");
}

#[test]
fn a_process_that_wrote_over_its_environment_is_partial() {
    let script =
        "http_proxy=a.example:1 perl -e '$0 = q(titled); sleep 600' & await is_named $! titled
        anteroom proxy audit --pid $!";
    Machine::new()
        .script(script)
        .finish()
        .exits(2)
        .says("written over it");
}

#[test]
fn an_unreadable_file_and_a_computed_proxy_are_partial_and_a_pipe_is_not_waited_on() {
    let machine = Machine::new();
    machine.write("../.bashrc", "export https_proxy=$(pick-proxy)\n");
    let script = format!(
        "mkfifo ~/.curlrc; touch ~/.npmrc; chmod 0 ~/.npmrc; {POWERLESS} anteroom proxy audit --json"
    );
    assert_eq!(
        each(
            &machine.script(&script).finish().exits(2).json()["gaps"],
            "kind"
        ),
        ["file", "computed"]
    );
}

#[test]
fn bytes_that_are_not_utf8_hide_no_proxy_and_reach_no_terminal() {
    let machine = Machine::new();
    let mut audit = machine.script("echo proxy=c.example:3 > ~/.npmrc; d=$(printf 'a\\377\\033'); mkdir $d; cd $d
        echo proxy=d.example:4 > .npmrc; env \"$(printf '\\033')_http_proxy=b.example:2\" anteroom proxy audit");
    audit.env(
        "http_proxy",
        OsStr::from_bytes(b"http://me:\xff@a.example:1"),
    );
    audit
        .env("https_proxy", OsStr::from_bytes(b"http://\xff:1"))
        .env("OTHER", OsStr::from_bytes(b"\xfe"));
    let text = audit
        .finish()
        .exits(1)
        .never_says("\u{1b}")
        .says("http://a.example:1")
        .says("a malformed URL");
    text.says("http://b.example:2")
        .says(r"a\xff\u{1b}/.npmrc:1");
    let mut again = machine.script("cd a*; anteroom proxy audit --json");
    assert_eq!(
        each(&again.finish().exits(1).json()["sources"], "host"),
        ["c.example", "d.example"]
    );
}
