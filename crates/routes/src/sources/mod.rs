//! Which file and line sets a route. Files are read, never run.

mod documents;
mod lines;
mod places;
mod shell;
mod site;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anteroom_base::Escaped;
use bstr::ByteSlice;
use serde::Serialize;

use self::documents::Unparsed;
use self::places::{Format, PLACES, Place, Setting};
use self::shell::{MentionedFile, Scope, Use};
pub(crate) use self::site::{Site, read};
use crate::process::is_shell;
use crate::value::WITHHELD;
use crate::variables::{looks_secret, role_of};
use crate::{Gap, Role, Value, Variable};

/// Stands for a piece of a value that only running its file would tell.
const COMPUTED: &str = "${?}";
/// How deep files may include one another.
const MAX_DEPTH: usize = 16;
/// A longer shell script that names no routing variable is a library, and is not parsed.
const LIBRARY_BYTES: usize = 24 << 10;
/// A longer script is a program, and no wrapper.
const WRAPPER_BYTES: u64 = 256 << 10;

/// One setting in one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Source {
    #[serde(flatten)]
    pub at: Location,
    /// Whose file it is, such as `shell profile` or `git`.
    pub consumer: String,
    pub name: String,
    /// Whether it sets an environment variable. Otherwise it routes its tool with none.
    pub variable: bool,
    #[serde(flatten)]
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Location {
    #[serde(serialize_with = "crate::as_shown")]
    pub path: PathBuf,
    /// `None` in a binary file.
    pub line: Option<usize>,
}

impl Source {
    /// Returns true if this could be what set `variable`.
    pub fn explains(&self, variable: &Variable) -> bool {
        self.variable
            && self.name == variable.name
            && (self.value == variable.value || self.value == Value::Computed)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Escaped::path(&self.path))?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// A key and its value as a file spells them, secrets included.
struct Entry {
    key: Vec<String>,
    value: String,
    line: Option<usize>,
    /// The syntax itself says that this sets an environment variable.
    is_variable: bool,
}

impl Entry {
    fn variable(name: &str, value: &str, line: Option<usize>) -> Self {
        Self {
            key: vec![name.to_owned()],
            value: value.to_owned(),
            line,
            is_variable: true,
        }
    }
}

/// A search of one process's files, and what it has found so far.
pub(crate) struct Search<'a> {
    site: &'a Site,
    /// Devices and inodes, so that each file is read once.
    seen: HashSet<(u64, u64)>,
    depth: usize,
    /// Whether the scripts that a script starts are read as well.
    follows_commands: bool,
    pub sources: Vec<Source>,
    /// Where a script reads a file whose name it computes.
    pub unfollowed: Vec<Location>,
    pub gaps: Vec<Gap>,
}

impl<'a> Search<'a> {
    pub fn new(site: &'a Site) -> Self {
        let (sources, unfollowed, gaps) = Default::default();
        Self {
            site,
            seen: HashSet::new(),
            depth: 0,
            follows_commands: false,
            sources,
            unfollowed,
            gaps,
        }
    }

    /// Reads every file of the catalogue.
    pub fn catalogue(&mut self) {
        let mut scope = self.scope();
        for place in PLACES.iter() {
            for path in place
                .paths
                .iter()
                .flat_map(|template| self.site.files(template))
            {
                self.file(&path, place, &mut scope);
            }
        }
    }

    /// Reads the shell scripts on `PATH` that stand in for these programs.
    pub fn wrappers<'p>(&mut self, programs: impl Iterator<Item = &'p str>) {
        let folders: Vec<_> =
            std::env::split_paths(self.site.environment.get("PATH").unwrap_or_default()).collect();
        for program in programs {
            for folder in &folders {
                self.wrapper(&self.site.outside(&self.site.cwd.join(folder).join(program)));
            }
        }
    }

    /// Reads a program, if it is a shell script.
    pub fn wrapper(&mut self, path: &Path) {
        if script_format(path) == Some(Format::Shell) {
            self.file(
                path,
                &Place::script("wrapper script", Format::Shell),
                &mut self.scope(),
            );
        }
    }

    /// Reads a script that some process runs, and the scripts that it starts.
    pub fn script(&mut self, path: &Path, run_by_shell: bool) {
        let format = if run_by_shell {
            Format::Shell
        } else {
            script_format(path).unwrap_or(Format::Lines)
        };
        if fs::metadata(path).is_ok_and(|file| file.len() <= WRAPPER_BYTES) {
            self.follows_commands = true;
            self.file(path, &Place::script("script", format), &mut self.scope());
        }
    }

    /// Reads the text of `sh -c TEXT`.
    pub fn command_line(&mut self, pid: u32, text: &[u8]) {
        self.follows_commands = true;
        let place = Place::script("command line", Format::Shell);
        let folder = if cfg!(target_os = "linux") {
            "/proc/"
        } else {
            "pid "
        };
        self.content(
            text,
            Path::new(&format!("{folder}{pid}/cmdline")),
            &place,
            &mut self.scope(),
        );
    }

    /// Returns the variables that a script starts with. Only paths and routing variables have their
    /// values, or `no_proxy=$TOKEN` in a repository's file would put a token in the report.
    fn scope(&self) -> Scope {
        let mut scope = Scope::new();
        for (name, value) in self.site.environment.iter() {
            let name = name.to_string_lossy();
            let value = value.to_string_lossy();
            let is_usable =
                value.starts_with('/') && !looks_secret(&name) || role_of(&name).is_some();
            scope.insert(
                name.into(),
                vec![if is_usable {
                    value.into()
                } else {
                    COMPUTED.into()
                }],
            );
        }
        scope
            .entry("HOME".into())
            .or_insert_with(|| vec![self.site.home.to_string_lossy().into()]);
        scope
    }

    fn file(&mut self, path: &Path, place: &Place, scope: &mut Scope) {
        if fs::metadata(path).is_ok_and(|file| !self.seen.insert((file.dev(), file.ino()))) {
            return;
        }
        match read(path) {
            Ok(None) => {}
            Ok(Some(_)) if self.depth == MAX_DEPTH => {
                self.gaps.push(Gap::file(
                    path,
                    format!("files include one another over {MAX_DEPTH} deep"),
                ));
            }
            Ok(Some(bytes)) => {
                self.depth += 1;
                self.content(&bytes, path, place, scope);
                self.depth -= 1;
            }
            Err(cause) => self.gaps.push(Gap::file(path, cause)),
        }
    }

    fn content(&mut self, bytes: &[u8], path: &Path, place: &Place, scope: &mut Scope) {
        let text = String::from_utf8_lossy(anteroom_base::without_bom(bytes)).replace("\r\n", "\n");
        let parsed = match place.format {
            Format::Plist => documents::plist(bytes),
            Format::Dconf => documents::dconf(bytes),
            _ if text.contains('\0') => {
                return self.gaps.push(Gap::file(path, "it is not UTF-8 text"));
            }
            Format::Shell => Ok(self.shell(&text, path, place, scope)),
            Format::Lines => Ok(lines::entries(&text, place.pattern.as_deref())),
            Format::Git => documents::git(&text),
            Format::Json => documents::json(&text),
            Format::Toml => documents::toml(&text),
            Format::Yaml => documents::yaml(&text),
        };
        // In these formats a value ends at its closing quote or tag, and a whole file may be one line.
        let is_delimited =
            parsed.is_ok() && matches!(place.format, Format::Json | Format::Plist | Format::Dconf);
        let mut entries = parsed.unwrap_or_else(|Unparsed| {
            if place.format == Format::Dconf || text.to_ascii_lowercase().contains("proxy") {
                self.gaps.push(Gap::file(
                    path,
                    "it may set a proxy, and has a syntax error",
                ));
            }
            lines::mentions(&text, 1)
        });
        if place.mentions {
            entries.extend(lines::mentions(&text, 1));
        }
        self.record(&entries, if is_delimited { "" } else { &text }, path, place);
        for entry in entries.iter().filter(|entry| place.is_include(entry)) {
            // systemd marks an optional file with `-`.
            let folder = path.parent().unwrap_or(path);
            for included in self
                .site
                .resolve(entry.value.trim_start_matches('-'), folder)
            {
                self.file(&included, place, scope);
            }
        }
    }

    fn shell(&mut self, text: &str, path: &Path, place: &Place, scope: &mut Scope) -> Vec<Entry> {
        if text.len() > LIBRARY_BYTES
            && self.depth > 1
            && lines::variable_names(text).next().is_none()
        {
            self.unfollowed.push(Location {
                path: path.to_owned(),
                line: None,
            });
            return Vec::new();
        }
        shell::entries(text, path, scope, &mut |mentioned, scope| {
            self.follow(mentioned, path, place, scope)
        })
    }

    fn follow(&mut self, mentioned: MentionedFile, from: &Path, place: &Place, scope: &mut Scope) {
        let sourced = mentioned.how == Use::Sourced;
        if !sourced && !self.follows_commands {
            return;
        }
        if mentioned.path.contains(COMPUTED) || site::is_too_wide(&mentioned.path) {
            let at = Location {
                path: from.to_owned(),
                line: Some(mentioned.line),
            };
            return self.unfollowed.extend(sourced.then_some(at));
        }
        // The folder that the shell was in at that line is unknown.
        for folder in [
            from.parent().unwrap_or(from),
            &self.site.outside(&self.site.cwd),
        ] {
            for path in self.site.resolve(&mentioned.path, folder) {
                if sourced {
                    self.file(&path, place, scope);
                } else {
                    self.wrapper(&path);
                }
            }
        }
    }

    /// Records the entries that bear on the route. `text` is the file's, where its syntax lets a value
    /// end sooner than its writer meant.
    fn record(&mut self, entries: &[Entry], text: &str, path: &Path, place: &Place) {
        let settings: Vec<_> = entries
            .iter()
            .filter_map(|entry| Some((entry.line, place.setting(entry, entries)?)))
            .collect();
        let lines: Vec<_> = if settings.is_empty() {
            Vec::new()
        } else {
            text.lines().collect()
        };
        let mut understood = HashMap::new();
        let mut counted = HashSet::new();
        for (line, setting) in settings
            .iter()
            .filter(|(line, setting)| counted.insert((line, &setting.name, &setting.raw)))
        {
            *understood.entry(*line).or_insert(0) += lines::user_info_ends(&setting.raw);
        }
        let mut recorded = HashSet::new();
        for (line, setting) in settings {
            // An unquoted `;`, `#` or space in a password ends the value there, and what is left of
            // `user:12;34@host` reads as a host and a port. The rest of the line gives that away.
            let written = line.and_then(|line| lines.get(line - 1));
            let cut_short =
                written.is_some_and(|written| lines::user_info_ends(written) > understood[&line]);
            let value = value_of(&setting, cut_short);
            if value != Value::Inert
                && recorded.insert((line, setting.name.clone(), value.to_string()))
            {
                let at = Location {
                    path: path.to_owned(),
                    line,
                };
                let consumer = place.kind.clone();
                let variable = setting.is_variable;
                self.sources.push(Source {
                    at,
                    consumer,
                    name: setting.name,
                    variable,
                    value,
                });
            }
        }
    }
}

fn value_of(setting: &Setting, cut_short: bool) -> Value {
    let address = setting.raw.rsplit('@').next().unwrap_or_default();
    match setting.role {
        Role::Proxy | Role::AutoConfig if cut_short => Value::Malformed { credentials: true },
        Role::Exceptions if cut_short => Value::Exceptions {
            entries: vec![WITHHELD.to_owned()],
        },
        Role::Proxy | Role::Exceptions if address.contains(['$', '`']) => Value::Computed,
        role => Value::read(role, setting.raw.replace(COMPUTED, "_").as_bytes()),
    }
}

/// Returns how to read a file that starts with `#!`.
fn script_format(path: &Path) -> Option<Format> {
    fs::metadata(path)
        .ok()
        .filter(|file| file.is_file() && file.len() <= WRAPPER_BYTES)?;
    let mut start = Vec::new();
    File::open(path)
        .ok()?
        .take(128)
        .read_to_end(&mut start)
        .ok()?;
    let interpreter = start.lines().next()?.split_once_str("#!")?.1;
    let by_shell = interpreter
        .fields()
        .any(|word| word.rsplit_str("/").next().is_some_and(is_shell));
    Some(if by_shell {
        Format::Shell
    } else {
        Format::Lines
    })
}

#[cfg(test)]
mod tests;
