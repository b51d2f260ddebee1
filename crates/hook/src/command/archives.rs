//! Archives and patches, which write paths that are not on the command line.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use super::Reader;
use super::data::Operands;
use super::invoke::Invocation;
use super::word::Word;
use crate::ConcernKind;
use crate::patch;
use crate::site::Content;

const MAX_MEMBERS: usize = 20_000;
/// A tar archive has no index, so listing one unpacks it.
const MAX_UNPACKED_BYTES: u64 = 256 << 20;

impl Reader<'_> {
    pub(super) fn check_archive(&mut self, call: &Invocation<'_>) {
        let Invocation {
            program, arguments, ..
        } = call;
        let is_tar = program.operands == Operands::Tar;
        let archive = if is_tar {
            arguments.values(&program.source).last()
        } else {
            call.operands().first()
        };
        let archive = archive.filter(|archive| archive.text != "-");
        if is_tar && !arguments.has(&["-x", "--extract", "--get"]) {
            return archive
                .filter(|_| arguments.has(&["-c", "--create"]))
                .into_iter()
                .for_each(|archive| self.write(archive, Content::Unknown));
        }
        let file = archive
            .filter(|archive| archive.is_known())
            .map(|archive| self.path(archive));
        let file = file.filter(|file| !self.planned.files.contains_key(file));
        if arguments.has(&["-O", "--to-stdout"]) || file.as_ref().is_some_and(|file| !file.exists())
        {
            return;
        }
        let folder = arguments
            .values(&program.into)
            .last()
            .cloned()
            .unwrap_or_else(|| Word::new("."));
        let stripped = arguments
            .value(&["--strip-components"])
            .and_then(|count| count.text.parse().ok())
            .unwrap_or(0);
        let (path, site) = (self.path(&folder), self.site);
        self.write_below(&folder);
        // Elsewhere, an unpacked project is run by nothing until someone opens it.
        let is_root = path == site.workspace || path == site.dirs.home || !folder.is_known();
        match file.and_then(|file| members(&file, is_tar)) {
            Some(names) if is_root || path.starts_with(&site.workspace) => {
                for name in names
                    .iter()
                    .filter(|name| !name.ends_with('/'))
                    .filter_map(|name| name.splitn(stripped + 1, '/').nth(stripped))
                {
                    self.write(
                        &folder.with_text(format!("{}/{name}", folder.text)),
                        Content::Unknown,
                    );
                }
            }
            None if is_root => {
                let reason = format!(
                    "{} unpacks files whose names cannot be read in advance, and some may be files that the host runs. Unpack into a new folder.",
                    self.program_label()
                );
                self.ask(ConcernKind::Unresolved, reason);
            }
            _ => {}
        }
    }

    pub(super) fn check_agent_patch(&mut self, call: &Invocation<'_>) {
        let text = call
            .operands()
            .first()
            .or(call.input.as_ref())
            .cloned()
            .unwrap_or_default();
        if !text.is_known() {
            self.ask_where();
        }
        let read = |path: &str| {
            self.read(&Word::new(path))
                .filter(Word::is_known)
                .map(|word| word.text)
        };
        for (path, content) in patch::changes(&text.text, read) {
            self.write(&Word::new(path), content);
        }
    }

    pub(super) fn check_patch(&mut self, call: &Invocation<'_>) {
        let Invocation {
            program, arguments, ..
        } = call;
        let mut files: Vec<_> = arguments
            .values(&program.source)
            .chain(call.operands())
            .filter(|file| file.text != "-")
            .collect();
        // The first operand of `patch` is the file to change.
        if let Some(original) = call
            .operands()
            .first()
            .filter(|_| self.program.as_deref() == Some("patch"))
        {
            self.write(original, Content::Unknown);
            files.retain(|file| *file != original);
        }
        let patches: Vec<_> = files
            .iter()
            .filter_map(|file| self.read(file))
            .chain(call.input.clone())
            .collect();
        let folder = arguments
            .values(&program.into)
            .last()
            .map_or(".", |folder| &folder.text);
        let stripped = arguments
            .value(&["-p", "--strip"])
            .and_then(|count| count.text.parse().ok())
            .unwrap_or(1);
        for patch in patches {
            if !patch.is_known() {
                let reason = format!(
                    "{} applies a patch that cannot be read in advance. Save it to a file first, and apply that in a second command.",
                    self.program_label()
                );
                self.ask(ConcernKind::Unresolved, reason);
            }
            for name in patch
                .text
                .lines()
                .filter_map(|line| patched_path(line, stripped))
            {
                self.write(&Word::new(format!("{folder}/{name}")), Content::Unknown);
            }
        }
    }
}

fn patched_path(line: &str, stripped: usize) -> Option<&str> {
    if let Some(name) = ["rename from ", "rename to ", "copy to "]
        .iter()
        .find_map(|start| line.strip_prefix(start))
    {
        return Some(name.trim_matches('"'));
    }
    // A change of mode alone has only git's own header.
    let name = line
        .strip_prefix("+++ ")
        .or_else(|| line.strip_prefix("--- "));
    let name = name.or_else(|| line.strip_prefix("diff --git ")?.rsplit(' ').next())?;
    let name = name.split('\t').next()?.trim_matches('"');
    name.splitn(stripped + 1, '/')
        .last()
        .filter(|_| name != "/dev/null")
}

/// Returns the names in a zip, tar or gzipped tar archive, or `None` for any other kind or one over
/// the limits.
fn members(path: &Path, is_tar: bool) -> Option<Vec<String>> {
    let mut file = BufReader::new(path.is_file().then(|| File::open(path).ok())??);
    let names: Vec<String> = if is_tar {
        let is_gzip = file.fill_buf().ok()?.starts_with(&[0x1f, 0x8b]);
        let reader: Box<dyn Read> = if is_gzip {
            Box::new(flate2::bufread::MultiGzDecoder::new(file))
        } else {
            Box::new(file)
        };
        let mut archive = tar::Archive::new(reader.take(MAX_UNPACKED_BYTES));
        let names = archive
            .entries()
            .ok()?
            .take(MAX_MEMBERS + 1)
            .map(|entry| Some(String::from_utf8_lossy(&entry.ok()?.path_bytes()).into_owned()));
        let names = names.collect::<Option<_>>()?;
        (archive.into_inner().limit() > 0).then_some(names)?
    } else {
        let archive = zip::ZipArchive::new(file).ok()?;
        archive
            .file_names()
            .take(MAX_MEMBERS + 1)
            .map(|name| Some(name.ok()?.into_owned()))
            .collect::<Option<_>>()?
    };
    (names.len() <= MAX_MEMBERS).then_some(names)
}
