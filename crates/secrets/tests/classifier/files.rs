//! Which parts of a file are masked.

use anteroom_base::secret::random_hex;
use anteroom_secrets::{Dialect, KnownValues, find, secret_spans, stored_values};

fn hidden<'a>(name: &str, text: &'a str) -> Vec<&'a str> {
    let dialect = Dialect::of(name.as_ref(), text.as_bytes());
    let spans = secret_spans(name.as_ref(), text.as_bytes(), dialect);
    let mut values: Vec<_> = spans.into_iter().map(|span| &text[span]).collect();
    values.dedup();
    values
}

#[test]
fn a_chosen_password_is_found_in_each_syntax_and_nothing_around_it() {
    let cases = [
        (".envrc", "export DB_PASSWORD=@ # the shared one\r\n"),
        (".envrc", "\u{feff}DB_PASSWORD='@'"),
        ("compose.yml", "    - \"POSTGRES_PASSWORD=@\"\n"),
        ("compose.yml", "  password: @\n  user: app\n"),
        ("pod.yaml", "- name: DB_PASSWORD\n  value: \"@\"\n"),
        ("a.json", r#"{"db":{"password":"@","port":1}}"#),
        ("a.json", r#"{"config":"{\"password\":\"@\"}"}"#),
        ("terraform.tfvars", "db_password = \"@\"\n"),
        ("app.properties", "spring.datasource.password=@\n"),
        ("app.toml", "url = 'postgres://app:@@db:5432/app'\n"),
        ("web.config", "<add key=\"SmtpPassword\" value=\"@\" />"),
        ("settings.xml", "<password>@</password>"),
        ("netrc.old", "machine a.test login me password @\n"),
        ("start.sh", "DB_PASSWORD=@ ./serve --port 1\n"),
        ("local_settings.py", "DB_PASSWORD = '@'\n"),
        ("wp-config.php", "define( 'DB_PASSWORD', '@' );\n"),
        (
            ".mcp.json",
            r#"{"args": ["--db-password", "@", "--port", "1"]}"#,
        ),
        ("compose.yml", "command:\n  - --admin-password\n  - '@'\n"),
        (
            "k8s.yml",
            "kind: Secret\nstringData:\n  db: @\ntype: Opaque-kind-2\n",
        ),
        ("secrets/db_password", "@\n"),
    ];
    for (name, template) in cases {
        let text = template.replacen('@', "Tulip-garden77", 1);
        assert_eq!(hidden(name, &text), ["Tulip-garden77"], "{name}: {text}");
    }
    let login = random_hex::<20>();
    let header = format!("\textraheader = AUTHORIZATION: basic {login}\n");
    assert_eq!(hidden("config", &header), [login]);
}

#[test]
fn settings_references_and_labels_stay_readable() {
    let settings = [
        "MAX_TOKENS=4096",
        "NEXTAUTH_URL=http://localhost:3000",
        "password: ${DB_PASSWORD}",
        "password: !secret db",
        "token: ${{ secrets.GITHUB_TOKEN }}",
        "POSTGRES_PASSWORD: postgres",
        "API_KEY=your-api-key-here",
        "url: postgres://app:app@db/app",
        "password_file: /run/secrets/db",
        "existingSecret: db-login-v2",
        r#"{"password": "Passwort", "hint": "token: see above"}"#,
        r#"{"password": "Enter it again"}"#,
        "credentials: include",
    ];
    for text in settings {
        assert_eq!(hidden("a.yml", text), [""; 0], "{text}");
    }
    let code = "let password = form.password2; login(token=get_token_v2()); password: 'hunter2000'";
    assert_eq!(hidden("a.js", code), [""; 0]);
}

#[test]
fn only_a_distinctive_value_is_looked_for_elsewhere() {
    let values = ["swordfish", "my-project-name", "Tulip-garden77"].map(str::as_bytes);
    let known = KnownValues::default().with(values).unwrap();
    assert_eq!(Vec::from_iter(known.values()), [values[2]]);
    assert!(known.with(values).is_none());
}

#[test]
fn a_placeholder_is_never_a_finding() {
    let forms = [
        "API_KEY=@",
        "STRIPE_KEY=sk_test_@",
        "OPENAI_API_KEY=sk-@",
        "ANTHROPIC_API_KEY=sk-ant-@",
        "password: \"@\"",
        "postgres://app:@@db.corp.test/app",
        "https://@@git.corp.test/app",
        "Authorization: Bearer @",
        "curl --token @",
        "<password>@</password>",
        "Server=db;User Id=app;Password=@;",
    ];
    for form in forms.iter().cycle().take(forms.len() * 20) {
        for placeholder in [
            format!("anteroom-hidden-value-{}", random_hex::<6>()),
            format!("anteroom-placeholder-for-key-{}-only", random_hex::<3>()),
        ] {
            let text = form.replacen('@', &placeholder, 1);
            assert!(find(text.as_bytes()).is_empty(), "{text}");
            assert!(stored_values(&text).is_empty(), "{text}");
            assert_eq!(hidden("a.yml", &text), [""; 0]);
        }
    }
}
