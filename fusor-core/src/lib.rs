//! The engine under fusor's arrays: it records operations, plans them as kernels, and runs those.
//!
//! `(&a * &b).sum(..)` makes two nodes in [`graph`]. Reading the sum copies them into a `Function`
//! of [`ir`]. The planner turns that into one kernel, and [`runtime`] compiles and launches it.
//!
//! A layer imports only from those before it, and `cargo xtask lint` checks that: `ir`, `plan`,
//! `runtime`, `graph`. Nothing here is public API, except what the `fusor` crate re-exports.

pub mod eval;
pub mod graph;
pub mod ir;
mod plan;
pub mod runtime;

pub use ir::DType;
pub use ir::error::{self, Error, Result};
