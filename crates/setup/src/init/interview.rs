//! The offers that `init` makes, and the settings of those that the person takes.

use std::io;
use std::process::Stdio;

use anteroom_policy::config::Config;
use anteroom_policy::environment::Inherited;
use anteroom_run::config;
use anteroom_run::place::Place;
use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::Person;
use super::edit::{File, Setting};

pub struct Interview<'a> {
    pub place: &'a Place,
    /// As it was before this `init`.
    pub config: Config,
    pub inherited: Inherited,
    /// Whether the person has no config file yet.
    pub is_first: bool,
    pub offers: Vec<Offer>,
    pub settings: Vec<Setting>,
    pub notes: Vec<String>,
    /// Whether this is a project, and one whose file can be added to and then trusted.
    pub has_project: bool,
    yes: bool,
    person: &'a dyn Person,
}

#[derive(Serialize)]
pub struct Offer {
    /// Escaped, and worded to follow "Let agents".
    pub what: String,
    pub accepted: bool,
    /// What accepts it with no terminal.
    pub flag: String,
}

impl<'a> Interview<'a> {
    pub fn begin(place: &'a Place, yes: bool, person: &'a dyn Person) -> Result<Self> {
        let loaded = config::load_with(place, Default::default())?;
        let unread = "nothing is offered for this project until you have read its anteroom.toml and run \
                      `anteroom trust`";
        Ok(Self {
            has_project: place.check_workspace().is_ok() && loaded.untrusted.is_empty(),
            notes: Vec::from_iter((!loaded.untrusted.is_empty()).then(|| unread.to_owned())),
            is_first: config::user_file(&place.dirs).symlink_metadata().is_err(),
            config: loaded.config,
            inherited: config::inherited(),
            offers: Vec::new(),
            settings: Vec::new(),
            place,
            yes,
            person,
        })
    }

    /// Makes an offer that `--yes` accepts. Returns true if it is accepted.
    pub fn offer(&mut self, what: String) -> io::Result<bool> {
        self.offer_by(what, "--yes".into(), self.yes)
    }

    /// Makes an offer that only its own flag accepts. Under `--yes` it is not asked.
    pub fn offer_by(&mut self, what: String, flag: String, is_given: bool) -> io::Result<bool> {
        let accepted =
            is_given || !self.yes && self.person.confirm(&format!("Let agents {what}?"))?;
        self.offers.push(Offer {
            what,
            accepted,
            flag,
        });
        Ok(accepted)
    }

    /// Returns the person's own words, or `None` where there are none or nobody is to be asked.
    pub fn ask(&self, question: &str) -> io::Result<Option<String>> {
        if self.yes {
            Ok(None)
        } else {
            self.person.ask(question)
        }
    }

    /// Adds each key of `values` to the table at `at`.
    pub fn set(&mut self, file: File, at: &[&str], values: Value) {
        self.settings.push(Setting {
            file,
            at: at.iter().map(ToString::to_string).collect(),
            values,
        });
    }
}

/// Returns what one of the person's programs prints, if it succeeds. It runs in `/`, where no
/// project's settings can name another program.
pub fn answer_of(place: &Place, program: &str, arguments: &[&str]) -> Option<String> {
    let mut command = place.programs().command(program).ok()?;
    command.args(arguments);
    // A manager that is only a shim must not download itself in order to answer.
    command
        .env("COREPACK_ENABLE_NETWORK", "0")
        .env("COLUMNS", "1000");
    let output = command
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .output()
        .ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
