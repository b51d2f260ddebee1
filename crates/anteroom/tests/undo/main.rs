//! Nothing of the person's is lost: `undo`, `runs diff`, and what must survive without either.

/// Makes a test of each function for each hold mode.
macro_rules! in_both_modes {
    ($($name:ident),* $(,)?) => {
        mod live {
            $(#[test] fn $name() { super::$name(&crate::scene::Scene::new("live")) })*
        }
        mod at_exit {
            $(#[test] fn $name() { super::$name(&crate::scene::Scene::new("at-exit")) })*
        }
    };
}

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
#[allow(dead_code, reason = "the hold's tests use the rest")]
#[path = "../hold/scene.rs"]
mod scene;
#[allow(dead_code, reason = "the view's tests use the rest")]
#[path = "../view/session.rs"]
mod session;
mod stalls;
mod stored;
