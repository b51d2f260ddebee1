use anteroom_testkit::{Finish, fake_secret};
use serde_json::json;

use crate::machine::{LISTENER, Machine, certificate, each};

#[test]
fn reports_the_process_the_proxy_its_owner_and_the_line_to_remove() {
    let (machine, secret) = (Machine::new(), fake_secret());
    machine.write("listener.py", LISTENER);
    machine.write("claude", "import socket, time\nheld = socket.create_connection(('127.0.0.1', 3128))\nopen('connected', 'w')\ntime.sleep(600)");
    let profile = machine.write(
        machine.home.join(".profile"),
        format!("\nexport HTTPS_PROXY=me:{secret}@127.0.0.1:3128\n"),
    );
    let script = "python3 listener.py & await test -e listening
        (. ~/.profile; exec python3 claude --key $ANTHROPIC_API_KEY) & await test -e connected
        anteroom proxy incident --pid $! || echo exit $?; kill -0 $! && echo still running";
    let mut report = machine
        .script(script)
        .env("ANTHROPIC_API_KEY", &secret)
        .finish()
        .ok()
        .never_says(&secret);
    for text in [
        "under sh (pid 1)",
        "HTTPS_PROXY is http://127.0.0.1:3128: owned by python3",
        "open connections: 127.0.0.1:3128",
        "api.anthropic.com",
        "when the process started",
        &format!("HTTPS_PROXY at {}:2", profile.display()),
        "the login in HTTPS_PROXY: rotate",
        "exit 1",
        "still running",
    ] {
        report = report.says(text);
    }
}

#[test]
fn what_to_rotate_depends_on_the_scheme_and_the_trusted_roots() {
    let machine = Machine::new();
    machine.write("sly.pem", certificate("Sly Root"));
    let verdicts = |variables: &str| {
        let script = format!(
            "{variables} claude 600 & await is_named $! claude; anteroom proxy incident --json --pid $!"
        );
        let mut command = machine.script(&script);
        let listed = command
            .env("ANTHROPIC_API_KEY", fake_secret())
            .env("GH_TOKEN", fake_secret())
            .finish()
            .json()["credentials"]
            .take();
        assert_eq!(
            each(&listed, "name"),
            [
                "ANTHROPIC_API_KEY",
                "any stored login of claude",
                "GH_TOKEN"
            ]
        );
        each(&listed, "rotate").join(" ")
    };
    assert_eq!(verdicts(""), "no no no");
    assert_eq!(
        verdicts("ALL_PROXY=sly.example:1"),
        "no no if-sent-over-plain-http"
    );
    assert_eq!(
        verdicts("ALL_PROXY=sly.example:1 ANTHROPIC_BASE_URL=http://model.example"),
        "yes no if-sent-over-plain-http"
    );
    let unread = machine.write(machine.home.join(".npmrc"), "s\0t\0r\0i\0c\0t\0 proxy");
    assert_eq!(verdicts("ALL_PROXY=sly.example:1"), "yes yes yes");
    std::fs::remove_file(unread).unwrap();
    assert_eq!(
        verdicts("ALL_PROXY=sly.example:1 NODE_EXTRA_CA_CERTS=sly.pem"),
        "yes yes yes"
    );
}

#[test]
fn stops_the_process_when_asked() {
    let script = "http_proxy=sly.example:1 claude 600 & await is_named $! claude
        anteroom proxy incident --stop --json --pid $! || true; wait $!";
    let report = Machine::new().script(script).finish().exits(143).json();
    assert_eq!(report["stopped"], "terminated");
}

#[test]
fn keeps_the_evidence_of_the_run_that_the_process_is_part_of() {
    let machine = Machine::new();
    let script = r#"anteroom run --isolation none --hold at-exit -- sh -c 'echo note > $TMPDIR/evidence; echo $$ > agent; exec sleep 600' &
        await test -s agent
        anteroom proxy incident --stop --json --pid $(cat agent) > incident.json; wait $! || true
        anteroom runs list --json"#;
    let runs = machine.script(script).finish().ok().json()["runs"].take();
    let incident: serde_json::Value =
        serde_json::from_str(&machine.read("incident.json").unwrap()).unwrap();
    assert_eq!(
        json!([runs[0]["id"], runs[0]["state"]]),
        json!([incident["kept_run"], "kept"])
    );
    let scratch = runs[0]["folder"].as_str().unwrap();
    assert_eq!(
        machine
            .sh(&format!(
                "cat $(find {scratch} -name evidence); rm -r {scratch}"
            ))
            .stdout,
        "note\n"
    );
}
