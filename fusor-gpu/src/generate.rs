//! From a task to the kernels that do it.

use fusor_core::task::Task;
use fusor_core::{Result, error};

use crate::algorithms::{fft, matmul, scan, scatter, sort};
use crate::{Capabilities, Recipe, Slot, rows};

/// How a device with these capabilities runs `task`.
pub fn generate(task: &Task, capabilities: &Capabilities) -> Result<Recipe> {
    let mut recipe = Recipe::default();
    let (op, added) = match task {
        Task::Rows(program, geometry) => ("eval", rows::add(&mut recipe, capabilities, program, geometry)),
        Task::Matmul(task) => ("matmul", matmul::add(&mut recipe, capabilities, task)),
        Task::Scan(task) => {
            ("scan", scan::add(&mut recipe, capabilities, task, Slot::Task(0), Slot::Task(1)))
        }
        Task::Sort(task) => ("sort", sort::add(&mut recipe, capabilities, task)),
        Task::Fft(task) => ("fft", fft::add(&mut recipe, capabilities, task)),
        Task::ScatterAdd(task) => ("scatter_add", scatter::add(&mut recipe, capabilities, task)),
    };
    added?;
    let limit = u128::from(capabilities.max_binding_bytes);
    match recipe.scratch.iter().map(|&bytes| bytes as u128).find(|&bytes| bytes > limit) {
        Some(bytes) => Err(error::too_large(op, bytes, limit, "bytes of working memory")),
        None => Ok(recipe),
    }
}
