//! Runs the cases. Each device has worker processes of its own, so that a case has the statistics
//! to itself and a crash or a hang costs one case.

#[cfg(target_family = "wasm")]
pub mod browser;
pub mod case;
pub mod check;
pub mod fence;
pub mod intercept;
mod job;
pub mod memory;
mod nvrtc;
mod options;
#[cfg(not(target_family = "wasm"))]
mod process;
mod report;
mod runner;
#[cfg(unix)]
pub mod stall;
mod target;
pub mod tiles;
mod worker;

use std::process::ExitCode;

#[cfg(target_family = "wasm")]
use browser::process;
use options::Options;
pub use target::is_pocl;
pub use worker::{catch_panic, progress};

/// The whole program: the runner, or one of its workers.
pub fn main() -> ExitCode {
    run(process::role().as_deref(), pico_args::Arguments::from_env()).into()
}

/// Gives the exit status. A worker has a `role`.
fn run(role: Option<&str>, args: pico_args::Arguments) -> u8 {
    if let Some(role) = role.and_then(|role| serde_json::from_str(role).ok()) {
        worker::serve(role);
        return 0;
    }
    match Options::parse(args) {
        Ok(options) => u8::from(!runner::run(&options)),
        Err(message) => {
            process::complain(&message);
            2
        }
    }
}
