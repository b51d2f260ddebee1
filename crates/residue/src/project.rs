//! The values in a project's hidden files, such as `.env`, whose copies a scan looks for.

use std::io::Read;
use std::path::{Path, PathBuf};

use anteroom_base::{Secret, without_bom};
use walkdir::WalkDir;

use crate::scan::open_regular;
use crate::scrub::Plan;
use crate::{Cause, Known, Progress, Report, Scanner, Skipped, Source};

const DEEPEST_FOLDER: usize = 6;
const MOST_ENTRIES: usize = 200_000;
const LARGEST_FILE: u64 = 4 << 20;
const NOT_SEARCHED: [&str; 6] = [
    ".git",
    "node_modules",
    "site-packages",
    "target",
    "vendor",
    ".venv",
];

#[derive(Default)]
pub struct Project {
    /// The hidden files, by their canonical paths.
    files: Vec<PathBuf>,
    pub values: Vec<Known>,
    /// The hidden files that could not be read.
    unread: Vec<Skipped>,
}

impl Project {
    /// Reads the files below the canonical `root` whose relative paths `is_hidden` accepts. Links are
    /// not followed.
    pub fn read(root: &Path, is_hidden: impl Fn(&Path) -> bool) -> Self {
        let walk = WalkDir::new(root)
            .min_depth(1)
            .max_depth(DEEPEST_FOLDER)
            .into_iter();
        let entries =
            walk.filter_entry(|entry| NOT_SEARCHED.iter().all(|name| entry.file_name() != *name));
        let mut project = Self::default();
        for entry in entries
            .take(MOST_ENTRIES)
            .flatten()
            .filter(|entry| entry.file_type().is_file())
        {
            let relative = entry.path().strip_prefix(root).unwrap_or(entry.path());
            if is_hidden(relative) {
                project.add(entry.path(), relative);
            }
        }
        project
    }

    fn add(&mut self, path: &Path, relative: &Path) {
        self.files.push(path.to_owned());
        let mut bytes = Vec::new();
        if let Err(error) =
            open_regular(path).and_then(|(file, _)| file.take(LARGEST_FILE).read_to_end(&mut bytes))
        {
            let reason =
                format!("its values were not looked for: {error}; --no-project leaves it out");
            self.unread
                .push(Skipped::new(path, Cause::Unreadable, reason));
        }
        let content = Secret::new(bytes);
        let text = String::from_utf8_lossy(without_bom(content.expose()));
        for (line, value) in anteroom_secrets::stored_values(&text) {
            let name = format!("{}:{line}", relative.display());
            self.values
                .push(Known::new(Source::Project, name, Secret::new(value)));
        }
    }

    /// Corrects a report for the hidden files themselves, since a value in its own file is no copy.
    /// Such a file is judged by `without_values`, a scanner that does not know the project's values.
    pub fn correct(&self, report: &mut Report, without_values: &Scanner) {
        let has_own_value = |file: &&PathBuf| {
            report
                .findings
                .iter()
                .any(|found| found.secret.source == Source::Project && found.path == **file)
        };
        let own: Vec<_> = self.files.iter().filter(has_own_value).cloned().collect();
        report.findings.retain(|found| !own.contains(&found.path));
        let again = without_values.scan_files(own.into_iter().map(Ok), &Progress::default());
        report.findings.extend(again.findings);
        report.skipped.extend(self.unread.iter().cloned());
        report.sort();
    }

    /// Takes the hidden files out of a scrub's plan. They may hold the only copy of a working secret.
    pub fn protect(&self, plan: &mut Plan) {
        let reason =
            "is where the project keeps its secrets; edit it yourself, or give --no-project";
        for change in plan
            .changes
            .extract_if(.., |change| self.files.contains(&change.path))
        {
            plan.left
                .insert(Skipped::new(change.path, Cause::Unchanged, reason));
        }
    }
}
