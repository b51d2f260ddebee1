use anteroom_testkit::{Finish, Terminal, World, fake_secret, world};
use serde_json::{Value, json};

const PROXY: &str = "http://127.0.0.1:3128";

fn recorded(world: &World) -> Value {
    let runs = world
        .anteroom(&["runs", "list", "--json"])
        .finish()
        .ok()
        .json();
    runs["runs"].as_array().unwrap().last().unwrap()["preflight"].clone()
}

#[test]
fn an_unapproved_proxy_in_any_spelling_stops_the_run_and_is_named_without_its_login() {
    let (world, secret) = (world!(), fake_secret());
    for name in [
        "HTTPS_PROXY",
        "http_proxy",
        "All_Proxy",
        "npm_config_https_proxy",
    ] {
        let mut run = world.run(&[], "touch started");
        let stopped = run
            .env(name, format!("http://me:{secret}@127.0.0.1:3128"))
            .finish()
            .exits(125);
        stopped
            .says(&format!("{name} is {PROXY}"))
            .says("--proxy none")
            .never_says(&secret);
    }
    assert_eq!(world.read("started"), None);
    world
        .run(&[], "touch started")
        .env("http_proxy", "")
        .env("NO_PROXY", "a")
        .finish()
        .ok();
    assert!(world.read("started").is_some());
}

#[test]
fn a_stopped_run_is_journalled_by_its_variables_name_alone() {
    let (world, secret) = (world!(), fake_secret());
    let proxy = format!("http://me:{secret}@127.0.0.1:3128");
    world
        .run(&[], "true")
        .env("HTTPS_PROXY", proxy)
        .finish()
        .exits(125);
    let record = world
        .anteroom(&["audit", "export"])
        .finish()
        .ok()
        .never_says(&secret)
        .json();
    assert_eq!(
        [&record["event"], &record["passed"], &record["subjects"]],
        [&json!("preflight"), &json!(false), &json!(["HTTPS_PROXY"])]
    );
}

#[test]
fn the_proxy_flag_settles_it_and_the_manifest_records_the_check() {
    let world = world!();
    for (flag, route) in [("none", "direct"), (PROXY, PROXY)] {
        world
            .run(&["--proxy", flag], "test -z \"$https_proxy\"")
            .env("https_proxy", "127.0.0.1:1")
            .finish()
            .ok();
        let expected = json!({ "checked": true, "route": route, "proxy_variables": ["https_proxy"], "ca_variables": [] });
        assert_eq!(recorded(&world), expected);
    }
}

#[test]
fn the_configs_proxy_passes_and_no_other_does() {
    let world = world!();
    world.write_user_config(format!("[network]\nproxy = '{PROXY}'\n"));
    world
        .run(&[], "true")
        .env("HTTP_PROXY", "127.0.0.1:3128")
        .finish()
        .ok();
    world
        .run(&[], "true")
        .env("HTTP_PROXY", "127.0.0.1:3129")
        .finish()
        .exits(125)
        .says("keeps to the approved");
}

#[test]
fn a_ca_variable_is_only_reported() {
    let world = world!();
    let roots = world.write("roots.pem", crate::machine::certificate("Extra Root"));
    world
        .run(&[], "true")
        .env("NODE_EXTRA_CA_CERTS", roots)
        .finish()
        .ok()
        .says("NODE_EXTRA_CA_CERTS");
    assert_eq!(
        recorded(&world)["ca_variables"],
        json!(["NODE_EXTRA_CA_CERTS"])
    );
}

#[test]
fn on_a_terminal_the_person_chooses_the_route_or_stops() {
    for (answer, route) in [("1", Some("direct")), ("2", Some(PROXY)), ("", None)] {
        let world = world!();
        let terminal = Terminal::open(&world);
        terminal.enter(&format!(
            "HTTPS_PROXY={PROXY} anteroom run -- touch started; echo status=$?"
        ));
        assert!(
            terminal
                .expect("Which route")
                .contains(&format!("2  go through {PROXY}"))
        );
        terminal.enter(answer);
        terminal.expect(if route.is_some() {
            "status=0"
        } else {
            "status=125"
        });
        assert_eq!(
            world
                .read("started")
                .map(|_| recorded(&world)["route"].take()),
            route.map(Value::from)
        );
    }
}
