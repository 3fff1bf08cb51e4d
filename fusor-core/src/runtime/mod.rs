//! Devices, their memory, and running a plan on them.
//!
//! `compile` has a device's [`Executor`] prepare each task of a plan, and keeps the result. `run`
//! takes buffers from the pool and launches those tasks.

mod account;
mod backend;
mod cache;
mod compile;
pub(crate) mod copy;
mod device;
pub mod fork;
mod loops;
mod memory;
mod pool;
pub mod profile;
pub mod registry;
mod run;
pub mod wait;

pub use self::{account::*, backend::*, cache::*, device::*, memory::*, pool::*};
pub(crate) use self::{
    compile::{Executable, PlanKey},
    run::{Arguments, Span},
};
