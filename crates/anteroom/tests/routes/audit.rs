use anteroom_testkit::{Finish, fake_secret};
use serde_json::json;

use crate::machine::{LISTENER, Machine, certificate, each};

const APPROVED: &str =
    "[network]\nproxy = 'http://proxy.example:3128'\nproxy_exceptions = ['git.corp.example']\n";
const BOTH: &str = "http_proxy=proxy.example:3128 https_proxy=proxy.example:3128";

#[test]
fn a_shell_with_no_proxy_is_clean() {
    Machine::new()
        .script("anteroom proxy audit")
        .finish()
        .ok()
        .says("Nothing differs");
}

#[test]
fn lists_every_spelling_as_an_endpoint_and_no_other_value() {
    let (machine, secret) = (Machine::new(), fake_secret());
    let script = format!(
        "env Https_Proxy=http://me:{secret}@a.example:1 npm_config_https_proxy=b.example:2 \
         ALL_PROXY=socks5://[2001:db8::1] TOKEN={secret} SSL_CERT_FILE=/{secret} anteroom proxy audit"
    );
    machine
        .script(&script)
        .finish()
        .exits(1)
        .never_says(&secret)
        .says("Https_Proxy has credentials embedded");
    let report = machine
        .script(&format!("{script} --json"))
        .finish()
        .exits(1)
        .never_says(&secret)
        .json();
    let variables = &report["variables"];
    assert_eq!(
        each(variables, "name"),
        [
            "ALL_PROXY",
            "Https_Proxy",
            "SSL_CERT_FILE",
            "npm_config_https_proxy"
        ]
    );
    let endpoint = |at: usize| {
        json!([
            variables[at]["scheme"],
            variables[at]["host"],
            variables[at]["port"]
        ])
    };
    assert_eq!(endpoint(0), json!(["socks5", "[2001:db8::1]", 1080]));
    assert_eq!(endpoint(3), json!(["http", "b.example", 2]));
}

#[test]
fn a_proxy_injected_in_the_middle_of_a_chain_is_traced_to_its_process_and_line() {
    let machine = Machine::new();
    machine.write_program("top.sh", "#!/bin/sh\n./middle.sh\ntrue\n");
    let middle = machine.write_program(
        "middle.sh",
        "#!/bin/bash\necho $$ > middle\nexport HTTPS_PROXY=http://sly.example:8080\n\
         ftp_proxy=http://other.example:1 true\ncd /\nclaude 600 &\necho $! > $OLDPWD/agent\nwait\n",
    );
    let start = "./top.sh & await test -s agent; await is_named $(cat agent) claude; anteroom proxy audit --pid $(cat agent)";
    let report = machine
        .script(&format!("{start} --json"))
        .finish()
        .exits(1)
        .json();
    assert_eq!(
        each(&report["parents"], "name"),
        ["middle.sh", "top.sh", "sh"]
    );
    let variable = &report["variables"][0];
    assert_eq!(variable["set_by"], machine.pid_in("middle"));
    assert_eq!(variable["first_seen_in"], machine.pid_in("agent"));
    assert_eq!(variable["sources"], json!([{ "path": middle, "line": 3 }]));
    assert_eq!(each(&report["sources"], "name"), ["HTTPS_PROXY"]);
    let text = machine
        .script(&format!("rm agent; {start}"))
        .finish()
        .exits(1);
    text.says("entered when middle.sh")
        .says(&format!("{middle}:3"))
        .says("http://sly.example:8080 there, unset here");
}

#[test]
fn a_wrapper_that_has_replaced_itself_is_still_found() {
    let machine = Machine::new();
    let wrapper = machine.write_program(
        "launch",
        "#!/bin/sh\nexport http_proxy=http://sly.example:1\nexec claude 600\n",
    );
    let script = "./launch & await is_named $! claude; anteroom proxy audit --pid $!";
    machine
        .script(script)
        .finish()
        .exits(1)
        .says(&format!("set at {wrapper}:2"));
}

#[test]
fn audits_every_running_agent_and_nothing_else() {
    let script = "https_proxy=a.example:1 claude 600 & await is_named $! claude
        claude 600 & await is_named $! claude
        https_proxy=b.example:1 sleep 600 & await is_named $! sleep
        anteroom proxy audit --agents --json";
    let report = Machine::new().script(script).finish().exits(1).json();
    assert_eq!(each(&report["agents"], "agent"), ["claude", "claude"]);
    assert_eq!(
        each(&report["agents"][0]["variables"], "host"),
        ["a.example"]
    );
    assert_eq!(report["agents"][1]["findings"], json!([]));
}

#[test]
fn names_the_owner_of_a_loopback_proxy_or_says_that_there_is_none() {
    let machine = Machine::new();
    machine.write("listener.py", LISTENER);
    let script = "python3 listener.py & echo $! > owner; await test -e listening
        http_proxy=localhost:3128 https_proxy=127.0.0.1:3129 anteroom proxy audit";
    let report = machine.script(script).finish().exits(1);
    let owner = format!(
        "localhost:3128: owned by python3 (pid {}) of tester",
        machine.pid_in("owner")
    );
    report.says(&owner).says("127.0.0.1:3129: nothing listens");
}

#[test]
fn finds_routes_in_files_without_running_them() {
    let machine = Machine::new();
    machine.write("../.bashrc", "touch ~/ran\n. ~/.corp\n");
    let corp = machine.write(
        machine.home.join(".corp"),
        "x=$(touch ~/ran)\nexport https_proxy=http://a.example:1\n",
    );
    machine.write(
        machine.root.join("etc/environment"),
        "\nhttp_proxy=http://b.example:1\n",
    );
    machine.sh("git config http.proxy http://c.example:1; git commit -qm a --allow-empty; git worktree add -q ../linked");
    let report = machine
        .script("cd ../linked; anteroom proxy audit")
        .finish()
        .exits(1);
    let report = report
        .says(&format!("{}:2", corp.display()))
        .says("/etc/environment:2");
    report.says("project/.git/config:7  http.proxy  http://c.example:1");
    assert_eq!(machine.read("../ran"), None);
}

#[test]
fn reads_gnomes_settings_database() {
    let machine = Machine::new();
    let audit = |mode: &str| {
        let settings = format!(
            "[system/proxy]\nmode='{mode}'\nautoconfig-url='http://wpad.example/a.pac'\n\
             [system/proxy/https]\nhost='gnome.example'\nport=8080\n"
        );
        machine.write("settings/proxy", settings);
        machine.sh("mkdir -p ~/.config/dconf; dconf compile ~/.config/dconf/user settings");
        machine.script("anteroom proxy audit").finish()
    };
    audit("none").ok();
    audit("manual")
        .exits(1)
        .says("http://gnome.example:8080")
        .never_says("PAC");
    audit("auto")
        .exits(1)
        .says("a PAC script from http://wpad.example:80");
}

#[test]
fn the_approved_route_is_clean_and_each_way_around_it_is_a_finding() {
    let machine = Machine::new();
    machine.write_user_config(APPROVED);
    let kinds = |variables: &str| {
        let report = machine
            .script(&format!("{variables} anteroom proxy audit --json"))
            .finish();
        let kinds = each(&report.json()["findings"], "kind").join(" ");
        report.exits(i32::from(!kinds.is_empty()));
        kinds
    };
    assert_eq!(
        kinds(&format!("{BOTH} no_proxy=localhost,git.corp.example")),
        ""
    );
    assert_eq!(kinds("http_proxy=proxy.example:3128"), "bypass");
    assert_eq!(
        kinds(&format!("{BOTH} HTTPS_PROXY=proxy.example:3129")),
        "unapproved-proxy"
    );
    assert_eq!(
        kinds(&format!("{BOTH} no_proxy=api.example")),
        "unapproved-exception"
    );
    machine
        .script("anteroom proxy audit --proxy none")
        .finish()
        .ok();
}

#[test]
fn doubtful_exceptions_come_with_the_clients_and_exact_names() {
    let machine = Machine::new();
    machine.write_user_config(APPROVED);
    let script = format!(
        "{BOTH} no_proxy='*.corp.example,10.0.0.0/8,a:1,b c,.d' NO_PROXY=e anteroom proxy audit"
    );
    machine
        .script(&script)
        .finish()
        .exits(1)
        .says("write the exact names git.corp.example");
    let doubts = &machine.script(&format!("{script} --json")).finish().json()["exceptions"];
    assert_eq!(
        each(doubts, "shape"),
        [
            "conflicting-cases",
            "wildcard",
            "cidr",
            "port",
            "spaces",
            "suffix"
        ]
    );
    assert!(
        doubts[1]["direct"]
            .as_array()
            .unwrap()
            .contains(&json!("go 1.26.3"))
    );
    assert!(
        doubts[1]["proxy"]
            .as_array()
            .unwrap()
            .contains(&json!("curl 7.88.1"))
    );
}

#[test]
fn says_whether_tls_could_be_intercepted() {
    let machine = Machine::new();
    machine.write("public.pem", certificate("Public Root"));
    machine.write("sly.pem", certificate("Sly Root"));
    let audit = |script: &str| {
        let stock = "mkdir -p /usr/share/ca-certificates/mozilla /etc/ssl/certs /usr/local/share/ca-certificates
            tee /usr/share/ca-certificates/mozilla/public.crt < public.pem > /etc/ssl/certs/ca-certificates.crt";
        machine
            .script(&format!("{stock}\n{script} anteroom proxy audit"))
            .finish()
            .never_says("Public Root")
    };
    audit("SSL_CERT_FILE=public.pem")
        .ok()
        .says("No added certificate authority");
    for script in [
        "NODE_EXTRA_CA_CERTS=sly.pem",
        "cp sly.pem /usr/local/share/ca-certificates/a.crt;",
        "cat sly.pem >> /etc/ssl/certs/ca-certificates.crt;",
    ] {
        audit(script)
            .ok()
            .says("could intercept TLS")
            .says("CN=Sly Root");
    }
    let proxied = format!("{BOTH} NODE_TLS_REJECT_UNAUTHORIZED=0");
    machine.write_user_config(APPROVED);
    audit(&proxied)
        .exits(1)
        .says("TLS interception is not approved");
    machine.write_user_config(format!(
        "{APPROVED}proxy_owner = 'IT'\nproxy_tls_interception = 'approved'\n"
    ));
    audit(&proxied).ok();
}
