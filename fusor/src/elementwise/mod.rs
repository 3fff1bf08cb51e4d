//! Operations on each element by itself.
//!
//! The methods are rows of the tables in [`unary`] and [`binary`]. Each row calls untyped code, which
//! is compiled once: a primitive of the graph, or a formula from [`real`] or [`complex`].

#[allow(dead_code)]
pub(crate) mod arithmetic;
mod binary;
#[allow(dead_code)]
pub(crate) mod complex;
#[allow(dead_code)]
pub(crate) mod expr;
mod operand;
mod operators;
#[allow(dead_code)]
pub(crate) mod real;
mod unary;

pub use operand::Operand;
pub(crate) use operand::{Source, source};
