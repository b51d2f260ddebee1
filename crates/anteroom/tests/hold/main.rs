//! Held files, through `anteroom run`, `review` and `check`.

#[macro_use]
mod scene;

mod at_exit;
mod check;
mod environments;
mod git;
mod review;
mod screening;
mod screening_property;
mod secrets;
mod stored;
mod surfaces;
