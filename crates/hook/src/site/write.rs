//! Judging one write before it happens.

use std::collections::BTreeSet;
use std::path::Path;

use anteroom_surfaces::{Kind, Proposal, Surface, Verdict, normalize};

use super::{Disk, Setting, Site, follow, read_small};
use crate::{Concern, ConcernKind, Decision};

/// What a path would hold afterwards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Known(Vec<u8>),
    Unknown,
    /// A symbolic link, which stands for all that can be reached through it.
    Link,
    Removed,
    /// A change of some keys, shown as a file of only those keys, before and after.
    Keys {
        before: Vec<u8>,
        after: Vec<u8>,
    },
}

impl Site {
    /// The concern about a write to an absolute path, as it is spelled or where it leads.
    pub(crate) fn judge_write(&self, path: &Path, content: &Content) -> Option<Concern> {
        let landed = match (content, path.parent().zip(path.file_name())) {
            (Content::Removed | Content::Link, Some((folder, name))) => follow(folder).join(name),
            _ => follow(path),
        };
        let spelled = path.strip_prefix("/").ok().and_then(normalize).map(|path| Path::new("/").join(path));
        let spelled = spelled.filter(|spelled| *spelled != landed);
        [landed].into_iter().chain(spelled).find_map(|path| {
            self.judge_landed(&path, content).unwrap_or_else(|error| {
                let reason = format!("The workspace's surfaces cannot be read: {error}.");
                Some(Concern::new(Decision::Deny, ConcernKind::Unreadable, reason))
            })
        })
    }

    fn judge_landed(&self, path: &Path, content: &Content) -> Result<Option<Concern>, String> {
        let at = self.locate(path);
        if path.starts_with("/dev") || !at.in_workspace && self.setting == Setting::ConfinedRun {
            return Ok(None);
        }
        let kind = if *content == Content::Link { Kind::Link } else { Kind::File };
        let Some(surface) = self.surface(path, kind)? else { return Ok(None) };
        let current = read_small(path);
        let (host, proposed) = match content {
            // An environment is rebuilt, and so emptied, all the time.
            Content::Removed if surface.unit.is_some() => return Ok(None),
            Content::Known(new) if current.as_ref() == Some(new) => return Ok(None),
            Content::Unknown | Content::Link => return Ok(Some(self.stopped(path, &surface, None))),
            _ if current.is_none() && path.is_file() => return Ok(Some(self.stopped(path, &surface, None))),
            Content::Known(new) => (current.as_deref(), Some(new.as_slice())),
            Content::Removed => (current.as_deref(), None),
            Content::Keys { before, after } => (Some(before.as_slice()), Some(after.as_slice())),
        };
        let Some(judge) = surface.judge() else { return Ok(Some(self.stopped(path, &surface, None))) };
        let none = BTreeSet::new();
        let called_scripts = if at.in_workspace && path.ends_with("package.json") {
            &self.named()?.called_scripts
        } else {
            &none
        };
        let tree = &Disk(&at.root);
        Ok(
            match judge.judge(&Proposal {
                path: &at.inside,
                host,
                proposed,
                known: &[],
                called_scripts,
                tree,
            }) {
                Verdict::Pass => None,
                Verdict::Hold { findings, .. } => {
                    let keys: Vec<_> =
                        findings.iter().take(5).map(|finding| format!("{:.80}", finding.key)).collect();
                    Some(self.stopped(path, &surface, Some(keys.join(", "))))
                }
            },
        )
    }

    /// `keys` are those that did not pass, where the content could be judged by key.
    fn stopped(&self, path: &Path, surface: &Surface, keys: Option<String>) -> Concern {
        let (shown, rule) = (self.shown(path), &surface.rule);
        let unjudged = keys.is_none() && surface.judge().is_some();
        let keys = keys.map(|keys| format!(" ({keys})")).unwrap_or_default();
        let what = format!("{}{keys}", shown.display());
        let who = format!("Consumer: {}. Trigger: {}", rule.consumer, rule.trigger);
        let concern = if self.setting != Setting::Host && path.starts_with(&self.workspace) {
            let part = if unjudged { "Whatever can run a program in a change" } else { "A change" };
            let reason = format!(
                "{part} to {what} is held: you see it, and the host gets it once the person releases it with `anteroom review`. {who}. Carry on, and mention it when you finish."
            );
            Concern::new(Decision::Allow, ConcernKind::Held, reason)
        } else if unjudged && surface.is_flagged() {
            // Most edits of such a file are harmless, so only the way of making it is in question.
            let reason = format!(
                "This changes {what} in a way that cannot be read in advance, and some of its keys run programs. {who}. Make the change with your edit tool, which is judged key by key."
            );
            Concern::new(Decision::Ask, ConcernKind::Surface, reason)
        } else {
            let reason = format!(
                "This changes {what}, which the host acts on by itself. {who}. Leave it as it is and show the person the change, so that they can make it, or restart you under `anteroom run`, where it is held for review."
            );
            Concern::new(Decision::Deny, ConcernKind::Surface, reason)
        };
        concern.at(shown, &rule.consumer)
    }
}
