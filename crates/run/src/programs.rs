//! Showing the programs on `PATH`, and the command, with what they need from beside them.

use std::fs;
use std::path::{Path, PathBuf};

use anteroom_base::programs::{find, is_program};
use anteroom_policy::environment::HOST;

use super::Draft;
use super::layout::{Access, Layout};

const ON_PATH: &str = "on your PATH";
const SCRIPTS: [&str; 8] = ["js", "mjs", "cjs", "ts", "py", "rb", "sh", "jar"];
const MANIFESTS: [&str; 2] = ["package.json", "pyproject.toml"];

pub fn plan(draft: &mut Draft) {
    let folders = draft.search_path();
    let is_system = |real: &Path| HOST.system.iter().any(|system| real.starts_with(system));
    for folder in &folders {
        let Some(real) = draft
            .layout
            .offer(folder, Access::Read, ON_PATH)
            .filter(|real| !is_system(real))
        else {
            continue;
        };
        show_installation(&mut draft.layout, &real, ON_PATH);
        for link in far_links(&real) {
            show_program(&mut draft.layout, &link, ON_PATH);
        }
    }
    if let Some(command) = find(draft.program(), &folders, &draft.place.cwd) {
        show_program(&mut draft.layout, &command, "the command");
    }
}

/// Shows a command's program, and each script that it names with that script's own code and packages.
/// Any other path among its arguments may be data or a key, and stays out.
pub fn show_command(draft: &mut Draft, command: &[&str], reason: &'static str) {
    let Some((program, arguments)) = command.split_first() else {
        return;
    };
    let program = find(program.as_ref(), &draft.search_path(), &draft.place.cwd);
    let is_script = |path: &&Path| {
        path.is_file()
            && SCRIPTS
                .iter()
                .any(|kind| path.extension() == Some(kind.as_ref()))
    };
    let scripts = arguments
        .iter()
        .map(Path::new)
        .filter(is_script)
        .map(Path::to_owned);
    for file in program.into_iter().chain(scripts) {
        show_program(&mut draft.layout, &file, reason);
        let is_package = |folder: &&Path| MANIFESTS.iter().any(|name| folder.join(name).is_file());
        let Some(package) = file
            .ancestors()
            .find(is_package)
            .filter(|it| *it != draft.place.dirs.home)
        else {
            continue;
        };
        let top = file
            .strip_prefix(package)
            .ok()
            .and_then(|below| below.iter().next());
        for name in MANIFESTS
            .iter()
            .chain(&["node_modules", ".venv"])
            .map(AsRef::as_ref)
            .chain(top)
        {
            draft
                .layout
                .offer(&package.join(name), Access::Read, reason);
        }
    }
}

/// Returns the links in `folder` to programs that lie outside the installation that it belongs to.
fn far_links(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let links = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        .map(|entry| entry.path());
    let is_far =
        |text: PathBuf| text.is_absolute() || text.starts_with("..") && !text.starts_with("../lib");
    links.filter(move |link| link.read_link().is_ok_and(is_far) && is_program(link))
}

fn show_program(layout: &mut Layout, program: &Path, reason: &'static str) {
    if let Some(folder) = layout
        .offer(program, Access::Read, reason)
        .as_deref()
        .and_then(Path::parent)
    {
        show_installation(layout, folder, reason);
    }
}

/// Shows what the programs in `folder` load. A folder of programs needs its packages, or the
/// libraries of its prefix. The rest of a prefix stays out, because `~/.local` and `~/.cargo` are
/// prefixes too.
fn show_installation(layout: &mut Layout, folder: &Path, reason: &'static str) {
    if let Some(packages) = folder
        .ancestors()
        .filter(|above| above.ends_with("node_modules"))
        .last()
    {
        layout.offer(packages, Access::Read, reason);
    } else if folder.ends_with("bin") {
        for name in HOST.beside_bin.iter().map(String::as_str).chain(["bin"]) {
            layout.offer(&folder.with_file_name(name), Access::Read, reason);
        }
    }
}
