//! Operations on each element by itself.
//!
//! The methods are rows of the tables in [`unary`] and [`binary`]. Each row calls untyped code, which
//! is compiled once: a primitive of the graph, or a formula from [`real`] or [`complex`].

pub(crate) mod arithmetic;
mod binary;
pub(crate) mod complex;
pub(crate) mod expr;
mod operand;
mod operators;
pub(crate) mod real;
mod unary;

pub use operand::Operand;
pub(crate) use operand::{Source, source};
