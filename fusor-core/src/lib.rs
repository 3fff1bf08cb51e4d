//! The graph, planner, memory pool and backend interface of fusor.
//!
//! Data goes one way: a [`graph::Node`] records work, the planner turns pending nodes into
//! [`task::Task`]s, and a [`backend::Executor`] runs them. Nothing here is public API, except what
//! the `fusor` crate re-exports.

pub mod backend;
pub mod cache;
pub mod custom;
pub mod device;
pub mod dtype;
pub mod error;
pub mod eval;
pub mod graph;
pub mod info;
pub mod layout;
pub mod math;
pub mod memory;
pub mod op;
pub mod placement;
mod plan;
pub mod pool;
pub mod profile;
pub mod program;
pub mod registry;
pub mod task;
pub mod transfer;

pub use dtype::DType;
pub use error::{Error, Result};
