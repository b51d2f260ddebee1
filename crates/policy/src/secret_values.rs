//! Whether a variable holds a secret.

use std::sync::LazyLock;

use regex::Regex;

/// A variable with such a name holds a secret, whatever its value looks like.
static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let anywhere = "KEY|TOKEN|SECRET|PASS|PWD|CREDENTIAL|PRIVATE|AUTH|DSN|SALT|PEPPER|COOKIE|SIGNATURE|WEBHOOK|MNEMONIC|CERT|CONNECTION_STRING";
    Regex::new(&format!("(?i-u){anywhere}|(^|_)(PW|PAT|PIN|SEED|SESSION)$")).expect("a valid pattern")
});

/// Whether a variable holds a secret, by its name or by the shape of its value.
pub fn is_secret(name: &str, value: &str) -> bool {
    let value = value.trim_matches(['"', '\'']);
    let is_switch = ["", "true", "false", "0", "1"].iter().any(|switch| value.eq_ignore_ascii_case(switch));
    !is_switch && (SECRET_NAME.is_match(name) || value.contains('\n') || looks_secret(value))
}

/// Whether some text has the shape of a secret.
pub fn looks_secret(text: &str) -> bool {
    static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)://[!-.0-~]*@|(key|token|secret|password|pwd|sig)[a-z_]*[=:]")
            .expect("a valid pattern")
    });
    let is_random = |word: &str| {
        let digits = word.bytes().filter(u8::is_ascii_digit).count();
        word.len() >= 24 || word.len() >= 12 && digits > 1 && digits < word.len()
    };
    CREDENTIAL.is_match(text) || text.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
}
