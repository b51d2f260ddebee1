//! Before a run: inherited proxy variables against the chosen route.
//!
//! They route nothing inside a run. A run stops for them all the same, because a person who has
//! one set expects it to be used, and a person who does not know of it should.

use std::io::Write;

use anteroom_policy::network::{ProxyUrl, Route, Routing};
use anteroom_routes::{Environment, Preflight, Variable};
use anteroom_sandbox::runs;
use anyhow::{Result, bail};

use crate::output::{STRONG, WARN};
use crate::prompt;

/// Whether the command line has `--proxy`, which is the person's answer given in advance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Given,
    Absent,
}

/// As [`check`], but on a terminal it asks, and the answer may choose the route.
pub fn settle(routing: &mut Routing, flag: Flag) -> Result<runs::Preflight> {
    let unapproved = Preflight::check(&Environment::current(), routing).unapproved;
    if flag == Flag::Given || unapproved.is_empty() || !prompt::is_interactive() {
        return check(routing, flag);
    }
    routing.choose(ask(&unapproved, routing)?);
    check(routing, Flag::Given)
}

/// Fails where a variable names a proxy that nobody approved. Returns the manifest's record.
pub fn check(routing: &Routing, flag: Flag) -> Result<runs::Preflight> {
    let Preflight { unapproved, approved, tls } = Preflight::check(&Environment::current(), routing);
    if flag == Flag::Absent && !unapproved.is_empty() {
        let mut remedies = vec![match routing.proxy() {
            Some(proxy) => format!("`--proxy {proxy}` keeps to the approved proxy"),
            None => "`--proxy none` goes direct".to_owned(),
        }];
        remedies.extend(usable(&unapproved).iter().map(|proxy| format!("`--proxy {proxy}` uses that proxy")));
        remedies.push("`anteroom proxy audit` shows where a variable comes from".to_owned());
        bail!("{}\n{}.", describe(&unapproved, routing), remedies.join(";\n"));
    }
    if !tls.is_empty() {
        let names = names(&tls).join(", ");
        writeln!(anstream::stderr(), "{WARN}anteroom:{WARN:#} note: TLS trust is changed by {names}")?;
    }
    Ok(runs::Preflight {
        checked: true,
        route: routing.proxy().map_or("direct".to_owned(), ProxyUrl::to_string),
        proxy_variables: [names(&approved), names(&unapproved)].concat(),
        ca_variables: names(&tls),
    })
}

/// The names of the variables that stop a run.
pub fn unapproved(routing: &Routing) -> Vec<String> {
    names(&Preflight::check(&Environment::current(), routing).unapproved)
}

fn ask(unapproved: &[Variable], routing: &Routing) -> Result<Route> {
    let mut choices = vec![routing.route.clone().unwrap_or(Route::Direct)];
    // A route from a config file may be the machine's ceiling, which no answer may pass.
    if routing.route.is_none() {
        choices.extend(usable(unapproved).into_iter().map(Route::Proxy));
    }
    let mut terminal = anstream::stderr();
    writeln!(terminal, "{WARN}anteroom:{WARN:#} {}", describe(unapproved, routing))?;
    for (number, route) in (1..).zip(&choices) {
        match route {
            Route::Direct => writeln!(terminal, "  {STRONG}{number}{STRONG:#}  go direct")?,
            Route::Proxy(proxy) => writeln!(terminal, "  {STRONG}{number}{STRONG:#}  go through {proxy}")?,
        }
    }
    let answer =
        prompt::ask("Which route should this run take? (a number; Enter stops)")?.unwrap_or_default();
    match (1..).zip(choices).find(|(number, _)| answer.parse() == Ok(*number)) {
        Some((_, route)) => Ok(route),
        None => bail!(
            "no route was chosen, so nothing started; `--proxy none` or `--proxy URL` answers in advance"
        ),
    }
}

fn describe(unapproved: &[Variable], routing: &Routing) -> String {
    let approved = routing.proxy().map_or("direct".to_owned(), ProxyUrl::to_string);
    let lines = unapproved.iter().map(|Variable { name, value }| format!("\n  {name} is {value}"));
    format!(
        "the environment names a proxy that is not the approved route ({approved}):{}",
        String::from_iter(lines)
    )
}

/// The proxies among `variables` that a run could go through, once each.
fn usable(variables: &[Variable]) -> Vec<ProxyUrl> {
    let mut proxies = Vec::new();
    for proxy in variables.iter().filter_map(|variable| variable.value.endpoint()?.to_string().parse().ok()) {
        if !proxies.contains(&proxy) {
            proxies.push(proxy);
        }
    }
    proxies
}

fn names(variables: &[Variable]) -> Vec<String> {
    variables.iter().map(|variable| variable.name.clone()).collect()
}
