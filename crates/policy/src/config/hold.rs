//! The `[hold]` section of a config file.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HoldSection {
    pub mode: Option<Mode>,
    pub level: Option<Level>,
    pub commits: Option<Commits>,
    /// Variables, files and folders whose real values the agent may read.
    pub reveal: Vec<String>,
    /// The variables that a `[credentials]` section binds to a host. No file sets this by itself.
    #[serde(skip)]
    pub bound: Vec<String>,
    pub rule: Vec<UserRule>,
    /// The most items that a live run may bring a workspace's store to.
    pub max_items: Option<NonZeroU32>,
    /// The same for the size of their content.
    pub max_mib: Option<NonZeroU32>,
    /// For how long a run can be undone. With 0, no versions are kept.
    pub undo_days: Option<u16>,
    /// How much a workspace's runs may keep for undo together, before the oldest expire.
    pub undo_mib: Option<NonZeroU32>,
}

/// What becomes of commits and staged changes that have held content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Commits {
    /// They wait with it. This is the default.
    Hold,
    /// They reach the host's git at once, as suits a runner that is thrown away.
    Pass,
}

impl HoldSection {
    /// Lays a later config file over this one.
    pub fn merge(&mut self, over: Self) {
        self.mode = over.mode.or(self.mode);
        self.commits = over.commits.or(self.commits);
        self.level = over.level.or(self.level);
        self.max_items = over.max_items.or(self.max_items);
        self.max_mib = over.max_mib.or(self.max_mib);
        self.undo_days = over.undo_days.or(self.undo_days);
        self.undo_mib = over.undo_mib.or(self.undo_mib);
        self.reveal.extend(over.reveal);
        self.rule.extend(over.rule);
    }

    /// The settings that a project's file may make only once it is trusted.
    pub fn loosenings(&self) -> Vec<String> {
        let mode = (self.mode == Some(Mode::AtExit)).then(|| "hold.mode = \"at-exit\"".to_owned());
        let level =
            (self.level == Some(Level::Standard)).then(|| "hold.level = \"standard\"".to_owned());
        let commits =
            (self.commits == Some(Commits::Pass)).then(|| "hold.commits = \"pass\"".to_owned());
        let reveal = self.reveal.iter().map(|name| format!("hold.reveal {name}"));
        let rules = self.rule.iter().filter(|rule| rule.loosens());
        let rules = rules.map(|rule| format!("hold.rule: {} {}", rule.disposition, rule.path.0));
        let limits = [
            ("max_items", self.max_items),
            ("max_mib", self.max_mib),
            ("undo_mib", self.undo_mib),
        ];
        let limits = limits.map(|(key, limit)| (key, limit.map(NonZeroU32::get)));
        let limits = limits
            .into_iter()
            .chain([("undo_days", self.undo_days.map(u32::from))]);
        let limits = limits.filter_map(|(key, limit)| Some(format!("hold.{key} = {}", limit?)));
        mode.into_iter()
            .chain(level)
            .chain(commits)
            .chain(reveal)
            .chain(rules)
            .chain(limits)
            .collect()
    }

    /// This section without its [`loosenings`](Self::loosenings).
    pub fn tightening_only(&self) -> Self {
        Self {
            mode: self.mode.filter(|mode| *mode == Mode::Live),
            commits: self.commits.filter(|commits| *commits == Commits::Hold),
            level: self.level.filter(|level| *level == Level::Strict),
            rule: self
                .rule
                .iter()
                .filter(|rule| !rule.loosens())
                .cloned()
                .collect(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    Live,
    AtExit,
}

impl FromStr for Mode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "live" => Ok(Self::Live),
            "at-exit" => Ok(Self::AtExit),
            _ => Err("the hold mode is `live` or `at-exit`"),
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Live {
            "live"
        } else {
            "at-exit"
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    #[default]
    Standard,
    /// Holds what is otherwise flagged.
    Strict,
}

/// Ordered from the loosest to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Disposition {
    Pass,
    Flag,
    #[default]
    Hold,
    Hide,
}

impl fmt::Display for Disposition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Flag => "flag",
            Self::Hold => "hold",
            Self::Hide => "hide",
        })
    }
}

/// A `[[hold.rule]]`: a surface that the catalogue does not know, or another disposition for one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UserRule {
    path: UserPattern,
    pub consumer: String,
    pub trigger: Option<String>,
    #[serde(default)]
    pub disposition: Disposition,
}

impl UserRule {
    /// The pattern of the paths that the rule is about.
    pub fn pattern(&self) -> &str {
        &self.path.0
    }

    fn loosens(&self) -> bool {
        self.disposition < Disposition::Hold
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
struct UserPattern(String);

const MAX_CHOICES: usize = 24;
/// Each group of choices multiplies the patterns.
const MAX_COMBINATIONS: usize = 1024;

impl TryFrom<String> for UserPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        let body = text.trim_start_matches("**/").trim_end_matches("/**");
        if body.split('/').all(|name| matches!(name, "" | "."))
            || body.split('/').any(|name| name == "..")
        {
            Err(
                "a rule's path must name something inside the workspace, such as `deploy/*.sh`"
                    .into(),
            )
        } else if body.contains("**") {
            Err("`**` may only start or end a rule's path, as in `deploy/**`".into())
        } else if body.contains(['?', '[']) {
            Err("a rule's path takes `*` and `{a,b}`, but not `?` or `[...]`".into())
        } else if body.matches(',').count() > MAX_CHOICES {
            Err(format!(
                "a rule's path takes at most {MAX_CHOICES} commas; split it into several rules"
            ))
        } else if body
            .split('{')
            .map(|group| group.split(',').count())
            .product::<usize>()
            > MAX_COMBINATIONS
        {
            Err(format!(
                "a rule's choices make at most {MAX_COMBINATIONS} paths; use `*`, or several rules"
            ))
        } else {
            Ok(Self(text.to_owned()))
        }
    }
}
