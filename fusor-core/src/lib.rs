//! The graph, planner, memory pool and backend interface of fusor.
//!
//! Data goes one way: a [`graph::Node`] records work, the planner turns pending nodes into
//! [`task::Task`]s, and a [`backend::Executor`] runs them. Nothing here is public API, except what
//! the `fusor` crate re-exports. Modules with no such item are hidden, so that `cargo xtask semver`
//! lets them change.

#[doc(hidden)]
pub mod account;
#[doc(hidden)]
pub mod backend;
#[doc(hidden)]
pub mod cache;
#[doc(hidden)]
pub mod custom;
pub mod device;
pub mod dtype;
pub mod error;
#[doc(hidden)]
pub mod eval;
#[doc(hidden)]
pub mod fork;
#[doc(hidden)]
pub mod graph;
pub mod info;
#[doc(hidden)]
pub mod layout;
#[doc(hidden)]
pub mod math;
#[doc(hidden)]
pub mod memory;
#[doc(hidden)]
pub mod op;
pub mod placement;
mod plan;
#[doc(hidden)]
pub mod pool;
pub mod profile;
#[doc(hidden)]
pub mod program;
#[doc(hidden)]
pub mod registry;
#[doc(hidden)]
pub mod task;
#[doc(hidden)]
pub mod transfer;

pub use dtype::DType;
pub use error::{Error, Result};
