//! Undo for a run with no view: keeping the workspace before the launch, and comparing afterwards.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anteroom_base::files::Durability;
use anteroom_folder::{Content, Folder, Step, file_type, is_staged, parent_of};
use jiff::Timestamp;
use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};

use crate::log::{self, Entry, Name};
use crate::stamp::{Stamp, change_time};
use crate::{Recorder, Writer, git};

pub(crate) const MANIFEST: &str = "snapshot";
const COPIES: &str = "before";

/// What git can bring back, and so needs no copy.
pub trait GitObjects {
    /// Returns the id of the blob that is byte for byte the file at `path`, if git has one.
    fn blob_of(&self, path: &Path, stat: &Stat) -> Option<String>;

    /// Reads a blob. `saved` is the workspace's copy, which has the objects even if the run removed them.
    fn read(&self, saved: &Path, id: &str) -> Option<Vec<u8>>;
}

/// The part of a workspace at `scope`, before and after one run.
pub struct Snapshot<'a> {
    pub writer: &'a Writer<'a>,
    pub scope: &'a Path,
    pub git: &'a dyn GitObjects,
}

#[derive(Serialize, Deserialize)]
struct Line<'a> {
    path: Name<'a>,
    stamp: Stamp,
    changed: Timestamp,
    saved: Saved,
    surface: bool,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Saved {
    Folder,
    /// The root of build output or of an environment.
    LeftOut,
    Copy,
    /// A hard link, which outlasts a removal and not an overwrite.
    Link,
    Blob(String),
    Nothing,
}

impl Snapshot<'_> {
    /// A larger file is not copied.
    pub const MAX_FILE_BYTES: u64 = 64 << 20;
    /// Nothing more is copied once the copies have this size together.
    pub const MAX_BYTES: u64 = 1 << 30;

    /// Keeps all that git could not bring back. Returns the files that were too large for that.
    pub fn save(&self) -> io::Result<Vec<PathBuf>> {
        let Some(recorder) = self.writer.recorder.as_deref() else {
            return Ok(Vec::new());
        };
        let Writer { host, rules, .. } = *self.writer;
        let copies = open_copies(recorder)?;
        let (mut room, mut too_large, mut lines) = (Self::MAX_BYTES, Vec::new(), Vec::new());
        let mut outcome = Ok(());
        host.walk(self.scope, |path, kind| {
            let exists = |path: &Path| host.has(path);
            let Some(stat) = host.stat(path).filter(|_| !is_staged(path)) else {
                return Step::Skip;
            };
            let saved = match kind {
                FileType::Directory if rules.generated_folder(path, kind, &exists).is_some() => {
                    Ok(Saved::LeftOut)
                }
                FileType::Directory => Ok(Saved::Folder),
                _ => self.save_file(&copies, path, &stat, &mut room, &mut too_large),
            };
            let Ok(saved) = saved.map_err(|error| outcome = Err(error)) else {
                return Step::Stop;
            };
            let step = if saved == Saved::LeftOut {
                Step::Skip
            } else {
                Step::Enter
            };
            let surface = kind != FileType::Directory && rules.is_surface(path, kind, &exists);
            lines.push((path.to_owned(), stat, saved, surface));
            step
        });
        let manifest = recorder.records.absolute(&recorder.record, MANIFEST);
        let write = || {
            let mut out = BufWriter::new(File::create(&manifest)?);
            for (path, stat, saved, surface) in lines {
                let line = Line {
                    path: path.as_path().into(),
                    stamp: Stamp::of(&stat),
                    changed: change_time(&stat),
                    saved,
                    surface,
                };
                serde_json::to_writer(&mut out, &line)?;
                out.write_all(b"\n")?;
            }
            out.flush()
        };
        outcome
            .and_then(|()| write())
            .inspect_err(|_| drop(discard(recorder)))?;
        Ok(too_large)
    }

    fn save_file(
        &self,
        copies: &Folder,
        path: &Path,
        stat: &Stat,
        room: &mut u64,
        too_large: &mut Vec<PathBuf>,
    ) -> io::Result<Saved> {
        let host = self.writer.host;
        let size = stat.st_size.cast_unsigned();
        if !matches!(file_type(stat), FileType::RegularFile | FileType::Symlink) {
            return Ok(Saved::Nothing);
        }
        if let Some(id) = self.git.blob_of(path, stat) {
            return Ok(Saved::Blob(id));
        }
        copies.create_parents(path)?;
        // Git never writes into an object, so a link keeps it.
        if git::owner_of_object(host, path).is_some() && host.link(path, copies, path).is_ok() {
            return Ok(Saved::Link);
        }
        if size <= Self::MAX_FILE_BYTES.min(*room) {
            match host.copy(path, copies, path, Durability::Cached, None) {
                // The file is another user's, or has just gone.
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound
                    ) => {}
                copied => {
                    *room -= size;
                    return copied.map(|()| Saved::Copy);
                }
            }
        }
        too_large.push(path.to_owned());
        Ok(if host.link(path, copies, path).is_ok() {
            Saved::Link
        } else {
            Saved::Nothing
        })
    }

    /// Logs how the workspace differs from the snapshot, and drops the rest of that. It does nothing where
    /// no snapshot is left, and can be called again after a failure.
    pub fn compare(&self) -> io::Result<()> {
        let Some(recorder) = self.writer.recorder.as_deref() else {
            return Ok(());
        };
        let manifest = match File::open(recorder.records.absolute(&recorder.record, MANIFEST)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            opened => opened?,
        };
        let mut before = BTreeMap::new();
        let damaged = log::read(manifest, |line: Line<'static>| {
            drop(before.insert(line.path.as_path().to_owned(), line))
        })?;
        let (host, copies) = (self.writer.host, open_copies(recorder)?);
        let mut written = Vec::new();
        for (path, line) in &before {
            let now = host.stat(path);
            if !self.keep_if_changed(recorder, &copies, line, now.as_ref())? {
                continue;
            }
            written.extend(now.map(|stat| (path.clone(), stat)));
        }
        // With lines missing, a file of the person's could pass for one that the run made.
        if damaged == 0 {
            host.walk(self.scope, |path, _| match before.get(path) {
                Some(line) if line.saved == Saved::LeftOut => Step::Skip,
                Some(_) => Step::Enter,
                None => {
                    // An old node in an old folder was there before, when that could not be listed.
                    let is_in_old_folder = before
                        .get(parent_of(path))
                        .is_some_and(|line| line.stamp.mode & 0o500 != 0o500);
                    let is_new = |stat: &Stat| {
                        !is_in_old_folder || change_time(stat) >= recorder.record.started
                    };
                    let Some(stat) = host.stat(path).filter(is_new) else {
                        return Step::Skip;
                    };
                    written.push((path.to_owned(), stat));
                    Step::Enter
                }
            });
        }
        for (path, stat) in written {
            recorder.log(&Entry::Wrote {
                path: path.as_path().into(),
                stamp: Stamp::of(&stat),
            })?;
            if git::is_index(host, &path) {
                self.writer.keep_last_index(recorder, &path);
            }
        }
        discard(recorder)
    }

    /// Logs the old version of a node if the host now has another or none, and returns whether it did.
    fn keep_if_changed(
        &self,
        recorder: &Recorder,
        copies: &Folder,
        line: &Line<'_>,
        now: Option<&Stat>,
    ) -> io::Result<bool> {
        let (host, path, stamp) = (self.writer.host, line.path.as_path(), line.stamp);
        let is_same_file =
            |stat: &Stat| (stat.st_ino, Stamp::of(stat).size) == (stamp.inode, stamp.size);
        let is_unchanged = now.is_some_and(|now| match line.saved {
            Saved::LeftOut => true,
            // Git sets the time of an object that it would have written again.
            Saved::Link if git::owner_of_object(host, path).is_some() => is_same_file(now),
            Saved::Folder | Saved::Link | Saved::Nothing => Stamp::of(now) == stamp,
            Saved::Copy | Saved::Blob(_) => {
                Stamp::of(now) == stamp && change_time(now) == line.changed
            }
        });
        if is_unchanged {
            return Ok(false);
        }
        if line.saved == Saved::LeftOut {
            recorder
                .memory()
                .tally
                .removed_and_not_kept
                .push(path.to_owned());
            return Ok(false);
        }
        let versions = &recorder.files()?.versions;
        let name = recorder.next_version_name();
        let file = Path::new(&name);
        match &line.saved {
            Saved::Blob(id) => {
                if let Some(bytes) = self.git.read(copies.path(), id) {
                    versions.write(file, &Content::new(stamp.mode, bytes), Durability::Cached)?;
                    versions.set_modified(file, stamp.modified())?;
                }
            }
            Saved::Link
                if git::owner_of_object(host, path).is_none()
                    && now.is_some_and(|now| now.st_ino == stamp.inode) => {}
            // The copies stay whole until the end, since the blobs are read from them.
            Saved::Copy | Saved::Link if copies.has(path) => {
                copies
                    .link(path, versions, file)
                    .or_else(|_| copies.copy(path, versions, file, Durability::Cached, None))?;
            }
            _ => {}
        }
        let is_kept = versions.has(file);
        if is_kept && now.is_some_and(|now| Stamp::of(now) == stamp) {
            let fingerprint = |folder: &Folder, path| Some(folder.read(path).ok()??.fingerprint());
            if fingerprint(host, path) == fingerprint(versions, file) {
                return versions.remove(file).map(|()| false);
            }
        }
        let file = is_kept.then(|| name.clone());
        recorder.log(&Entry::Kept {
            path: path.into(),
            stamp,
            file,
            surface: line.surface,
            recent: false,
        })?;
        let is_counted = is_kept && !git::is_index(host, path);
        let tally = &mut recorder.memory().tally;
        tally.files += u64::from(is_counted);
        if is_kept {
            tally.bytes += stamp.size;
        } else if stamp.file_type() == FileType::RegularFile {
            tally.too_large.push(path.to_owned());
        }
        Ok(true)
    }
}

fn open_copies(recorder: &Recorder) -> io::Result<Folder> {
    recorder.start()?;
    let path = recorder.records.absolute(&recorder.record, COPIES);
    anteroom_base::files::create_private_dir(&path)
        .and_then(|()| Folder::open(&path))
        .map_err(|error| error.cause)
}

fn discard(recorder: &Recorder) -> io::Result<()> {
    [MANIFEST, COPIES]
        .into_iter()
        .try_for_each(|name| recorder.records.0.remove_tree(&recorder.record.path(name)))
}
