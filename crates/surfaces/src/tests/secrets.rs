//! Stand-ins for hidden files.

use super::*;

#[test]
fn secret_values_read_as_placeholders_and_come_back() {
    let secret = anteroom_base::secret::random_hex::<16>();
    let real = format!(
        "\u{feff}PORT=80\r\nexport API_KEY='{secret}'\nDB=postgres://u:{secret}@h/d\n# OLD_TOKEN={secret}\n# DEBUG=1 # token={secret}\nBLOB=\"a\n{secret}\"\n{secret}\nSHOWN_KEY=x"
    );
    let (env, revealed) = (surface(".env"), ["SHOWN_KEY".to_owned()]);
    let masked = String::from_utf8(env.mask(real.as_bytes(), &revealed).unwrap()).unwrap();
    assert!(
        !masked.contains(&secret) && masked.contains("PORT=80") && masked.contains("SHOWN_KEY=x"),
        "{masked}"
    );

    let unmask = |edited: String| {
        env.unmask(edited.as_bytes(), real.as_bytes(), &revealed)
            .map(|bytes| String::from_utf8(bytes).unwrap())
    };
    assert_eq!(unmask(masked.replace("80", "81")), Ok(real.replace("PORT=80", "PORT=81")));
    assert_eq!(unmask(format!("API_KEY=\"{PLACEHOLDER}\"")), Ok(format!("API_KEY='{secret}'")));
    assert_eq!(unmask(format!("PUBLIC={PLACEHOLDER}")), Err(StrayPlaceholder));
    assert_eq!(env.mask(b"PORT=80\n", &[]), None);
}

#[test]
fn a_key_file_is_hidden_whole_and_a_certificate_is_not() {
    let pem = |label: &str| surface("a.pem").mask(format!("-----BEGIN {label}-----\nabc\n").as_bytes(), &[]);
    assert!(pem(&["PRIVATE", "KEY"].join(" ")).is_some() && pem("CERTIFICATE").is_none());
    assert!(surface("id_rsa").mask(b"abc", &[]).is_some());
}

#[test]
fn the_variables_of_a_file_are_listed_as_they_would_be_masked() {
    let text = "\u{feff}PORT=80\r\n# a note\r\nexport API_KEY=\"abc\"\r\nNAME='my app' # token=abc";
    let listed: Vec<_> = env_variables(text).map(|it| (it.name, it.value, it.is_masked)).collect();
    assert_eq!(listed, [("PORT", "80", false), ("API_KEY", "abc", true), ("NAME", "my app", true)]);
}

#[test]
fn a_users_rule_hides_all_of_a_file_that_has_a_judge() {
    for path in [".env", ".vscode/settings.json", "package.json"] {
        let rule = format!("[[rule]]\npath = '{path}'\nconsumer = 'me'\ndisposition = 'hide'");
        let masked = catalogue(&rule).hiding(path.as_ref(), &tree()).unwrap().mask(b"PORT=80", &[]).unwrap();
        assert!(!String::from_utf8(masked).unwrap().contains("PORT"), "{path}");
    }
}
