//! The places in a text where a secret is given: after a name, and in a URL's login.

use crate::Naming;
use crate::words::SCHEMES;

const PADDING: [char; 4] = [' ', '\t', '"', '\''];

/// Returns each name of at least the degree `least` with the value after it, as in `token=…`,
/// `"password": "…"` and `Authorization: Bearer …`.
pub fn named_values(text: &str, least: Naming) -> impl Iterator<Item = (&str, &str)> {
    text.match_indices([':', '='])
        .filter_map(move |(at, separator)| {
            let before = text[..at].trim_end_matches(PADDING);
            let name = before
                .rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c))
                .next()?;
            // A colon also follows the host in a URL, and a heading in prose.
            let is_host = before[..before.len() - name.len()].ends_with("://");
            let least = if separator == ":" {
                least.max(Naming::Mentions)
            } else {
                least
            };
            if is_host || Naming::of(name) < least {
                return None;
            }
            let after = without_scheme(text[at + 1..].trim_start_matches(PADDING));
            Some((
                name,
                after
                    .split(|c: char| c.is_whitespace() || "\"'&;,".contains(c))
                    .next()?,
            ))
        })
}

/// Returns a header's value without the scheme, such as `Bearer`, that stands before the credential.
pub fn without_scheme(value: &str) -> &str {
    match value.split_once(' ') {
        Some((first, rest))
            if SCHEMES
                .iter()
                .any(|scheme| first.eq_ignore_ascii_case(scheme)) =>
        {
            rest.trim()
        }
        _ => value,
    }
}

/// Returns true if any URL in `text` has a user or a password before its host.
pub fn has_user_info(text: &str) -> bool {
    let mut authorities = text
        .split("://")
        .skip(1)
        .filter_map(|rest| rest.split(['/', ' ']).next());
    authorities.any(|authority| authority.contains('@'))
}

/// Returns the user and the password of the first URL in `text`. A long user with no password is a
/// token, and is returned as the password.
pub fn url_login(text: &str) -> Option<(&str, &str)> {
    let authority = text
        .split_once("://")?
        .1
        .split(['/', '?', '#', ' ', '\n'])
        .next()?;
    let (login, _) = authority.rsplit_once('@')?;
    login
        .split_once(':')
        .or_else(|| (login.len() >= 16).then_some(("", login)))
}
