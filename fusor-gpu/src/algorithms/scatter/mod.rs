//! Scattered addition, `target[indices[i]] += values[i]`, with the same bits on every run.

mod atomic;
mod sorted;

use fusor_core::Result;
use fusor_core::ir::ScatterAdd;

use crate::{Capabilities, LaunchList};

pub fn add(launches: &mut LaunchList, capabilities: &Capabilities, task: &ScatterAdd) -> Result<()> {
    match task.ty.is_float() {
        true => sorted::add(launches, capabilities, task),
        false => atomic::add(launches, capabilities, task),
    }
}
