//! The log of `run --debug`: the `tracing` events of anteroom's own crates, with allow-listed fields.

use std::fs::File;
use std::path::PathBuf;

use anteroom_base::{Dirs, OnPath, RunId};
use anyhow::Result;
use tracing::Level;
use tracing::subscriber::{DefaultGuard, set_default};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{format, time};
use tracing_subscriber::layer::SubscriberExt;

use crate::Plan;

/// The fields that are written; any other is dropped. Each is a number, but for the message, which
/// must be a fixed phrase. Never add one that can hold an argument, a header or a variable's value.
const FIELDS: [&str; 6] = [
    "message",
    "variables",
    "mounts",
    "status",
    "held",
    "findings",
];

/// Returns where a run's debug log is, if it has one.
pub fn path(dirs: &Dirs, id: &RunId) -> PathBuf {
    dirs.run(id).join("debug.log")
}

/// If the plan asks for a log, sends this thread's events there until the result is dropped.
pub(crate) fn open(plan: &Plan) -> Result<Option<DefaultGuard>> {
    if !plan.debug {
        return Ok(None);
    }
    let path = path(&plan.place.dirs, &plan.id);
    Ok(Some(write_to(
        File::create(&path).on_path("create", &path)?,
    )))
}

fn write_to(file: File) -> DefaultGuard {
    let fields = format::debug_fn(|line, field, value| match field.name() {
        "message" => write!(line, "{value:?}"),
        name if FIELDS.contains(&name) => write!(line, " {name}={value:?}"),
        _ => Ok(()),
    });
    let log = tracing_subscriber::fmt::layer()
        .fmt_fields(fields)
        .with_timer(time::uptime())
        .with_writer(file);
    // A library's events may quote what it sends or receives.
    let own_crates = Targets::new().with_target("anteroom", Level::DEBUG);
    set_default(tracing_subscriber::registry().with(own_crates).with(log))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_listed_fields_of_our_own_events_are_written() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let _log = super::write_to(file.reopen().unwrap());
        tracing::debug!(status = 3, argument = "private", "ended");
        tracing::debug!(target: "hyper", "private");
        let text = std::fs::read_to_string(file.path()).unwrap();
        assert!(
            text.contains("ended status=3") && !text.contains("private"),
            "{text}"
        );
    }
}
