//! Opening the link in a browser, with no token in an argument list, which other users can read.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use anteroom_base::{Dirs, OnPath, files, threads};
use anteroom_run::place::Place;
use anyhow::Result;
use tempfile::NamedTempFile;

const OPENER: &str = if cfg!(target_os = "macos") {
    "open"
} else {
    "xdg-open"
};

/// The browser is given a private file that forwards to the link. The file goes when it is dropped.
pub fn open(dirs: &Dirs, link: &str) -> Result<NamedTempFile> {
    files::create_private_dir(&dirs.state)?;
    let file = tempfile::Builder::new()
        .prefix("console-")
        .suffix(".html")
        .tempfile_in(&dirs.state);
    let mut file = file.on_path("create a file in", &dirs.state)?;
    writeln!(
        file,
        r#"<!doctype html><title>anteroom</title><meta http-equiv="refresh" content="0;url={link}">"#
    )
    .on_path("write", file.path())?;

    let programs = Place::here()?.programs();
    let path = file.path().to_owned();
    threads::spawn("browser", move || {
        let status = programs.command(OPENER).and_then(|mut opener| {
            // In a group of its own, a browser that this starts survives the console's Ctrl-C.
            opener.arg(path).process_group(0);
            opener
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .status()
        });
        if !status.is_ok_and(|status| status.success()) {
            let _ = writeln!(
                std::io::stderr(),
                "{OPENER} opened no browser; open the link yourself."
            );
        }
    })?;
    Ok(file)
}
