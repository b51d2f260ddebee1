//! The `anteroom` command: arguments, the wiring of a run, and everything that is printed.

mod commands;
mod config;
mod output;
mod prompt;
mod run;
mod sarif;
mod workspace;

use std::process::ExitCode;

fn main() -> ExitCode {
    anteroom_sandbox::init_if_requested();
    anteroom_base::threads::explain_refusals();
    commands::dispatch()
}
