//! Private keys that real tools made, as real tools print them.

use std::process::Command;

use anteroom_secrets::{find, redact};

use crate::{found, generated};

/// Runs a script in a fresh folder, and returns what it prints.
fn sh(script: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new("bash")
        .args(["-ec", script])
        .current_dir(&folder)
        .env("HOME", folder.path())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{script}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn essences(text: &str) -> Vec<Vec<u8>> {
    find(text.as_bytes())
        .into_iter()
        .map(|token| token.essence.into_owned())
        .collect()
}

#[test]
fn a_key_is_found_whole_and_once_however_it_is_printed() {
    let makers = [
        "openssl genpkey -algorithm RSA",
        "openssl genpkey -algorithm ed25519",
        "openssl ecparam -genkey -name prime256v1 -noout",
        "openssl genpkey -algorithm ed25519 -aes128 -pass pass:test",
        "ssh-keygen -q -t ed25519 -N '' -f key; cat key",
    ];
    let printers = [
        "cat key",
        "cat -n key",
        "grep -Hn '' $PWD/key",
        "sed 's/^/-/' key",
        "sed 's/^/+/' key",
        "sed 's/^/    /; s/$/\\r/' key",
        "xargs < key",
        "jq -Rs . key | sed 's,/,\\\\/,g'",
        "cat -n key | jq -Rs . | jq -Rs .",
        "awk '{ printf \"%6d→%s\\n\", NR, $0 }' key | jq -aRs '{content: .}'",
        "jq -R . key | jq -cs .",
        "grep -v BEGIN key",
    ];
    for maker in makers {
        let key = sh(maker);
        let body = key
            .lines()
            .filter(|line| !line.starts_with('-'))
            .flat_map(str::bytes);
        let body: Vec<_> = body.filter(u8::is_ascii_alphanumeric).collect();
        // Without its first line, an encrypted key has nothing to be known by.
        for printer in &printers[..printers.len() - usize::from(key.contains("ENCRYPTED"))] {
            let printed = sh(&format!("printf %s '{key}' > key; {printer}"));
            assert!(essences(&printed) == [body.clone()], "{maker} | {printer}");
        }
    }
}

#[test]
fn a_key_that_is_cut_short_is_redacted_to_where_it_stops() {
    let key = sh("openssl genpkey -algorithm RSA");
    let start = key[..28 + 65 * 3 + 30].replace('\n', "\\n");
    let record = format!(r#"{{"text":"{start}","signature":"{}"}}"#, generated(64));
    let expected = record.replace(&start[29..], "[redacted:private-key]");
    assert_eq!(
        String::from_utf8_lossy(&redact(record.as_bytes())),
        expected
    );
}

#[test]
fn keys_of_openpgp_putty_and_ssh2_are_found_without_their_headers() {
    let body = sh("head -c 300 /dev/urandom | base64 -w 64");
    let body = body.trim_end();
    let secret = "PRIVATE";
    let files = [
        (
            "pgp-private-key",
            format!(
                "-----BEGIN PGP {secret} KEY BLOCK-----\nComment: mine\n\n{body}\n=abcd\n-----END"
            ),
        ),
        (
            "ssh2-private-key",
            format!(
                "---- BEGIN SSH2 ENCRYPTED {secret} KEY ----\nComment: \"a\"\n{body}\n---- END"
            ),
        ),
        (
            "putty-private-key",
            format!(
                "Public-Lines: 1\n{}\nPrivate-Lines: 7\n{body}\nPrivate-MAC: 00",
                generated(64)
            ),
        ),
    ];
    for (format, text) in files {
        assert_eq!(found(&text), [(format, body)]);
    }
}

#[test]
fn a_public_key_and_a_first_line_in_code_are_not_found() {
    let public = sh("openssl genpkey -algorithm RSA | openssl pkey -pubout");
    let code = format!(
        "if (text.startsWith('-----BEGIN {} KEY-----')) parseTheUnencryptedPrivateKeyFromItsArmouredText()",
        "PRIVATE"
    );
    assert_eq!(found(&(code + &public)), []);
}
