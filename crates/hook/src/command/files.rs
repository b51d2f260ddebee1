//! Writing, removing, copying, moving and linking.

use std::iter;
use std::path::{Path, PathBuf};

use anteroom_surfaces::{Decision, Kind, normalize};

use super::data::Operands;
use super::invoke::Invocation;
use super::variables::join;
use super::word::{UNKNOWN, Word};
use super::{Reader, Stream, WORDS};
use crate::site::{Content, read_small, walk};
use crate::{Concern, ConcernKind};

/// Stands for an unknown name in a path that is judged all the same.
const ANY_NAME: &str = "…";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Replace,
    Append,
}

impl Reader<'_> {
    /// Returns where a word leads from the likeliest folder.
    pub(super) fn path(&self, word: &Word) -> PathBuf {
        self.through_new_links(&join(&self.scope.folders[0], &word.text))
    }

    /// Returns a file's text as it would be by now. `None` where it would not exist.
    pub(super) fn read(&self, word: &Word) -> Stream {
        let path = self.path(word);
        let text = |bytes: &[u8]| str::from_utf8(bytes).map_or_else(|_| Word::unknown(), Word::new);
        match self.planned.files.get(&path) {
            Some(Content::Known(bytes)) => Some(text(bytes)),
            Some(Content::Removed) => None,
            None if word.is_known() && !path.exists() => None,
            None => Some(read_small(&path).map_or_else(Word::unknown, |bytes| text(&bytes))),
            Some(_) => Some(Word::unknown()),
        }
    }

    /// Returns the name under which a process substitution's output can be read.
    pub(super) fn pipe_with(&mut self, output: Stream) -> String {
        let name = format!("/dev/fd/{}", self.planned.files.len() + 10);
        self.planned
            .files
            .insert(name.clone().into(), content_of(output.as_ref()));
        name
    }

    pub(super) fn make_folder(&mut self, folder: &Word) {
        self.note(self.judge_write(&self.path(folder), &Content::Folder));
        // Nothing is below it yet, as if it had been emptied.
        self.planned
            .files
            .entry(self.path(folder))
            .or_insert(Content::Removed);
        self.planned.folders.insert(self.path(folder));
    }

    pub(super) fn has_made(&self, folder: &str) -> bool {
        self.planned
            .files
            .contains_key(&self.through_new_links(folder))
    }

    pub(super) fn write_text(&mut self, target: &Word, text: Option<&Word>, mode: Mode) {
        if target.text == "/dev/null" {
            return;
        }
        let before = if mode == Mode::Append {
            self.read(target).unwrap_or_default()
        } else {
            Word::default()
        };
        self.write(
            target,
            content_of(
                text.map(|text| Word::joined(&[before, text.clone()], ""))
                    .as_ref(),
            ),
        );
    }

    pub(super) fn write(&mut self, target: &Word, content: Content) {
        let mut places: Vec<_> = self
            .scope
            .folders
            .iter()
            .map(|folder| join(folder, &target.text))
            .collect();
        places.dedup();
        for place in places {
            self.deeper(|reader| reader.write_at(&place, &content));
        }
    }

    fn write_at(&mut self, place: &str, content: &Content) {
        let path = self.through_new_links(place);
        if !path.to_string_lossy().contains(UNKNOWN) {
            // The disk resolves `..` after a link, which the path has lost.
            let spelled = if self.planned.links.is_empty() {
                Path::new(place)
            } else {
                &path
            };
            if *content != Content::Removed || spelled.symlink_metadata().is_ok() {
                self.note(self.judge_write(spelled, content));
            }
            self.planned.folders.remove(&path);
            self.planned.files.insert(path, content.clone());
            return;
        }
        // The known parts may be enough to tell, as in `$repo/.git/hooks/$name`.
        let shown = path.to_string_lossy().replace(UNKNOWN, ANY_NAME);
        let concern = self.judge_write(&self.site.workspace.join(&shown), content);
        let name = shown.rsplit('/').next().unwrap_or_default();
        let is_inert = name
            .rsplit_once('.')
            .is_some_and(|(_, extension)| WORDS.inert_extensions.has(extension));
        if concern.is_some() {
            self.note(concern);
        } else if !is_inert && *content != Content::Removed {
            self.ask_where();
        }
    }

    pub(super) fn ask_where(&mut self) {
        let reason = format!(
            "{} writes to a place that cannot be told before it runs, and that may be a file which the host runs. Write the path out.",
            self.program_label()
        );
        self.ask(ConcernKind::Unresolved, reason);
    }

    /// Judges a write of files with unknown names into a folder.
    pub(super) fn write_below(&mut self, folder: &Word) {
        if folder.is_known() {
            self.write(
                &folder.with_text(format!("{}/{ANY_NAME}", folder.text)),
                Content::Unknown,
            );
        }
    }

    /// Judges the filling of a folder with unknown files, which matters for a folder such as
    /// `.vscode`.
    pub(super) fn fill(&mut self, folder: &Word) {
        if folder.name().starts_with('.') && self.is_surface_folder(&self.path(folder)) {
            self.write(folder, Content::Tree);
        }
    }

    /// Asks if `text` names a surface, for a program that may or may not write it.
    pub(super) fn may_write(&mut self, text: &str) {
        let path = self.path(&Word::new(text.replace(UNKNOWN, ANY_NAME)));
        let is_held = self
            .site
            .listed_surface(&path, Kind::File)
            .is_some_and(|surface| surface.unit.is_none());
        let Some(concern) = is_held
            .then(|| self.judge_write(&path, &Content::Unknown))
            .flatten()
        else {
            return;
        };
        let reason = format!(
            "{} may change {}, which the host acts on by itself. Consumer: {}. Read it with `cat`, or change it with your edit tool, where the change can be judged.",
            self.program_label(),
            concern.path.as_deref().unwrap_or_default(),
            concern.consumer.as_deref().unwrap_or_default(),
        );
        let asked = Concern::new(Decision::Ask, ConcernKind::Surface, reason);
        let is_stopped = concern.kind == ConcernKind::Surface;
        self.note(Some(if is_stopped {
            Concern {
                decision: asked.decision,
                reason: asked.reason,
                ..concern
            }
        } else {
            concern
        }));
    }

    pub(super) fn edit_in_place(&mut self, call: &Invocation<'_>, targets: &[Word]) {
        if call.arguments.has_any(&call.program.in_place) {
            targets
                .iter()
                .filter(|target| !target.text.is_empty())
                .for_each(|target| self.write(target, Content::Unknown));
        }
    }

    /// Judges a removal. Removing a whole project or a build's output plants nothing, so only a
    /// folder that exists for its surfaces, such as `.husky`, is looked into.
    pub(super) fn remove(&mut self, target: &Word) {
        let path = self.path(target);
        if !path.is_dir() || path.is_symlink() {
            return self.write(target, Content::Removed);
        }
        if self.site.listed_surface(&path, Kind::Folder).is_none() && self.is_surface_folder(&path)
        {
            let files = walk(&path).unwrap_or_else(|| vec!["config".into()]);
            self.note(
                files
                    .iter()
                    .find_map(|file| self.judge_write(&path.join(file), &Content::Removed)),
            );
        }
        self.planned.folders.remove(&path);
        self.planned.files.insert(path, Content::Removed);
    }

    fn is_surface_folder(&self, folder: &Path) -> bool {
        folder.ends_with(".git")
            || self
                .site
                .listed_surface(folder, Kind::Link)
                .is_some_and(|surface| surface.rule.covers_folders())
    }

    /// Judges `cp`, `mv`, `ln` and programs like them.
    pub(super) fn transfer(&mut self, call: &Invocation<'_>) {
        let (
            Invocation {
                program, arguments, ..
            },
            here,
        ) = (call, Word::new("."));
        let (sources, destination, is_folder) =
            match (arguments.values(&program.into).last(), call.operands()) {
                (Some(folder), sources) => (sources, folder, true),
                (None, sources @ [_]) if program.operands == Operands::Linked => {
                    (sources, &here, true)
                }
                (None, [sources @ .., last]) => {
                    let path = self.path(last);
                    let is_folder = last.text.ends_with('/')
                        || sources.len() > 1
                        || path.is_dir()
                        || self.planned.folders.contains(&path) && !path.exists();
                    (
                        sources,
                        last,
                        is_folder && !arguments.has(&["-T", "--no-target-directory"]),
                    )
                }
                (None, []) => return,
            };
        let is_rsync = self.program.as_deref() == Some("rsync");
        if matches!(self.program.as_deref(), Some("rsync" | "scp" | "sftp"))
            && destination.text.contains(':')
        {
            return;
        }
        // A folder that an earlier part removes may be gone by now, or may not.
        let path = self.path(destination);
        let is_in_doubt = is_folder
            && self.planned.files.contains_key(&path)
            && !self.planned.folders.contains(&path);
        let readings = if is_in_doubt {
            &[true, false][..]
        } else {
            &[is_folder]
        };
        for (source, &is_folder) in sources
            .iter()
            .flat_map(|source| iter::repeat(source).zip(readings))
        {
            let only_contents = source.name() == "." || is_rsync && source.text.ends_with('/');
            let name = if is_folder && !only_contents {
                format!("/{}", source.name())
            } else {
                String::new()
            };
            let target = destination.with_text(format!("{}{name}", destination.text));
            if program.operands == Operands::Linked
                || arguments.has(&["-s", "--symbolic-link", "-l", "--link"])
            {
                self.link(
                    source,
                    &target,
                    arguments.has(&["-s", "--symbolic", "--symbolic-link"]),
                );
            } else {
                self.copy(source, &target);
            }
            if program.operands == Operands::Moved {
                self.remove(source);
            }
        }
    }

    fn copy(&mut self, source: &Word, target: &Word) {
        let (from, to) = (self.path(source), self.path(target));
        let below = |(path, content): (&PathBuf, &Content)| {
            let below = path
                .strip_prefix(&from)
                .ok()
                .filter(|below| below.file_name().is_some() && *content != Content::Removed);
            below.map(Path::to_owned)
        };
        let new: Vec<_> = self.planned.files.iter().filter_map(below).collect();
        if !from.is_dir() && new.is_empty() {
            let text = self.read(source);
            // What does not exist yet may turn out to be a folder.
            let may_be_folder = text.is_none()
                && to
                    .file_name()
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            let is_armed =
                (may_be_folder || to.ends_with(".git/hooks")) && self.is_surface_folder(&to);
            return self.write(
                target,
                if is_armed {
                    Content::Tree
                } else {
                    content_of(text.as_ref())
                },
            );
        }
        // A copy that leaves the workspace, such as a backup, is run by nothing unless its folder is.
        if !to.starts_with(&self.site.workspace)
            && to != self.site.dirs.home
            && !self.is_surface_folder(&to)
        {
            return self.write_below(target);
        }
        let Some(files) = walk(&from) else {
            return self.ask_where();
        };
        for file in files.into_iter().chain(new) {
            let below = |word: &Word| word.with_text(format!("{}/{}", word.text, file.display()));
            // A `config` is judged as soon as the copy completes a git directory around it.
            let is_judged = file.ends_with("config")
                || self
                    .site
                    .listed_surface(&to.join(&file), Kind::File)
                    .is_some();
            let text = is_judged.then(|| self.read(&below(source))).flatten();
            self.write(&below(target), content_of(text.as_ref()));
        }
    }

    fn link(&mut self, source: &Word, target: &Word, is_symbolic: bool) {
        let link = self.path(target);
        self.write(
            target,
            if is_symbolic {
                Content::Link(source.text.clone().into())
            } else {
                Content::Unknown
            },
        );
        if is_symbolic {
            let folder = link.parent().unwrap_or(&link).to_string_lossy();
            let end = self.through_new_links(&join(&folder, &source.text));
            self.planned.links.insert(link, end);
        } else {
            // A second name for a surface is a way to write it that no later call would show.
            self.write(source, Content::Unknown);
        }
    }

    /// Judges the files that a download creates. `wget URL` and `curl -O URL` name the file after
    /// the URL.
    pub(super) fn check_downloads(&mut self, call: &Invocation<'_>) {
        let Invocation {
            program, arguments, ..
        } = call;
        let is_wget =
            self.program.as_deref() == Some("wget") && !arguments.has(&["-O", "--output-document"]);
        let folder = arguments
            .values(&program.into)
            .last()
            .map_or(".", |folder| &folder.text);
        let named: Vec<_> = if is_wget || arguments.has(&["-O", "--remote-name"]) {
            call.operands()
                .iter()
                .map(|url| url.name().split('?').next().unwrap_or_default())
                .collect()
        } else {
            arguments
                .value(&["-o", "--output"])
                .filter(|_| folder != ".")
                .map(|name| name.text.as_str())
                .into_iter()
                .collect()
        };
        named
            .iter()
            .for_each(|name| self.write(&Word::new(format!("{folder}/{name}")), Content::Unknown));
    }

    /// Returns the path without `.` and `..`, led through the links that the command has made so
    /// far.
    fn through_new_links(&self, place: &str) -> PathBuf {
        let Some(plain) = Path::new(place).strip_prefix("/").ok().and_then(normalize) else {
            return place.into();
        };
        let path = Path::new("/").join(plain);
        let through = self.planned.links.iter().find_map(|(link, end)| {
            Some(end.iter().chain(path.strip_prefix(link).ok()?).collect())
        });
        through.unwrap_or(path)
    }
}

fn content_of(text: Option<&Word>) -> Content {
    text.filter(|text| text.is_known())
        .map_or(Content::Unknown, |text| {
            Content::Known(text.text.clone().into_bytes())
        })
}
