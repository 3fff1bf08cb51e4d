//! Picks the generator for a task.

use fusor_core::task::Task;
use fusor_core::{Result, error};

use crate::{Capabilities, Recipe};

/// How a device with these capabilities does `task` with generated kernels.
pub fn generate(task: &Task, _capabilities: &Capabilities) -> Result<Recipe> {
    Err(error::invalid("prepare", format_args!("no kernel does {task:?}")))
}
