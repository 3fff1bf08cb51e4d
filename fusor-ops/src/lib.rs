//! [`Tensor`], an array with no element type in its Rust type, and every operation on it.
//!
//! `Array<f32>::softmax` is one line that calls `Tensor::softmax`, which is the formula. So each
//! operation is written and compiled once, for every element type. Nothing here is public API, except
//! what the `fusor` crate re-exports.

#![allow(missing_docs, reason = "an operation is documented where users call it, in `fusor`")]

mod ops;
pub mod science;
pub mod transform;

pub use ops::tracing::is_tracing;
pub use ops::*;
