//! What each installed agent has outside a run in this project, and would lack inside one.

use anteroom_base::Escaped;
use anteroom_policy::agents;
use anteroom_policy::config::Config;
use anteroom_run::place::Place;
use anteroom_run::{Inputs, Lack};

use super::Check;

const NAME: &str = "inside";

/// Plans a run of each installed agent. What several of them lack is listed once.
pub(super) fn lacks(place: &Place, config: &Config) -> Vec<Check> {
    let mut checks = Vec::new();
    if place.check_workspace().is_err() {
        return checks;
    }
    let programs = place.programs();
    let mut found: Vec<(Lack, Vec<String>)> = Vec::new();
    for agent in agents::all(&config.agents) {
        let mut installed = agent.profile.programs.iter();
        let Some(program) = installed.find(|program| programs.find(program).is_some()) else {
            continue;
        };
        let name = Escaped::new(&agent.name).to_string();
        // A config that cannot be read has a check of its own.
        let Ok(inputs) = Inputs::here(vec![program.into()], Default::default()) else {
            continue;
        };
        match anteroom_run::plan(inputs) {
            Ok(plan) => {
                for lack in plan.lacks() {
                    match found.iter_mut().find(|(known, _)| *known == lack) {
                        Some((_, names)) => names.push(name.clone()),
                        None => found.push((lack, vec![name.clone()])),
                    }
                }
            }
            Err(error) => {
                let detail = format!("a run of {name} would not start");
                checks.push(Check::problem(NAME, detail, format!("{error:#}")));
            }
        }
    }
    for (Lack { what, fix }, names) in found {
        let detail = format!("{} would lack {what}", names.join(" and "));
        checks.push(Check::note(NAME, detail, &fix));
    }
    checks
}
