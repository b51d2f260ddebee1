use anteroom_base::secret::random_hex;

use super::*;

fn server(entry: &Value, secret: &str) -> Server {
    let resolve = |reference: Reference<'_>| match reference {
        Reference::Variable("MY_TOKEN") | Reference::File(_) => Some(secret.to_owned()),
        Reference::Variable(name) => (name == "REGION").then(|| "north".to_owned()),
    };
    Server::new("mine", entry, &resolve).unwrap()
}

fn inside(host: &str) -> Placement {
    Placement::Inside(vec![host.parse().unwrap()])
}

#[test]
fn each_agents_way_to_give_a_secret_ends_as_a_placeholder_in_its_own_key() {
    let secret = format!("a1b2{}", random_hex::<16>());
    let url = "https://a.test/mcp";
    let bearer = json!({ "Authorization": "Bearer P" });
    let cases = [
        (
            json!({ "url": url, "headers": { "Authorization": format!("Bearer {secret}") } }),
            "headers",
            bearer.clone(),
        ),
        (
            json!({ "httpUrl": url, "headers": { "X-Any": "$MY_TOKEN", "X-In": "${REGION}" } }),
            "headers",
            json!({ "X-Any": "P", "X-In": "north" }),
        ),
        (
            json!({ "url": url, "headers": { "Authorization": "Bearer {file:~/key}" } }),
            "headers",
            bearer.clone(),
        ),
        (
            json!({ "url": url, "bearer_token_env_var": "MY_TOKEN" }),
            "http_headers",
            bearer,
        ),
        (
            json!({ "url": url, "env_http_headers": { "X-Key": "MY_TOKEN" } }),
            "http_headers",
            json!({ "X-Key": "P" }),
        ),
        (
            json!({ "command": "x", "args": [url], "env": { "KEY": secret, "MODE": "fast" } }),
            "env",
            json!({ "KEY": "P", "MODE": "fast" }),
        ),
        (
            json!({ "command": "x", "args": [url], "env_vars": ["MY_TOKEN"] }),
            "env",
            json!({ "MY_TOKEN": "P" }),
        ),
        (
            json!({ "command": ["x", url], "environment": { "A": "{env:MY_TOKEN}" } }),
            "environment",
            json!({ "A": "P" }),
        ),
    ];
    for (entry, key, expected) in cases {
        let server = server(&entry, &secret);
        assert_eq!(
            server.placement(&ServerSection::default()),
            inside("a.test"),
            "{entry}"
        );
        let [carried] = &server.carried()[..] else {
            panic!("{entry}")
        };
        assert_eq!(carried.value.expose(), secret.as_bytes());
        let shown = server.entry(
            &[(carried.name.clone(), "P".into())].into(),
            &BTreeMap::new(),
        );
        assert_eq!(shown[key], expected);
        assert!(!shown.to_string().contains(&secret));
    }
}

#[test]
fn a_secret_that_cannot_be_brokered_stops_the_server() {
    let secret = format!("a1b2{}", random_hex::<16>());
    let cases = [
        (
            json!({ "command": "x", "env": { "KEY": secret } }),
            Obstacle::NoHost,
        ),
        (
            json!({ "command": "x", "args": ["--token", secret] }),
            Obstacle::SecretArgument,
        ),
        (
            json!({ "command": "x", "args": ["--pat", "tulip"] }),
            Obstacle::SecretArgument,
        ),
        (
            json!({ "command": ["x", "--any", secret] }),
            Obstacle::SecretArgument,
        ),
        (
            json!({ "command": "x", "args": ["${MY_TOKEN}"] }),
            Obstacle::SecretArgument,
        ),
        (
            json!({ "url": format!("https://a.test/?api_key={secret}") }),
            Obstacle::SecretOnTheWire,
        ),
        (
            json!({ "url": format!("https://a.test/s/{secret}/mcp") }),
            Obstacle::SecretOnTheWire,
        ),
        (
            json!({ "url": "http://a.test/", "headers": { "X-Api-Key": secret } }),
            Obstacle::SecretOnTheWire,
        ),
    ];
    for (entry, obstacle) in cases {
        let server = server(&entry, &secret);
        assert_eq!(
            server.placement(&ServerSection::default()),
            Placement::Stuck(obstacle),
            "{entry}"
        );
    }
}

#[test]
fn the_host_is_reached_only_with_the_persons_approval() {
    let approved = ServerSection {
        outside: true,
        ..ServerSection::default()
    };
    let listening = server(&json!({ "url": "http://localhost:3845/mcp" }), "");
    assert_eq!(
        listening.placement(&ServerSection::default()),
        Placement::Stuck(Obstacle::OnTheHost)
    );
    assert_eq!(
        listening.placement(&approved),
        Placement::Port(Port::new(3845).unwrap())
    );
    assert_eq!(
        server(&json!({ "command": "x" }), "").placement(&approved),
        Placement::Outside
    );
    assert_eq!(
        server(&json!({ "command": "x", "enabled": false }), "").placement(&approved),
        Placement::Disabled
    );
}
