//! What is hidden from an agent, and what stays readable.

use anteroom_base::secret::random_hex;
use anteroom_secrets::{Naming, is_secret, secret_arguments};

fn assignments(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.split_whitespace()
        .map(|line| line.split_once('=').unwrap())
}

#[test]
fn plain_settings_stay_readable_under_names_that_suggest_a_secret() {
    let settings = "PORT=3000 MAX_TOKENS=4096 TOKEN_TTL=3600 JWT_TOKEN_EXPIRES_IN=15m PASSWORD_MIN_LENGTH=8
        NEXTAUTH_URL=http://localhost:3000 KEYCLOAK_URL=http://keycloak:8080 AUTH_URL=http://auth:9000/login
        KEYCLOAK_REALM=shop GIT_AUTHOR_EMAIL=a@b.test TOKEN_TYPE=jwt KEY_FILE=certs/dev.pem USE_AUTH=yes";
    for (name, value) in assignments(settings) {
        assert!(!is_secret(name, value), "{name}");
    }
}

#[test]
fn a_weak_secret_is_hidden_by_its_name_or_its_context() {
    let secrets = "DB_PASSWORD=1234 PASSWORD_ADMIN=1234 PASSWORD_MAX=tulip DBPASSPROD=tulip PIN=1234 PWD=tulip
        API_KEY_2=tulip apiKey=tulip MAX_TOKEN=1234 HASH_SALT=1234 AUTH_HEADER=tulip GH_PAT=tulip MY_SESSION=tulip
        WEBHOOK_URL=https://hooks.test/tulip AUTH_URL=http://localhost/?code=tulip SECRET=http://localhost
        KEYCLOAK_ADMIN_PASSWORD=admin URL=redis://:tulip@localhost LINK=https://a.test/?sig=tulip
        ODBC=Server=db;PWD=tulip EXTRA={\"token_a\":\"tulip\"}";
    for (name, value) in assignments(secrets) {
        assert!(is_secret(name, value), "{name}");
    }
}

#[test]
fn a_generated_value_is_hidden_under_any_name() {
    let value = random_hex::<16>();
    for name in ["ANYTHING", "TOKEN_TYPE", "MAX_TOKENS", "KEYCLOAK_REALM"] {
        assert!(is_secret(name, &value), "{name}");
    }
    assert!(is_secret("AUTH_URL", &format!("http://localhost/{value}")));
}

#[test]
fn a_name_has_one_degree_in_every_spelling() {
    for name in [
        "API_KEY",
        "apiKey",
        "--api-key",
        "X-Api-Key",
        "APIKEY",
        "API_KEY_PROD",
    ] {
        assert_eq!(Naming::of(name), Naming::Certain, "{name}");
    }
    for name in ["PATH", "APP_ASSETS", "--pattern", "compat"] {
        assert_eq!(Naming::of(name), Naming::Plain, "{name}");
    }
}

#[test]
fn a_token_among_arguments_is_found_whatever_its_option_is_called() {
    let token = format!("1a2{}", random_hex::<16>());
    let (joined, script) = (format!("--login={token}"), format!("serve -t {token} -v"));
    let url = format!("https://a.test/s/{token}/mcp");
    let cases = [
        ["--pat", "tulip"],
        ["--whatever", &token],
        ["serve", &token],
        ["serve", &joined],
        ["-c", &script],
        ["-c", "serve --password tulip"],
        ["remote", &url],
    ];
    for arguments in cases {
        assert_eq!(secret_arguments(&arguments), [1], "{arguments:?}");
    }
}

#[test]
fn paths_ids_and_pinned_versions_among_arguments_are_no_secrets() {
    let hash = random_hex::<20>();
    let line = format!(
        "-y @scope/server-filesystem@1.2.3 /nix/store/{hash}-node --tenant-id {hash} image@sha256:{hash} \
         git+https://a.test/b@{hash} --max-tokens 4096 --auth none --token $TOKEN com.acme.ModelContextProtocolServerMain"
    );
    assert_eq!(
        secret_arguments(&line.split_whitespace().collect::<Vec<_>>()),
        [0; 0]
    );
}
