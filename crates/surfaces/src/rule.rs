//! One row of the catalogue, and a path that matched it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anteroom_base::Escaped;
use anteroom_policy::config::Disposition;
use serde::{Deserialize, Serialize};

use super::Judge;
use super::pattern::Patterns;

/// A path that the host acts on, with the rule that says so.
#[derive(Clone, Debug)]
pub struct Surface {
    pub rule: Arc<Rule>,
    /// The rule's own, or `Hold` where the strict level raises a flag.
    pub disposition: Disposition,
    /// The folder in which the rule's pattern starts: `a` for `a/.vscode/tasks.json`.
    pub base: PathBuf,
    /// The folder that counts as one item, for a path in an environment or in build output.
    pub unit: Option<PathBuf>,
    /// False where the strict level or a user's rule holds what the judge would pass.
    pub(super) by_key: bool,
    /// A user's rule hides a file that a built-in one knows the parts of.
    pub(super) hidden_whole: bool,
}

impl Surface {
    /// Returns a surface that no pattern names, such as a script that a hook runs.
    pub fn named(
        consumer: String,
        trigger: String,
        follow: Option<Follow>,
        judge: Option<&str>,
    ) -> Self {
        let rule = Rule {
            consumer,
            trigger,
            follow,
            judge: judge.map(str::to_owned),
            ..Rule::default()
        };
        Self {
            rule: Arc::new(rule),
            disposition: Disposition::Hold,
            base: PathBuf::new(),
            unit: None,
            by_key: true,
            hidden_whole: false,
        }
    }

    /// Returns the surface of a step that is held because it would turn the file `armed` into one.
    pub fn arming(armed: &Path) -> Self {
        let armed = Escaped::path(armed);
        let trigger =
            format!("any git command there; it makes a git directory, and so arms {armed}");
        Self::named("git".into(), trigger, None, None)
    }

    /// Returns the surface of a file that nothing runs, but that has hidden values which a write could lose.
    pub fn with_hidden_values() -> Self {
        let consumer = "whatever uses its hidden values".into();
        Self::named(consumer, "their next use".into(), None, None)
    }

    /// Returns true if a write goes to the store first.
    pub fn is_held(&self) -> bool {
        self.disposition >= Disposition::Hold
    }

    /// Returns true if the receipt names a change that reached the host.
    pub fn is_flagged(&self) -> bool {
        self.disposition == Disposition::Flag || self.judge().is_some_and(Judge::flags)
    }

    /// Returns the folder that is held as one item, if this path lies in one.
    pub fn environment(&self) -> Option<&PathBuf> {
        self.unit.as_ref().filter(|_| self.is_held())
    }

    /// Returns what tells inert keys from the rest. Without one, any change is held whole.
    pub fn judge(&self) -> Option<&'static Judge> {
        self.rule.judge().filter(|_| self.by_key)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Who would run the file.
    pub consumer: String,
    /// When they would.
    pub trigger: String,
    pub tier: Tier,
    pub unit: Option<Unit>,
    pub follow: Option<Follow>,
    pub(super) paths: Vec<String>,
    #[serde(default)]
    pub(super) except: Patterns,
    pub(super) within: Option<Shape>,
    #[serde(default)]
    pub(super) beside: Vec<String>,
    pub(super) disposition: Option<Disposition>,
    pub(super) judge: Option<String>,
    /// No user rule loosens it.
    #[serde(default)]
    pub(super) fixed: bool,
    #[serde(skip)]
    pub(super) from_user: bool,
}

impl Rule {
    pub(super) fn disposition(&self) -> Disposition {
        self.disposition
            .unwrap_or(if self.tier == Tier::Deliberate {
                Disposition::Flag
            } else {
                Disposition::Hold
            })
    }

    pub fn is_within_git_dir(&self) -> bool {
        self.within == Some(Shape::GitDir)
    }

    /// Returns true if the rule is about whole folders, and not just some names in them.
    pub fn covers_folders(&self) -> bool {
        self.paths.iter().any(|path| path.contains('/'))
    }

    pub fn judge(&self) -> Option<&'static Judge> {
        self.judge.as_deref().and_then(Judge::named)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tier {
    /// Runs with no deliberate act, or with more privilege than the agent.
    #[default]
    #[serde(rename = "1")]
    Automatic,
    /// Runs on a deliberate build, install or test.
    #[serde(rename = "2")]
    Deliberate,
    /// As `Deliberate`, but rarely edited and so cheap to hold.
    #[serde(rename = "2*")]
    RarelyEdited,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Environment,
    Output,
}

/// How much of what a surface names is a surface too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Follow {
    Scripts,
    /// Scripts, package scripts and task files.
    Commands,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Shape {
    GitDir,
    Venv,
}
