//! Finding the proxy's `user:password`, which is never in an argument.

use std::os::unix::ffi::OsStringExt;
use std::{env, fs};

use anteroom_base::{OnPath, Secret};
use anteroom_policy::network::{ProxyLogin, ProxyUrl};

use crate::Error;

const PROXY_VARIABLES: [&str; 3] = ["https_proxy", "http_proxy", "all_proxy"];

pub(super) fn read(source: Option<&ProxyLogin>, proxy: &ProxyUrl) -> Result<Option<Secret>, Error> {
    let (place, saved) = match source {
        Some(ProxyLogin::File(path)) => (
            path.display().to_string(),
            fs::read(path).on_path("read the proxy's login from", path)?,
        ),
        Some(ProxyLogin::Env(name)) => (
            name.clone(),
            env::var_os(name)
                .ok_or_else(|| Error::LoginUnset(name.clone()))?
                .into_vec(),
        ),
        None => return Ok(inherited(proxy)),
    };
    one_line(&Secret::new(saved))
        .map(Some)
        .ok_or(Error::LoginMalformed(place))
}

/// Returns the login in a proxy variable that names this proxy. A login that was meant for another
/// is never used.
fn inherited(proxy: &ProxyUrl) -> Option<Secret> {
    env::vars_os()
        .filter(|(name, _)| {
            PROXY_VARIABLES
                .iter()
                .any(|known| name.eq_ignore_ascii_case(known))
        })
        .filter_map(|(_, value)| ProxyUrl::from_variable(value.to_str()?).ok())
        .find_map(|(named, login)| login.filter(|_| named == *proxy))
}

fn one_line(saved: &Secret) -> Option<Secret> {
    let line = anteroom_base::without_bom(saved.expose()).trim_ascii();
    (line.contains(&b':') && !line.iter().any(u8::is_ascii_control)).then(|| Secret::new(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_reads_the_same_however_an_editor_saved_it() {
        let read = |saved: &str| one_line(&Secret::new(saved)).map(|login| login.expose().to_vec());
        for saved in ["me:a b", "me:a b\n", "\u{feff}me:a b \r\n\r\n"] {
            assert_eq!(read(saved).unwrap(), b"me:a b");
        }
        assert_eq!((read("word"), read("me:a\nyou:b")), (None, None));
    }
}
