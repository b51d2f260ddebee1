//! Nothing of the person's is lost: `undo`, `runs diff`, and what must survive without either.

#[macro_use]
#[allow(dead_code, reason = "the hold's tests use the rest")]
#[path = "../hold/scene.rs"]
mod scene;

mod afterwards;
mod agent;
mod faults;
mod held_work;
mod hidden_values;
mod judged_files;
mod project;
mod properties;
mod reports;
mod restoring;
#[allow(dead_code, reason = "the view's tests use the rest")]
#[path = "../view/session.rs"]
mod session;
mod stalls;
mod stored;
