//! Before a run: inherited proxy variables against the chosen route.
//!
//! They route nothing inside a run. A run stops for them all the same, because a person who has
//! one set expects it to be used, and a person who does not know of it should.

use anteroom_policy::network::{ProxyUrl, Route, Routing};
use anteroom_routes::{Preflight, Variable};
use anteroom_sandbox::runs;
use anyhow::{Result, bail};

use crate::{Inputs, Plan};

/// What the person said about proxy variables that differ from the approved route.
#[derive(Clone, Debug)]
pub enum RouteAnswer {
    /// Nobody was asked, so such a variable stops the run.
    Unasked,
    /// `--proxy` was given, and the config already has its route.
    InAdvance,
    /// The person took one of [`RouteQuestion::choices`].
    Chosen(Route),
    /// The person took none of them.
    Declined,
}

/// A choice of route to put to the person.
pub struct RouteQuestion {
    /// Names the variables, and the route from which they differ.
    pub cause: String,
    pub choices: Vec<Route>,
}

impl Inputs {
    /// Returns the question that would settle the preflight, or `None` if it passes as it is.
    pub fn route_question(&self) -> Option<RouteQuestion> {
        let routing = &self.config.network.routing;
        let unapproved = Preflight::check(&self.environment, routing).unapproved;
        if unapproved.is_empty() || !matches!(self.route, RouteAnswer::Unasked) {
            return None;
        }
        let mut choices = vec![routing.route.clone().unwrap_or(Route::Direct)];
        // A route from a config file may be the machine's ceiling, which no answer may pass.
        if routing.route.is_none() {
            choices.extend(usable(&unapproved).into_iter().map(Route::Proxy));
        }
        Some(RouteQuestion {
            cause: describe(&unapproved, routing),
            choices,
        })
    }
}

impl Plan {
    /// Fails if a variable names a proxy that nobody approved. Returns the record for the manifest.
    pub fn preflight(&self) -> Result<runs::Preflight> {
        let routing = &self.config.network.routing;
        let Preflight {
            unapproved,
            approved,
            tls,
        } = &self.proxy_variables;
        match self.route_answer {
            RouteAnswer::Declined => bail!(
                "no route was chosen, so nothing started; `--proxy none` or `--proxy URL` answers in advance"
            ),
            RouteAnswer::Unasked if !unapproved.is_empty() => {
                bail!(
                    "{}\n{}.",
                    describe(unapproved, routing),
                    remedies(unapproved, routing).join(";\n")
                )
            }
            _ => Ok(runs::Preflight {
                checked: true,
                route: routing
                    .proxy()
                    .map_or("direct".to_owned(), ProxyUrl::to_string),
                proxy_variables: [names(approved), names(unapproved)].concat(),
                ca_variables: names(tls),
            }),
        }
    }
}

fn remedies(unapproved: &[Variable], routing: &Routing) -> Vec<String> {
    let mut remedies = vec![match routing.proxy() {
        Some(proxy) => format!("`--proxy {proxy}` keeps to the approved proxy"),
        None => "`--proxy none` goes direct".to_owned(),
    }];
    remedies.extend(
        usable(unapproved)
            .iter()
            .map(|proxy| format!("`--proxy {proxy}` uses that proxy")),
    );
    remedies.push("`anteroom proxy audit` shows where a variable comes from".to_owned());
    remedies
}

fn describe(unapproved: &[Variable], routing: &Routing) -> String {
    let approved = routing
        .proxy()
        .map_or("direct".to_owned(), ProxyUrl::to_string);
    let lines = unapproved
        .iter()
        .map(|Variable { name, value }| format!("\n  {name} is {value}"));
    format!(
        "the environment names a proxy that is not the approved route ({approved}):{}",
        String::from_iter(lines)
    )
}

/// Returns the proxies among `variables` that a run could go through, once each.
fn usable(variables: &[Variable]) -> Vec<ProxyUrl> {
    let mut proxies = Vec::new();
    for proxy in variables
        .iter()
        .filter_map(|variable| variable.value.endpoint()?.to_string().parse().ok())
    {
        if !proxies.contains(&proxy) {
            proxies.push(proxy);
        }
    }
    proxies
}

pub(crate) fn names(variables: &[Variable]) -> Vec<String> {
    variables
        .iter()
        .map(|variable| variable.name.clone())
        .collect()
}
