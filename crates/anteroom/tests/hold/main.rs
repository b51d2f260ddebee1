//! Held files, through `anteroom run`, `review` and `check`.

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

mod at_exit;
mod check;
mod environments;
mod git;
mod review;
mod scene;
mod screening;
mod screening_property;
mod secrets;
mod stored;
mod surfaces;
