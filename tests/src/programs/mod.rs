//! Random programs, run on a device and held against the oracle.

mod data;
mod differentiate;
mod execute;
mod generate;
mod print;
mod program;
mod propose;
mod shrink;
mod smooth;
mod stepping;
mod verify;
mod wrap;

use std::ops::Range;

pub use data::{Flavour, special_values};
pub use execute::{array_of, stacked, tensor_of};
pub use program::{Id, Program, Source, Step};
pub use verify::{Mode, verify};

use crate::harness::progress;
use crate::oracle::Arithmetic;
use crate::prelude::*;

/// Checks the program of each seed, or else its derivatives, and shrinks the first that fails.
pub fn run_seeds(context: &Context, seeds: Range<u64>, are_differentiated: bool) -> Outcome {
    let device = context.device();
    for seed in seeds {
        progress(format_args!("seed {seed}"));
        let checked = if are_differentiated {
            differentiate::check_seed(seed, &device)
        } else {
            // A kernel for each operation is cheap only on the CPU.
            let mode = if device.is_cpu() || seed % 4 == 0 { Mode::Both } else { Mode::Fused };
            check(&generate::generate(seed, &device.info().dtypes, Arithmetic::of(&device)), &device, mode)
        };
        checked.map_err(|report| {
            Stop::Failed(format!(
                "{report}\nagain: cargo xtask fuzz --device {device} --seed {seed} --programs 1"
            ))
        })?;
    }
    Ok(())
}

/// Runs a program; if it fails, says how, with the least program that still does.
pub fn check(program: &Program, device: &Device, mode: Mode) -> Result<(), String> {
    verify(program, device, mode).map_err(|failure| {
        let (program, failure) =
            shrink::shrink(program.clone(), failure, Arithmetic::of(device), |program| {
                verify(program, device, mode)
            });
        format!("{failure}\n{program}")
    })
}
