//! Operations on each element by itself. Most methods are rows of the tables in [`unary`] and [`binary`],
//! which also make their examples.

mod binary;
mod operand;
mod operators;
mod unary;

pub use operand::{Factor, Operand};
pub(crate) use operand::{Source, source};
