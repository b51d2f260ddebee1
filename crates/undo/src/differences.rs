//! What a run changed, file by file, with the place of each side's content.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anteroom_folder::rebase;
use anteroom_folder::{Content, Folder, Step};
use rustix::fs::FileType;

use crate::history::Left;
use crate::plan::Undo;
use crate::stamp::Stamp;

/// A file or link before and after a run. At least one side exists.
pub struct Difference<'a> {
    pub before: Option<Side<'a>>,
    pub after: Option<Side<'a>>,
}

pub struct Side<'a> {
    pub path: PathBuf,
    /// Type and permissions, as in `st_mode`.
    pub mode: u32,
    /// `None` where neither the workspace nor any record has this version now.
    place: Option<(&'a Folder, PathBuf)>,
}

impl Side<'_> {
    pub fn read(&self) -> io::Result<Option<Content>> {
        self.place
            .as_ref()
            .map_or(Ok(None), |(folder, path)| folder.read(path))
    }
}

impl Difference<'_> {
    pub fn path(&self) -> &Path {
        self.after
            .as_ref()
            .or(self.before.as_ref())
            .map_or("".as_ref(), |side| &side.path)
    }
}

impl<'a> Undo<'a> {
    /// Lists the files and links that the run changed, sorted by path.
    pub fn differences(&self) -> Vec<Difference<'a>> {
        let Undo {
            host,
            records,
            record,
            history,
            ..
        } = *self;
        let elsewhere = OnceCell::new();
        let side = |path: &Path, stamp: Stamp, kept: Option<PathBuf>| {
            let on_host = || {
                host.stat(path)
                    .filter(|stat| Stamp::of(stat) == stamp)
                    .map(|_| (host, path.to_owned()))
            };
            let in_a_later_record = || {
                let all = elsewhere.get_or_init(|| records.all_versions(host));
                Some((
                    &records.0,
                    all.get(&(path.file_name()?.to_owned(), stamp))?.clone(),
                ))
            };
            let place = kept
                .map(|kept| (&records.0, kept))
                .or_else(on_host)
                .or_else(in_a_later_record);
            Side {
                path: path.to_owned(),
                mode: stamp.mode,
                place,
            }
        };
        let files = history
            .before
            .iter()
            .filter(|(_, version)| !version.stamp.is_folder());
        let mut before: BTreeMap<_, _> = files
            .map(|(path, version)| {
                (
                    path.clone(),
                    side(path, version.stamp, records.location(record, version)),
                )
            })
            .collect();

        let mut all = Vec::new();
        for (path, left) in &history.left {
            let stamp = match left {
                Left::Finished(stamp) => Some(*stamp),
                Left::Unfinished(_) => host.stat(path).map(|stat| Stamp::of(&stat)),
            };
            if let Some(stamp) = stamp.filter(|stamp| !stamp.is_folder()) {
                let old = before
                    .remove(path)
                    .or_else(|| before.remove(&history.origin(path)));
                all.push(Difference {
                    before: old,
                    after: Some(side(path, stamp, None)),
                });
            }
        }
        all.extend(before.into_values().map(|side| Difference {
            before: Some(side),
            after: None,
        }));

        // These kept their content, so both sides read the file that the host has.
        let mut unwritten = self.moved_files();
        for origin in history.attributes.keys() {
            unwritten
                .entry(origin.clone())
                .or_insert_with(|| origin.clone());
        }
        for (origin, path) in unwritten {
            let Some(now) = host
                .stat(&path)
                .map(|stat| Stamp::of(&stat))
                .filter(|now| !now.is_folder())
            else {
                continue;
            };
            let (old, new) = history
                .attributes
                .get(&origin)
                .copied()
                .unwrap_or((now, now));
            let side = |name: &Path, mode| {
                Some(Side {
                    path: name.to_owned(),
                    mode,
                    place: Some((host, path.clone())),
                })
            };
            if (&origin, old.mode) != (&path, new.mode) {
                all.push(Difference {
                    before: side(&origin, old.mode),
                    after: side(&path, new.mode),
                });
            }
        }
        all.sort_by(|a, b| a.path().cmp(b.path()));
        all
    }

    /// Finds the present path of each file that the run moved and did not write, by its path before the run.
    fn moved_files(&self) -> BTreeMap<PathBuf, PathBuf> {
        let history = self.history;
        let mut files = BTreeMap::new();
        for (top, moved) in history
            .moves
            .0
            .iter()
            .filter(|(path, _)| !history.left.contains_key(*path))
        {
            files.insert(moved.origin.clone(), top.clone());
            self.host.walk(top, |path, kind| {
                if history.moves.0.contains_key(path) || history.left.contains_key(path) {
                    return Step::Skip;
                }
                if kind != FileType::Directory {
                    files.insert(rebase(path, top, &moved.origin), path.to_owned());
                }
                Step::Enter
            });
        }
        files
    }
}
