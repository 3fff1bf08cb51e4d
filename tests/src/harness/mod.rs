//! Runs the cases. Each device has worker processes of its own, so that a case has the statistics
//! to itself and a crash or a hang costs one case.

pub mod case;
pub mod check;
pub mod fence;
pub mod intercept;
mod job;
pub mod memory;
mod nvrtc;
mod options;
mod report;
mod runner;
#[cfg(unix)]
pub mod stall;
mod target;
pub mod tiles;
mod worker;

use std::process::ExitCode;
use std::sync::LazyLock;

use options::Options;
pub use target::is_pocl;
pub use worker::{catch_panic, progress};

/// The whole program: the runner, or one of its workers.
pub fn main() -> ExitCode {
    LazyLock::force(&worker::FIRST_ENVIRONMENT);
    if let Some(role) = worker::Role::from_environment() {
        worker::serve(role);
        return ExitCode::SUCCESS;
    }
    match Options::parse() {
        Ok(options) if runner::run(&options) => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        Err(message) => {
            eprintln!("{message}");
            ExitCode::from(2)
        }
    }
}
