//! Scanning files and folders on all cores.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use rustix::fs::{Mode, OFlags};

use crate::matcher::Matcher;
use crate::search::{Hit, Hits, Search};
use crate::{Cause, Exposure, Finding, Kind, Known, Report, Rules, Scope, Skipped, Source, places};

pub struct Scanner {
    pub(crate) matcher: Matcher,
    deadline: Option<Instant>,
}

/// How far a scan has come, for another thread to show.
#[derive(Default)]
pub struct Progress {
    bytes: AtomicU64,
}

impl Scanner {
    /// Values that are not [searchable](Known::is_searchable) are left out.
    pub fn new(known: &[Known], rules: Rules) -> Self {
        let known: Vec<_> = known
            .iter()
            .filter(|known| known.is_searchable())
            .cloned()
            .collect();
        Self {
            matcher: Matcher::new(&known, rules),
            deadline: None,
        }
    }

    /// Sets a deadline. What is still unread then is listed as skipped.
    pub fn until(self, deadline: Instant) -> Self {
        Self {
            deadline: Some(deadline),
            ..self
        }
    }

    /// Returns the copies in `bytes`, under any layers, and whether all of it could be read.
    pub fn count_in(&self, mut bytes: &[u8]) -> (u64, bool) {
        let size = bytes.len() as u64;
        let (hits, gaps) = Search::new(&self.matcher).whole(&mut bytes, size);
        (hits.iter().map(|hit| hit.copies).sum(), gaps.is_empty())
    }

    pub fn scan(&self, scope: &Scope, progress: &Progress) -> Report {
        self.scan_files(scope.files(), progress)
    }

    /// Scans each file that `files` yields, and passes on what it could not list.
    pub fn scan_files(
        &self,
        files: impl Iterator<Item = Result<PathBuf, Skipped>> + Send,
        progress: &Progress,
    ) -> Report {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = cores.min(files.size_hint().1.unwrap_or(cores));
        let files = Mutex::new(files);
        let work = || {
            let fresh = || Search::new(&self.matcher).until(self.deadline);
            let mut search = fresh();
            let mut report = Report::default();
            while let Some(next) = files.lock().ok().and_then(|mut files| files.next()) {
                let read = next.and_then(|path| {
                    // A file that trips a decoder must not hide the others.
                    let scan = AssertUnwindSafe(|| {
                        self.scan_path(&mut search, &path, progress, &mut report)
                    });
                    let scanned = catch_unwind(scan).unwrap_or_else(|_| {
                        search = fresh();
                        Err(io::Error::other("crashed the scanner; please report that"))
                    });
                    scanned
                        .map_err(|error| Skipped::new(path, Cause::Unreadable, error.to_string()))
                });
                report.skipped.extend(read.err().map(|it| Skipped {
                    path: self.conceal(&it.path),
                    ..it
                }));
            }
            report
        };
        let mut report = std::thread::scope(|scope| {
            // At the limit on processes, fewer threads share the same files.
            let others: Vec<_> = (1..threads)
                .flat_map(|_| anteroom_base::threads::spawn_in(scope, work))
                .collect();
            let mut report = work();
            for other in others {
                report.extend(
                    other
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                );
            }
            report
        });
        report.sort();
        report
    }

    fn scan_path(
        &self,
        search: &mut Search<'_>,
        path: &Path,
        progress: &Progress,
        report: &mut Report,
    ) -> io::Result<()> {
        let (file, metadata) = match open_regular(path) {
            // What has vanished is no longer on the disk.
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            opened => opened?,
        };
        let mut hits = Hits::counting();
        let gaps = search.within_limits(metadata.len(), &mut hits, |search, hits| {
            search.name(path.as_os_str().as_bytes(), hits);
            search.file(path, &file, &metadata, progress, hits);
        });
        report.files += 1;
        report.bytes += metadata.len();
        for gap in gaps {
            report.skipped.push(Skipped {
                members: gap.members,
                ..Skipped::new(self.conceal(path), gap.cause, gap.reason)
            });
        }
        if !hits.list.is_empty() {
            for finding in self.findings(path, &metadata, hits.list) {
                let list = if is_shipped(&finding) {
                    &mut report.shipped
                } else {
                    &mut report.findings
                };
                list.push(finding);
            }
        }
        Ok(())
    }

    fn findings(
        &self,
        path: &Path,
        metadata: &Metadata,
        hits: Vec<Hit>,
    ) -> impl Iterator<Item = Finding> {
        let exposure = Exposure::of(path, metadata);
        let shown = self.conceal(path);
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        hits.into_iter().map(move |hit| {
            // A saved image or an artifact has the same places inside it.
            let inside = hit
                .members
                .iter()
                .rev()
                .find_map(|member| places::of(Path::new(member)));
            let place = inside.or_else(|| places::of(&absolute));
            Finding {
                path: shown.clone(),
                secret: hit.identity,
                offset: hit.span.start,
                line: hit.line,
                layers: hit.layers,
                members: hit.members,
                copies: hit.copies,
                kind: if hit.in_tool_output {
                    Some(Kind::Output)
                } else {
                    place.and_then(|place| place.kind)
                },
                writer: place.and_then(|place| place.writer.clone()),
                exposure: exposure.clone(),
            }
        })
    }

    /// Returns a path as it may be shown: with a fingerprint wherever it holds a secret.
    pub fn conceal(&self, path: &Path) -> PathBuf {
        OsStr::from_bytes(&self.matcher.conceal(path.as_os_str().as_bytes())).into()
    }
}

/// Returns true if only a format matched, and in an installed package. A known value counts anywhere.
fn is_shipped(finding: &Finding) -> bool {
    let mut paths = finding
        .members
        .iter()
        .map(Path::new)
        .chain([finding.path.as_path()]);
    finding.secret.source == Source::Rule && paths.any(places::is_in_package)
}

/// Opens a file without waiting on a FIFO or following a link that has just taken its place.
pub(crate) fn open_regular(path: &Path) -> io::Result<(File, Metadata)> {
    let flags =
        OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    if metadata.is_file() {
        Ok((file, metadata))
    } else {
        Err(io::Error::other("is not a regular file"))
    }
}

impl Progress {
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub(crate) fn counting(&self, source: impl Read) -> impl Read {
        Counting {
            source,
            progress: self,
        }
    }
}

struct Counting<'a, R> {
    source: R,
    progress: &'a Progress,
}

impl<R: Read> Read for Counting<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(out)?;
        self.progress.bytes.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}
