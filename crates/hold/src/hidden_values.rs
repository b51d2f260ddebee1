//! Putting real values back in the place of placeholders, and noticing a change that would lose one.

use std::collections::BTreeSet;
use std::path::Path;

use anteroom_surfaces::{PLACEHOLDER, StrayPlaceholder, Surface, placeholders_in};
use bstr::ByteSlice;
use rustix::fs::FileType;

use crate::{Hold, Layer};
use anteroom_folder::Step;
use anteroom_folder::content::Content;

/// The hidden values of one path, and where they may be taken from.
pub(crate) struct HiddenValues<'a> {
    hold: &'a Hold,
    surface: Surface,
    /// The host's version of the file comes first, or an empty one where it has none.
    sources: Vec<Content>,
}

impl<'a> HiddenValues<'a> {
    /// Returns `None` where no rule hides `path`. `real` is what the host has there.
    pub fn at(hold: &'a Hold, path: &Path, real: Option<&Content>) -> Option<Self> {
        let own = real
            .cloned()
            .unwrap_or_else(|| Content::new(0o100_600, Vec::new()));
        Some(Self {
            hold,
            surface: hold.hidden().rule(path)?,
            sources: vec![own],
        })
    }

    /// Lets a release take the values that the agent has moved here: those which it took out of another hidden
    /// file, whether that removal is still held or has been released. A copy gets none.
    pub fn with_moved_values(mut self) -> Self {
        let hold = self.hold;
        hold.store.masks.walk(Path::new(""), |path, kind| {
            if kind == FileType::RegularFile && hold.locate(path) == Layer::Store {
                let real = hold.host.read(path).ok().flatten();
                let agent = hold.store.files.read(path).ok().flatten();
                let is_leaving = HiddenValues::at(hold, path, real.as_ref())
                    .is_some_and(|values| values.drops_any(agent.as_ref()));
                self.sources.extend(real.filter(|_| is_leaving));
            }
            Step::Enter
        });
        let records = &hold.keeping.records;
        for record in records
            .list()
            .unwrap_or_default()
            .iter()
            .filter(|it| records.has_hidden_values(it))
        {
            let history = records.history(record, &hold.host).unwrap_or_default();
            let hidden = history
                .versions()
                .filter(|(path, _)| hold.hidden().rule(path).is_some());
            let kept = hidden.filter_map(|(_, version)| records.location(record, version));
            self.sources
                .extend(kept.filter_map(|location| records.folder().read(&location).ok()?));
        }
        self
    }

    /// Returns the agent's content with each placeholder's value in its place.
    pub fn fill(&self, agent: &Content) -> Result<Content, StrayPlaceholder> {
        let Some(text) = agent.text().filter(|text| text.contains_str(PLACEHOLDER)) else {
            return Ok(agent.clone());
        };
        let is_its_stand_in = |real: &&Content| {
            self.hold
                .hidden()
                .stand_in(&self.surface, real)
                .is_some_and(|it| it.text() == Some(text))
        };
        let mut filled = match self.sources.iter().find(is_its_stand_in) {
            Some(real) => real.clone(),
            None if self.sources[0].text() == Some(text) => agent.clone(),
            None => {
                let sources: Vec<_> = self
                    .sources
                    .iter()
                    .map(|source| source.text().unwrap_or_default())
                    .collect();
                agent.with_bytes(self.surface.unmask(
                    text,
                    &sources,
                    &self.hold.masks.placeholders,
                )?)
            }
        };
        filled.mode = agent.mode;
        filled.modified = agent.modified;
        Ok(filled)
    }

    /// Returns whether the host's version has a hidden value that `new` has neither as it is nor as a placeholder.
    pub fn drops_any(&self, new: Option<&Content>) -> bool {
        let Some(old) = self.hold.hidden().stand_in(&self.surface, &self.sources[0]) else {
            return false;
        };
        if new.is_some_and(|new| new.fingerprint().sha256 == self.sources[0].fingerprint().sha256) {
            return false;
        }
        let masked = new.and_then(Content::text).map(|text| {
            self.surface
                .mask(text, &self.hold.masks.placeholders)
                .unwrap_or_else(|| text.to_owned())
        });
        let staying: BTreeSet<_> = placeholders_in(masked.as_deref().unwrap_or_default()).collect();
        placeholders_in(old.text().unwrap_or_default())
            .any(|placeholder| !staying.contains(placeholder))
    }
}
