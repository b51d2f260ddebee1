//! The approved upstream proxy: a real tinyproxy that wants a login.

use anteroom_testkit::Finish;

use crate::lab::{Lab, in_lab};

const BOTH: &str = "--allow-host allowed.test --allow-host api.test";

fn configure(lab: &Lab, more: &str) {
    lab.nginx();
    lab.tinyproxy();
    let login = lab.save("login", format!("me:{}\r\n", lab.token));
    let config = format!(
        "[network]\nproxy = 'http://127.0.0.1:3128'\nproxy_login = {{ file = '{login}' }}\n{more}"
    );
    lab.world.write_user_config(config);
}

#[test]
fn traffic_takes_the_proxy_by_name_but_for_an_exact_exception() {
    in_lab(|lab| {
        configure(lab, "proxy_exceptions = ['api.test']");
        let script = "export NO_PROXY='*'; curl -s https://api.test http://other.test https://allowed.test http://allowed.test; env";
        let ran = lab
            .run(BOTH, script)
            .finish()
            .says("hello from api.test")
            .never_says(&lab.token);
        assert_eq!(ran.stdout.matches("hello from allowed.test").count(), 2);
        let log = lab.proxy_log();
        assert!(
            log.contains("CONNECT allowed.test:443") && log.contains("CONNECT allowed.test:80"),
            "{log}"
        );
        assert!(
            !log.contains("api.test") && !log.contains("other.test"),
            "{log}"
        );
    });
}

#[test]
fn a_login_comes_from_a_variable_that_names_the_same_proxy_and_from_no_other() {
    in_lab(|lab| {
        lab.nginx();
        lab.tinyproxy();
        let through = |port: u16| {
            let mut run = lab.run(
                "--allow-host allowed.test --proxy http://127.0.0.1:3128",
                "curl -s http://allowed.test; env",
            );
            run.env(
                "Https_Proxy",
                format!("http://me:{}@127.0.0.1:{port}", lab.token),
            )
            .finish()
            .never_says(&lab.token)
        };
        through(3128).says("hello from allowed.test");
        through(3129)
            .says("wants another login")
            .never_says("hello");
    });
}

#[test]
fn a_proxy_that_is_down_is_never_bypassed() {
    in_lab(|lab| {
        lab.nginx();
        let ran = lab
            .run(
                "--allow-host allowed.test --proxy 127.0.0.1:3128",
                "curl -s http://allowed.test",
            )
            .finish();
        ran.says("the proxy http://127.0.0.1:3128 failed")
            .never_says("hello");
    });
}

#[test]
fn a_proxy_set_inside_the_run_gives_no_other_route() {
    in_lab(|lab| {
        lab.nginx();
        lab.tinyproxy();
        let script = format!(
            "for proxy in 127.0.0.1 allowed.test; do https_proxy=http://me:{}@$proxy:3128 curl -sS https://other.test || true; done",
            lab.token
        );
        assert_eq!(
            lab.unconfined(&script)
                .stdout
                .matches("hello from other.test")
                .count(),
            2
        );
        lab.run("--allow-host allowed.test:3128", &script)
            .finish()
            .says("403")
            .never_says("hello");
    });
}

#[test]
fn a_credential_passes_a_proxy_only_once_its_owner_and_any_interception_are_approved() {
    in_lab(|lab| {
        configure(lab, "");
        let fetch = |flags: &str| {
            lab.run(
                &format!("--secret TOKEN@api.test {flags}"),
                "curl -s https://api.test/private",
            )
            .finish()
        };
        fetch("").exits(125).says("--proxy-owner");
        assert!(!lab.proxy_log().contains("api.test"));
        // A certificate from a private authority is just what an intercepting proxy shows.
        fetch("--proxy-owner IT")
            .says("proxy_tls_interception")
            .never_says("welcome");
        fetch("--proxy-owner IT --proxy-tls-interception").says("welcome");
        assert!(lab.proxy_log().contains("CONNECT api.test:443"));
        assert_eq!(lab.requests_until("/private").lines().count(), 1);
    });
}
