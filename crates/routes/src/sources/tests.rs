use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::Environment;

const URL: &str = "http://proxy.example:3128";

/// Searches a machine that has only these files. Returns `PATH:LINE NAME VALUE` for each source.
fn search(files: &[(&str, impl AsRef<[u8]>)]) -> (Vec<String>, Vec<Gap>) {
    let root = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
    }
    let environment =
        Environment::from_iter([("PATH", "/bin"), ("OTHER", "zq"), ("FOLDER", "/zq")]);
    let site = Site::new(
        root.path().into(),
        "/home".into(),
        "/home/work/src".into(),
        environment,
        None,
    );
    let mut search = Search::new(&site);
    search.catalogue();
    search.wrappers(["claude"].into_iter());
    let shown = |it: &Source| {
        format!("{} {} {}", it.at, it.name, it.value)
            .replace(&format!("{}/", root.path().display()), "")
    };
    (search.sources.iter().map(shown).collect(), search.gaps)
}

/// A file, its content with `URL` for the proxy, and the line and name that should be reported.
const EXAMPLES: &[(&str, &str, &str)] = &[
    (
        "home/.bashrc",
        "# export http_proxy=http://old:1\nexport HTTPS_PROXY=\"URL\" # work\n",
        "2 HTTPS_PROXY",
    ),
    (
        "home/.profile",
        "host=proxy.example\nif true; then\n  http_proxy=http://$host:${PORT:-3128}\nfi\n",
        "3 http_proxy",
    ),
    (
        "home/.zshrc",
        "for f in *(N); do :; done\n() { print ${(j:,:)a} }\nexport ALL_PROXY=URL\n",
        "3 ALL_PROXY",
    ),
    (
        "home/.bash_aliases",
        "echo set http_proxy=http://no:1\nalias c='https_proxy=URL claude'\n",
        "2 https_proxy",
    ),
    (
        "home/.config/fish/config.fish",
        "if status is-login\n  set -gx http_proxy URL\nend\n",
        "2 http_proxy",
    ),
    (
        "home/.cshrc",
        "if ($?prompt) then\n  setenv http_proxy URL\nendif\n",
        "2 http_proxy",
    ),
    (
        "home/work/.envrc",
        "use node\nexport \"https_proxy=URL\"\n",
        "2 https_proxy",
    ),
    (
        "bin/claude",
        "#!/usr/bin/env bash\nexec env HTTP_PROXY=URL npx @scope/agent \"$@\"\n",
        "2 HTTP_PROXY",
    ),
    (
        "etc/environment",
        "http_proxy=\"URL\"\n#ftp_proxy=http://old:1\n",
        "1 http_proxy",
    ),
    (
        "home/.config/environment.d/10.conf",
        "\n  HTTP_PROXY=URL  \n",
        "2 HTTP_PROXY",
    ),
    (
        "etc/systemd/system/docker.service.d/a.conf",
        "[Service]\nEnvironment=\"A=b\" \\\n  \"HTTP_PROXY=URL\"\n",
        "3 HTTP_PROXY",
    ),
    (
        "home/.config/systemd/user/agent.service",
        "[Service]\nEnvironment=https_proxy=URL\n",
        "2 https_proxy",
    ),
    (
        "home/Library/LaunchAgents/a.plist",
        "<plist><dict><key>EnvironmentVariables</key><dict>\n<key>http_proxy</key><string>URL</string>\n</dict></dict></plist>\n",
        "2 http_proxy",
    ),
    (
        "Library/LaunchAgents/b.plist",
        "<plist><dict><key>ProgramArguments</key><array><string>launchctl</string><string>setenv</string>\n<string>http_proxy</string><string>URL</string></array></dict></plist>\n",
        "2 http_proxy",
    ),
    (
        "home/.config/Code/User/settings.json",
        "{\n// \"http.proxy\": \"http://old:1\"\n\"http.proxy\": \"URL\",\n}\n",
        "3 http.proxy",
    ),
    (
        "home/work/.vscode/settings.json",
        "{\"a.env\": [\n{\"name\": \"HTTP_PROXY\", \"value\": \"URL\"}]}\n",
        "2 HTTP_PROXY",
    ),
    (
        "home/.claude/settings.json",
        "{\"env\": {\n\"HTTPS_PROXY\": \"URL\"}}\n",
        "2 HTTPS_PROXY",
    ),
    (
        "home/.codex/config.toml",
        "[shell_environment_policy.set]\nHTTPS_PROXY = 'URL'\n",
        "2 HTTPS_PROXY",
    ),
    (
        "home/work/.github/workflows/ci.yml",
        "on: push\nenv:\n  HTTP_PROXY: URL # ask it@corp.example\n",
        "3 HTTP_PROXY",
    ),
    (
        "home/work/.gitlab-ci.yml",
        "job:\n  script:\n    - |\n      make\n      export http_proxy=URL\n",
        "5 http_proxy",
    ),
    (
        "home/.gitconfig",
        "; a\n[user]\n\temail = a@b.example\n[http]\n\tproxy = \"URL\" ; b\n",
        "5 http.proxy",
    ),
    (
        "home/work/.git/config",
        "[http \"https://me:word@git.example\"]\n\tProxy = URL\n",
        "2 http.*.proxy",
    ),
    (
        "home/.npmrc",
        "; proxy=http://old:1\nhttps-proxy=URL\n",
        "2 https-proxy",
    ),
    ("home/.yarnrc.yml", "httpsProxy: \"URL\"\n", "1 httpsProxy"),
    (
        "etc/pip.conf",
        "[global]\nproxy: proxy.example:3128\n",
        "2 proxy",
    ),
    (
        "home/Library/Application Support/pip/pip.conf",
        "[global]\nproxy = URL\n",
        "2 proxy",
    ),
    (
        "opt/homebrew/etc/gitconfig",
        "[http]\nproxy = URL\n",
        "2 http.proxy",
    ),
    (
        "home/Library/Application Support/Code/User/settings.json",
        "{\"http.proxy\": \"URL\"}\n",
        "1 http.proxy",
    ),
    (
        "home/.cargo/config.toml",
        "[http]\n# a\nproxy = \"proxy.example:3128\"\n",
        "3 http.proxy",
    ),
    (
        "home/.curlrc",
        "silent\nproxy-user = a:b\n--proxy \"URL\"\n",
        "3 proxy",
    ),
    ("home/.config/curlrc", "-x URL\n", "1 x"),
    (
        "home/.wgetrc",
        "use_proxy = on\nhttps_proxy = URL\n",
        "2 https_proxy",
    ),
    (
        "etc/apt/apt.conf.d/01",
        "// Acquire::ftp::Proxy \"http://old:1\";\nAcquire::http::Proxy \"URL\";\n",
        "2 Proxy",
    ),
    (
        "etc/apt/apt.conf",
        "Acquire::http { Proxy::a.example DIRECT; Proxy \"URL\"; };\n",
        "1 Proxy",
    ),
    (
        "home/.docker/config.json",
        "{\"proxies\": {\"default\": {\n\"httpProxy\": \"URL\"}}}\n",
        "2 proxies.*.httpProxy",
    ),
    (
        "home/.config/kioslaverc",
        "[Proxy Settings]\nProxyType=1\nhttpProxy=http://proxy.example 3128\n",
        "3 httpProxy",
    ),
    (
        "Library/Preferences/SystemConfiguration/preferences.plist",
        "<plist><dict><key>Proxies</key><dict><key>HTTPEnable</key><integer>1</integer><key>HTTPPort</key><integer>3128</integer>\n<key>HTTPProxy</key><string>proxy.example</string>\n<key>SOCKSProxy</key><string>off.example</string></dict></dict></plist>\n",
        "2 HTTPProxy",
    ),
];

#[test]
fn each_kind_of_file_gives_its_line_however_it_was_saved() {
    for (path, content, expected) in EXAMPLES {
        let clean = content.replace("URL", URL);
        let variants = [
            clean.replace('\n', "\r\n"),
            format!("\u{feff}{clean}"),
            clean.trim_end().to_owned(),
            clean,
        ];
        for content in variants {
            let (sources, gaps) = search(&[(path, &content)]);
            assert_eq!(sources, [format!("{path}:{expected} {URL}")], "{content:?}");
            assert!(gaps.is_empty(), "{path}: {gaps:?}");
        }
    }
}

#[test]
fn what_a_file_includes_is_followed_once() {
    let (sources, _) = search(&[
        (
            "home/.bashrc",
            "D=\"$HOME/.d\"\nfor f in $D/*.sh ~/.{a,b}; do . \"$f\"; done\nexport https_proxy=$P\n",
        ),
        (
            "home/.d/1.sh",
            "source \"$(dirname \"$0\")/inner\"\n. ~/.bashrc\n",
        ),
        (
            "home/.d/inner",
            "P=http://a.example:1\nexport http_proxy=$P\n",
        ),
        ("home/.b", "export ftp_proxy=http://b.example:1\n"),
        (
            "etc/systemd/system/a.service",
            "[Service]\nEnvironmentFile=-/etc/default/a\n",
        ),
        ("etc/default/a", "ALL_PROXY=socks5://c.example\n"),
        (
            "home/.gitconfig",
            "[includeIf \"gitdir:~/work/\"]\npath = work.inc\n",
        ),
        ("home/work.inc", "[http]\nproxy = d.example:1\n"),
    ]);
    let expected = [
        "home/.d/inner:2 http_proxy http://a.example:1",
        "home/.b:1 ftp_proxy http://b.example:1",
        "home/.bashrc:3 https_proxy http://a.example:1",
        "etc/default/a:1 ALL_PROXY socks5://c.example:1080",
        "home/work.inc:2 http.proxy http://d.example:1",
    ];
    assert_eq!(sources, expected);
}

#[test]
fn a_pac_setting_counts_only_while_it_is_switched_on() {
    let kde = |mode| {
        format!(
            "[Proxy Settings]\nProxyType={mode}\nProxy Config Script=http://wpad.example/a.pac\n"
        )
    };
    let expected =
        "home/.config/kioslaverc:3 Proxy Config Script a PAC script from http://wpad.example:80";
    assert_eq!(search(&[("home/.config/kioslaverc", kde(2))]).0, [expected]);
    assert!(search(&[("home/.config/kioslaverc", kde(0))]).0.is_empty());
}

#[test]
fn macos_settings_are_read_in_their_binary_form() {
    let xml =
        "<plist><dict><key>NetworkServices</key><dict><key>A1</key><dict><key>Proxies</key><dict>
        <key>ProxyAutoConfigEnable</key><integer>1</integer>
        <key>ProxyAutoConfigURLString</key><string>http://wpad.example/a.pac</string>
        <key>HTTPSEnable</key><integer>0</integer><key>HTTPSProxy</key><string>off.example</string>
        </dict></dict></dict></dict></plist>";
    let path = "Library/Preferences/SystemConfiguration/preferences.plist";
    let mut binary = Vec::new();
    plist::Value::from_reader_xml(xml.as_bytes())
        .unwrap()
        .to_writer_binary(&mut binary)
        .unwrap();
    let expected =
        format!("{path} ProxyAutoConfigURLString a PAC script from http://wpad.example:80");
    assert_eq!(search(&[(path, binary)]).0, [expected]);
}

#[test]
fn a_file_that_cannot_be_understood_is_a_gap() {
    let utf16: Vec<u8> = format!("proxy={URL}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let deep = format!(
        "{}\"proxy\"{}",
        "{\"a\":".repeat(100_000),
        "}".repeat(100_000)
    );
    for (path, content) in [
        ("home/.npmrc", utf16),
        (
            "home/.docker/config.json",
            b"{\"proxies\": {\"default\": {\"httpProxy\": ".to_vec(),
        ),
        ("home/.claude.json", deep.into_bytes()),
        ("home/.gitconfig", b"[http\nproxy = a:1".to_vec()),
        ("home/.config/dconf/user", b"damaged".to_vec()),
    ] {
        assert_eq!(search(&[(path, content)]).1.len(), 1, "{path}");
    }
}

#[test]
fn bytes_that_are_not_utf8_hide_nothing_around_them() {
    let (sources, _) = search(&[(
        "home/.bashrc",
        b"# caf\xe9\nexport http_proxy=http://me:\xff@[::1]:8\n",
    )]);
    assert_eq!(sources, ["home/.bashrc:2 http_proxy http://[::1]:8"]);
}

#[test]
fn a_file_cannot_bring_another_variables_value_into_the_report() {
    let script = "API_TOKEN=zq\nno_proxy=$OTHER\nhttp_proxy=$API_TOKEN\nNO_PROXY=a$FOLDER\nftp_proxy=$OTHER\n";
    let (sources, _) = search(&[("home/work/.envrc", script)]);
    assert_eq!(sources.len(), 4);
    assert!(!sources.concat().contains("zq"), "{sources:?}");
}

#[test]
fn a_login_that_the_files_syntax_cuts_short_is_not_taken_for_a_host() {
    for login in [
        "zq:7391;a",
        "zq:7391 a",
        "zq:@zq.zq|",
        "zq:7391 # a",
        "zq:7391;$",
    ] {
        let (sources, _) = search(&[(
            "home/.bashrc",
            format!("export http_proxy={login}@proxy.example:1"),
        )]);
        assert_eq!(
            sources,
            ["home/.bashrc:1 http_proxy a malformed URL (not shown)"],
            "{login}"
        );
    }
    let job = "<plist><array><string>launchctl setenv http_proxy zq:7391 a@proxy.example:1</string></array></plist>";
    assert!(
        search(&[("Library/LaunchAgents/a.plist", job)]).0[0]
            .ends_with("computed when the file runs")
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: anteroom_testkit::rounds(400),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// The login is pasted in with no quoting or escaping, as a person in a hurry would.
    #[test]
    fn no_piece_of_a_login_survives_in_a_source(
        (path, content, _) in proptest::sample::select(EXAMPLES),
        scheme in "(http://|socks5://|htp://|//)?",
        password in r"(zq|7391|zq\.zq|[ -/:-@\[-`{-~]){1,7}",
        address in r"proxy\.example:3128|proxy|\[::1\]:8/|proxy:port",
        as_exception: bool,
    ) {
        let mut content = content.replace("URL", &format!("{scheme}zq:{password}@{address}"));
        if as_exception {
            content = content.replace("http_proxy", "no_proxy");
        }
        let found = search(&[(path, &content)]).0.join("\n");
        prop_assert!(!found.contains("7391") && !found.contains("zq"), "{content}\n{found}");
    }
}
