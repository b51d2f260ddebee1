//! No way leads from a proxy's login to any output.

use anteroom_testkit::Finish;
use proptest::prelude::*;

use crate::machine::Machine;

/// Every command that reads proxies, in both formats, with the URL in arguments as well.
const EVERY_OUTPUT: &str = r#"set +e
    echo 'touch ready; sleep 600' > claude; sh claude "$http_proxy" & await test -e ready
    for format in "" --json; do
      anteroom proxy audit $format
      env -u https_proxy anteroom proxy audit --agents $format
      anteroom proxy incident --pid $! $format
      anteroom proxy probe $format -- true {url} "$http_proxy"
    done
    anteroom proxy audit --proxy="$http_proxy"
    anteroom proxy probe --host="$http_proxy" -- true {url}
    anteroom run -- true
    anteroom run --dry-run --proxy none -- true
    anteroom run --proxy="$http_proxy" -- true
    echo finished"#;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: anteroom_testkit::rounds(8),
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        max_shrink_iters: 16,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_piece_of_a_login_reaches_any_output(
        scheme in "(http://|HTTPS://|socks5://|htp://|http:/|//)?",
        password in r"(zqzqzq|zqzqzq\.zqzqzq|[\t\n -/:-@\[-`{-~é]){1,7}",
        address in r"proxy\.example:3128|127\.0\.0\.1:1|\[::1\]:8/|proxy:port|\[::1|",
    ) {
        let (machine, url) = (Machine::new(), format!("{scheme}zqzqzq:{password}@{address}"));
        machine.write("../.bashrc", format!("export https_proxy={}\n", shlex::try_quote(&url).unwrap()));
        machine.write("../.claude/settings.json", serde_json::json!({ "env": { "HTTP_PROXY": url } }).to_string());
        machine.command("git").args(["config", "http.proxy", &url]).finish().ok();
        let mut script = machine.script(EVERY_OUTPUT);
        script.envs(["http_proxy", "https_proxy", "npm_config_proxy", "NO_PROXY"].map(|name| (name, &url)));
        script.finish().says("finished").says("credentials embedded").says("\"agent\": \"claude\"").never_says("zqzqzq");
    }
}
