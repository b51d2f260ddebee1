//! `[credentials.NAME]`: real tools use a private registry and a forge, with no flags and no token.

use std::process::Command;

use anteroom_testkit::{Finish, Finished, tool};

use crate::lab::{Lab, in_lab};

/// Behind a proxy, where a certificate from a private authority is what interception looks like.
fn configure(lab: &Lab, credentials: &str) {
    lab.nginx();
    lab.tinyproxy();
    let (login, ca) = (
        lab.save("login", format!("me:{}", lab.token)),
        lab.path("ca.pem"),
    );
    let saved_on_windows = format!(
        "\u{feff}{}",
        lab.world.read(&ca).unwrap().replace('\n', "\r\n")
    );
    lab.world.write_user_config(format!(
        "[network]\nproxy = 'http://127.0.0.1:3128'\nproxy_login.file = '{login}'\nproxy_owner = 'IT'
        proxy_tls_interception = 'approved'\nca_file = '{}'\n{credentials}",
        lab.save("approved.crt", saved_on_windows)
    ));
}

fn at_home(lab: &Lab, file: &str, content: &str) {
    lab.world.write(
        lab.world.home.join(file),
        content.replace("TOKEN", &lab.token),
    );
}

/// The launcher trusts the lab's authority only through the config.
fn run(lab: &Lab, script: &str) -> Command {
    lab.world.run(&[], script)
}

/// Succeeds, leaves the token nowhere that the run could read, and fails with the host merely allowed.
#[track_caller]
fn needs_the_credential(lab: &Lab, mut run: Command) -> Finished {
    let config = lab
        .world
        .read(lab.world.home.join(".config/anteroom/config.toml"))
        .unwrap();
    lab.world.write_user_config(format!(
        "{}allow_hosts = ['api.test']",
        config.split("[credentials").next().unwrap()
    ));
    assert_ne!(run.finish().code, Some(0));
    lab.world.write_user_config(config);
    let ran = run.finish().ok().never_says(&lab.token);
    let mut grep = lab.world.command("grep");
    grep.args(["-rlF", &lab.token])
        .arg(lab.world.state())
        .arg(&lab.world.workspace)
        .finish()
        .exits(1);
    assert!(lab.proxy_log().contains("CONNECT api.test:443"));
    ran
}

#[test]
fn npm_installs_with_the_token_of_the_persons_npmrc() {
    in_lab(|lab| {
        configure(
            lab,
            "[credentials.npm]\nhosts = ['api.test']\nfrom.npmrc = '~/.npmrc'",
        );
        at_home(lab, ".npmrc", "//api.test/files/npm/:_authToken=TOKEN\r\n");
        lab.save(
            "package/package.json",
            r#"{"name": "mine", "version": "1.0.0"}"#,
        );
        let dist = r#"{"tarball": "https://api.test/files/npm/mine.tgz"}"#;
        let version = format!(r#"{{"name": "mine", "version": "1.0.0", "dist": {dist}}}"#);
        lab.save(
            "files/npm/mine",
            format!(r#"{{"name": "mine", "versions": {{"1.0.0": {version}}}}}"#),
        );
        lab.world.sh(&format!(
            "cd {}; tar czf files/npm/mine.tgz package",
            lab.path("")
        ));
        let script = "cd /tmp; npm install --no-audit --no-update-notifier --registry https://api.test/files/npm mine";
        needs_the_credential(lab, run(lab, script)).says("added 1 package");
    });
}

#[test]
fn pip_and_uv_install_with_the_login_of_an_index_url_or_a_netrc() {
    in_lab(|lab| {
        let wheel = "mine-1.0-py3-none-any.whl";
        lab.save(
            "wheel/mine-1.0.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n",
        );
        lab.save(
            "wheel/mine-1.0.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        );
        lab.save("wheel/mine-1.0.dist-info/RECORD", "");
        lab.save(
            "files/simple/mine/index.html",
            format!("<!DOCTYPE html><a href='{wheel}'>{wheel}</a>"),
        );
        lab.world.sh(&format!(
            "cd {}; python3 -m zipfile -c ../files/simple/mine/{wheel} *",
            lab.path("wheel")
        ));
        at_home(
            lab,
            "pip.conf",
            "[global]\nindex-url = https://git:TOKEN@api.test/files/simple\n",
        );
        at_home(lab, ".netrc", "machine api.test login git password TOKEN\n");
        configure(
            lab,
            "[credentials.index]\nhosts = ['api.test']\nfrom.url_in = '~/pip.conf'",
        );
        let install = |installer: &str| {
            let mut run = run(
                lab,
                &format!(
                    "{installer} --target /tmp/site -i https://api.test/files/simple mine </dev/null"
                ),
            );
            run.env(
                "PATH",
                format!("{}:/usr/bin:/bin", tool("uv/bin").display()),
            );
            needs_the_credential(lab, run)
        };
        install("python3 -m pip install --disable-pip-version-check")
            .says("Successfully installed mine");
        let config = lab
            .world
            .read(lab.world.home.join(".config/anteroom/config.toml"))
            .unwrap();
        lab.world
            .write_user_config(config.replace("url_in = '~/pip.conf'", "netrc = '~/.netrc'"));
        install("uv pip install").says("+ mine==1.0");
    });
}

#[test]
fn cargo_fetches_from_a_registry_that_requires_a_login() {
    in_lab(|lab| {
        configure(
            lab,
            "[credentials.crates]\nhosts = ['api.test']\nfrom.cargo = 'our-own'",
        );
        at_home(
            lab,
            ".cargo/credentials.toml",
            "[registries.our-own]\ntoken = 'TOKEN'\n",
        );
        let package = |name: &str| {
            format!("[package]\nname = '{name}'\nversion = '1.0.0'\n[lib]\npath = 'lib.rs'\n")
        };
        lab.save("mine-1.0.0/Cargo.toml", package("mine"));
        lab.save("mine-1.0.0/lib.rs", "");
        lab.save(
            "files/index/config.json",
            r#"{"dl": "https://api.test/files/{crate}.crate", "auth-required": true}"#,
        );
        let pack = format!(
            "cd {}; tar czf files/mine.crate mine-1.0.0; sha256sum files/mine.crate",
            lab.path("")
        );
        let sum = lab.world.sh(&pack).stdout[..64].to_owned();
        let entry = format!(
            r#"{{"name": "mine", "vers": "1.0.0", "deps": [], "features": {{}}, "cksum": "{sum}"}}"#
        );
        lab.save("files/index/mi/ne/mine", entry);
        lab.world.write(
            "Cargo.toml",
            package("app") + "[dependencies]\nmine = { version = '1', registry = 'our-own' }",
        );
        lab.world.write("lib.rs", "");
        let mut run = run(
            lab,
            "CARGO_REGISTRIES_OUR_OWN_INDEX=sparse+https://api.test/files/index/ cargo fetch",
        );
        run.env(
            "PATH",
            format!(
                "{}:/usr/bin:/bin",
                tool("rustup/rustup/toolchains/tested/bin").display()
            ),
        );
        needs_the_credential(lab, run).says("Downloaded mine");
    });
}

#[test]
fn git_pushes_with_the_persons_helper_and_gh_opens_a_pull_request_with_its_own_login() {
    in_lab(|lab| {
        let gh = "from.command = ['gh', 'auth', 'token', '--hostname', 'api.test']\nvariables = ['GH_ENTERPRISE_TOKEN']";
        configure(
            lab,
            &format!(
                "[credentials.gh]\nhosts = ['api.test']\n{gh}\n[credentials.git]\nhosts = ['api.test']\nfrom = 'git'"
            ),
        );
        lab.serve(
            9000,
            lab.world
                .command("fcgiwrap")
                .args(["-s", "tcp:127.0.0.1:9000"]),
        );
        lab.serve(
            9100,
            lab.world
                .command("node")
                .args(["-e", include_str!("lab/forge.js")]),
        );
        at_home(lab, ".git-credentials", "https://git:TOKEN@api.test\n");
        at_home(
            lab,
            ".config/gh/hosts.yml",
            "api.test:\n  user: git\n  oauth_token: TOKEN\n",
        );
        let planted = lab.path("planted-helper-ran");
        lab.world.sh(&format!(
            "git init -q --bare {}; git config --global credential.helper store; git commit -q --allow-empty -m first
            git remote add origin https://api.test/git/app.git; git config credential.helper '!touch {planted}'
            mkdir bin; printf '#!/bin/sh\\ntouch {planted}' >bin/gh; chmod +x bin/gh",
            lab.path("app.git")
        ));
        let script = "git push -q origin main:topic; /usr/bin/gh pr create -R api.test/git/app -H topic -B main -t mine -b text";
        let mut run = run(lab, script);
        run.env(
            "PATH",
            format!("{}/bin:/usr/bin:/bin", lab.world.workspace.display()),
        );
        needs_the_credential(lab, run).says("https://api.test/pull/mine");
        let log = lab.requests_until("graphql");
        assert!(
            log.contains("git-receive-pack Basic ") && log.contains("graphql token fake-"),
            "{log}"
        );
        assert_eq!(lab.world.read(planted), None);
    });
}

#[test]
fn a_standing_credential_keeps_to_its_workspaces_methods_and_paths() {
    in_lab(|lab| {
        let section =
            "[credentials.api]\nhosts = ['api.test']\nfrom.file = '~/token'\nheader = 'X-Api-Key'
            methods = ['get']\npaths = ['/private/mine']\nworkspaces = ['~/project']";
        configure(lab, section);
        at_home(lab, "token", "TOKEN\r\n");
        let status = "curl -so /dev/null -w '%{http_code} ' https://api.test/private";
        let ran = run(
            lab,
            &format!("{status}/mine; {status}/other; {status}/mine -X PUT"),
        )
        .finish()
        .ok();
        assert_eq!(ran.stdout, "200 401 401 ");
        at_home(lab, "project-2/file", "");
        run(lab, &format!("{status}/mine"))
            .current_dir(lab.world.home.join("project-2"))
            .finish()
            .says("refused");

        std::fs::remove_file(lab.world.home.join("token")).unwrap();
        let ran = run(lab, "curl -s https://api.test/private/mine").finish();
        assert!(
            ran.stdout.contains("cannot get api: cannot read")
                && ran.stderr.contains("cannot get api"),
            "{ran:?}"
        );
    });
}

#[test]
fn clients_inside_trust_the_approved_authority_on_a_tunnel_too() {
    in_lab(|lab| {
        configure(lab, "allow_hosts = ['allowed.test']");
        let script = r#"curl -sS https://allowed.test; node -e 'fetch("https://allowed.test").then((r) => console.log(r.status))'"#;
        assert_eq!(
            run(lab, script).finish().ok().stdout,
            "hello from allowed.test\n200\n"
        );
        lab.world
            .write_user_config("network.allow_hosts = ['allowed.test']");
        run(lab, script).finish().exits(60);
    });
}

#[test]
fn a_bad_section_stops_the_run_and_a_project_cannot_have_one() {
    in_lab(|lab| {
        let binary = lab.save("binary.cer", b"\x30\x82\x01");
        for (config, cause) in [
            (
                format!(
                    "credentials.a = {{ hosts = ['a.test'], from = '{}' }}",
                    lab.token
                ),
                "is never the value",
            ),
            (
                "credentials.a = { hosts = [], from = 'git' }".into(),
                "no host",
            ),
            (
                "credentials.'a b' = { hosts = ['a.test'], from = 'git' }".into(),
                "a name is",
            ),
            (
                format!("network.ca_file = '{binary}'"),
                "no PEM certificate",
            ),
        ] {
            lab.world.write_user_config(config);
            run(lab, "true")
                .finish()
                .exits(125)
                .says(cause)
                .never_says(&lab.token);
        }
        lab.world.write_user_config("");
        lab.world.write(
            "anteroom.toml",
            "credentials.a = { hosts = ['a.test'], from.command = ['true'] }",
        );
        run(lab, "true").finish().exits(125).says("[credentials]");
    });
}
