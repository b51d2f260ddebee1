//! Git is inside the boundary: held content does not come out through a commit.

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

mod boundary;
mod decisions;
mod formats;
mod host;
mod meanwhile;
mod properties;
#[allow(dead_code, reason = "the hold's tests use the rest")]
#[path = "../hold/scene.rs"]
mod scene;
#[allow(dead_code, reason = "the view's tests use the rest")]
#[path = "../view/session.rs"]
mod session;
mod upstreams;
