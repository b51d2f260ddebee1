//! Finding a credential where the person's tools keep it. No error quotes what was read.

use std::env;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anteroom_base::TrustedPrograms;
use anteroom_base::{Escaped, OnPath, Secret};
use anteroom_policy::credentials::Origin;
use anteroom_policy::environment::Format;
use anteroom_policy::network::Endpoint;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use tokio::process::Command;
use url::Url;

use super::Kind;
use crate::program;

pub(super) struct Lookup {
    pub origin: Origin,
    /// `None` for a wildcard.
    pub endpoint: Option<Endpoint>,
    /// Tells apart several entries for one host.
    pub path: Option<String>,
}

/// A value, and its kind where the place that it came from implies one.
pub(super) type Found = (Option<Kind>, Secret);

impl Lookup {
    pub async fn find(&self, programs: &TrustedPrograms) -> Result<Found, String> {
        match &self.origin {
            Origin::Given(value) => Ok((None, value.clone())),
            Origin::Variable(name) => Ok((None, variable(name)?)),
            Origin::File(path) => Ok((None, read(path).await?)),
            Origin::Command(words) => {
                let (program, arguments) = words.split_first().ok_or("its command is empty")?;
                let mut command = program::command(programs, program)
                    .map_err(|why| format!("its command failed: {why}"))?;
                Ok((None, printed_by(command.args(arguments), b"").await?))
            }
            Origin::Git => self.ask_git(programs).await,
            // The supervisor gives the value of a variable that it found at the launch.
            Origin::Dotenv(variable) => Err(format!(
                "{} had no hidden variable {} when the run began",
                Escaped::path(&variable.file),
                Escaped::new(&variable.name)
            )),
            Origin::SshAgent => Err("an SSH agent gives out no key".into()),
            Origin::Cargo(registry) => {
                let token = match variable(&Origin::cargo_variable(registry, "TOKEN")) {
                    Ok(token) => token,
                    Err(_) => cargo_token(&cargo_credentials(), registry).await?,
                };
                Ok((
                    Some(Kind::Header {
                        header: "authorization".into(),
                    }),
                    token,
                ))
            }
            Origin::Npmrc(path) => self.search(path, read(path).await?, Self::in_npmrc),
            Origin::Netrc(path) => self.search(path, read(path).await?, Self::in_netrc),
            Origin::UrlIn(path) => match Origin::variable_in(path) {
                Some(name) => self.search(path, variable(name)?, Self::in_urls),
                None => self.search(path, read(path).await?, Self::in_urls),
            },
        }
    }

    fn endpoint(&self) -> Result<&Endpoint, String> {
        self.endpoint
            .as_ref()
            .ok_or("its first host is a wildcard; put the exact host first".into())
    }

    fn search(
        &self,
        place: &Path,
        content: Secret,
        find: fn(&Self, &str) -> Option<Found>,
    ) -> Result<Found, String> {
        let missing = format!(
            "{} has no login for {}",
            Escaped::path(place),
            self.endpoint()?
        );
        find(self, text(place, &content)?).ok_or(missing)
    }

    /// Asks git's credential helpers. Git runs outside any repository, so only the person's own are
    /// used.
    async fn ask_git(&self, programs: &TrustedPrograms) -> Result<Found, String> {
        let host = self.endpoint()?.rule();
        let path = self.path.as_deref().unwrap_or_default();
        let mut git = program::command(programs, "git")
            .map_err(|why| format!("git could not be asked: {why}"))?;
        git.args(["credential", "fill"])
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_ASKPASS", "");
        let answer = printed_by(&mut git, format!("url=https://{host}{path}\n\n").as_bytes()).await;
        let answer =
            answer.map_err(|_| format!("git's credential helper has no login for {host}"))?;
        let answer = text("git's answer".as_ref(), &answer)?;
        let field = |key: &str| {
            answer
                .lines()
                .find_map(|line| line.strip_prefix(key))
                .unwrap_or_default()
        };
        Ok(basic(field("username="), field("password=")))
    }

    fn in_npmrc(&self, text: &str) -> Option<Found> {
        let settings = Format::Npmrc.parse(text.as_bytes()).ok()?;
        let setting = |scope: &str, key: &str| {
            let value = settings[format!("{scope}:{key}")].as_str()?;
            match value
                .strip_prefix("${")
                .and_then(|name| name.strip_suffix('}'))
            {
                Some(name) => env::var(name.trim_end_matches('?')).ok(),
                None => Some(value.to_owned()),
            }
        };
        let decoded = |value: String| String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok();
        let login = |scope: &str| {
            let token =
                setting(scope, "_authToken").map(|token| (Some(Kind::Bearer), Secret::new(token)));
            let pair = || {
                decoded(setting(scope, "_auth")?)?
                    .split_once(':')
                    .map(|(a, b)| basic(a, b))
            };
            let apart = || {
                Some(basic(
                    &setting(scope, "username")?,
                    &decoded(setting(scope, "_password")?)?,
                ))
            };
            token.or_else(pair).or_else(apart)
        };
        let scopes = settings
            .as_object()?
            .keys()
            .filter_map(|key| Some(key.rsplit_once(':')?.0));
        self.closest(
            scopes.filter_map(|scope| {
                Some((Url::parse(&format!("https:{scope}")).ok()?, login(scope)?))
            }),
        )
    }

    fn in_netrc(&self, text: &str) -> Option<Found> {
        let hosts = text.parse::<netrc::Netrc>().ok()?.hosts;
        let login = hosts.get(&self.endpoint.as_ref()?.host.bare())?;
        Some(basic(&login.login, &login.password))
    }

    fn in_urls(&self, text: &str) -> Option<Found> {
        let lines = text
            .lines()
            .filter(|line| !line.trim_start().starts_with(['#', ';']));
        let words =
            lines.flat_map(|line| line.split(|c: char| c.is_whitespace() || "\"'".contains(c)));
        let urls = words.filter_map(|word| Url::parse(&word[word.find("https://")?..]).ok());
        self.closest(
            urls.filter(|url| !url.username().is_empty() || url.password().is_some())
                .map(|url| {
                    let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
                    let login = basic(
                        &decoded(url.username()),
                        &decoded(url.password().unwrap_or_default()),
                    );
                    (url, login)
                }),
        )
    }

    /// Picks, of the entries for this host, the one whose path shares most with the binding's, and then
    /// the shortest.
    fn closest(&self, entries: impl Iterator<Item = (Url, Found)>) -> Option<Found> {
        let wanted = format!("{}/", self.path.as_deref().unwrap_or_default());
        let rank = |url: &Url| {
            let shared = url
                .path()
                .bytes()
                .zip(wanted.bytes())
                .take_while(|(a, b)| a == b)
                .count();
            (
                std::cmp::Reverse(shared),
                url.path().len(),
                url.path().to_owned(),
            )
        };
        let here = entries.filter(|(url, _)| Endpoint::of_url(url) == self.endpoint);
        here.min_by_key(|(url, _)| rank(url))
            .map(|(_, login)| login)
    }
}

/// Returns what a program prints. Its own messages are dropped, since they may hold the value.
pub(super) async fn printed_by(command: &mut Command, input: &[u8]) -> Result<Secret, String> {
    let output = program::run(command, input)
        .await
        .map_err(|why| format!("its command failed: {why}"))?;
    let printed = Secret::new(output.stdout);
    let failed = || {
        format!(
            "its command failed with {}; run that in a terminal to see why",
            output.status
        )
    };
    output
        .status
        .success()
        .then_some(printed)
        .ok_or_else(failed)
}

/// Makes a credential from a login. Some services take the token as the user, with no password or a
/// fixed one.
fn basic(user: &str, password: &str) -> Found {
    match password {
        "" | "x-oauth-basic" => (
            Some(Kind::Basic { user: None }),
            Secret::new(format!("{user}:{password}")),
        ),
        _ => (
            Some(Kind::Basic {
                user: Some(user.into()),
            }),
            Secret::new(password),
        ),
    }
}

fn cargo_credentials() -> PathBuf {
    let usual = || env::home_dir().unwrap_or_default().join(".cargo");
    let folder = env::var_os("CARGO_HOME").map_or_else(usual, PathBuf::from);
    Some(folder.join("credentials"))
        .filter(|old| old.exists())
        .unwrap_or(folder.join("credentials.toml"))
}

async fn cargo_token(file: &Path, registry: &str) -> Result<Secret, String> {
    let all = Format::Toml
        .parse(read(file).await?.expose())
        .unwrap_or_default();
    let table = if registry == "crates-io" {
        &all["registry"]
    } else {
        &all["registries"][registry]
    };
    let found = table["token"].as_str().map(Secret::new);
    found.ok_or_else(|| {
        format!(
            "{} has no token for {}",
            Escaped::path(file),
            Escaped::new(registry)
        )
    })
}

fn variable(name: &str) -> Result<Secret, String> {
    let value = env::var_os(name).map(|value| Secret::new(value.into_vec()));
    value.ok_or_else(|| "its variable is not set where the run was started".into())
}

async fn read(path: &Path) -> Result<Secret, String> {
    tokio::fs::read(path)
        .await
        .map(Secret::new)
        .on_path("read", path)
        .map_err(|error| error.to_string())
}

fn text<'a>(place: &Path, content: &'a Secret) -> Result<&'a str, String> {
    let bytes = anteroom_base::without_bom(content.expose());
    str::from_utf8(bytes).map_err(|_| format!("{} is not UTF-8", Escaped::path(place)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(
        find: fn(&Lookup, &str) -> Option<Found>,
        path: Option<&str>,
        text: &str,
    ) -> Option<String> {
        let endpoint = "a.test:443".parse().ok();
        let path = path.map(String::from);
        let lookup = Lookup {
            origin: Origin::Git,
            endpoint,
            path,
        };
        let windows = Secret::new(format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")));
        let (kind, value) = lookup.search("file".as_ref(), windows, find).ok()?;
        let user = if let Some(Kind::Basic { user: Some(user) }) = kind {
            user + " "
        } else {
            String::new()
        };
        Some(user + str::from_utf8(value.expose()).unwrap())
    }

    #[test]
    fn each_way_that_npm_keeps_a_login_is_read_for_its_own_host_and_path() {
        let two = "; mine\n//b.test/:_authToken=no\n//a.test/x/:_authToken=x\n//a.test/y/:_authToken = \"y=\"";
        for (text, path, login) in [
            (two, None, Some("x")),
            (two, Some("/y"), Some("y=")),
            ("//a.test/:_auth=bWU6d29yZA==", None, Some("me word")),
            (
                "//a.test/:username=me\n//a.test/:_password=d29yZA==",
                None,
                Some("me word"),
            ),
            (
                "//a.test/:_authToken=${CARGO_MANIFEST_DIR}",
                None,
                Some(&*env::var("CARGO_MANIFEST_DIR").unwrap()),
            ),
            (
                "//a.test:8443/:_authToken=no\n#//a.test/:_authToken=no",
                None,
                None,
            ),
        ] {
            assert_eq!(
                found(Lookup::in_npmrc, path, text).as_deref(),
                login,
                "{text}"
            );
        }
    }

    #[test]
    fn a_netrc_or_an_index_url_gives_the_login_of_its_own_host() {
        let netrc = "# mine\nmachine b.test login no password no\nmachine a.test\n login me\n password word";
        assert_eq!(found(Lookup::in_netrc, None, netrc).unwrap(), "me word");
        for (text, login) in [
            (
                "[global]\n# https://old:no@a.test/\nindex-url=https://me:w%40rd@a.test/simple",
                Some("me w@rd"),
            ),
            (
                "[[index]]\nurl = \"https://token@a.test/simple\"",
                Some("token:"),
            ),
            ("https://no:no@b.test/ https://a.test/simple", None),
        ] {
            assert_eq!(
                found(Lookup::in_urls, None, text).as_deref(),
                login,
                "{text}"
            );
        }
    }
}
