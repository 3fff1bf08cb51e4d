//! Random programs, run on a device and held against the oracle.

pub mod chains;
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

/// A kind of random program.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Plain,
    Differentiated,
    Chained,
}

impl Family {
    /// Each after the start of its jobs' names.
    pub const ALL: [(&str, Self); 3] = [
        ("programs::", Self::Plain),
        ("differentiated_programs::", Self::Differentiated),
        ("chained_programs::", Self::Chained),
    ];
}

/// Checks the program of each seed, and shrinks the first that fails.
pub fn run_seeds(context: &Context, family: Family, seeds: Range<u64>) -> Outcome {
    let device = context.device();
    for seed in seeds {
        progress(format_args!("seed {seed}"));
        let checked = match family {
            Family::Plain => {
                // A kernel for each operation is cheap only on the CPU.
                let mode = if device.is_cpu() || seed % 4 == 0 { Mode::Both } else { Mode::Fused };
                check(
                    &generate::generate(seed, &device.info().dtypes, Arithmetic::of(&device)),
                    &device,
                    mode,
                )
            }
            Family::Differentiated => differentiate::check_seed(seed, &device),
            Family::Chained => chains::check_seed(seed, &device).map(drop),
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
