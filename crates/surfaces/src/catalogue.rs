//! From a path to the rule that governs it.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anteroom_data::built_in;
use anteroom_policy::config::{Disposition, HoldSection, Level, UserRule};
use serde::Deserialize;

use super::lookup::Lookup;
use super::pattern::{PathPattern, PathPatterns, fold};
use super::rule::Shape;
use super::{Follow, Rule, Surface, Tree, Unit, is_git_dir, is_venv};

/// The built-in rules, which are read on first use, and the person's own.
#[derive(Debug)]
pub struct Catalogue {
    user: Rules,
    has_user_rules: bool,
    level: Level,
    reveal: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    /// A link also stands for everything that can be reached through it.
    Link,
    /// A folder is a surface only as part of an environment or of build output.
    Folder,
}

impl Catalogue {
    pub fn new(section: &HoldSection) -> Self {
        Self {
            user: Rules::new(section.rule.iter().map(Rule::from)),
            has_user_rules: !section.rule.is_empty(),
            level: section.level.unwrap_or_default(),
            reveal: section.reveal.clone(),
        }
    }

    /// Returns the strictest rule for a path relative to the workspace's root, or `None` for an
    /// ordinary path. `tree` is asked only when a pattern has matched.
    pub fn classify(&self, path: &Path, kind: Kind, tree: &dyn Tree) -> Option<Surface> {
        self.classify_at(self.level, path, kind, tree)
    }

    fn classify_at(
        &self,
        level: Level,
        path: &Path,
        kind: Kind,
        tree: &dyn Tree,
    ) -> Option<Surface> {
        let names: Vec<_> = path.iter().map(fold).collect();
        let query = Query {
            path,
            names: &names,
            kind,
            tree,
        };
        let (mut built_in, user) = (BUILT_IN.matches(&query), self.user.matches(&query));
        if !user.is_empty() && user.iter().all(|surface| !surface.is_held()) {
            built_in.retain(|surface| surface.rule.fixed);
        }
        let strictest = |all: Vec<Surface>| {
            all.into_iter()
                .map(|surface| at_level(level, surface))
                .min_by_key(|it| Reverse(strictness(it)))
        };
        match (strictest(user), strictest(built_in)) {
            // The built-in rule stays, since only it can read what the file names.
            (Some(user), Some(known))
                if user.is_held() && known.is_held() && known.names_others() =>
            {
                let hidden_whole = user.disposition == Disposition::Hide;
                let disposition = user.disposition.max(known.disposition);
                Some(Surface {
                    disposition,
                    by_key: false,
                    hidden_whole,
                    ..known
                })
            }
            (user, known) => user
                .into_iter()
                .chain(known)
                .min_by_key(|it| Reverse(strictness(it))),
        }
    }

    /// Returns the rule that hides this file's secrets, if one does. Most names are ruled out
    /// without `tree`.
    pub fn hiding(&self, path: &Path, tree: &dyn Tree) -> Option<Surface> {
        // The view asks for each request. A launch asks only about the root, and so reads no rule.
        let names = path
            .as_os_str()
            .as_bytes()
            .split(|&byte| byte == b'/')
            .filter(|name| !name.is_empty());
        names
            .map(|name| fold(OsStr::from_bytes(name)))
            .find(|name| {
                [&*BUILT_IN, &self.user]
                    .iter()
                    .any(|rules| rules.hiding.candidates(name).next().is_some())
            })?;
        let names: Vec<_> = path.iter().map(fold).collect();
        let query = Query {
            path,
            names: &names,
            kind: Kind::File,
            tree,
        };
        let hides = |rules: &Rules| {
            names.iter().enumerate().any(|(start, name)| {
                rules
                    .hiding
                    .candidates(name)
                    .any(|at| query.fits(rules.patterns.get(at), start))
            })
        };
        // Nothing in an environment is hidden, and at the strict level build output would count as one.
        let classify = || self.classify_at(Level::Standard, path, Kind::File, tree);
        let surface = (hides(&BUILT_IN) || hides(&self.user)).then(classify);
        surface
            .flatten()
            .filter(|surface| surface.disposition == Disposition::Hide)
    }

    /// Returns true if a rule of the person's lets a file pass that would be hidden by its name.
    pub fn is_shown_by_user(&self, path: &Path, tree: &dyn Tree) -> bool {
        let is_loosened = |it: Surface| it.rule.from_user && !it.is_held();
        self.has_user_rules
            && self
                .classify(path, Kind::File, tree)
                .is_some_and(is_loosened)
            && Self::new(&HoldSection::default())
                .hiding(path, tree)
                .is_some()
    }

    /// Returns the `.env` variables whose real values the agent may read.
    pub fn revealed(&self) -> &[String] {
        &self.reveal
    }
}

fn at_level(level: Level, mut surface: Surface) -> Surface {
    // `git init` writes flagged files, and a repository without them is not the same repository.
    let exempt = surface.rule.from_user || surface.rule.within == Some(Shape::GitDir);
    if level == Level::Strict && !exempt && surface.is_flagged() {
        surface.disposition = surface.disposition.max(Disposition::Hold);
        surface.by_key = false;
    }
    surface
}

/// Ranks the rules that match one path. The outermost environment swallows all below it; after
/// that, a whole file beats a judged one.
fn strictness(surface: &Surface) -> impl Ord + use<> {
    let environment = surface
        .environment()
        .map(|root| Reverse(root.iter().count()));
    (
        environment,
        surface.disposition,
        surface.rule.judge.is_none() || !surface.by_key,
        surface.unit.is_some(),
    )
}

static BUILT_IN: LazyLock<Rules> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        rule: Vec<Rule>,
    }
    let file: File = built_in!("data/catalogue.toml");
    Rules::new(file.rule.into_iter())
});

#[cfg(test)]
pub(super) fn built_in_rules() -> impl Iterator<Item = &'static Rule> {
    BUILT_IN.rules.iter().map(|(_, rule)| &**rule)
}

/// Rules, with their patterns indexed by first name.
#[derive(Debug, Default)]
struct Rules {
    patterns: PathPatterns,
    /// Each with the numbers of its patterns, in order.
    rules: Vec<(Range<usize>, Arc<Rule>)>,
    all: Lookup,
    hiding: Lookup,
}

impl Rules {
    fn new(rules: impl Iterator<Item = Rule>) -> Self {
        let mut patterns = PathPatterns::default();
        let number = |rule: Rule| {
            let first = patterns.count();
            rule.paths.iter().for_each(|path| patterns.add(path));
            (first..patterns.count(), Arc::new(rule))
        };
        let rules: Vec<_> = rules.map(number).collect();
        let lookup = |least: Disposition| {
            let wanted = rules.iter().filter(|(_, rule)| rule.disposition() >= least);
            let numbers = wanted.flat_map(|(numbers, _)| numbers.clone());
            numbers
                .filter_map(|at| Some((at, patterns.get(at).first_name()?)))
                .collect()
        };
        Self {
            all: lookup(Disposition::Pass),
            hiding: lookup(Disposition::Hide),
            patterns,
            rules,
        }
    }

    fn matches(&self, query: &Query<'_>) -> Vec<Surface> {
        let mut found = Vec::new();
        for (start, name) in query.names.iter().enumerate() {
            for at in self.all.candidates(name) {
                let pattern = self.patterns.get(at);
                if query.fits(pattern, start) {
                    let (_, rule) =
                        &self.rules[self.rules.partition_point(|(numbers, _)| numbers.end <= at)];
                    found.extend(query.surface(pattern, rule, start));
                }
            }
        }
        found
    }
}

struct Query<'a> {
    path: &'a Path,
    names: &'a [Cow<'a, str>],
    kind: Kind,
    tree: &'a dyn Tree,
}

impl Query<'_> {
    fn fits(&self, pattern: PathPattern<'_>, start: usize) -> bool {
        let rest = &self.names[start..];
        let long_enough = match rest.len().cmp(&pattern.length) {
            std::cmp::Ordering::Less => self.kind == Kind::Link,
            std::cmp::Ordering::Equal => true,
            std::cmp::Ordering::Greater => pattern.with_contents,
        };
        long_enough && (start == 0 || !pattern.at_root) && pattern.agrees_with(rest)
    }

    fn surface(&self, pattern: PathPattern<'_>, rule: &Arc<Rule>, start: usize) -> Option<Surface> {
        let prefix = |length| self.path.iter().take(length).collect::<PathBuf>();
        let (base, end) = (prefix(start), start + pattern.length);
        let applies = match rule.within {
            Some(Shape::GitDir) => is_git_dir(self.tree, &base),
            Some(Shape::Venv) => is_venv(self.tree, &base),
            None => !self.is_among_git_names(start),
        };
        let is_beside = rule.beside.is_empty()
            || rule
                .beside
                .iter()
                .any(|name| self.tree.has(&base.join(name)));
        let excepted = self.kind != Kind::Folder && rule.except.matches(self.names.last()?);
        if !applies || !is_beside || excepted {
            return None;
        }
        let unit = match (rule.unit, rule.within) {
            (Some(Unit::Environment), Some(Shape::Venv)) => Some(base.clone()),
            // A file or link with the folder's name is only itself.
            (Some(_), _) if end < self.names.len() || self.kind == Kind::Folder => {
                Some(prefix(end))
            }
            _ => None,
        };
        if self.kind == Kind::Folder && unit.is_none() {
            return None;
        }
        // A link on the way to a secret shows nothing that is not hidden where it really lies.
        let on_the_way = end > self.names.len();
        let disposition = if on_the_way {
            rule.disposition().min(Disposition::Hold)
        } else {
            rule.disposition()
        };
        Some(Surface {
            rule: rule.clone(),
            disposition,
            base,
            unit,
            by_key: true,
            hidden_whole: false,
        })
    }

    /// Returns true if the name at `start` is that of a ref, a worktree or a submodule, and not a
    /// file's. A branch may be called `Makefile` or `fix/package.json`, but no part of its name
    /// starts with a dot.
    fn is_among_git_names(&self, start: usize) -> bool {
        let before = &self.names[..start];
        self.names[start] != ".git"
            && before
                .iter()
                .rposition(|name| name == ".git")
                .is_some_and(|git| {
                    before[git..].iter().any(|name| name == "refs")
                        && !self.names[start].starts_with('.')
                        || before.len() == git + 2
                            && matches!(before[git + 1].as_ref(), "worktrees" | "modules")
                })
    }
}

impl From<&UserRule> for Rule {
    fn from(user: &UserRule) -> Self {
        Self {
            consumer: user.consumer.clone(),
            trigger: user
                .trigger
                .clone()
                .unwrap_or_else(|| "its next use".to_owned()),
            paths: vec![user.pattern().to_owned()],
            disposition: Some(user.disposition),
            follow: Some(Follow::Scripts),
            from_user: true,
            ..Self::default()
        }
    }
}
