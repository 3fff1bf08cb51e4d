//! Plain data that the other layers share. Nothing here has a device, a buffer or a lock.
//!
//! A [`Function`] says what to compute, and a [`Task`] is one piece of it as a device runs it.

mod block;
mod call;
mod chain;
mod contraction;
mod dtype;
pub mod error;
mod factor;
mod function;
pub mod info;
mod kernel;
mod layout;
mod mark;
pub mod math;
mod matmul;
mod op;
mod placement;
pub mod primes;
mod rows;
mod scalar;
mod stream;
mod target;
mod task;

pub use self::{block::*, call::*, dtype::*, factor::*, function::*, kernel::*, layout::*, matmul::*, op::*};
pub use self::{
    chain::*, contraction::*, mark::*, placement::*, rows::*, scalar::*, stream::*, target::*, task::*,
};
