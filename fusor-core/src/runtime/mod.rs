//! Devices, their memory, and running a plan on them.

mod account;
mod backend;
mod cache;
mod device;
pub mod fork;
mod memory;
mod pool;
pub mod profile;
pub mod registry;

pub use self::{account::*, backend::*, cache::*, device::*, memory::*, pool::*};
