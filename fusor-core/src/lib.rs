//! The engine under fusor's arrays: it records operations, plans them as kernels, and runs those.
//!
//! `(&a * &b).sum(..)` makes two nodes in [`graph`]. Reading the sum copies them into a `Function`
//! of [`ir`]. The planner turns that into one kernel, and [`runtime`] compiles and launches it.
//!
//! A layer imports only from those before it, and `cargo xtask lint` checks that: `ir`, `plan`,
//! `runtime`, `graph`. Nothing here is public API, except what the `fusor` crate re-exports.

/// A table of methods that are one expression each, and all have one attribute.
macro_rules! one_liners {
    (#[$inline:meta]: $($(#[$doc:meta])* $vis:vis fn $name:ident $parameters:tt -> $type:ty = $body:expr;)*) => {
        $($(#[$doc])* #[$inline] $vis fn $name $parameters -> $type { $body })*
    };
}

pub mod graph;
pub mod ir;
mod plan;
pub mod runtime;

pub use ir::DType;
pub use ir::error::{self, Error, Result};
